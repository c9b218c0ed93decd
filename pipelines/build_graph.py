"""A build's Beam pipeline."""

import apache_beam as beam

from corpusmill.transforms.analyze import Analyze
from corpusmill.transforms.drop import DropRows
from corpusmill.transforms.ledger import WriteLedger
from corpusmill.transforms.mix import Mix
from corpusmill.transforms.plan import Plan
from corpusmill.transforms.publish import Publish
from corpusmill.transforms.remove import RewriteDataset
from corpusmill.transforms.serialize import PlanBlocks, Serialize
from corpusmill.transforms.shuffle import Shuffle
from corpusmill.transforms.staging.parts import Part
from corpusmill.transforms.tokenize import Tokenize
from corpusmill.transforms.write import WriteShards


class Build(beam.PTransform):
    """Parts of the input in; the id of the published build out."""

    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self._plan = plan

    def expand(self, parts: beam.PCollection[Part]) -> beam.PCollection[str]:
        plan = self._plan
        chunks = parts | Tokenize(plan)
        for step in plan.corpus_steps:
            chunks |= DropRows(step, plan)
        chunks, stream = chunks | Mix(plan) if plan.sources else (chunks, chunks)
        facts = chunks | Analyze(plan)
        blocks, summaries = stream | PlanBlocks(plan, facts) | Serialize(plan, facts)
        if plan.shuffle:
            blocks |= Shuffle(plan)
        shards = blocks | WriteShards(plan, facts)
        rewritten = [parts.pipeline | RewriteDataset(plan)] if plan.removing else []
        known = chunks, blocks, summaries, *rewritten
        ledger = [known | WriteLedger(plan)] if plan.ledger else []
        return (chunks, summaries, shards, *ledger, *rewritten) | Publish(plan, facts)
