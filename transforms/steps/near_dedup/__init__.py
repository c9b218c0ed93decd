"""--near-dedup: rows that share a MinHash band are matched, and of each cluster one stays.

Band keys meet by bucket, which gives pairs of rows. Those meet by ranges of rows, where they are
thinned to about one pair a row, and only these go on to the one worker that clusters them.
A row travels as its rank.

For later builds the dataset keeps keys/, an _ENTRY for each distinct key, and twins/, each dropped
row with the row that stayed, as pairs of int64.
"""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from corpusmill import storage
from corpusmill.schemas.funnel import NEAR_DUPLICATE
from corpusmill.schemas.scrambling import scramble
from corpusmill.transforms.engine.buckets import Parcels, count_buckets, grouped
from corpusmill.transforms.engine.step import CorpusStep, Drops
from corpusmill.transforms.readers.batch import Batch
from corpusmill.transforms.recipes.kit import Kit
from corpusmill.transforms.steps.dedup import job_rows
from corpusmill.transforms.steps.helpers.ranks import NEW, ROW, TRAINED, leaks, ranks_of
from corpusmill.transforms.steps.helpers.text_step import TextStep
from corpusmill.transforms.steps.near_dedup.clusters import followers
from corpusmill.transforms.steps.near_dedup.minhash import BANDS, band_keys

if TYPE_CHECKING:
    from corpusmill.transforms.engine.chunks import Chunk
    from corpusmill.transforms.engine.plan import Plan

_ENTRY = np.dtype([("key", "<u8"), ("rank", "<i8")])
_PAIRS = "pairs/"
_SLICE = 1 << 18  # pairs that are passed on or stored at once
_RANGE = 1 << 21  # rows whose pairs are thinned together
_LEAST_THINNED = 1 << 22  # bytes


class NearDedup(TextStep, CorpusStep):
    reason = NEAR_DUPLICATE
    effort = 3
    libraries = ("icu4py",)

    def annotate(self, batch: Batch, kit: Kit) -> pa.Array:
        """Rows of several texts share a band only where each of their texts does."""
        keys, *others = map(band_keys, self.recipe.sides(batch))
        for other in others:
            keys = scramble(keys) + other
        return _as_array(keys)

    def fan_out(self, values: pa.Array, owners: np.ndarray) -> pa.Array:
        """The rows that come of one input row are not repeats of each other."""
        places = np.arange(len(owners)) - np.searchsorted(owners, owners)
        return _as_array(_as_keys(values)[owners] + places.astype(np.uint64)[:, None])

    def drops(self, chunks: Any, plan: "Plan") -> Any:
        import apache_beam as beam

        from corpusmill.transforms.engine.exchange import Exchange
        from corpusmill.transforms.engine.stage import Apply

        keys = chunks | Apply(plan.work, send_bands, self, plan)
        if stored := plan.state(f"{self.folder}/keys"):
            rows = beam.pvalue.AsSingleton(chunks | Apply(plan.work, job_rows))
            files = chunks.pipeline | beam.Create(stored)
            earlier = files | Apply(plan.work, send_earlier_bands, plan, rows)
            keys = keys, earlier
        return (
            keys
            | "By band" >> Exchange(plan)
            | Apply(plan.work, match_bands, self, plan)
            | "By row" >> Exchange(plan)
            | Apply(plan.work, thin_pairs)
            | "All pairs" >> Exchange(plan)
            | Apply(plan.work, cluster_pairs, self, plan)
        )


def send_bands(chunk: "Chunk", step: NearDedup, plan: "Plan") -> Iterator[Parcels]:
    """A chunk's own copies are matched here, so that no bucket gets a million of one key."""
    found = []
    for split, rows, values in step.annotations(chunk):
        ranks = np.repeat(ranks_of(split, rows, plan), BANDS)
        found.append(np.rec.fromarrays([_as_keys(values).ravel(), ranks], _ENTRY))
    if found:
        leaders, pairs = _match(np.concatenate(found))
        parcels = _by_bucket(leaders, plan.first_row + chunk.job_rows)
        yield [*parcels, (f"{_PAIRS}{chunk.number}", pairs.tobytes())]


def send_earlier_bands(path: str, plan: "Plan", rows: int) -> Iterator[Parcels]:
    entries = np.frombuffer(storage.read_bytes(path), _ENTRY)
    yield _by_bucket(entries[~plan.is_replaced(entries["rank"] & ROW)], plan.first_row + rows)


