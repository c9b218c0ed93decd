"""What a step is. A row step sees a batch at a time, and a corpus step compares all rows."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pyarrow as pa

from corpusmill.schemas import lists
from corpusmill.schemas.counts import Counts
from corpusmill.schemas.manifest import STATE
from corpusmill.transforms.readers.batch import Batch
from corpusmill.transforms.recipes.kit import Kit
from corpusmill.transforms.recipes.recipe import Recipe

if TYPE_CHECKING:
    import apache_beam as beam

    from corpusmill.transforms.engine.chunks import Chunk
    from corpusmill.transforms.engine.plan import Plan

# Staged columns: a row's place among all that the dataset has read, the dropped ones too; and,
# followed by its name, a corpus step's values.
ROW, ANNOTATION = "_place", "_step:"


class Step:
    """One use of a step's flag. No result may depend on where batches or parts begin.

    A step is pickled for the workers, without its cached properties: load models in those.
    """

    metavar: ClassVar[str | None] = None  # of the flag's argument; None where it takes none
    effort: int = 0  # its work for each byte, beside lm's 1
    sample_rows: int | None = None  # of a costly step: the most that a check or a dry run gives it
    libraries: tuple[str, ...] = ()  # those that decide a row's fate, for the manifest

    def __init__(self, name: str, argument: str, recipe: Recipe) -> None:
        """Parses the argument, and raises UsageError where it is wrong. It reads no file."""
        self.name, self.argument, self.recipe = name, argument, recipe
        self.asked: Sequence[str] = ()  # what the job reads or stores of that which it `offers`

    @classmethod
    def begins_with_path(cls, argument: str) -> bool:
        """Whether the argument starts with a path, which a job file gives relative to itself."""
        return False

    @classmethod
    def anchored(cls, argument: str, folder: str) -> str:
        """Returns the argument with any path inside it made relative to the job file's folder."""
        return argument

    def recorded(self) -> str:
        """The argument as the manifest keeps it. An addition must have the same."""
        return self.argument

    def fetch(self) -> dict[str, bytes]:
        """Runs once before launch. The files are stored in assets/, and are in `Kit.assets`."""
        return {}

    def code(self) -> dict[str, str]:
        """After `fetch`: the digests of code that it runs and that is not in its own package."""
        return {}

    def send(self, folder: str) -> None:
        """Before launch on a cluster: copies there the files that are too large for assets/."""

    def conceal(self, text: str) -> str:
        """What rejects.jsonl may hold of a bad row's text."""
        return text

    def modules(self) -> tuple[str, ...]:
        """Other modules that remote workers must be sent."""
        return ()

    def offers(self) -> Sequence[str]:
        """Columns that it can add beside its work. It does so for those that are `asked` for."""
        return ()

    def columns(self) -> Sequence[str] | None:
        """The input columns that it reads beside the recipe's. None means all."""
        return ()

    def notices(self, counts: Counts) -> list[str]:
        """What a person should know of the finished build."""
        return []

    def __getstate__(self) -> dict[str, Any]:
        cached = (n for n in vars(self) if isinstance(getattr(type(self), n, 0), cached_property))
        return {name: vars(self)[name] for name in vars(self).keys() - set(cached)}


class RowStep(Step, ABC):
    """A step that changes or drops rows, one batch at a time. A subclass gives `apply`."""

    def makes(self) -> Sequence[str] | None:
        """The columns that it adds or rewrites. None means any; a filter makes none."""
        return ()

    def rewrites(self) -> bool:
        """Whether the rows that it keeps may differ from those that it got."""
        return self.makes() != ()

    def check(self, batch: Batch) -> None:
        """Before launch: raises where the first rows of a split show that the step is wrong."""

    @abstractmethod
    def apply(self, batch: Batch, kit: Kit) -> Batch:
        """Returns the batch itself, or a new one from `with_column` or `with_rows`.

        It gets whole rows, none of them bad, and leaves some out with `batch.drop` or
        `batch.reject`.
        """


@dataclass(frozen=True)
class Drops:
    """Rows that a corpus step drops, by their numbers. Each is named once."""

    rows: np.ndarray
    twins: np.ndarray | None = None  # the row that stays in the place of each; -1 for none
    leaks: np.ndarray | None = None  # which are held out, and have a twin that is stored in train
    # From a step that `edits`: the number of a part of each row, such as a line, which alone goes.
    # A row is then named once for each such part.
    parts: np.ndarray | None = None


class CorpusStep(Step, ABC):
    """A step that compares rows across the whole input, by a small value for each.

    Where no other step needs the text after it, rows are tokenized first, so its drops are counted
    with their tokens.
    """

    reason: ClassVar[str]  # for the rows that it drops
    edits: ClassVar[bool] = False  # it takes parts out of rows, with `edit`, and drops none itself

    @property
    def folder(self) -> str:
        """The folder of the dataset for its state between additions: see `Plan.keep_state`."""
        return f"{STATE}/{self.name}"

    @abstractmethod
    def annotate(self, batch: Batch, kit: Kit) -> pa.Array:
        """A value of a fixed type for each row, which is staged with it while the text is not."""

    def fan_out(self, values: pa.Array, owners: np.ndarray) -> pa.Array:
        """The values for the staged rows, given the batch's row behind each."""
        return values.take(lists.from_numpy(owners))

    @abstractmethod
    def drops(self, chunks: "beam.PCollection[Chunk]", plan: "Plan") -> "beam.PCollection[Drops]":
        """The Beam transforms that find the rows to drop, from each chunk's `annotations`."""

    def edit(self, batch: Batch, parts: list[list[int]]) -> Batch:
        """The rows without those parts of each, as `RowStep.apply` would give them."""
        raise NotImplementedError

    def annotations(self, chunk: "Chunk") -> Iterator[tuple[str, np.ndarray, pa.Array]]:
        """Yields (split, row numbers, the values from `annotate`) for each table of a chunk."""
        for split, table in chunk.tables():
            values = lists.whole(table[ANNOTATION + self.name])
            yield split, lists.to_numpy(table[ROW]), values


class Editing(RowStep):
    """Carries out, in the next phase, what a corpus step that `edits` has decided."""

    def __init__(self, step: CorpusStep) -> None:
        super().__init__(step.name, step.argument, step.recipe)
        self._step = step

    def rewrites(self) -> bool:
        return True

    def apply(self, batch: Batch, kit: Kit) -> Batch:
        return self._step.edit(batch, batch.parsed)


def phases_of(steps: Sequence[Step]) -> list[tuple[Step, ...]]:
    """Divides the steps into passes over the rows: some row steps, and then some corpus steps."""
    phases: list[list[Step]] = [[]]
    for step in steps:
        if isinstance(step, RowStep) and any(isinstance(x, CorpusStep) for x in phases[-1]):
            phases.append([])
        phases[-1].append(step)
        if isinstance(step, CorpusStep) and step.edits:
            phases.append([Editing(step)])
    return list(map(tuple, phases))
