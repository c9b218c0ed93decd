"""Divides the input files into parts."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

import apache_beam as beam

from corpusmill.runners import events
from corpusmill.schemas.manifest import Input
from corpusmill.transforms.engine.parts import Part, divide, splittable_paths
from corpusmill.transforms.engine.plan import Plan
from corpusmill.transforms.engine.stage import Apply, Gather, PlanTransform, batches

READING = "Reading"
Ranged = tuple[str | None, str]  # the source and the path of a file that can be read by ranges


class PlanParts(PlanTransform):
    """The parts of the plan's inputs, shared out among the workers."""

    def expand(self, begin: beam.pvalue.PBegin) -> beam.PCollection[Part]:
        plan, work = self._plan, self._plan.work
        start = begin | beam.Impulse()
        if not plan.large:
            return start | Apply(work, plan_few_parts, plan) | beam.Reshuffle()
        inputs = start | Apply(work, list_inputs, plan) | "Share inputs" >> beam.Reshuffle()
        probed = inputs | Apply(work, probe_inputs, plan) | Gather()
        return probed | Apply(work, plan_parts, plan) | beam.Reshuffle()


def list_inputs(_: object, plan: Plan) -> Iterator[list[Input]]:
    return batches(plan.inputs())


def probe_inputs(inputs: list[Input], plan: Plan) -> Iterator[list[Ranged]]:
    found = []
    for source, files in _by_source(inputs):
        reading = plan.of(source).reading_with(plan.kit())
        found += [(source, path) for path in splittable_paths(files, reading, plan.part_size)]
    yield found


def plan_parts(probed: list[list[Ranged]], plan: Plan) -> Iterator[Part]:
    inputs = plan.inputs()
    events.begin(plan.work, READING, sum(each.bytes for each in inputs))
    first = 0
    for source, files in _by_source(inputs):
        ranged = {path for some in probed for of, path in some if of == source}
        for part in divide(files, ranged, plan.part_size, plan.lanes):
            yield (part := replace(part, number=first + part.number))
        first = part.number + 1


def plan_few_parts(_: object, plan: Plan) -> Iterator[Part]:
    return plan_parts(list(probe_inputs(plan.inputs(), plan)), plan)


def _by_source(inputs: list[Input]) -> Iterator[tuple[str | None, list[Input]]]:
    return ((source, list(files)) for source, files in groupby(inputs, lambda each: each.source))
