"""The Beam transforms from which the jobs are put together."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import apache_beam as beam

from corpusmill.runners import failure


class Step(beam.PTransform):
    """Each element in gives the elements of `function(element, *arguments)`, in no order.

    It may run twice for an element. An expected error reaches the user as its short message,
    by way of the `work` folder.
    """

    def __init__(self, work: str, function: Callable[..., Iterable[Any]], *arguments: Any) -> None:
        super().__init__("".join(map(str.title, function.__name__.split("_"))))
        self._call = _Call(work, function, arguments)

    def expand(self, elements: beam.PCollection) -> beam.PCollection:
        return elements | "Call" >> beam.ParDo(self._call)

    def require(self, check: Callable[[], None]) -> None:
        """Each worker calls `check` before it takes an element."""
        self._call.checks.append(check)


class _Call(beam.DoFn):
    def __init__(self, work: str, function: Callable[..., Iterable[Any]], arguments: Any) -> None:
        self._work, self._function, self._arguments = work, function, arguments
        self.checks: list[Callable[[], None]] = []

    def setup(self) -> None:
        for check in self.checks:
            check()

    def process(self, element: Any) -> Iterator[Any]:
        with failure.reported(self._work):
            yield from self._function(element, *self._arguments)


class Spread(beam.PTransform):
    """The same elements, shared out among the workers. It follows each plan."""

    def expand(self, elements: beam.PCollection) -> beam.PCollection:
        return elements | beam.Reshuffle()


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
