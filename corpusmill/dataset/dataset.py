"""A dataset's folder, opened for reading."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Self

from corpusmill import storage
from corpusmill.dataset.pending import Pending, last_build
from corpusmill.dataset.watch import Watch
from corpusmill.schemas.errors import DataError, UsageError, suggest
from corpusmill.schemas.manifest import (
    ASSETS,
    MANIFEST,
    REJECTS,
    Manifest,
    Shard,
    StoredFile,
    describes,
)
from corpusmill.schemas.schema import Schema
from corpusmill.transforms.containers import TFRECORD

if TYPE_CHECKING:
    from corpusmill.transforms.recipes.kit import Kit
    from corpusmill.transforms.recipes.recipe import Recipe

RESTORE = "Restore it from a copy, or build the dataset again."


@dataclass(frozen=True)
class Assets(Mapping[str, bytes]):
    """The files in a folder's assets/, read when asked for and held to their digests."""

    folder: str
    files: tuple[StoredFile, ...]
    watch: Watch | None = None  # where the folder is a dataset's
    staged: str | None = None

    def __getitem__(self, name: str) -> bytes:
        for file in self.files:
            if file.name == f"{ASSETS}/{name}":
                path = _path(self.folder, self.staged, file)
                with self.watch.explaining([file]) if self.watch else nullcontext():
                    data = storage.read_bytes(path)
                    if hashlib.sha256(data).hexdigest() != file.sha256:
                        what = "the file has changed since it was written"
                        raise DataError(what, RESTORE, file=path)
                return data
        raise KeyError(name)

    def __iter__(self) -> Iterator[str]:
        names = (file.name.partition("/") for file in self.files)
        return (name for folder, _, name in names if folder == ASSETS)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __contains__(self, name: object) -> bool:
        return name in set(iter(self))


@dataclass(frozen=True)
class Dataset:
    folder: str
    manifest: Manifest
    # During a publish, or after one was stopped:
    staged: str | None = None  # the folder of those of its files that have not been moved in
    in_transit: frozenset[str] = frozenset()  # the names that the publish adds or removes

    @classmethod
    def find(cls, folder: str) -> Self | None:
        """The dataset in a folder, or None where the path holds no manifest.

        During a publish it is the old one if all its shards stay, and otherwise the new one.
        """
        pending, old = Pending.read(folder)[0], read_manifest(folder)
        names = frozenset([*pending.moves, *pending.stale] if pending else ())
        if not (pending and pending.is_due(last_build(old))):
            return cls(folder, old, None, names) if old else None
        staying = set(pending.manifest.stored())
        changing = [file for file in old.stored() if file not in staying] if old else []
        # An addition replaces the rejects and the descriptions, from which no record is read.
        if not old or any(x.name != REJECTS and not describes(x.name) for x in changing):
            return cls(folder, pending.manifest, pending.staged(folder), names)
        files = [file for file in old.files if file in staying]
        return cls(folder, old.model_copy(update={"files": files}), None, names)

    def path(self, file: StoredFile) -> str:
        return _path(self.folder, self.staged, file)

    def shards(self, split: str | None = None) -> list[Shard]:
        """One split's shards in record order, or those of every split in turn."""
        splits = list(self.manifest.splits)
        if split is not None and split not in splits:
            fix = f"{suggest(split, splits)}Its splits are {', '.join(splits)}."
            raise UsageError(f"there is no split {split!r}", fix, file=self.folder)
        wanted = splits if split is None else [split]
        return [each for name in wanted for each in self.manifest.shards if each.split == name]

    def as_of(self, build: int) -> Self:
        """With the shards that it had after that build. Numbers run on through --overwrite."""
        replaced = self.manifest.replaced_builds or 0
        first, last = replaced + 1, replaced + len(self.manifest.builds)
        if not isinstance(build, Integral) or not first <= build <= last:
            gone = isinstance(build, Integral) and 1 <= build < first
            what = f"build {build} was overwritten" if gone else f"there is no build {build!r}"
            known = f"from {first} to {last}" if first < last else f"of {last}"
            raise UsageError(what, f"Give a build {known}, or leave it out.", file=self.folder)
        for later in range(last, build, -1):
            if removal := self.manifest.builds[later - first].removal:
                what = f"build {build} is no more: build {later} {removal.fate} some of its rows"
                raise UsageError(what, f"Give a build from {later} on.", file=self.folder)
        shards = [each for each in self.manifest.shards if each.build < build - replaced]
        return replace(self, manifest=self.manifest.model_copy(update={"shards": shards}))

    @property
    def container(self) -> str:
        return self.manifest.container or TFRECORD

    @cached_property
    def watch(self) -> Watch:
        return Watch(self.folder, bool(self.staged))

    @cached_property
    def assets(self) -> Assets:
        return Assets(self.folder, tuple(self.manifest.files), self.watch, self.staged)

    @cached_property
    def schema(self) -> Schema:
        """The manifest's. Formats 1 and 2 do not record the padding, which the recipe knows."""
        from corpusmill.transforms.recipes import RECIPES
        from corpusmill.transforms.tokenizers import TOKENIZERS

        manifest, schema = self.manifest, self.manifest.record_schema
        spec = manifest.tokenizer
        if manifest.rules > 1 or not spec or spec.kind not in TOKENIZERS:
            return schema
        if manifest.recipe in RECIPES:
            known = {x.key: x.padding for x in self.recipe.record_schema(self.kit).features}
            features = (replace(each, padding=known.get(each.key)) for each in schema.features)
            schema = replace(schema, features=tuple(features))
        return schema.padded_with(self.kit.tokenizer.padding)

    @cached_property
    def recipe(self) -> "Recipe":
        from corpusmill.transforms.recipes import recipe_of

        return recipe_of(self.manifest.recipe, self.manifest.job)

    @cached_property
    def kit(self) -> "Kit":
        from corpusmill.transforms.recipes.kit import Kit

        manifest = self.manifest
        splits, document = tuple(manifest.splits), manifest.job.get("document", "file")
        return Kit(manifest.tokenizer, self.assets, manifest.facts, splits, document)


def _path(folder: str, staged: str | None, file: StoredFile) -> str:
    if staged and storage.stat(path := storage.join(staged, file.name)):
        return path
    return storage.join(folder, file.name)


def read_manifest(folder: str) -> Manifest | None:
    path = storage.join(folder, MANIFEST)
    return Manifest.from_bytes(storage.read_bytes(path), path) if storage.stat(path) else None


def has_manifest(folder: str) -> bool:
    """Other tools write a manifest.json too."""
    path = storage.join(folder, MANIFEST)
    return bool(storage.stat(path)) and b'"format_version"' in storage.read_bytes(path, 0, 32)
