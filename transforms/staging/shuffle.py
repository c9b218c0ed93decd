"""--shuffle: each record draws a random key, and a split is sorted by key, bucket by bucket.

A bucket is a range of keys, so the order does not depend on how many buckets there are.
"""

import struct
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from corpusmill import storage
from corpusmill.runners import events
from corpusmill.schemas import lists, wire
from corpusmill.transforms.staging import runs
from corpusmill.transforms.staging.encode import random_for
from corpusmill.transforms.staging.runs import Run
from corpusmill.transforms.staging.work import Work

SHUFFLING = "Shuffling"
_HEADER = struct.Struct("<qq")  # the run's number, and how many records follow
_TAKEN = 4 << 20


def plan_shuffle(staged: list[Run], work: Work) -> Iterator[tuple[Run, int]]:
    sizes: dict[str, int] = {}
    for run in staged:
        sizes[run.split] = sizes.get(run.split, 0) + run.bytes
    events.begin(work.root, SHUFFLING, 2 * sum(sizes.values()))
    bucket_bytes = max(3 * work.part_size, 1 << 10)
    return ((run, 1 + sizes[run.split] // bucket_bytes) for run in staged if run.records)


def scatter(element: tuple[Run, int], work: Work) -> Iterator[list[tuple[str, bytes]]]:
    run, buckets = element
    random = random_for(work.rules.seed, run.split, run.number, purpose=1)
    keys = random.bit_generator.random_raw(run.records)
    records = wire.binary(storage.read_bytes(run.path, 0, run.bytes), lists.bounds_of(run.sizes()))
    homes = ((keys >> np.uint64(32)) * np.uint64(buckets)) >> np.uint64(32)
    order = np.argsort(homes, kind="stable")
    distinct, starts = np.unique(homes[order], return_index=True)
    parcels = []
    for home, chosen in zip(distinct.tolist(), np.split(order, starts[1:]), strict=True):
        taken = records.take(lists.from_numpy(chosen))
        data, sizes = wire.contents(taken), wire.sizes(taken)
        header = _HEADER.pack(run.number, len(chosen))
        parcel = b"".join([header, keys[chosen].tobytes(), sizes.tobytes(), data])
        parcels.append((f"{run.split}/{home}", parcel))
    yield parcels
    events.advance(work.root, SHUFFLING, run.bytes)


def mix(bucket: tuple[str, Iterable[bytes]], work: Work) -> Iterator[Run]:
    split, _, number = bucket[0].partition("/")
    keys, arrays = [], []
    for parcel in sorted(bucket[1], key=_HEADER.unpack_from):
        count = _HEADER.unpack_from(parcel)[1]
        keys.append(np.frombuffer(parcel, np.uint64, count, _HEADER.size))
        sizes = np.frombuffer(parcel, np.int64, count, _HEADER.size + 8 * count)
        arrays.append(
            wire.binary(memoryview(parcel)[_HEADER.size + 16 * count :], lists.bounds_of(sizes))
        )
    records = pa.concat_arrays(arrays)
    order = np.argsort(np.concatenate(keys), kind="stable")
    run = Run(split, int(number), work.path("mixed", f"{work.launch}-{split}-{number}.records"))
    with runs.writing(run) as writer:
        for some in np.array_split(order, 1 + records.nbytes // _TAKEN):
            writer.add(records.take(lists.from_numpy(some)))
    events.advance(work.root, SHUFFLING, run.bytes)
    yield run
