"""The plan of a build: all that its stages know before any row is read."""

import contextlib
import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np

from corpusmill import storage
from corpusmill.dataset.dataset import Assets
from corpusmill.dataset.folder import work_folder
from corpusmill.schemas.ledger import Runs
from corpusmill.schemas.manifest import (
    ASSETS,
    TRAIN,
    Compression,
    Input,
    Removal,
    StoredFile,
    TokenizerSpec,
)
from corpusmill.schemas.removals import Removals
from corpusmill.transforms.containers import TFRECORD, container_class
from corpusmill.transforms.containers.container import Container
from corpusmill.transforms.readers.batch import Reading
from corpusmill.transforms.recipes.block import Cut
from corpusmill.transforms.recipes.recipe import Kit, Recipe
from corpusmill.transforms.staging.files import Digesting, load, save
from corpusmill.transforms.steps.step import CorpusStep, RowStep

PART_SIZE = 8 << 20
LARGE_PARTS, LARGE_BYTES = 32, 128 << 10  # a large job has more than both
_INPUTS, _EARLIER_FACTS = "inputs.jsonl", "facts.json"
# By launch. A tokenizer is loaded once in each process, and is never part of a pickle.
_kits: dict[str, Kit] = {}


@dataclass(frozen=True)
class Removing:
    """The rows that a job takes out of the dataset that is there."""

    removal: Removal
    chosen: frozenset[int]  # the places of the ledger files that have them
    shards: tuple[int, ...]  # and of the shards


