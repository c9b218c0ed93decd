"""The third plan, and what goes into a shard and its index."""

import contextlib
import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import BinaryIO

from corpusmill import storage
from corpusmill.runners import events
from corpusmill.schemas import lists
from corpusmill.schemas.errors import CorpusmillError
from corpusmill.schemas.manifest import SUFFIXES, Shard, StoredFile
from corpusmill.schemas.tfrecord.framing import index_lines
from corpusmill.transforms.staging.runs import Run
from corpusmill.transforms.staging.work import Work

WRITING = "Writing"
_CHUNK = 1 << 20


@dataclass(frozen=True, slots=True)
class ShardPlan:
    split: str
    stem: str
    build: int
    slices: tuple[tuple[Run, int, int], ...]  # a run, and a range of its records


def plan_shards(
    gathered: Iterable[Run], work: Work, existing: dict[str, int], build: int
) -> Iterator[ShardPlan]:
    """`existing` has the count of shards that each split has already."""
    by_split: dict[str, list[Run]] = {}
    for run in sorted(gathered, key=lambda run: run.number):
        if run.records:
            by_split.setdefault(run.split, []).append(run)
    events.begin(work.root, WRITING, sum(run.bytes for runs in by_split.values() for run in runs))
    for split, runs in by_split.items():
        records, size = sum(run.records for run in runs), sum(run.bytes for run in runs)
        count = work.rules.shards or min(-(-size // work.rules.shard_size), records)
        for number, slices in enumerate(divide(runs, records, count), existing.get(split, 0)):
            yield ShardPlan(split, f"{split}-{number:05d}", build, slices)


def divide(runs: list[Run], records: int, count: int) -> Iterator[tuple[tuple[Run, int, int], ...]]:
    place = used = 0
    for number in range(count):
        wanted, slices = records // count + (number < records % count), []
        while wanted:
            taken = min(wanted, runs[place].records - used)
            slices.append((runs[place], used, used + taken))
            wanted, used = wanted - taken, used + taken
            if used == runs[place].records:
                place, used = place + 1, 0
        yield tuple(slices)


class Digesting:
    """A file being written, which knows its size and sha256."""

    def __init__(self, name: str, stream: BinaryIO) -> None:
        self._name, self._stream = name, stream
        self._size, self._digest = 0, hashlib.sha256()

    def write(self, data: bytes) -> None:
        self._stream.write(data)
        self._digest.update(data)
        self._size += len(data)

    def stored(self) -> StoredFile:
        return StoredFile(name=self._name, bytes=self._size, sha256=self._digest.hexdigest())


@contextlib.contextmanager
def staged_file(name: str, work: Work) -> Iterator[Digesting]:
    with storage.create(work.path(name), durable=True) as stream:
        yield Digesting(name, stream)


def write_shard(
    plan: ShardPlan, work: Work, sink: Callable[[Digesting, Iterable[bytes]], None]
) -> Iterator[Shard]:
    """`sink` writes framed records to a file, compressed as the job says."""
    with staged_file(plan.stem + SUFFIXES[work.rules.compression], work) as file:
        sink(file, _framed(plan, work))
    yield Shard(
        **file.stored().model_dump(),
        split=plan.split,
        records=sum(stop - start for _, start, stop in plan.slices),
        build=plan.build,
        index=_write_index(plan, work) if work.rules.compression == "none" else None,
    )


def _framed(plan: ShardPlan, work: Work) -> Iterator[bytes]:
    for run, start, stop in plan.slices:
        first, end = lists.bounds_of(run.sizes())[[start, stop]].tolist()
        with storage.open_read(run.path) as stream:
            stream.seek(first)
            left = end - first
            while left:
                if not (chunk := stream.read(min(left, _CHUNK))):
                    fix = "Nothing was published. Run the build again."
                    raise CorpusmillError("a staged file is cut short", fix, file=run.path)
                left -= len(chunk)
                yield chunk
        events.advance(work.root, WRITING, end - first)


def _write_index(plan: ShardPlan, work: Work) -> StoredFile:
    offset = 0
    with staged_file(f"{plan.stem}.tfindex", work) as file:
        for run, start, stop in plan.slices:
            sizes = run.sizes()[start:stop]
            file.write(index_lines(sizes, offset))
            offset += int(sizes.sum())
    return file.stored()
