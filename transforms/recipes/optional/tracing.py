"""Single rows within stored records, for `remove` and `decode --whole`."""

from typing import ClassVar

import numpy as np
import pyarrow as pa

from corpusmill.schemas import lists
from corpusmill.schemas.schema import Records
from corpusmill.transforms.recipes.block import Placement
from corpusmill.transforms.recipes.kit import Kit
from corpusmill.transforms.recipes.optional.decoding import Decoding, Span


class Tracing(Decoding):
    """Takes rows out of records, and puts a row together from its pieces.

    `pieces` is some of what `shape` gave to `Block.write`, in the same order, with `record`
    counted among the `records` given. Only `record`, `start` and `size` are read.
    """

    # Why `remove` is refused. None where `shape` calls `Block.write` and `keep_only` is right.
    cannot_remove: ClassVar[str | None] = "it does not say which rows its records hold"

    def keep_only(self, records: Records, pieces: Placement, kit: Kit) -> tuple[Records, Placement]:
        """The records with nothing in them but one or more pieces, and where those now lie.

        A record with no piece is left out. This default suits records of one row.
        """
        kept = lists.from_numpy(pieces.record)
        return {key: column.take(kept) for key, column in records.items()}, pieces.renumbered()

    def excerpts(self, records: Records, pieces: Placement, kit: Kit) -> pa.Table:
        """A row for each piece, with what `rejoin` needs of it. By default, the decoded row."""
        kept, _ = self.keep_only(records, pieces, kit)
        return pa.concat_tables(self.unshape(Span([kept], ordered=False), kit))

    def rejoin(self, excerpts: pa.Table, counts: np.ndarray, kit: Kit) -> pa.Table:
        """Decoded rows from excerpts in input order. `counts` has each input row's pieces."""
        return excerpts
