"""What every step of a build knows, and where it keeps its files."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import msgspec

from corpusmill import storage
from corpusmill.dataset.dataset import Assets
from corpusmill.schemas.manifest import ASSETS, WORK, Compression, Input, StoredFile, TokenizerSpec
from corpusmill.transforms.readers.batch import Reading
from corpusmill.transforms.recipes.recipe import Kit, Recipe

T = TypeVar("T")


@dataclass(frozen=True)
class Rules:
    """The job's options, as the steps need them."""

    recipe: Recipe
    reading: Reading
    splits: tuple[str, ...]
    holdouts: tuple[tuple[str, float], ...] = ()
    holdout_key: str | None = None
    dedup: bool = False
    shuffle: bool = False
    seed: int = 0
    shards: int | None = None
    shard_size: int = 1 << 27
    compression: Compression = "none"
    max_rejects: str | None = None
    block_size: int | None = None

    def reading_with(self, kit: Kit) -> Reading:
        """A row that is hashed must be whole. Other long documents come in fragments."""
        if self.recipe.takes_fragments() and not (self.dedup or self.holdouts):
            return replace(self.reading, find_cut=kit.tokenizer.find_cut)
        return self.reading


class Known(msgspec.Struct):
    """What a Kit is made from. It is a file, since facts can be too long for a job graph."""

    assets: list[tuple[str, int, str]]  # name, bytes, sha256
    facts: dict[str, Any]

    def files(self) -> tuple[StoredFile, ...]:
        return tuple(StoredFile(name=n, bytes=b, sha256=s) for n, b, s in self.assets)


@dataclass(frozen=True)
class Work:
    folder: str  # the dataset's
    rules: Rules
    spec: TokenizerSpec | None
    key: str  # covers the options, the tokenizer's content and the code
    run: str  # covers the key, the inputs and the dataset being added to
    launch: str  # this attempt alone
    adding: bool  # to the dataset that is there
    size: int  # about how many bytes of text the inputs hold
    part_size: int
    lanes: int  # how many workers may share a large file that cannot be split

    @property
    def root(self) -> str:
        return storage.join(self.folder, WORK)

    def path(self, *names: str) -> str:
        return storage.join(self.root, self.run, *names)

    def save(self, name: str, value: Any) -> None:
        save(self.path(name), value)

    def load(self, name: str, kind: type[T]) -> T:
        return load(self.path(name), kind)

    def save_inputs(self, inputs: list[Input]) -> None:
        lines = (each.model_dump_json().encode() + b"\n" for each in inputs)
        storage.write_bytes(self.path("inputs.jsonl"), b"".join(lines))

    def inputs(self) -> list[Input]:
        lines = storage.read_bytes(self.path("inputs.jsonl")).splitlines()
        return [Input.model_validate_json(line) for line in lines]

    def stage_file(self, name: str, data: bytes) -> tuple[str, int, str]:
        """Keeps a file for Publish to move into the dataset."""
        storage.write_bytes(self.path(name), data, durable=True)
        return name, len(data), hashlib.sha256(data).hexdigest()

    def stage_assets(self, assets: Mapping[str, bytes]) -> list[tuple[str, int, str]]:
        return [self.stage_file(f"{ASSETS}/{name}", data) for name, data in assets.items()]

    def kit(self, moment: str) -> Kit:
        """The Kit at "launch", or once the whole input is "settled"."""
        if (self.launch, moment) not in _kits:
            kit = self._kit_of(self.load(f"{moment}.json", Known))
            for stale in [each for each in _kits if each[0] != self.launch]:
                _kits.pop(stale, None)
            _kits[self.launch, moment] = kit
        return _kits[self.launch, moment]

    def _kit_of(self, known: Known) -> Kit:
        assets = Assets(self.path(), known.files())
        if before := _kits.get((self.launch, "launch")):
            return before.knowing(known.facts, assets)
        return Kit(self.spec, assets, known.facts, self.rules.splits, self.rules.reading.document)

    def remember(self, kit: Kit) -> None:
        """Spares this process, and workers forked from it, a second load of the tokenizer."""
        _kits[self.launch, "launch"] = kit


# A tokenizer is loaded once in each process, and is never part of a pickle.
_kits: dict[tuple[str, str], Kit] = {}


def digest(*things: Any) -> str:
    return hashlib.sha256(json.dumps(things, sort_keys=True).encode()).hexdigest()[:24]


def save(path: str, value: Any) -> None:
    storage.write_bytes(path, msgspec.json.encode(value))


def load(path: str, kind: type[T]) -> T:
    return msgspec.json.decode(storage.read_bytes(path), type=kind)


def reuse(path: str, kind: type[T]) -> T | None:
    """What an earlier attempt saved there, unless it was cut short."""
    try:
        return load(path, kind) if storage.stat(path) else None
    except msgspec.DecodeError:
        return None
