"""A checkpoint's file: all that a job's later stages need of its earlier ones."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import msgspec

from corpusmill import storage
from corpusmill.transforms.engine.chunks import Chunk
from corpusmill.transforms.engine.files import is_intact
from corpusmill.transforms.engine.payloads import StagedBlock
from corpusmill.transforms.engine.plan import Plan
from corpusmill.transforms.engine.tally import BlockSummary, Facts

FOLDER = "checkpoints"
# No file in these is of use past a checkpoint, unless a kept element names it.
_PASSING = ("again", "sample", "sampled", "words", *(f"exchange/{n:x}" for n in range(16)))


class Kept(msgspec.Struct):
    """A field for each collection that may cross a checkpoint."""

    chunks: list[Chunk] = []
    stream: list[Chunk] = []  # a mixture's
    facts: list[Facts] = []
    blocks: list[StagedBlock] = []
    summaries: list[BlockSummary] = []

    def staged(self) -> list[Chunk | StagedBlock]:
        every: list[Chunk | StagedBlock] = [*self.chunks, *self.stream, *self.blocks]
        return [each for each in every if each.path]


class Saved(msgspec.Struct):
    """The content of a checkpoint's file."""

    launch: str
    kept: Kept
    spent: list[str]  # the files to delete

    def to_bytes(self) -> bytes:
        return msgspec.json.encode(self, enc_hook=lambda model: model.model_dump())

    @classmethod
    def read(cls, path: str) -> "Saved":
        def model(kind: Any, value: Any) -> Any:
            return kind.model_validate(value)

        return msgspec.json.decode(storage.read_bytes(path), type=cls, dec_hook=model)


def spent_files(spent: Iterable[Chunk | StagedBlock], kept: Kept, plan: Plan) -> list[str]:
    """Lists the files that a checkpoint frees: those of `spent`, and the temporary ones."""
    needed = {each.path for each in kept.staged()}
    paths = {path for x in spent if x.path and x.path not in needed for path in _files_of(x, plan)}
    for found in storage.each(storage.list_files, map(plan.path, _PASSING), plan.work):
        paths.update(info.path for info in found)
    return sorted(paths - needed)


def save_last(path: str, spent: Iterable[Any], plan: Plan) -> list[str]:
    """Saves the checkpoint of a decided publish, which keeps nothing. Returns the files to free."""
    if storage.stat(path):
        return Saved.read(path).spent
    staged = (each for each in spent if isinstance(each, Chunk | StagedBlock))
    saved = Saved(plan.launch, Kept(), spent_files(staged, Kept(), plan))
    storage.write_bytes(path, saved.to_bytes())
    return saved.spent


def _files_of(staged: Chunk | StagedBlock, plan: Plan) -> Iterator[str]:
    yield staged.path
    if staged.path.startswith(storage.join(plan.work, "parts", "")):
        yield staged.path.rpartition("-")[0] + ".json"
    elif staged.path.startswith(plan.path("blocks", "")):
        yield staged.path.removesuffix(".records") + ".json"


def discard_unsound(plan: Plan) -> None:
    """Before launch: a job carries on from an earlier attempt's last checkpoint only if it can."""
    found = storage.list_files(plan.path(FOLDER)) if plan.large else []
    paths = [info.path for info in found]
    if paths and not _is_sound(paths[-1], plan):
        storage.delete(paths)


def _is_sound(path: str, plan: Plan) -> bool:
    try:
        staged = Saved.read(path).kept.staged()
    except msgspec.DecodeError:
        return False
    if not staged:  # it had begun to publish, and that was given up
        return False
    if storage.is_remote(path):  # a store's file is whole or absent
        return {x.path for x in staged} <= {info.path for info in storage.list_files(plan.work)}
    with ThreadPoolExecutor(8) as pool:
        return all(pool.map(lambda each: is_intact(each.path, each.checksum), staged))
