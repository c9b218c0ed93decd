"""The third pass: staged records become the shards of the plan's container."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import BinaryIO, cast

import apache_beam as beam
import pyarrow as pa

from corpusmill.runners import events
from corpusmill.schemas import wire
from corpusmill.schemas.manifest import Shard
from corpusmill.schemas.tfrecord.framing import OVERHEAD
from corpusmill.transforms.engine.payloads import StagedBlock
from corpusmill.transforms.engine.plan import Plan
from corpusmill.transforms.engine.shards import ShardRange, divide_records
from corpusmill.transforms.engine.stage import Apply, Gather, Stage
from corpusmill.transforms.engine.tally import Facts

WRITING = "Writing"


class WriteShards(beam.PTransform):
    """Staged blocks in; shards out, with their files in the work folder."""

    def __init__(self, plan: Plan, facts: beam.PCollection[Facts]) -> None:
        super().__init__()
        self._plan, self._facts = plan, facts

    def expand(self, blocks: beam.PCollection[StagedBlock]) -> beam.PCollection[Shard]:
        plan = self._plan
        shards = blocks | Gather() | Apply(plan.work, plan_shards, plan) | beam.Reshuffle()
        return shards | beam.ParDo(WriteShardFn(plan), beam.pvalue.AsSingleton(self._facts))


def plan_shards(gathered: Iterable[StagedBlock], plan: Plan) -> Iterator[ShardRange]:
    blocks = list(gathered)
    events.begin(plan.work, WRITING, sum(block.framed_bytes for block in blocks))
    return divide_records(blocks, plan)


class WriteShardFn(Stage):
    def __init__(self, plan: Plan) -> None:
        super().__init__(plan.work)
        self._plan = plan

    def run(self, shard: ShardRange, facts: Facts) -> Iterator[Shard]:
        plan = self._plan
        container = plan.container_with(facts.kit(plan))
        suffix, index_suffix = plan.suffixes
        indexing = plan.create(shard.stem + index_suffix) if index_suffix else None
        with (
            plan.create(shard.stem + suffix) as file,
            indexing or contextlib.nullcontext() as index,
        ):
            container.write(self._payloads(shard), cast(BinaryIO, file), cast(BinaryIO, index))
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
