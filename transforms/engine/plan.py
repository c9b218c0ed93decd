"""The plan of a build: all that its stages know before any row is read."""

import contextlib
import hashlib
import io
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

from corpusmill import storage
from corpusmill.dataset.dataset import Assets
from corpusmill.schemas.manifest import (
    ASSETS,
    Input,
    StoredFile,
)
from corpusmill.schemas.removals import Removals
from corpusmill.transforms.engine.destination import Destination
from corpusmill.transforms.engine.files import Digesting, load, save
from corpusmill.transforms.engine.job_plan import JobPlan
from corpusmill.transforms.recipes.kit import Kit

PART_SIZE = 8 << 20
LARGE_PARTS, LARGE_BYTES = 32, 128 << 10  # a large job has more than both
_INPUTS, _EARLIER_FACTS = "inputs.jsonl", "facts.json"
# By launch. A tokenizer is loaded once in each process, and is never part of a pickle.
_kits: dict[str, Kit] = {}


@dataclass(frozen=True, kw_only=True)
class Plan(JobPlan, Destination):
    """Everything that is fixed before launch: the job, its destination, and how work is divided.

    That division changes no byte. Its methods read and write the files that this attempt stages.
    """

    key: str = ""  # covers the options, the assets' content and the code
    run: str = ""  # covers the key and the inputs
    launch: str = ""  # this attempt alone
    size: int = 0  # about how many bytes of text the inputs hold
    part_size: int = PART_SIZE
    lanes: int = 1  # how many workers may share a large file that cannot be split
    local: bool = True  # the runner holds all that crosses a stage in one process

    @property
    def large(self) -> bool:
        """Whether the job is large enough for checkpoints, and for sharing out serial steps."""
        if not self.size:  # a pipeline's rows
            return not self.local
        return self.size > max(LARGE_PARTS * self.part_size, LARGE_BYTES)

    def path(self, *names: str) -> str:
        """Where this run stages a file. Publish moves those that the manifest names."""
        return storage.join(self.work, self.run, *names)

    def staged(self, inputs: list[Input], kit: Kit) -> "Plan":
        """Writes what is too long for a job graph to the work folder, for `inputs` and `kit`."""
        lines = (each.model_dump_json(exclude_none=True).encode() + b"\n" for each in inputs)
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
        return list(self.each_input())

    def each_input(self) -> Iterator[Input]:
        return map(Input.model_validate_json, io.BytesIO(storage.read_bytes(self.path(_INPUTS))))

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


@lru_cache(maxsize=1)
def _removals(path: str) -> Removals:
    return Removals.from_bytes(storage.read_bytes(path))
