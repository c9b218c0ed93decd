"""A build's Beam pipeline."""

from itertools import count

import apache_beam as beam

from corpusmill.transforms.curate import Curate
from corpusmill.transforms.encode import Encode
from corpusmill.transforms.engine.parts import Part
from corpusmill.transforms.engine.stage import PlanTransform
from corpusmill.transforms.store import Store
from corpusmill.transforms.tokenize import Tokenize


class Build(PlanTransform):
    """Parts of the input in; the id of the published build out."""

    def expand(self, parts: beam.PCollection[Part]) -> beam.PCollection[str]:
        plan, checkpoints = self._plan, count(1)
        rows = parts | Tokenize(plan)
        if plan.corpus_steps:
            rows |= Curate(plan, checkpoints)
        return rows | Encode(plan, checkpoints) | Store(plan)
