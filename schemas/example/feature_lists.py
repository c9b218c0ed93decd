"""Columns to the entries of tf.train.FeatureLists, with no Python object per step."""

from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.schemas import lists, wire
from corpusmill.schemas.example import features as example
from corpusmill.schemas.schema import Feature, Kind

_STEP_WITH_NO_KIND = wire.opening(1, 0)


def feature_list_entries(feature: Feature, column: pa.Array) -> list[pa.LargeBinaryArray]:
    """Pieces that join to each record's map entry: nothing where the feature list is absent."""
    items, groups, present = example.unnest(column)
    bodies = wire.regroup(_steps(feature, items), groups)

    def head(size: int) -> bytes:
        return b"" if size == example.ABSENT else example.entry(feature.name, b"", size)

    return [example.heads(bodies, present, head), bodies]


def _steps(feature: Feature, items: pa.Array) -> pa.LargeBinaryArray:
    if not len(items):
        return wire.from_bytes([])
    if pa.types.is_nested(items.type):
        values, groups, present = example.unnest(items)
        example.check_lengths(feature, groups, present)
        pieces = example.encode_lists(feature, values, groups, present, _step, _STEP_WITH_NO_KIND)
        return wire.join(pieces)
    if feature.kind == "int64":
        ids = example.checked_items(feature, items)
        if size := wire.table_size(lists.to_numpy(ids)):
            return pc.take(_id_steps(size), ids, boundscheck=False)
    return _single_steps(feature.kind, example.pack(feature, items, np.arange(len(items) + 1)))


def _step(start: bytes, size: int) -> bytes:
    return wire.opening(1, size, start)


def _single_steps(kind: Kind, values: pa.LargeBinaryArray) -> pa.LargeBinaryArray:
    heads = example.heads(values, None, lambda size: _step(example.feature_start(kind, size), size))
    return wire.join([heads, values])


@cache
def _id_steps(size: int) -> pa.LargeBinaryArray:
    return _single_steps("int64", wire.varints(np.arange(size)))
