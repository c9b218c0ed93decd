"""Divides the input files into parts."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

import apache_beam as beam

from corpusmill.runners import events
from corpusmill.schemas.manifest import Input
from corpusmill.transforms.engine.parts import Part, divide, splittable_paths
from corpusmill.transforms.engine.plan import Plan
from corpusmill.transforms.engine.sharing import Share
from corpusmill.transforms.engine.stage import Apply, PlanTransform, batches

READING = "Reading"
Ranged = tuple[str | None, str]  # the source and the path of a file that can be read by ranges


class PlanParts(PlanTransform):
    """The parts of the plan's inputs, shared out among the workers."""

    def expand(self, begin: beam.pvalue.PBegin) -> beam.PCollection[Part]:
        plan = self._plan
        ranged = begin | beam.Impulse() | Share(plan, list_inputs, probe_inputs)
        return ranged | Apply(plan.work, plan_parts, plan) | beam.Reshuffle()


def list_inputs(_: object, plan: Plan) -> Iterator[list[Input]]:
    return batches(plan.inputs())


def probe_inputs(inputs: list[Input], plan: Plan) -> Iterator[Ranged]:
    for source, files in _by_source(inputs):
        reading = plan.of(source).reading_with(plan.kit())
        yield from ((source, path) for path in splittable_paths(files, reading, plan.part_size))


def plan_parts(probed: list[Ranged], plan: Plan) -> Iterator[Part]:
    inputs = plan.inputs()
    events.begin(plan.work, READING, sum(each.bytes for each in inputs))
    first = 0
    for source, files in _by_source(inputs):
        ranged = {path for of, path in probed if of == source}
        for part in divide(files, ranged, plan.part_size, plan.lanes):
            yield (part := replace(part, number=first + part.number))
        first = part.number + 1


def _by_source(inputs: list[Input]) -> Iterator[tuple[str | None, list[Input]]]:
    return ((source, list(files)) for source, files in groupby(inputs, lambda each: each.source))
