"""A build's Beam pipeline."""

from itertools import count

import apache_beam as beam

from corpusmill.transforms.analyze import Analyze
from corpusmill.transforms.checkpoint import checkpoint, without_tokens
from corpusmill.transforms.drop import DropRows
from corpusmill.transforms.ledger import WriteLedger
from corpusmill.transforms.mix import Mix
from corpusmill.transforms.publish import Publish
from corpusmill.transforms.remove import RewriteDataset
from corpusmill.transforms.serialize import PlanBlocks, Serialize
from corpusmill.transforms.shuffle import Shuffle
from corpusmill.transforms.stage import PlanTransform
from corpusmill.transforms.staging.parts import Part
from corpusmill.transforms.tokenize import Tokenize
from corpusmill.transforms.write import WriteShards


class Build(PlanTransform):
    """Parts of the input in; the id of the published build out."""

    def expand(self, parts: beam.PCollection[Part]) -> beam.PCollection[str]:
        plan, numbers = self._plan, count(1)
        chunks = parts | Tokenize(plan)
        for step in plan.corpus_steps:
            left = chunks | DropRows(step, plan)
            [chunks] = checkpoint(next(numbers), plan, chunks, chunks=left)
            if plan.large and step is not plan.corpus_steps[-1]:
                chunks |= f"Share after {step.name}" >> beam.Reshuffle()

        if plan.sources:
            sampled, stream = chunks | Mix(plan)
            facts, lean = sampled | Analyze(plan), without_tokens(sampled, plan)
            lean, facts, stream = checkpoint(
                next(numbers), plan, chunks, chunks=lean, facts=facts, stream=stream
            )
        else:
            facts, lean, stream = chunks | Analyze(plan), without_tokens(chunks, plan), chunks

        blocks, summaries = stream | PlanBlocks(plan, facts) | Serialize(plan, facts)
        chunks, facts, blocks, summaries = checkpoint(
            next(numbers),
            plan,
            stream,
            chunks=lean,
            facts=facts,
            blocks=blocks,
            summaries=summaries,
        )
        if plan.shuffle:
            rest = {"chunks": chunks, "facts": facts, "summaries": summaries}
            blocks, chunks, facts, summaries = checkpoint(
                next(numbers), plan, blocks, blocks=blocks | Shuffle(plan), **rest
            )

        shards = blocks | WriteShards(plan, facts)
        rewritten = [parts.pipeline | RewriteDataset(plan)] if plan.removing else []
        known = chunks, blocks, summaries, *rewritten
        ledger = [known | WriteLedger(plan)] if plan.ledger else []
        spent = [blocks] if plan.large else []
        return (chunks, summaries, shards, *spent, *ledger, *rewritten) | Publish(plan, facts)
