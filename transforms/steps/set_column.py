"""--set NAME=EXPR: adds or replaces a column."""

import re
from collections.abc import Sequence

from corpusmill.schemas.counts import Counts
from corpusmill.schemas.errors import UsageError
from corpusmill.schemas.wording import plural
from corpusmill.transforms.readers.batch import Batch
from corpusmill.transforms.recipes.recipe import Kit, Recipe
from corpusmill.transforms.steps.helpers.derived import with_column
from corpusmill.transforms.steps.helpers.expression import Expression
from corpusmill.transforms.steps.step import RowStep


class SetColumn(RowStep):
    metavar = "NAME=EXPR"

    def __init__(self, name: str, argument: str, recipe: Recipe) -> None:
        super().__init__(name, argument, recipe)
        if not (found := re.fullmatch(r"(?s)\s*(\w[\w -]*?)\s*=(.+)", argument)):
            fix = "Write it as NAME=EXPR, such as 'text=title || chr(10) || body'."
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
        if isinstance(values, list):
            nulls = sum(v is None and row not in batch.problems for row, v in enumerate(values))
        else:
            nulls = values.null_count
        batch.counts.note(self._nulls, nulls)
        return with_column(batch, self._column, values)

    def notices(self, counts: Counts) -> list[str]:
        if self._nulls not in counts.notes or "||" not in self.argument:
            return []
        return [
            f"--set made {self._column} NULL in {plural(counts.notes[self._nulls], 'row')}. "
            "a || b is NULL where either side is; concat(a, b) passes over a NULL."
        ]
