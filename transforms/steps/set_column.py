"""--set NAME=EXPR: adds or replaces a column."""

import re
from collections.abc import Sequence

from corpusmill.schemas.errors import UsageError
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

    def columns(self) -> Sequence[str]:
        return self._value.columns

    def makes(self) -> Sequence[str]:
        return (self._column,)

    def check(self, batch: Batch) -> None:
        self._value.check(batch)

    def apply(self, batch: Batch, kit: Kit) -> Batch:
        return with_column(batch, self._column, self._value.compute(batch))
