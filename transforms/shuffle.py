"""--shuffle: each record draws a random key, and a split is sorted by key, bucket by bucket.

A bucket is a range of keys, so the order does not depend on how many buckets there are.
"""

import struct
from collections import Counter
from collections.abc import Iterable, Iterator

import apache_beam as beam
import numpy as np
import pyarrow as pa

from corpusmill.runners import events
from corpusmill.schemas import lists, wire
from corpusmill.schemas.ledger import PIECE
from corpusmill.transforms.engine.buckets import Parcels
from corpusmill.transforms.engine.exchange import Exchange
from corpusmill.transforms.engine.payloads import StagedBlock
from corpusmill.transforms.engine.plan import Plan
from corpusmill.transforms.engine.shaping import random_for
from corpusmill.transforms.engine.stage import Apply, Gather, PlanTransform

SHUFFLING = "Shuffling"
_HEADER = struct.Struct("<qqq")  # the block's number, and how many records and pieces follow
_TAKEN = 4 << 20


class Shuffle(PlanTransform):
    """Staged blocks in; blocks of the same records out, in a seeded order within each split."""

    def expand(self, blocks: beam.PCollection[StagedBlock]) -> beam.PCollection[StagedBlock]:
        plan, work = self._plan, self._plan.work
        return (
            blocks
            | Gather()
            | Apply(work, count_buckets, plan)
            | beam.Reshuffle()
            | Apply(work, scatter, plan)
            | Exchange(plan)
            | Apply(work, sort_bucket, plan)
        )


def count_buckets(gathered: Iterable[StagedBlock], plan: Plan) -> list[tuple[StagedBlock, int]]:
    blocks = [block for block in gathered if block.records]
    sizes: Counter[str] = Counter()
    for block in blocks:
        sizes[block.split] += block.framed_bytes
    events.begin(plan.work, SHUFFLING, 2 * sizes.total())
    bucket_bytes = max(3 * plan.part_size, 1 << 10)
    return [(block, 1 + sizes[block.split] // bucket_bytes) for block in blocks]


def scatter(element: tuple[StagedBlock, int], plan: Plan) -> Iterator[Parcels]:
    block, buckets = element
    random = random_for(plan.seed, block.split, block.number, purpose=1)
    keys = random.bit_generator.random_raw(block.records)
    records = pa.concat_arrays(list(block.read(0, block.records)))
    homes = ((keys >> np.uint64(32)) * np.uint64(buckets)) >> np.uint64(32)
    order = np.argsort(homes, kind="stable")
    distinct, starts = np.unique(homes[order], return_index=True)
    pieces, parcels = block.read_pieces(), []
    bounds = np.searchsorted(pieces["record"], np.arange(block.records + 1))
    for home, chosen in zip(distinct.tolist(), np.split(order, starts[1:]), strict=True):
        taken = records.take(lists.from_numpy(chosen))
        data, sizes = wire.contents(taken), wire.sizes(taken)
        counts = bounds[chosen + 1] - bounds[chosen]
        held = pieces[lists.spans(bounds[chosen], counts)]
        held["record"] = np.repeat(np.arange(len(chosen)), counts)
        header = _HEADER.pack(block.number, len(chosen), len(held))
        parcel = b"".join([header, keys[chosen].tobytes(), sizes.tobytes(), held.tobytes(), data])
        parcels.append((f"{block.split}/{home}", parcel))
    yield parcels
    events.advance(plan.work, SHUFFLING, block.framed_bytes)


def sort_bucket(bucket: tuple[str, Iterable[bytes]], plan: Plan) -> Iterator[StagedBlock]:
    split, _, number = bucket[0].partition("/")
    keys, arrays, held, before = [], [], [], 0
    for parcel in sorted(bucket[1], key=_HEADER.unpack_from):
        _, count, placed = _HEADER.unpack_from(parcel)
        keys.append(np.frombuffer(parcel, np.uint64, count, _HEADER.size))
        sizes = np.frombuffer(parcel, np.int64, count, _HEADER.size + 8 * count)
        held.append(np.frombuffer(parcel, PIECE, placed, _HEADER.size + 16 * count).copy())
        held[-1]["record"] += before
        before += count
        data = memoryview(parcel)[_HEADER.size + 16 * count + held[-1].nbytes :]
        arrays.append(wire.binary(data, lists.bounds_of(sizes)))
    records = pa.concat_arrays(arrays)
    order, pieces = np.argsort(np.concatenate(keys), kind="stable"), np.concatenate(held)
    pieces["record"] = np.argsort(order)[pieces["record"]]
    batches = np.array_split(order, 1 + records.nbytes // _TAKEN)
    path = plan.path("shuffled", f"{plan.launch}-{split}-{number}.records")
    block = StagedBlock(split, int(number), path)
    block.write((records.take(lists.from_numpy(some)) for some in batches), lambda: pieces)
    events.advance(plan.work, SHUFFLING, block.framed_bytes)
    yield block
