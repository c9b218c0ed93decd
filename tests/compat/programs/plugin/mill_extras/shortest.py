"""A row step: --shortest N drops the rows whose text has fewer characters."""

import numpy as np

from corpusmill.extend import Batch, Kit, RowStep


class Shortest(RowStep):
    metavar = "N"

    def apply(self, batch: Batch, kit: Kit) -> Batch:
        lengths = np.array([len(text) for text in batch.texts(self.recipe.columns()[0])])
        batch.drop(lengths < int(self.argument), "too short")
        return batch
