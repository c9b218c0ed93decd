"""Divides the input files into parts."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

import apache_beam as beam

from corpusmill.runners import events
from corpusmill.transforms.plan import Plan
from corpusmill.transforms.stage import Apply
from corpusmill.transforms.staging.parts import Part, divide_inputs

READING = "Reading"


class PlanParts(beam.PTransform):
    """The parts of the plan's inputs, shared out among the workers."""

    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self._plan = plan

    def expand(self, begin: beam.pvalue.PBegin) -> beam.PCollection[Part]:
        plan = self._plan
        return begin | beam.Impulse() | Apply(plan.work, plan_parts, plan) | beam.Reshuffle()


def plan_parts(_: object, plan: Plan) -> Iterator[Part]:
    inputs = plan.inputs()
    events.begin(plan.work, READING, sum(each.bytes for each in inputs))
    first = 0
    for _source, group in groupby(inputs, lambda each: each.source):
        files = list(group)
        reading = plan.of(files[0]).reading_with(plan.kit())
        for part in divide_inputs(files, reading, plan.part_size, plan.lanes):
            yield (part := replace(part, number=first + part.number))
        first = part.number + 1