def match_bands(
    bucket: tuple[str, Iterable[bytes]], step: NearDedup, plan: "Plan"
) -> Iterator[Parcels]:
    data = b"".join(bucket[1])
    if bucket[0].startswith(_PAIRS):
        pairs = _as_pairs(data)
    else:
        leaders, pairs = _match(np.frombuffer(data, _ENTRY))
        if len(new := leaders[leaders["rank"] >= NEW]):
            new["rank"] -= NEW
            plan.keep_state(f"{step.folder}/keys", new.tobytes())
    if len(pairs):
        yield grouped(pairs, (pairs[:, 0] & ROW) // _RANGE)


def thin_pairs(group: tuple[str, Iterable[bytes]]) -> Iterator[Parcels]:
    """Two rows match in many bands, so the pairs are thinned each time that they have doubled."""
    held, limit = bytearray(), _LEAST_THINNED
    for parcel in group[1]:
        held += parcel
        if len(held) > limit:
            held = bytearray(_thinned(_as_pairs(held)))
            limit = max(limit, 2 * len(held))
    yield [("0", _thinned(_as_pairs(held)).tobytes())]


def _thinned(pairs: np.ndarray) -> np.ndarray:
    """Fewer pairs that give the same clusters.

    A pair with just one row in train stays as it is, or it would link rows outside train.
    """
    crosses = (pairs[:, 0] ^ pairs[:, 1]) & TRAINED != 0
    return np.concatenate([followers(pairs[~crosses]), _distinct(pairs[crosses])])


def cluster_pairs(
    group: tuple[str, Iterable[bytes]], step: NearDedup, plan: "Plan"
) -> Iterator[Drops]:
    """Rows outside train are clustered among themselves, so that no row of train links them."""
    every, folder = _as_pairs(b"".join(group[1])), f"{step.folder}/twins"
    held = followers(every[(every[:, 0] | every[:, 1]) & TRAINED == 0])
    leaked = every[leaks(every[:, 0], every[:, 1]) & ~np.isin(every[:, 0], held[:, 0])] & ROW
    leaked = leaked[_stayed(leaked[:, 1], folder, plan) == leaked[:, 1]]
    if len(leaked := leaked[np.unique(leaked[:, 0], return_index=True)[1]]):
        plan.keep_state(folder, leaked.tobytes())
        yield Drops(leaked[:, 0], leaked[:, 1], np.ones(len(leaked), bool))
    for found, side in (held, NEW), (followers(every), NEW | TRAINED):
        for start in range(0, len(found), _SLICE):
            some = found[start : start + _SLICE]
            some = some[some[:, 0] & (NEW | TRAINED) == side] & ROW
            some[:, 1] = _stayed(some[:, 1], folder, plan)
            # Where --refresh has replaced the twin, nothing stands in the row's place.
            if len(some := some[~plan.is_replaced(some[:, 1])]):
                plan.keep_state(folder, some[np.argsort(some[:, 0])].tobytes())
                yield Drops(some[:, 0], some[:, 1])


def _stayed(rows: np.ndarray, folder: str, plan: "Plan") -> np.ndarray:
    """A row that an earlier build dropped gives its place to the row that stayed then."""
    for path in plan.state(folder) if len(rows) else ():
        dropped, stayed = _as_pairs(storage.read_bytes(path)).T
        at = np.searchsorted(dropped, rows) % len(dropped)
        rows = np.where(dropped[at] == rows, stayed[at], rows)
    return rows


def _match(entries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The entries that stand for their keys, and the pairs that tie the other rows to theirs.

    A key is led by its first row, and also by its first row outside train.
    """
    entries = entries[np.lexsort([entries["rank"], entries["key"]])]
    leads, pairs = np.zeros(len(entries), bool), []
    for among in np.arange(len(entries)), np.flatnonzero(entries["rank"] & TRAINED == 0):
        keys, ranks = entries["key"][among], entries["rank"][among]
        first = np.searchsorted(keys, keys)
        follows = first != np.arange(len(among))
        leads[among[~follows]] = True
        pairs.append(np.stack([ranks[follows], ranks[first[follows]]], axis=1))
    return entries[leads], _distinct(np.concatenate(pairs))


def _distinct(pairs: np.ndarray) -> np.ndarray:
    pairs = pairs[np.lexsort(pairs.T)]
    return pairs[np.diff(pairs, axis=0, prepend=-1).any(axis=1)]


def _by_bucket(entries: np.ndarray, rows: int) -> Parcels:
    return grouped(entries, entries["key"] % np.uint64(count_buckets(BANDS * rows)))


def _as_pairs(data: bytes | bytearray) -> np.ndarray:
    return np.frombuffer(data, "<i8").reshape(-1, 2)


def _as_array(keys: np.ndarray) -> pa.Array:
    return pa.Array.from_buffers(pa.binary(8 * BANDS), len(keys), [None, pa.py_buffer(keys)])


def _as_keys(values: pa.Array) -> np.ndarray:
    count, offset = BANDS * len(values), 8 * BANDS * values.offset
    return np.frombuffer(values.buffers()[1], "<u8", count, offset).reshape(-1, BANDS)
