"""A recipe: each text's ids, and how many they are."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from pydantic import Field

from corpusmill.extend import (
    Batch,
    Block,
    Column,
    Feature,
    Kit,
    Placement,
    Recipe,
    Records,
    Schema,
    Span,
    TokenizerOptions,
    lists,
)


class Lengths(Recipe, TokenizerOptions):
    text: Column = Field("text", description="where the text is")

    cannot_remove = None  # `shape` says which row each record holds

    def columns(self) -> tuple[str, ...]:
        return (self.text,)

    def token_columns(self) -> tuple[str, ...]:
        return ("ids",)

    def prepare(self, batch: Batch, kit: Kit) -> pa.Table:
        return pa.table({"ids": kit.tokenizer.encode(batch.texts(self.text))})

    def record_schema(self, kit: Kit) -> Schema:
        length = Feature("length", "int64", 1, scalar=True)
        return Schema((Feature("ids", "int64", tokens=True), length))

    def shape(self, block: Block, kit: Kit) -> Iterator[Records]:
        sizes = lists.lengths(block.rows["ids"])
        block.write(Placement.of_rows(np.arange(len(sizes)), sizes))
        for rows in block.tables:
            ids = lists.whole(rows["ids"])
            yield {"ids": ids, "length": lists.from_matrix(lists.lengths(ids))}

    def unshape(self, span: Span, kit: Kit) -> Iterator[pa.Table]:
        for records in span.records:
            yield pa.table({"text": kit.tokenizer.decode(records["ids"])})
