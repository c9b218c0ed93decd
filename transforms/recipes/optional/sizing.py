"""The lengths of staged rows, by which blocks are cut and sources are mixed."""

import numpy as np
import pyarrow as pa

from corpusmill.schemas import lists
from corpusmill.transforms.recipes.block import Cut
from corpusmill.transforms.recipes.contract import Contract
from corpusmill.transforms.recipes.kit import Kit


class Sizing(Contract):
    """Measures staged rows. By default a row's length is that of its `token_columns`."""

    def count_tokens(self, rows: pa.Table) -> np.ndarray:
        """Each staged row's tokens, for the counts."""
        sizes = (lists.lengths(rows[name]) for name in self.token_columns())
        return sum(sizes, np.zeros(len(rows), np.int64))

    def weights(self, rows: pa.Table) -> np.ndarray:
        """Each staged row's length in the stream that `cut` divides."""
        return self.count_tokens(rows) + 1

    def cut(self, kit: Kit) -> Cut:
        """The size of a block, and where one may end."""
        return Cut()

    def tokens_kept(self, rows: pa.Table, kit: Kit) -> np.ndarray:
        """Each staged row's tokens that `shape` will write. A recipe with this can mix sources."""
        raise NotImplementedError

    def shorten(self, row: pa.Table, tokens: int) -> pa.Table | None:
        """A staged row cut to so many tokens, for a mixture; None where it cannot be cut."""
        return None
