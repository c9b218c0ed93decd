"""Stages rows with all their columns, for the steps that follow a corpus step."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from corpusmill.schemas import lists
from corpusmill.schemas.schema import Records, Schema
from corpusmill.transforms.readers.batch import Batch
from corpusmill.transforms.readers.derived import json_batch, to_json
from corpusmill.transforms.readers.helpers.table_batch import TableBatch
from corpusmill.transforms.recipes.block import Block
from corpusmill.transforms.recipes.kit import Kit
from corpusmill.transforms.recipes.recipe import Recipe

_ROW, _ABOUT = "row", b"corpusmill.batch"
_TRAITS = "form", "listed", "plain", "member", "subfolder", "split", "delimiter", "annotations"


class Carrier(Recipe):
    """Stands in for the job's recipe in every phase but the last."""

    def prepare(self, batch: Batch, kit: Kit) -> pa.Table:
        traits = {name: getattr(batch, name, None) for name in _TRAITS}
        notes = {_ABOUT: json.dumps(traits).encode()}
        if batch.form == "objects":
            lines = [f"{to_json(row, escaped=True)}\n" for row in batch.objects()]
            return pa.table({_ROW: pa.array(lines, pa.large_string())}, metadata=notes)
        table = batch.table()
        notes = (table.schema.metadata or {}) | notes
        return pa.table({_ROW: table.to_struct_array()}, metadata=notes)

    def record_schema(self, kit: Kit) -> Schema:
        raise NotImplementedError("carried rows make no records")

    def shape(self, block: Block, kit: Kit) -> Iterator[Records]:
        raise NotImplementedError("carried rows make no records")


def carried_batch(staged: pa.Table, lines: np.ndarray) -> Batch:
    """Rebuilds the batch that `Carrier` staged, without the rows that were dropped since."""
    notes, rows = dict(staged.schema.metadata), lists.whole(staged[_ROW])
    traits: dict[str, Any] = json.loads(notes.pop(_ABOUT))
    batch: Batch
    if traits["form"] == "objects":
        batch = json_batch(lines, rows.cast(pa.large_binary()).to_pylist())
    else:
        batch = TableBatch(lines, pa.Table.from_struct_array(rows).replace_schema_metadata(notes))
    vars(batch).update(traits)
    return batch
