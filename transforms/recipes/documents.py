"""documents: each row's text as text, with its other columns. It curates, and tokenizes nothing."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from corpusmill.schemas import lists
from corpusmill.schemas.counts import EMPTY
from corpusmill.schemas.errors import UsageError
from corpusmill.schemas.options import Column
from corpusmill.schemas.schema import Records
from corpusmill.transforms.readers.batch import Batch, Reading
from corpusmill.transforms.readers.helpers.columns import is_number, match
from corpusmill.transforms.readers.helpers.table_batch import TableBatch
from corpusmill.transforms.recipes.kit import Kit
from corpusmill.transforms.recipes.optional.decoding import Span, end_lines
from corpusmill.transforms.recipes.table import staging
from corpusmill.transforms.recipes.table.choices import Choices
from corpusmill.transforms.recipes.table.columns import Columns, plain_values, root_of
from corpusmill.transforms.recipes.table.conforming import Conformer

_BYTES = "/bytes"
_NO_CHOICES = Choices.parse((), (), (), ())


class Documents(Columns):
    """With no tokenizer, its counts and a mixture's shares take each byte of text for a token."""

    container = "parquet"
    exact = True

    text: Column = Field("text", description="the column that is curated")

    @cached_property
    def _choices(self) -> Choices:
        text = () if is_number(self.text) or "." in self.text else (self.text,)
        types = *self.column, *(f"{name}:string" for name in text)
        return Choices.parse(self.keep and (*self.keep, self.text), self.drop, (), types)

    def reading(self, reading: Reading) -> Reading:
        return replace(reading, columns=(self.text,), keys=(*reading.keys, *self.keep), whole=True)

    def columns(self) -> tuple[str, ...]:
        return (self.text,)

    def text_columns(self) -> tuple[str, ...]:
        return (self.text,)

    def stores(self, annotation: str) -> bool:
        return annotation in self.keep or not (self.keep or annotation in self.drop)

    def identity(self, batch: Batch) -> Sequence[str]:  # type: ignore[override]
        return batch.texts(self.text)

    def prepare(self, batch: Batch, kit: Kit) -> pa.Table:
        sizes = lists.to_numpy(pc.binary_length(batch.strings(self.text)))
        batch.drop(sizes == 0, EMPTY)
        return super().prepare(batch, kit).append_column(_BYTES, lists.from_numpy(sizes))

    def count_tokens(self, rows: pa.Table) -> np.ndarray:
        return lists.to_numpy(rows[_BYTES])

    def tokens_kept(self, rows: pa.Table, kit: Kit) -> np.ndarray:
        return self.count_tokens(rows)

    def originals(self, batch: Batch, kit: Kit) -> pa.Table:
        batch.drop(np.array([not text for text in batch.texts(self.text)], bool), EMPTY)
        return super().originals(batch, kit)

    def as_lines(self, rows: pa.Table, to: str, kit: Kit) -> pa.Array:
        if (name := match(self.text, rows.column_names)) is None:
            raise UsageError("the text stands within a column", "Use --to jsonl.")
        return end_lines(pa.table({"text": rows[name]}), "\n")

    def spelt_floats(self, kit: Kit) -> set[str]:
        """Not those of a list with nulls, for which empty strings stand."""
        found = plain_values(root_of(kit), single=True)
        return {key for key, node, single in found if node.exact and (single or not node.optional)}

    def as_table(self, records: Records, kit: Kit) -> pa.Table:
        """The rows, for a container that stores columns."""
        [rows] = self.unshape(Span([records]), kit)
        return rows

    def from_table(self, rows: pa.Table, kit: Kit) -> Records:
        """The records that `as_table` was given."""
        numbers, root = np.arange(len(rows) + 1), root_of(kit)
        staged = staging.stage(TableBatch(numbers[1:], rows), _NO_CHOICES, ())
        return self._codec(root).encode(Conformer(None).rows(staged, root), numbers)
