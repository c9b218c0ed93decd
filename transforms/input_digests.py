"""The digest of an input's content, which workers compute range by range.

A file is cut into ranges of 4 MiB. Range n is hashed by XXH3-128 with the seed n, and the digest is
the sum of those hashes modulo 2**128. A sum needs no order, so any worker may hash any range.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import xxhash

from corpusmill import storage
from corpusmill.schemas.errors import CorpusmillError
from corpusmill.schemas.manifest import Input

RANGE_BYTES = 4 << 20  # part of the format
_THREADS = 16


class PartialDigest(NamedTuple):
    """The sum of the hashes of some ranges of one file."""

    file: tuple[str, ...]  # the input's identity, and this file's path
    ranges: int
    total: str  # in hex, since msgspec and Beam's coders hold no integer of 128 bits


def partial_digests(
    inputs: Iterable[Input], start: int = 0, stop: int | None = None, lane: int = 0, lanes: int = 1
) -> list[PartialDigest]:
    """Hashes a part's share: the ranges that begin from `start` to `stop`, dealt among lanes."""
    found = []
    for each in inputs:
        for file in each.files:
            offsets = range(0, max(file.bytes, 1) if stop is None else stop, RANGE_BYTES)
            offsets = offsets[-(-start // RANGE_BYTES) :][lane::lanes]
            total = sum(_hash_range(file.path, offset) for offset in offsets)
            found.append(PartialDigest((*each.identity, file.path), len(offsets), f"{total:x}"))
    return found


def with_digests(inputs: Sequence[Input], partials: Iterable[PartialDigest]) -> list[Input]:
    """The inputs with their digests, from the partial digests of every part, in any order."""
    ranges: Counter[tuple[str, ...]] = Counter()
    totals: Counter[tuple[str, ...]] = Counter()
    for key, count, total in partials:
        ranges[tuple(key)] += count
        totals[tuple(key)] += int(total, 16)

    def completed(file: Input, identity: tuple[str, ...]) -> Input:
        key = (*identity, file.path)
        times = 2 if identity[0] == identity[1] else 1  # a file that is aligned with itself
        if ranges[key] != times * _count_ranges(file):
            what = "the workers did not hash each range of this file once"
            raise CorpusmillError(what, "Nothing was published. Run it again.", file=file.path)
        twin = file.twin and completed(file.twin, identity)
        digest = f"{totals[key] // times % (1 << 128):032x}"
        return file.model_copy(update={"digest": digest, "twin": twin})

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


def _hash_range(path: str, offset: int) -> int:
    data = storage.read_bytes(path, offset, RANGE_BYTES)
    return xxhash.xxh3_128_intdigest(data, seed=offset // RANGE_BYTES)
