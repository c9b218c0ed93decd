"""Records as Parquet columns and back: a column for each feature, or the rows of `documents`."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.schemas import lists, wire
from corpusmill.schemas.example.codec import encode_records
from corpusmill.schemas.example.parsing import parse_records
from corpusmill.schemas.schema import Records, Schema
from corpusmill.transforms.recipes.kit import Kit

if TYPE_CHECKING:
    from corpusmill.transforms.recipes.documents import Documents

_TEXTS, _BYTES = pa.large_list(pa.large_string()), pa.large_list(pa.large_binary())


class Features:
    """A column for each feature. One that has a single value is not a list."""

    def __init__(
        self, schema: Schema, plain: Mapping[str, tuple[bool, bool]] | None = None
    ) -> None:
        """`plain` is as `Recipe.plain_features` gives it."""
        self.schema, plain = schema, plain or {}
        self.footer: dict[bytes, bytes] = {}
        self.options: dict[str, object] = {}
        kinds = {x: plain.get(x.name, (False, False)) for x in schema.features if not x.sequence}
        self._single = {x.key for x, (single, _) in kinds.items() if single or x.scalar}
        self._texts = {x.key for x, (_, text) in kinds.items() if text and x.kind == "bytes"}

    def finished_footer(self) -> dict[bytes, bytes]:
        return self.footer

    def encode(self, records: Records) -> pa.LargeBinaryArray:
        return encode_records(self.schema, records)

    def table(self, encoded: pa.LargeBinaryArray) -> pa.Table:
        columns = parse_records(self.schema, encoded)
        columns |= {key: columns[key].cast(_TEXTS) for key in self._texts}
        return pa.table(columns | {key: pc.list_element(columns[key], 0) for key in self._single})

    def records(self, table: pa.Table, numbers: Sequence[int]) -> Records:
        """A shard lacks the features that later builds brought, and format 2's has only lists."""
        empty = parse_records(self.schema, wire.from_bytes([]))
        columns = {key: pa.nulls(len(table), each.type) for key, each in empty.items()}
        for key in columns.keys() & table.column_names:
            values = lists.whole(table[key])
            if not pa.types.is_nested(values.type):
                present = values.is_valid()
                bounds = lists.from_numpy(lists.bounds_of(lists.to_numpy(present.cast(pa.uint8()))))
                values = pa.LargeListArray.from_arrays(
                    bounds, values.drop_null(), mask=pc.invert(present)
                )
            columns[key] = values.cast(_BYTES) if values.type == _TEXTS else values
        return columns


class Rows(Features):
    """The rows of `documents` as they were read, with their own columns and types."""

    def __init__(self, schema: Schema, recipe: "Documents", kit: Kit) -> None:
        super().__init__(schema)
        self._recipe, self._kit = recipe, kit
        self.options = {"compression": "zstd"}

    def table(self, encoded: pa.LargeBinaryArray) -> pa.Table:
        rows = self._recipe.as_table(parse_records(self.schema, encoded), self._kit)
        return rows.cast(pa.schema(map(_writable, rows.schema)))

    def records(self, table: pa.Table, numbers: Sequence[int]) -> Records:
        return self._recipe.from_table(table, self._kit)


def _writable(field: pa.Field) -> pa.Field:
    """Parquet has no record without fields, so such a one gets a field that is always null."""
    if pa.types.is_struct(field.type):
        return field.with_type(pa.struct([*map(_writable, field.type)] or [("_", pa.null())]))
    if pa.types.is_large_list(field.type):
        return field.with_type(pa.large_list(_writable(field.type.value_field)))
    return field
