"""Staged values: Arrow arrays whose types say what the input held, and no more.

A batch cannot know a column's type, so values of several kinds stand side by side in a variant:
a struct with one field for each kind.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from corpusmill.schemas import lists
from corpusmill.schemas.example import features as example

CELLS = pa.string()  # CSV's text, which may spell numbers. Real strings are large strings.
TIMES = ("timestamp", "date", "time", "duration")
_VARIANT = {b"variant": b""}
_KINDS = {
    "null": pa.types.is_null,
    "cells": pa.types.is_string,
    "int": pa.types.is_integer,
    "float": pa.types.is_floating,
    "string": pa.types.is_large_string,
    "list": pa.types.is_large_list,
    "record": pa.types.is_struct,
    "bool": pa.types.is_boolean,
    "bytes": pa.types.is_large_binary,
    "decimal": pa.types.is_decimal,
    "timestamp": pa.types.is_timestamp,
    "date": pa.types.is_date,
    "time": pa.types.is_time,
    "duration": pa.types.is_duration,
}


def kind_of(held: pa.DataType) -> str:
    """Empty for a type that cannot be stored."""
    return next((kind for kind, fits in _KINDS.items() if fits(held)), "")


def type_named(name: str) -> pa.DataType:
    """The type of a single value, from its `str`."""
    if found := re.fullmatch(r"timestamp\[(\w+), tz=(.+)\]", name):
        return pa.timestamp(*found.groups())
    if found := re.fullmatch(r"(decimal\d+)\((\d+), (-?\d+)\)", name):
        return getattr(pa, found[1])(int(found[2]), int(found[3]))
    return pa.type_for_alias(name)


def variant(kinds: Mapping[str, pa.Array]) -> pa.StructArray:
    fields = [pa.field(kind, each.type, metadata=_VARIANT) for kind, each in kinds.items()]
    present = np.any([example.valid(each) for each in kinds.values()], axis=0)
    return struct_of(pa.struct(fields), list(kinds.values()), present)


def members(array: pa.Array) -> dict[str, pa.Array]:
    """The values of each kind, null where a value is of another."""
    held = array.type
    if pa.types.is_struct(held) and held.num_fields and held[0].metadata == _VARIANT:
        return fields_of(array)
    return {kind_of(held): array}


def fields_of(records: pa.StructArray) -> dict[str, pa.Array]:
    """A null record's fields are null."""
    return dict(zip(records.type.names, records.flatten(), strict=True))


def record_of(fields: Mapping[str, pa.Array], present: np.ndarray) -> pa.StructArray:
    held = pa.struct([(key, each.type) for key, each in fields.items()])
    return struct_of(held, list(fields.values()), present)


def struct_of(held: pa.StructType, columns: list[pa.Array], present: np.ndarray) -> pa.StructArray:
    """Unlike `from_arrays`, it takes a struct with no fields."""
    return pa.Array.from_buffers(held, len(present), [bitmap(present)], children=columns)


def bitmap(present: np.ndarray) -> pa.Buffer | None:
    return None if present.all() else pa.py_buffer(np.packbits(present, bitorder="little"))


def present_only(values: pa.Array) -> pa.Array:
    """As `drop_null`, whose call alone would slow a wide table."""
    return values.drop_null() if values.null_count else values


def numbers_of(values: pa.Array) -> np.ndarray:
    """With 0 for null."""
    return lists.to_numpy(values.fill_null(0) if values.null_count else values)


def spread(values: pa.Array, present: np.ndarray) -> pa.Array:
    """The values in the places that are present, and nulls between."""
    if present.all():
        return values
    return values.take(pa.array(np.cumsum(present) - 1, mask=~present))


@dataclass(frozen=True)
class Runs:
    """How a flat array of items divides into lists."""

    bounds: np.ndarray
    present: np.ndarray  # False for a null list

    @classmethod
    def of(cls, column: pa.Array) -> tuple[pa.Array, Self]:
        """A list array's items, and their runs."""
        items, bounds, present = example.unnest(column)
        return items, cls(bounds, np.ones(len(column), bool) if present is None else present)

    @classmethod
    def singles(cls, present: np.ndarray) -> Self:
        return cls(lists.bounds_of(present), present)

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.bounds)

    def owners(self, items: np.ndarray) -> np.ndarray:
        return self.bounds.searchsorted(items, "right") - 1

    def through(self, bounds: np.ndarray) -> "Runs":
        """The same runs among the items' own items, which have these bounds."""
        return Runs(bounds[self.bounds], self.present)

    def wrap(self, items: pa.Array | np.ndarray) -> pa.LargeListArray:
        flat = lists.from_numpy(items) if isinstance(items, np.ndarray) else items
        buffers = [bitmap(self.present), pa.py_buffer(np.ascontiguousarray(self.bounds, np.int64))]
        held = pa.large_list(flat.type)
        return pa.Array.from_buffers(held, len(self.present), buffers, children=[flat])


def ticks(times: pa.Array) -> pa.Array:
    return times.view(pa.int32() if times.type.bit_width == 32 else pa.int64()).cast(pa.int64())
