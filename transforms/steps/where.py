"""--where EXPR: keeps the rows where a SQL expression is true."""

from collections.abc import Sequence

import numpy as np

from corpusmill.transforms.engine.step import RowStep
from corpusmill.transforms.readers.batch import Batch
from corpusmill.transforms.readers.derived import as_list
from corpusmill.transforms.recipes.kit import Kit
from corpusmill.transforms.recipes.recipe import Recipe
from corpusmill.transforms.steps.helpers.expression import Expression


class Where(RowStep):
    metavar = "EXPR"
    libraries = ("duckdb",)

    def __init__(self, name: str, argument: str, recipe: Recipe) -> None:
        super().__init__(name, argument, recipe)
        self._condition = Expression("--where", argument)

    def columns(self) -> Sequence[str]:
        return self._condition.columns

    def check(self, batch: Batch) -> None:
        self._condition.check(batch)

    def apply(self, batch: Batch, kit: Kit) -> Batch:
        verdicts = as_list(self._condition.compute(batch, "::BOOLEAN"))
        batch.drop(np.array([not each for each in verdicts]), self.name)
        return batch
