"""--batch-size: a fixed number of rows in each record."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated

import numpy as np
import pyarrow as pa
from pydantic import Field, PositiveInt

from corpusmill.schemas import lists
from corpusmill.schemas.options import Flag
from corpusmill.transforms.recipes.block import Cut, Placement
from corpusmill.transforms.recipes.kit import Kit
from corpusmill.transforms.recipes.recipe import Recipe

SIZE = "/size"  # the staged column of each row's size, in units of about four bytes
_SLICE = 1 << 20


class BatchedRows(Recipe):
    """It stages SIZE, and its fact "sizes" is the sum of its rows' `measure`."""

    cannot_remove = None

    batch_size: Annotated[PositiveInt, Flag("N")] = Field(1, description="rows in each record")

    def weights(self, rows: pa.Table) -> np.ndarray:
        """Rows that share records count 1 each, so that blocks can end where records do."""
        return lists.to_numpy(rows[SIZE]) if self.batch_size == 1 else np.ones(len(rows), np.int64)

    def cut(self, kit: Kit) -> Cut:
        """Blocks of the usual size. A run of the largest rows makes one 8 times that at most."""
        if self.batch_size == 1:
            return Cut()
        rows, total, largest = kit.facts["sizes"]
        row = max(total // max(rows, 1), largest // 8, 1)
        return Cut(size=max(Cut.size // row, 1), multiple=self.batch_size)


def measure(rows: pa.Table) -> list[int]:
    """How many there are, their total size and the largest."""
    sizes = lists.to_numpy(rows[SIZE])
    return [len(sizes), int(sizes.sum()), int(sizes.max(initial=0))]


def add_measures(one: Sequence[int], other: Sequence[int]) -> list[int]:
    return [one[0] + other[0], one[1] + other[1], max(one[2], other[2])]


def slices(rows: pa.Table, features: int = 1) -> Iterator[pa.Table]:
    """A few MB at a time; more for many features, since each has a cost in every slice."""
    total = max(int(lists.to_numpy(rows[SIZE]).sum()), features * len(rows), 1)
    step = max(len(rows) * _SLICE * min(1 + features // 200, 3) // total, 1)
    return (rows.slice(start, step) for start in range(0, len(rows), step))


def in_batches(tables: Iterable[pa.Table], size: int) -> Iterator[tuple[pa.Table, np.ndarray]]:
    """The same rows in tables of whole records, with each record's bounds. The last is short."""
    waiting: list[pa.Table] = []
    for table in tables:
        waiting.append(table)
        if (count := sum(map(len, waiting))) >= size:
            joined, whole = pa.concat_tables(waiting), count - count % size
            yield joined.slice(0, whole), np.arange(0, whole + 1, size)
            waiting = [joined.slice(whole)] if whole < count else []
    if count := sum(map(len, waiting)):
        yield pa.concat_tables(waiting), np.array([0, count])


def regrouped(firsts: np.ndarray, pieces: Placement) -> tuple[pa.Array, np.ndarray]:
    """Given each record's first row: the rows that the pieces name, and their records' bounds."""
    groups = lists.bounds_of(np.unique(pieces.record, return_counts=True)[1])
    return lists.from_numpy(firsts[pieces.record] + pieces.start), groups
