"""Stored values to the types that they had in the input."""

import base64
from collections.abc import Callable
from functools import lru_cache

import numpy as np
import pyarrow as pa

from corpusmill.schemas.example import features as example
from corpusmill.transforms.recipes.table import arrays
from corpusmill.transforms.recipes.table.arrays import TIMES, Runs
from corpusmill.transforms.recipes.table.column_types import Node

_AVRO_SCHEMA = b"avro.schema"
_PLAIN = {"bool": pa.bool_(), "int": pa.int64(), "float": pa.float64(), "bytes": pa.large_binary()}
_JSON = {b"json": b"1"}  # tells the writers that a string is JSON already


def pack_schema(schema: pa.Schema) -> str:
    """A file's own types, as text. What pandas and others note there goes stale."""
    kept = {key: value for key, value in (schema.metadata or {}).items() if key == _AVRO_SCHEMA}
    return base64.b64encode(schema.with_metadata(kept).serialize()).decode()


@lru_cache(maxsize=8)
def unpack_schema(text: str) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(text))) if text else pa.schema([])


def shared_schema(one: str | None, other: str) -> str:
    """The columns on whose types two inputs agree."""
    if one is None or one == other:
        return other
    mine, theirs = unpack_schema(one), unpack_schema(other)
    known = {each.name: each for each in theirs}
    fields = [each for each in mine if each.name in known and each.equals(known[each.name])]
    return pack_schema(pa.schema(fields, mine.metadata if mine.metadata == theirs.metadata else {}))


def restore(
    rows: pa.StructArray, root: Node, original: pa.Schema, spell: Callable[[pa.Array], pa.Array]
) -> pa.Table:
    """`original` has the columns that get their file's own types back. `spell` takes ids."""
    known, fields, columns = {each.name: each for each in original}, [], []
    for node, stored in zip(root.children, rows.flatten(), strict=True):
        column = _column(stored, node, spell)
        own = known.get(node.key)
        fields.append(_field(node, column) if own is None else own)
        columns.append(column if own is None else _recast(column, own))
    return pa.Table.from_arrays(columns, schema=pa.schema(fields, original.metadata))


def _field(node: Node, column: pa.Array) -> pa.Field:
    return pa.field(node.key, column.type, metadata=_JSON if node.kind == "json" else None)


def _column(stored: pa.Array, node: Node, spell: Callable[[pa.Array], pa.Array]) -> pa.Array:
    if node.kind == "record":
        pairs = zip(node.children, stored.flatten(), strict=True)
        columns = [_column(each, child, spell) for child, each in pairs]
        fields = list(map(_field, node.children, columns))
        return arrays.struct_of(pa.struct(fields), columns, example.valid(stored))
    if node.kind == "list":
        items, runs = Runs.of(stored)
        return runs.wrap(_column(items, node.children[0], spell))
    if node.kind == "null":
        return pa.nulls(len(stored))
    if node.kind == "tokens" and pa.types.is_nested(stored.type):
        return arrays.spread(spell(stored.drop_null()), example.valid(stored))
    wanted = arrays.type_named(node.type) if node.type else _PLAIN.get(node.kind, pa.large_string())
    if node.kind in TIMES:
        return stored.cast(pa.int32() if wanted.bit_width == 32 else pa.int64()).view(wanted)
    digits = node.kind == "decimal" or (node.exact and stored.type == pa.large_binary())
    if digits or (node.rounded and stored.type == pa.float32()):
        # 0.1 comes back as 0.1, and not as the 0.10000000149 that float32 made of it.
        stored = stored.cast(pa.large_string())
    return stored.cast(wanted)


def _recast(array: pa.Array, field: pa.Field) -> pa.Array:
    wanted = field.type
    if not pa.types.is_nested(wanted):
        array = array.cast(wanted)
    elif pa.types.is_struct(wanted):
        columns = list(map(_recast, array.flatten(), wanted))
        array = arrays.struct_of(wanted, columns, example.valid(array))
    else:
        items, runs = Runs.of(array)
        array = _listed(_recast(items, wanted.field(0)), runs, wanted)
    return array if field.nullable else _without_nulls(array)


def _listed(items: pa.Array, runs: Runs, wanted: pa.DataType) -> pa.Array:
    if pa.types.is_fixed_size_list(wanted):
        whole = pa.FixedSizeListArray.from_arrays(items, type=wanted)
        return arrays.spread(whole, runs.present)
    large = pa.types.is_large_list(wanted) or pa.types.is_large_list_view(wanted)
    parts = [runs.bounds, runs.sizes][: wanted.num_buffers - 1]
    buffers = [pa.py_buffer(each.astype("int64" if large else "int32")) for each in parts]
    buffers.insert(0, arrays.bitmap(runs.present))
    return pa.Array.from_buffers(wanted, len(runs.present), buffers, children=[items])


def _without_nulls(array: pa.Array) -> pa.Array:
    """A null record's fields are null here, which Parquet's writer refuses in required fields."""
    held = array.type
    if not array.null_count:
        return array
    if pa.types.is_struct(held):
        fields = [array.field(number) for number in range(held.num_fields)]
        return arrays.struct_of(held, fields, np.ones(len(array), bool))
    buffers = [None, *array.buffers()[1 : held.num_buffers if held.num_fields else None]]
    children = [array.values] if held.num_fields else None
    return pa.Array.from_buffers(held, len(array), buffers, 0, array.offset, children)
