"""The third pass: staged records become shards, through the sink of Beam's WriteToTFRecord."""

import contextlib
import io
from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.io.filesystem import CompressedFile, CompressionTypes

from corpusmill.runners import events
from corpusmill.schemas import wire
from corpusmill.schemas.manifest import SUFFIXES, Shard
from corpusmill.schemas.tfrecord.framing import OVERHEAD, index_lines
from corpusmill.transforms.plan import Plan
from corpusmill.transforms.stage import Apply, Gather, Stage
from corpusmill.transforms.staging.payloads import StagedBlock
from corpusmill.transforms.staging.shards import ShardRange, divide_records

WRITING = "Writing"
_COMPRESSIONS = {
    "none": CompressionTypes.UNCOMPRESSED,
    "gzip": CompressionTypes.GZIP,
    "zlib": CompressionTypes.DEFLATE,
}


class WriteShards(beam.PTransform):
    """Staged blocks in; shards out, with their files in the work folder."""

    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self._plan = plan

    def expand(self, blocks: beam.PCollection[StagedBlock]) -> beam.PCollection[Shard]:
        plan = self._plan
        shards = blocks | Gather() | Apply(plan.work, plan_shards, plan) | beam.Reshuffle()
        return shards | beam.ParDo(WriteShardFn(plan))


def plan_shards(gathered: Iterable[StagedBlock], plan: Plan) -> Iterator[ShardRange]:
    blocks = list(gathered)
    events.begin(plan.work, WRITING, sum(block.framed_bytes for block in blocks))
    return divide_records(blocks, plan)


class WriteShardFn(Stage):
    def __init__(self, plan: Plan) -> None:
        super().__init__(plan.work)
        self._plan = plan

    def run(self, shard: ShardRange) -> Iterator[Shard]:
        plan = self._plan
        indexing = plan.create(f"{shard.stem}.tfindex") if plan.compression == "none" else None
        with (
            plan.create(shard.stem + SUFFIXES[plan.compression]) as file,
            indexing or contextlib.nullcontext() as index,
        ):
            write_tfrecords(self._payloads(shard), file, index, plan.compression)
        yield Shard(
            **file.stored().model_dump(),
            split=shard.split,
            records=sum(stop - start for _, start, stop in shard.slices),
            build=plan.build,
            index=index.stored() if index else None,
        )

    def _payloads(self, shard: ShardRange) -> Iterator[pa.LargeBinaryArray]:
        for block, start, stop in shard.slices:
            for payloads in block.read(start, stop):
                yield payloads
                framed = len(wire.contents(payloads)) + OVERHEAD * len(payloads)
                events.advance(self.work, WRITING, framed)


def write_tfrecords(
    batches: Iterable[pa.LargeBinaryArray], file: Any, index: Any | None, compression: str
) -> None:
    """WriteToTFRecord's sink frames and writes each record, and closes the file.

    Its own expansion numbers shards at random, keeps no record order, and deletes old shards
    before the new ones are safe. So the sink is driven here, on a file that we opened.
    """
    kind = _COMPRESSIONS[compression]
    sink = beam.io.WriteToTFRecord("shard", compression_type=kind)._sink
    handle: Any = io.BufferedWriter(file, 1 << 20)
    if kind != CompressionTypes.UNCOMPRESSED:
        handle = CompressedFile(handle, kind)
    offset, write = 0, sink.write_encoded_record
    for payloads in batches:
        for payload in payloads.to_pylist():
            write(handle, payload)
        if index:
            sizes = wire.sizes(payloads) + OVERHEAD
            index.write(index_lines(sizes, offset))
            offset += int(sizes.sum())
    sink.close(handle)
