"""Tokenized rows to staged records: mixed, analyzed, shaped, serialized and shuffled."""

from typing import Any

import apache_beam as beam

from corpusmill.transforms.analyze import Analyze
from corpusmill.transforms.engine.checkpoint import CheckpointedTransform, without_tokens
from corpusmill.transforms.engine.chunks import Chunk
from corpusmill.transforms.mix import Mix
from corpusmill.transforms.serialize import PlanBlocks, Serialize
from corpusmill.transforms.shuffle import Shuffle


class Encode(CheckpointedTransform):
    """Chunks in; four collections out: the chunks, the facts, the blocks and their summaries."""

    def expand(self, chunks: beam.PCollection[Chunk]) -> Any:
        plan = self._plan
        sampled, stream = chunks | Mix(plan) if plan.sources else (chunks, chunks)
        facts, lean = sampled | Analyze(plan), without_tokens(sampled, plan)
        if plan.sources:
            lean, facts, stream = self._checkpoint(chunks, chunks=lean, facts=facts, stream=stream)

        blocks, summaries = stream | PlanBlocks(plan, facts) | Serialize(plan, facts)
        kept = {"chunks": lean, "facts": facts, "blocks": blocks, "summaries": summaries}
        kept = dict(zip(kept, self._checkpoint(stream, **kept), strict=True))
        if plan.shuffle:
            shuffled = kept | {"blocks": kept["blocks"] | Shuffle(plan)}
            return tuple(self._checkpoint(kept["blocks"], **shuffled))
        return tuple(kept.values())
