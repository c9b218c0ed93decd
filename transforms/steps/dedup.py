"""--dedup: rows' keys meet by bucket, and of equal keys the row of least rank stays.

The keys of the rows that stay go into the dataset, so that later builds see them. keys/A.bin holds
little-endian pairs of uint64, and state/dedup/A.B.rows the number of each one's row, as int64.
Bit 61 of that number is set for a held-out row.
"""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from corpusmill import storage
from corpusmill.schemas.counts import DUPLICATE
from corpusmill.schemas.hashing import hash_rows
from corpusmill.schemas.manifest import KEYS
from corpusmill.transforms.engine.buckets import Parcels, count_buckets, grouped
from corpusmill.transforms.engine.step import CorpusStep, Drops
from corpusmill.transforms.readers.batch import Batch
from corpusmill.transforms.recipes.kit import Kit
from corpusmill.transforms.steps.helpers.ranks import NEW, ROW, TRAINED, leaks, ranks_of

if TYPE_CHECKING:
    from corpusmill.transforms.engine.chunks import Chunk
    from corpusmill.transforms.engine.plan import Plan

_ENTRY = np.dtype([("high", "<u8"), ("low", "<u8"), ("rank", "<i8")])
_BATCH_BYTES = 12 << 20


class Dedup(CorpusStep):
    reason = DUPLICATE

    def annotate(self, batch: Batch, kit: Kit) -> pa.Array:
        return _as_array(hash_rows(self.recipe.identity(batch)))

    def fan_out(self, values: pa.Array, owners: np.ndarray) -> pa.Array:
        """The rows that come of one input row are not repeats of each other."""
        keys = _as_pairs(values)[owners]
        keys[:, 1] += (np.arange(len(owners)) - np.searchsorted(owners, owners)).astype(np.uint64)
        return _as_array(keys)

    def drops(self, chunks: Any, plan: "Plan") -> Any:
        import apache_beam as beam

        from corpusmill.transforms.engine.exchange import Exchange
        from corpusmill.transforms.engine.stage import Apply

        keys = chunks | Apply(plan.work, send_keys, self, plan)
        if stored := plan.state(KEYS):
            numbers = {_stem(path): path for path in plan.state(self.folder)}
            pairs = [(path, numbers[_stem(path)]) for path in stored]
            rows = beam.pvalue.AsSingleton(chunks | Apply(plan.work, job_rows))
            files = chunks.pipeline | beam.Create(pairs)
            earlier = files | Apply(plan.work, send_earlier_keys, plan, rows)
            keys = keys, earlier
        buckets = keys | "By key" >> Exchange(plan)
        return buckets | Apply(plan.work, find_repeats, self, plan)


def job_rows(chunk: "Chunk") -> list[int]:
    return [] if chunk.number else [chunk.job_rows]


def send_keys(chunk: "Chunk", step: Dedup, plan: "Plan") -> Iterator[Parcels]:
    found = [
        _entries(_as_pairs(keys), ranks_of(split, rows, plan))
        for split, rows, keys in step.annotations(chunk)
    ]
    if found:
        yield _by_bucket(np.concatenate(found), plan.first_row + chunk.job_rows)


def send_earlier_keys(paths: tuple[str, str], plan: "Plan", rows: int) -> Iterator[Parcels]:
    keys = np.frombuffer(storage.read_bytes(paths[0]), "<u8").reshape(-1, 2)
    entries = _entries(keys, np.frombuffer(storage.read_bytes(paths[1]), "<i8") ^ TRAINED)
    yield _by_bucket(entries[~plan.is_replaced(entries["rank"] & ROW)], plan.first_row + rows)


def find_repeats(bucket: tuple[str, Iterable[bytes]], step: Dedup, plan: "Plan") -> Iterator[Drops]:
    """A bucket that many equal rows have swollen is read twice, a batch at a time."""
    firsts, passes = np.empty(0, _ENTRY), []
    for number, some in enumerate(_batches(bucket[1])):
        entries, first = _sorted(firsts, some)
        firsts, passes = entries[first], [] if number else [(entries, first)]
    if len(kept := firsts[firsts["rank"] >= NEW]):
        name = plan.keep_state(KEYS, np.stack([kept["high"], kept["low"]], axis=1).tobytes())
        plan.keep_state(
            step.folder, (kept["rank"] & (ROW | TRAINED) ^ TRAINED).tobytes(), name + ".{}.rows"
        )
    for entries, first in passes or (_sorted(firsts, some) for some in _batches(bucket[1])):
        ranks, twins = entries["rank"], entries["rank"][first][np.cumsum(first) - 1]
        repeats = (ranks >= NEW) & (ranks != twins)
        ranks, twins = ranks[repeats], twins[repeats]
        yield Drops(ranks & ROW, twins & ROW, leaks(ranks, twins))


def _batches(parcels: Iterable[bytes]) -> Iterator[np.ndarray]:
    waiting = bytearray()
    for parcel in parcels:
        waiting += parcel
        if len(waiting) >= _BATCH_BYTES:
            yield np.frombuffer(waiting, _ENTRY)
            waiting = bytearray()
    if waiting:
        yield np.frombuffer(waiting, _ENTRY)


def _sorted(*arrays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The entries by key and rank, and which are the first of their keys."""
    entries = np.concatenate(arrays)
    entries = entries[np.lexsort([entries[name] for name in ("rank", "low", "high")])]
    first = np.ones(len(entries), bool)
    first[1:] = (np.diff(entries["high"]) != 0) | (np.diff(entries["low"]) != 0)
    return entries, first


def _stem(path: str) -> str:
    return path.rpartition("/")[2].partition(".")[0]


def _as_array(keys: np.ndarray) -> pa.Array:
    return pa.Array.from_buffers(pa.binary(16), len(keys), [None, pa.py_buffer(keys)])


def _as_pairs(keys: pa.Array) -> np.ndarray:
    return np.frombuffer(keys.buffers()[1], "<u8", 2 * len(keys), 16 * keys.offset).reshape(-1, 2)


def _entries(keys: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    entries = np.empty(len(keys), _ENTRY)
    entries["high"], entries["low"], entries["rank"] = keys[:, 0], keys[:, 1], ranks
    return entries


def _by_bucket(entries: np.ndarray, rows: int) -> Parcels:
    return grouped(entries, entries["high"] % np.uint64(count_buckets(rows)))
