"""The DoFn and the small transforms from which every stage of a job is built."""

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import apache_beam as beam

from corpusmill import storage
from corpusmill.runners import failure
from corpusmill.schemas.counts import Counts
from corpusmill.storage import credentials

if TYPE_CHECKING:
    from corpusmill.transforms.engine.plan import Plan

Work = Callable[..., Iterable[Any]]  # an element and some arguments in; elements out


class PlanTransform(beam.PTransform):
    """A part of a job's graph that needs only the plan."""

    def __init__(self, plan: "Plan") -> None:
        super().__init__()
        self._plan = plan


class Stage(beam.DoFn):
    """A DoFn whose expected errors reach the user as short messages, by way of the work folder.

    A runner may call `run` twice for an element, and keeps no order among elements.
    """

    run: Work  # its arguments are the side inputs

    def __init__(self, work: str) -> None:
        self.work = work
        self._addresses = credentials.known()
        self.worker_checks: list[Callable[[], None]] = []  # added at launch
        self.superseded_by: str | None = None  # the file of the next checkpoint

    def load(self) -> None:
        """Runs once in each worker, before its first element."""

    def setup(self) -> None:
        # Nothing that can fail belongs here: Flink would wait 3 minutes, and then lose the error.
        storage.be_patient()
        credentials.learn(self._addresses)
        self._loaded = False

    def process(self, element: Any, *sides: Any) -> Iterator[Any]:
        for check in () if self._loaded else self.worker_checks:
            check()
        with failure.reported(self.work):
            if not self._loaded:
                self.load()
                self._loaded = True
            if self._is_superseded():
                return
            try:
                yield from self.run(element, *sides)
            except Exception:
                if not self._is_superseded():  # or else its files were freed as it ran
                    raise

    def _is_superseded(self) -> bool:
        return bool(self.superseded_by and storage.stat(self.superseded_by))


class Apply(beam.ParDo):
    """`function(element, *arguments)` as a stage of its name. An argument may be a side input."""

    def __init__(self, work: str, function: Work, *arguments: Any) -> None:
        super().__init__(_Function(work, function), *arguments)
        self.label = label_of(function)


def label_of(function: Callable[..., Any]) -> str:
    """The name of a function's step in a runner's console: `plan_parts` gives PlanParts."""
    return "".join(map(str.title, function.__name__.split("_")))


class _Function(Stage):
    def __init__(self, work: str, function: Work) -> None:
        super().__init__(work)
        self.run = function


class Gather(beam.PTransform):
    """A collection or a tuple of them in; one list of all their elements out, in no order.

    Nothing comes out where nothing goes in.
    """

    def expand(self, given: Any) -> beam.PCollection:
        collections = given if isinstance(given, tuple) else (given,)
        keyed = [each | f"Key {n}" >> beam.Map(_keyed) for n, each in enumerate(collections)]
        joined = keyed | beam.Flatten() if len(keyed) > 1 else keyed[0]
        return joined | beam.GroupByKey() | beam.Map(_values)


def _keyed(element: Any) -> tuple[int, Any]:
    return 0, element


def _values(group: tuple[int, Iterable[Any]]) -> Any:
    return list(group[1])


def batches(items: list[Any], size: int = 250) -> Iterator[list[Any]]:
    """Gives at least one batch, since Beam skips a stage whose input is empty."""
    return (items[start : start + size] for start in range(0, len(items) or 1, size))


def report(counts: Counts) -> None:
    """Adds to Beam's metrics, for the runner's console. A retry counts twice there."""
    for name, value in counts.as_json().items():
        named = {f"{name}: {k}": n for k, n in value.items()} if isinstance(value, dict) else None
        for key, count in ({name: value} if named is None else named).items():
            if count:
                beam.metrics.Metrics.counter("corpusmill", key).inc(count)
