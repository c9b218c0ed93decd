"""--set NAME=EXPR: adds or replaces a column."""

import re
from collections.abc import Sequence

from corpusmill.schemas.errors import UsageError
from corpusmill.transforms.engine.step import RowStep
from corpusmill.transforms.readers.batch import Batch
from corpusmill.transforms.readers.derived import as_list, values_of, with_column
from corpusmill.transforms.recipes.kit import Kit
from corpusmill.transforms.recipes.recipe import Recipe
from corpusmill.transforms.steps.helpers.expression import Expression


class SetColumn(RowStep):
    metavar = "NAME=EXPR"
    libraries = ("duckdb",)

    def __init__(self, name: str, argument: str, recipe: Recipe) -> None:
        super().__init__(name, argument, recipe)
        if not (found := re.fullmatch(r"(?s)\s*(\w[\w -]*?)\s*=(.+)", argument)):
            fix = "Write it as NAME=EXPR, such as 'text=concat(title, chr(10), body)'."
            raise UsageError(f"--set cannot be {argument!r}", fix)
        self._column, self._value = found[1], Expression("--set", found[2])
        self._nulls = f"rows where --set made {self._column} NULL"

    def columns(self) -> Sequence[str]:
        return self._value.columns

    def makes(self) -> Sequence[str]:
        return (self._column,)

    def check(self, batch: Batch) -> None:
        self._value.check(batch)

    def apply(self, batch: Batch, kit: Kit) -> Batch:
        values = self._value.compute(batch)
        some_null = isinstance(values, list) or values.null_count
        nulls = [row for row, x in enumerate(as_list(values) if some_null else ()) if x is None]
        if nulls and self._value.joins_strictly:
            self._reject_lost(batch, nulls)
        batch.counts.note(self._nulls, len(set(nulls) - batch.problems.keys()))
        return with_column(batch, self._column, values)

    def _reject_lost(self, batch: Batch, nulls: list[int]) -> None:
        """The rows in which || made NULL of texts that are there."""
        found = {name: values_of(batch, name) for name in self._value.columns}
        given = {
            name: as_list(x) if x is not None else [None] * len(batch) for name, x in found.items()
        }
        for row in nulls:
            absent = [name for name, values in given.items() if values[row] is None]
            if 0 < len(absent) < len(given):
                what = (
                    f"--set would lose the row's text: {absent[0]!r} is null, and so then is a || b"
                )
                batch.reject(row, what, "Write concat(a, b), which passes over a null.")
