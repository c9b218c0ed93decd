"""Workers compute the digests of the inputs range by range, and Publish adds them up."""

import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import msgspec
import xxhash

from corpusmill import storage
from corpusmill.schemas.digests import RANGE_BYTES, head_digest, spell_digest
from corpusmill.schemas.errors import CorpusmillError
from corpusmill.schemas.manifest import Input
from corpusmill.transforms.readers.batch import Source

_THREADS = 16


class PartialDigest(NamedTuple):
    """The sum of the hashes of some ranges of one file."""

    file: tuple[str, ...]  # the input's identity, and this file's path
    ranges: int
    total: str  # in hex, since msgspec and Beam's coders hold no integer of 128 bits
    head: str | None = None  # as in `Input`, from the worker that read the file's start
    unpacked: str | None = None


def packed(partials: list[PartialDigest]) -> bytes:
    """They cross every stage with their chunk, and a part may have hundreds of files."""
    return zlib.compress(msgspec.json.encode(partials), 1)


def unpacked(data: bytes) -> list[PartialDigest]:
    return msgspec.json.decode(zlib.decompress(data), type=list[PartialDigest])


def opening_digest(file: Input, source: Source) -> PartialDigest:
    """What a reader learnt of a file that it read from its start."""
    return PartialDigest(
        (*file.identity, file.path), 0, "0", head_digest(source.head), source.unpacked
    )


def partial_digests(
    inputs: Iterable[Input], start: int = 0, stop: int | None = None, lane: int = 0, lanes: int = 1
) -> list[PartialDigest]:
    """Hashes a part's share: the ranges that begin from `start` to `stop`, dealt among lanes."""
    found = []
    for each in inputs:
        for file in each.files:
            offsets = range(0, max(file.bytes, 1) if stop is None else stop, RANGE_BYTES)
            offsets = offsets[-(-start // RANGE_BYTES) :][lane::lanes]
            total = sum(_hash_range(file, offset) for offset in offsets)
            found.append(PartialDigest((*each.identity, file.path), len(offsets), f"{total:x}"))
    return found


def with_digests(inputs: Iterable[Input], partials: Iterable[PartialDigest]) -> list[Input]:
    """The inputs with their digests, from the partial digests of every part, in any order."""
    ranges: Counter[tuple[str, ...]] = Counter()
    totals: Counter[tuple[str, ...]] = Counter()
    openings = {}
    for each in partials:
        if each.head:
            openings[each.file] = {"head": each.head, "unpacked": each.unpacked}
        ranges[each.file] += each.ranges
        totals[each.file] += int(each.total, 16)

    def completed(file: Input, identity: tuple[str, ...]) -> Input:
        key = (*identity, file.path)
        times = 2 if identity[0] == identity[1] else 1  # a file that is aligned with itself
        if ranges[key] != times * _count_ranges(file):
            what = "the workers did not hash each range of this file once"
            raise CorpusmillError(what, "Nothing was published. Run it again.", file=file.path)
        twin = file.twin and completed(file.twin, identity)
        found = {"digest": spell_digest(totals[key] // times), "twin": twin}
        return file.model_copy(update=found | openings.get(key, {}))

    return [completed(each, each.identity) for each in inputs]


def digest_inputs(inputs: Sequence[Input]) -> list[Input]:
    """The inputs with their digests, read by this process alone."""

    def shares() -> Iterator[tuple[Input, int, int]]:
        for each in inputs:
            lanes = min(_count_ranges(each), _THREADS)
            yield from ((each, lane, lanes) for lane in range(lanes))

    with ThreadPoolExecutor(_THREADS) as pool:
        found = pool.map(lambda share: partial_digests([share[0]], 0, None, *share[1:]), shares())
        return with_digests(inputs, (each for partials in found for each in partials))


def _count_ranges(file: Input) -> int:
    return max(1, -(-file.bytes // RANGE_BYTES))


def _hash_range(file: Input, offset: int) -> int:
    data = storage.read_bytes(file.path, offset, min(RANGE_BYTES, file.bytes - offset))
    return xxhash.xxh3_128_intdigest(data, seed=offset // RANGE_BYTES)
