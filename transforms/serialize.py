"""The second pass: blocks of rows are numericalized, shaped into records and serialized."""

from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
import msgspec

from corpusmill import storage
from corpusmill.runners import events
from corpusmill.schemas.ledger import NO_PIECES
from corpusmill.transforms.engine import files
from corpusmill.transforms.engine.blocks import BlockRange, divide_stream, load_block
from corpusmill.transforms.engine.chunks import Chunk
from corpusmill.transforms.engine.mixing.source_counts import block_sources
from corpusmill.transforms.engine.payloads import StagedBlock
from corpusmill.transforms.engine.plan import Plan
from corpusmill.transforms.engine.stage import Apply, Gather, Stage, report
from corpusmill.transforms.engine.tally import BlockSummary, Facts
from corpusmill.transforms.recipes.kit import Kit

ENCODING = "Encoding"
Serialized = tuple[StagedBlock, BlockSummary]


class PlanBlocks(beam.PTransform):
    """Chunks in; the blocks of each split's stream out, shared among the workers."""

    def __init__(self, plan: Plan, facts: beam.PCollection[Facts]) -> None:
        super().__init__()
        self._plan, self._facts = plan, facts

    def expand(self, chunks: beam.PCollection[Chunk]) -> beam.PCollection[BlockRange]:
        plan, facts = self._plan, beam.pvalue.AsSingleton(self._facts)
        return chunks | Gather() | Apply(plan.work, plan_blocks, plan, facts) | beam.Reshuffle()


def plan_blocks(gathered: Iterable[Chunk], plan: Plan, facts: Facts) -> Iterator[BlockRange]:
    chunks, cut = sorted(gathered, key=lambda chunk: chunk.number), plan.cut(facts.kit(plan))
    total = sum(extent.weight for chunk in chunks for extent in chunk.extents.values())
    events.begin(plan.work, ENCODING, total, "tokens" if plan.tokenizer else "")
    for split in plan.splits:
        yield from divide_stream(chunks, split, cut)


class Serialize(beam.PTransform):
    """Blocks in; two collections out: their staged records, and their summaries."""

    def __init__(self, plan: Plan, facts: beam.PCollection[Facts]) -> None:
        super().__init__()
        self._plan, self._facts = plan, facts

    def expand(self, blocks: beam.PCollection[BlockRange]) -> Any:
        serialize = beam.ParDo(SerializeFn(self._plan), beam.pvalue.AsSingleton(self._facts))
        both = blocks | serialize.with_outputs("summaries", main="records")
        return both.records, both.summaries


class SerializeFn(Stage):
    """A block that an earlier attempt finished is not serialized again."""

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan.work)
        self._plan = plan
        self._settled: tuple[Kit, str] | None = None

    def run(self, span: BlockRange, facts: Facts) -> Iterator[object]:
        plan = self._plan
        if self._settled is None:
            assets = [file.sha256 for file in facts.assets]
            values = msgspec.json.encode(facts.values).decode()
            self._settled = facts.kit(plan), files.digest(plan.key, values, assets)
        kit, key = self._settled
        name = plan.path("blocks", span.name(key))
        done = files.reuse(f"{name}.json", Serialized)
        if done is None or not files.is_intact(done[0].path, done[0].checksum):
            done = self._serialize(span, kit, name)
            files.save(f"{name}.json", done)
        events.advance(self.work, ENCODING, span.stop - span.start)
        report(done[1].counts)
        yield done[0]
        yield beam.pvalue.TaggedOutput("summaries", done[1])

    def _serialize(self, span: BlockRange, kit: Kit, name: str) -> Serialized:
        plan = self._plan
        shaper, container = load_block(span, plan, kit), plan.container_with(kit)
        staged = StagedBlock(span.split, span.number, f"{name}.records")
        payloads = map(container.encode, shaper.records(container.schema))
        staged.write(payloads, lambda: shaper.pieces(span.number) if plan.ledger else NO_PIECES)
        starts = [int(each) for each in shaper.block.starts]
        summary = BlockSummary(span.split, span.number, shaper.block.counts, shaper.longest, starts)
        if plan.ledger and (fates := shaper.fates()):
            summary.fates = f"{name}.fates"
            storage.write_bytes(summary.fates, msgspec.json.encode(fates), durable=True)
        if rejects := shaper.bad_rows():
            if not plan.reading.skip:
                raise rejects[0].error()
            summary.rejects = f"{name}.rejects"
            storage.write_bytes(summary.rejects, msgspec.json.encode(rejects), durable=True)
        summary.sources = block_sources(shaper, plan)
        return staged, summary
