"""What every stage of a job is made of."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import apache_beam as beam

from corpusmill.runners import failure


class Stage(beam.DoFn):
    """A DoFn whose expected errors reach the user as short messages, by way of the work folder.

    A runner may call `run` twice for an element, and keeps no order among elements.
    """

    def __init__(self, work: str) -> None:
        self.work = work
        self.checks: list[Callable[[], None]] = []  # of the worker, added at launch

    def load(self) -> None:
        """Runs once in each worker, before its first element."""

    def run(self, element: Any, *sides: Any) -> Iterable[Any]:
        raise NotImplementedError

    def setup(self) -> None:
        for check in self.checks:
            check()
        with failure.reported(self.work):
            self.load()

    def process(self, element: Any, *sides: Any) -> Iterator[Any]:
        with failure.reported(self.work):
            yield from self.run(element, *sides)


class Apply(beam.ParDo):
    """`function(element, *arguments)` as a stage of its name. An argument may be a side input."""

    def __init__(self, work: str, function: Callable[..., Iterable[Any]], *arguments: Any) -> None:
        super().__init__(_Function(work, function), *arguments)
        self.label = "".join(map(str.title, function.__name__.split("_")))


class _Function(Stage):
    def __init__(self, work: str, function: Callable[..., Iterable[Any]]) -> None:
        super().__init__(work)
        self._function = function

    def run(self, element: Any, *sides: Any) -> Iterable[Any]:
        return self._function(element, *sides)


class Gather(beam.PTransform):
    """All elements in, one iterable of them out, in no order, even where there are none."""

    def expand(self, elements: beam.PCollection) -> beam.PCollection:
        nothing = elements.pipeline | beam.Impulse() | "Nothing" >> beam.Map(_nothing)
        return (
            (elements | "Key" >> beam.Map(_keyed), nothing)
            | beam.Flatten()
            | beam.GroupByKey()
            | "Values" >> beam.Map(_present)
        )


def _nothing(_: bytes) -> tuple[int, Any]:
    return 0, None


def _keyed(element: Any) -> tuple[int, Any]:
    return 0, element


def _present(group: tuple[int, Iterable[Any]]) -> Any:
    return _Present(group[1])


class _Present:
    """Lazy, so that a runner can stream a long group."""

    def __init__(self, values: Iterable[Any]) -> None:
        self._values = values

    def __iter__(self) -> Iterator[Any]:
        return (value for value in self._values if value is not None)
