"""Rows of settled types to records, and back."""

from operator import attrgetter

import numpy as np
import pyarrow as pa

from corpusmill.schemas import lists
from corpusmill.schemas.schema import Records, Schema
from corpusmill.transforms.recipes.helpers.table.arrays import Runs
from corpusmill.transforms.recipes.helpers.table.layout import Place, layout_of
from corpusmill.transforms.recipes.helpers.table.nodes import Node


class RowCodec:
    """A batch of rows is laid out as any list of records is."""

    def __init__(self, root: Node, proto: str | None, batch_size: int) -> None:
        self.root, self._batched = root, batch_size > 1
        stepped = any(each.steps for each in root.children)
        top = Node("", "list", children=[root]) if self._batched else root
        self._layout = layout_of(top, Place(sequence=proto == "sequence" and not stepped))
        # By name, since the order in which keys first appear can depend on the batches.
        features = tuple(sorted(self._layout.features, key=attrgetter("key")))
        self.schema = Schema(features, "sequence" if stepped or proto == "sequence" else "example")

    def encode(self, rows: pa.StructArray, groups: np.ndarray) -> Records:
        """A record for the rows between each two of the bounds `groups`."""
        runs = Runs(groups, np.ones(len(groups) - 1, bool))
        return self._layout.encode(runs.wrap(rows) if self._batched else rows, runs)

    def decode(self, records: Records) -> pa.StructArray:
        found = self.decode_as_stored(records)
        return found.flatten() if self._batched else found

    def decode_as_stored(self, records: Records) -> pa.Array:
        """Each record's row, or its list of rows."""
        return self._layout.decode({key: lists.whole(each) for key, each in records.items()})[0]
