"""Arrow's JSON parser, for a batch whose rows all have the keys and the types of a sample.

It makes no Python object, but reads some values in its own way. Those batches are declined.
"""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from pyarrow import json as arrow_json

from corpusmill.schemas import lists
from corpusmill.transforms.recipes.helpers.table import arrays

_MINUS_ZERO = re.compile(rb"-0(?![.eE\d])")  # an integer, so it has no sign


def parse_like(sample: pa.StructArray, data: bytes, rows: int) -> pa.StructArray | None:
    if not _is_regular(sample):
        return None
    try:
        table = arrow_json.read_json(
            pa.BufferReader(data),
            arrow_json.ReadOptions(use_threads=False, block_size=len(data) + 1),
            arrow_json.ParseOptions(
                pa.schema(_short(sample.type)), unexpected_field_behavior="error"
            ),
        )
        table.validate(full=True)
    except pa.ArrowInvalid:
        return None
    if len(table) != rows:
        return None
    found = lists.whole(table.to_struct_array()).cast(sample.type)
    for numbers in _floats(found):
        # A large one may have been written as an integer, and NaN in a way that JSON refuses.
        if not (np.abs(numbers) < 2**53).all():
            return None
        if np.signbit(numbers[numbers == 0]).any() and _MINUS_ZERO.search(data):
            return None
    return found


def _is_regular(array: pa.Array) -> bool:
    """Whether it has no variant, no record without fields, and no list without values."""
    (kind, values), *others = arrays.members(array).items()
    if others or values.type != array.type:
        return False
    if kind == "record":
        return array.type.num_fields > 0 and all(map(_is_regular, array.flatten()))
    return kind != "list" or (array.type.value_type != pa.null() and _is_regular(array.flatten()))


def _floats(array: pa.Array) -> Iterator[np.ndarray]:
    if array.type == pa.float64():
        yield arrays.numbers_of(array)
    elif pa.types.is_nested(array.type):
        for inner in array.flatten() if pa.types.is_struct(array.type) else [array.flatten()]:
            yield from _floats(inner)


def _short(held: pa.DataType) -> pa.DataType:
    """The parser makes no large lists."""
    if pa.types.is_struct(held):
        return pa.struct([each.with_type(_short(each.type)) for each in held])
    return pa.list_(_short(held.value_type)) if pa.types.is_large_list(held) else held
