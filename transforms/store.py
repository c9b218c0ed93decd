"""Staged records to a published dataset: its shards, its ledger and its manifest."""

from typing import Any

import apache_beam as beam

from corpusmill.transforms.engine.stage import PlanTransform
from corpusmill.transforms.ledger import WriteLedger
from corpusmill.transforms.publish import Publish
from corpusmill.transforms.remove import RewriteDataset
from corpusmill.transforms.write import WriteShards


class Store(PlanTransform):
    """What `Encode` gives in; the id of the published build out."""

    def expand(self, encoded: Any) -> beam.PCollection[str]:
        plan, (chunks, facts, blocks, summaries) = self._plan, encoded
        shards = blocks | WriteShards(plan, facts)
        rewritten = [chunks.pipeline | RewriteDataset(plan)] if plan.removing else []
        known = chunks, blocks, summaries, *rewritten
        ledger = [known | WriteLedger(plan)] if plan.ledger else []
        return (chunks, summaries, shards, blocks, *ledger, *rewritten) | Publish(plan, facts)