@dataclass(frozen=True)
class Plan:
    """A plan with no `folder` serves rows that are at hand, as in a dry run."""

    # What decides the records.
    recipe: Recipe
    reading: Reading
    splits: tuple[str, ...] = (TRAIN,)
    row_steps: tuple[RowStep, ...] = ()
    corpus_steps: tuple[CorpusStep, ...] = ()
    holdouts: tuple[tuple[str, float], ...] = ()
    holdout_key: str | None = None
    shuffle: bool = False
    seed: int = 0
    shards: int | None = None
    shard_size: int = 1 << 27
    container: str = TFRECORD
    compression: Compression = "none"
    max_rejects: str | None = None
    block_size: int | None = None
    ledger: bool = False
    id: str | None = None  # the column
    sources: Mapping[str, "Plan"] = field(default_factory=dict)  # of a mixture: see `of`
    weights: Mapping[str, float] = field(default_factory=dict)  # by source
    epochs: Mapping[str, float] = field(default_factory=dict)  # likewise
    tokens: int | None = None  # the size of the mixture's train
    tokenizer: TokenizerSpec | None = None
    assets: tuple[StoredFile, ...] = ()  # staged before launch
    borrowed_labels: Mapping[str, tuple[str, str]] = field(default_factory=dict)  # path and sha256
    heading: Mapping[str, Any] = field(default_factory=dict)  # the manifest's keys about the job

    # The dataset that is there.
    folder: str = ""
    after: str | None = None  # the id of its last build
    build: int = 0  # this build's number; 0 unless it adds to the dataset
    first_row: int = 0  # the rows that its builds have read
    earlier_shards: Mapping[str, int] = field(default_factory=dict)  # how many each split has
    earlier_records: Mapping[str, int] = field(default_factory=dict)  # likewise
    earlier_state: tuple[StoredFile, ...] = ()  # the files that its corpus steps keep
    kept_out: StoredFile | None = None  # the folder's `Removals`, staged
    removing: Removing | None = None
    replaced: tuple[tuple[int, int], ...] = ()  # ranges of the rows that --refresh took out

    # How the work is done. None of this changes a byte.
    key: str = ""  # covers the options, the assets' content and the code
    run: str = ""  # covers the key and the inputs
    launch: str = ""  # this attempt alone
    size: int = 0  # about how many bytes of text the inputs hold
    part_size: int = PART_SIZE
    lanes: int = 1  # how many workers may share a large file that cannot be split
    local: bool = True  # the runner holds all that crosses a stage in one process

    @property
    def work(self) -> str:
        return work_folder(self.folder, self.after)

    @property
    def large(self) -> bool:
        """Whether it pays for the stages that free room and share out the serial steps."""
        if not self.size:  # a pipeline's rows
            return not self.local
        return self.size > max(LARGE_PARTS * self.part_size, LARGE_BYTES)

    def path(self, *names: str) -> str:
        """Where this run stages a file. Publish moves those that the manifest names."""
        return storage.join(self.work, self.run, *names)

    def of(self, file: Input) -> "Plan":
        """The plan by which a file is read: with the columns, options and steps of its source."""
        if not file.source:
            return self
        own = "recipe", "reading", "row_steps", "corpus_steps", "holdout_key", "id"
        return replace(self, **{name: getattr(self.sources[file.source], name) for name in own})

    def reading_with(self, kit: Kit) -> Reading:
        """Steps, holdouts and mixtures see whole rows. Else long documents come in fragments."""
        whole = self.row_steps or self.corpus_steps or self.holdouts or self.sources
        if self.recipe.takes_fragments() and not whole:
            return replace(self.reading, find_cut=kit.tokenizer.find_cut)
        return self.reading

    def cut(self, kit: Kit) -> Cut:
        cut = self.recipe.cut(kit)
        size = self.block_size or cut.size
        return replace(cut, size=max(size // cut.multiple, 1) * cut.multiple)

    @property
    def suffixes(self) -> tuple[str, str | None]:
        """Those of a shard and of its index."""
        return container_class(self.container).suffixes(self.compression)

    def container_with(self, kit: Kit) -> Container:
        kind, schema = container_class(self.container), self.recipe.record_schema(kit)
        return kind(self.heading["recipe"], schema, kit, self.compression)

    def staged(self, inputs: list[Input], kit: Kit) -> "Plan":
        """Writes what is too long for a job graph to the work folder, for `inputs` and `kit`."""
        lines = (each.model_dump_json().encode() + b"\n" for each in inputs)
        storage.write_bytes(self.path(_INPUTS), b"".join(lines))
        save(self.path(_EARLIER_FACTS), dict(kit.facts))
        _kits.clear()
        _kits[self.launch] = kit  # workers that are forked from here need not load it again
        return replace(self, assets=self.stage_assets(kit.assets))

    def keeping_out(self, removals: Removals) -> "Plan":
        if not len(removals):
            return self
        file, data = removals.as_file()
        return replace(self, kept_out=self.stage(file.name, data))

    def removals(self) -> Removals:
        return _removals(self.path(self.kept_out.name)) if self.kept_out else Removals()

    def inputs(self) -> list[Input]:
        lines = storage.read_bytes(self.path(_INPUTS)).splitlines()
        return [Input.model_validate_json(line) for line in lines]

    def kit(self) -> Kit:
        """The tokenizer and the assets, with the facts of the dataset that is there."""
        if (kit := _kits.get(self.launch)) is None:
            assets, facts = Assets(self.path(), self.assets), load(self.path(_EARLIER_FACTS), dict)
            kit = Kit(self.tokenizer, assets, facts, self.splits, self.reading.document)
            _kits.clear()
            _kits[self.launch] = kit
        return kit

    @contextlib.contextmanager
    def create(self, name: str) -> Iterator[Digesting]:
        """Stages a file of the dataset."""
        with storage.create(self.path(name), durable=True) as stream:
            yield Digesting(name, stream)

    def stage(self, name: str, data: bytes) -> StoredFile:
        with self.create(name) as file:
            file.write(data)
        return file.stored()

    def stage_assets(self, assets: Mapping[str, bytes]) -> tuple[StoredFile, ...]:
        return tuple(self.stage(f"{ASSETS}/{name}", data) for name, data in assets.items())

    def keep_state(self, folder: str, data: bytes, name: str = "{}.bin") -> str:
        """Adds a file to a corpus step's folder in the dataset, and returns its sha256.

        That digest fills the place in `name`, just before the suffix.
        """
        sha256 = hashlib.sha256(data).hexdigest()
        self.stage(f"{folder}/{name.format(sha256)}", data)
        return sha256

    def is_replaced(self, rows: np.ndarray) -> np.ndarray:
        """A corpus step passes over what it kept of these rows, since they are gone."""
        return Runs(self.replaced).holds(rows)

    def state(self, folder: str) -> list[str]:
        """The paths of the files that earlier builds kept in that folder."""
        names = (each.name for each in self.earlier_state)
        return [storage.join(self.folder, name) for name in names if name.startswith(f"{folder}/")]


@lru_cache(maxsize=1)
def _removals(path: str) -> Removals:
    return Removals.from_bytes(storage.read_bytes(path))
