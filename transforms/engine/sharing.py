"""Work that one step hands out to many workers, or does itself where the job is small.

Every stage costs a runner some time, so a small job is quicker with fewer. The functions that run
are the same at any size.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any

import apache_beam as beam

from corpusmill.transforms.engine.exchange import Exchange
from corpusmill.transforms.engine.plan import Plan
from corpusmill.transforms.engine.stage import Apply, Gather, Work, label_of

Run = Callable[[Any, Plan], Iterable[Any] | None]


class Share(beam.PTransform):
    """Divides one element into tasks, runs them, and gives one list of their results.

    `divide(element, *arguments, plan)` yields one task or more, and `run(task, plan)` does each. It
    returns its results, or None if it has none. The list is in no order.
    """

    def __init__(self, plan: Plan, divide: Work, run: Run, *arguments: Any) -> None:
        super().__init__(label_of(run))
        self._plan, self._divide, self._run, self._arguments = plan, divide, run, arguments

    def expand(self, given: beam.PCollection) -> beam.PCollection[list[Any]]:
        plan, work = self._plan, self._plan.work
        if not plan.large:
            return given | Apply(work, run_all, self._divide, self._run, plan, *self._arguments)
        return (
            given
            | Apply(work, self._divide, *self._arguments, plan)
            | beam.Reshuffle()
            | Apply(work, run_task, self._run, plan)
            | Gather()
            | beam.Map(_joined)
        )


def run_all(element: Any, divide: Work, run: Run, plan: Plan, *more: Any) -> Iterator[list[Any]]:
    yield _joined(run(task, plan) or () for task in divide(element, *more, plan))


def run_task(task: Any, run: Run, plan: Plan) -> Iterator[list[Any]]:
    yield list(run(task, plan) or ())


def _joined(results: Iterable[Iterable[Any]]) -> list[Any]:
    return list(chain.from_iterable(results))


class Regroup(beam.PTransform):
    """Divides one element into tasks, and groups what they send by key.

    `divide(element, plan)` yields tasks, `send(task, plan)` yields each one's parcels, and
    `receive((key, parcels), plan)` takes those of one key and yields the output.
    """

    def __init__(self, plan: Plan, divide: Work, send: Work, receive: Work) -> None:
        super().__init__(label_of(receive))
        self._plan, self._functions = plan, (divide, send, receive)

    def expand(self, given: beam.PCollection) -> beam.PCollection:
        plan, work, (divide, send, receive) = self._plan, self._plan.work, self._functions
        if 0 < plan.size <= plan.part_size and not plan.sources:  # a mixture may repeat its rows
            return given | Apply(work, regroup_in_memory, divide, send, receive, plan)
        return (
            given
            | Apply(work, divide, plan)
            | beam.Reshuffle()
            | Apply(work, send, plan)
            | Exchange(plan)
            | Apply(work, receive, plan)
        )


def regroup_in_memory(
    element: Any, divide: Work, send: Work, receive: Work, plan: Plan
) -> Iterator[Any]:
    groups = defaultdict(list)
    for task in divide(element, plan):
        for key, parcel in chain.from_iterable(send(task, plan)):
            groups[key].append(parcel)
    for group in groups.items():
        yield from receive(group, plan)
