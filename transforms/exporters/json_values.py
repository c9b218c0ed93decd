"""Arrow values as JSON texts, a column at a time."""

import base64
from collections.abc import Iterable

import msgspec
import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.schemas import lists, wire

# Keys of a field's metadata.
JSON_TEXT = b"json"  # its strings are JSON already
OMIT_NULL = b"omit_null"  # where it is null, its key is left out

_TYPES = pa.types


def json_rows(table: pa.Table, ending: bytes = b"") -> pa.LargeBinaryArray:
    return _objects(zip(table.schema, table.columns, strict=True), len(table), ending)


def json_values(column: pa.Array | pa.ChunkedArray, field: pa.Field) -> pa.LargeBinaryArray:
    """Null stays null."""
    array = plain(lists.whole(column))
    if not len(array) or array.null_count == len(array):
        return pa.nulls(len(array), pa.large_binary())
    if marked(field, JSON_TEXT) and is_text(array.type):
        return array.cast(pa.large_binary())
    return with_nulls(_values(array), array)


def plain(array: pa.Array) -> pa.Array:
    """The same values in one of fewer types. Dates and times become ISO 8601 strings."""
    kind = array.type
    if isinstance(kind, pa.BaseExtensionType):
        return plain(array.storage)
    if _TYPES.is_dictionary(kind):
        return plain(array.dictionary_decode())
    if _TYPES.is_fixed_size_list(kind):
        return array.cast(pa.large_list(kind.value_field))
    if _TYPES.is_duration(kind):
        return array.cast(pa.int64())
    if _TYPES.is_float16(kind):
        return array.cast(pa.float32())
    if _TYPES.is_timestamp(kind):
        universal = array.cast(pa.timestamp(kind.unit, kind.tz and "UTC"))
        return pc.replace_substring(universal.cast(pa.large_string()), " ", "T")
    return array.cast(pa.large_string()) if _TYPES.is_temporal(kind) else array


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_bytes(kind: pa.DataType) -> bool:
    varying = kind in (pa.binary(), pa.large_binary(), pa.binary_view())
    return varying or _TYPES.is_fixed_size_binary(kind)


def marked(field: pa.Field, key: bytes) -> bool:
    return key in (field.metadata or ())


def constant(data: bytes) -> pa.Scalar:
    return wire.from_bytes([data])[0]


def joined(*pieces: pa.Array | bytes) -> pa.LargeBinaryArray:
    return wire.join([constant(each) if isinstance(each, bytes) else each for each in pieces])


def with_nulls(values: pa.Array, like: pa.Array) -> pa.Array:
    if not like.null_count:
        return values
    return pc.if_else(like.is_valid(), values, pa.nulls(len(values), values.type))


def or_else(values: pa.LargeBinaryArray, blank: bytes) -> pa.LargeBinaryArray:
    return pc.coalesce(values, constant(blank)) if values.null_count else values


def as_base64(data: bytes) -> dict[str, str]:
    return {"base64": base64.b64encode(data).decode()}


def _values(array: pa.Array) -> pa.LargeBinaryArray:
    kind = array.type
    if is_text(kind):
        return _strings(array.cast(pa.large_string()))
    if is_bytes(kind):
        return _bytes(array.cast(pa.large_binary()))
    if _TYPES.is_floating(kind):
        return _floats(array)
    if _TYPES.is_struct(kind):
        return _objects(zip(kind, array.flatten(), strict=True), len(array))
    if _TYPES.is_nested(kind):
        return _lists(array)
    return array.cast(pa.large_string()).view(pa.large_binary())


def _strings(texts: pa.LargeStringArray) -> pa.LargeBinaryArray:
    data = np.frombuffer(wire.contents(texts), np.uint8)
    if not len(data) or (data.min() >= 0x20 and not ((data == 0x22) | (data == 0x5C)).any()):
        return joined(b'"', texts.view(pa.large_binary()), b'"')
    return wire.from_bytes(list(map(msgspec.json.encode, texts.to_pylist())))


def _bytes(items: pa.LargeBinaryArray) -> pa.LargeBinaryArray:
    try:
        return _strings(items.cast(pa.large_string()))
    except pa.ArrowInvalid:
        return wire.from_bytes([_one_bytes(each or b"") for each in items.to_pylist()])


def _one_bytes(data: bytes) -> bytes:
    try:
        return msgspec.json.encode(data.decode())
    except UnicodeDecodeError:
        return msgspec.json.encode(as_base64(data))


def _floats(array: pa.Array) -> pa.LargeBinaryArray:
    """Each in the fewest digits that give it back in its own width."""
    width = array.type.byte_width
    numbers = np.frombuffer(array.buffers()[1], f"<f{width}", len(array), array.offset * width)
    text = orjson.dumps(numbers, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1]
    commas = np.flatnonzero(np.frombuffer(text + b",", np.uint8) == ord(","))
    values = wire.binary(text.replace(b",", b""), np.append(0, commas - np.arange(len(commas))))
    if np.isfinite(numbers).all():
        return values
    # JSON has no such numbers. These are the spellings of protobuf's JSON.
    names = wire.from_bytes([b'"NaN"', b'"Infinity"', b'"-Infinity"'])
    odd = np.select([np.isnan(numbers), numbers == np.inf, numbers == -np.inf], [0, 1, 2], -1)
    places = np.where(odd < 0, np.arange(len(values)), len(values) + odd)
    return pa.concat_arrays([values, names]).take(lists.from_numpy(places))


def _lists(array: pa.Array) -> pa.LargeBinaryArray:
    bounds = lists.to_numpy(array.offsets).astype(np.int64)
    items = array.values.slice(bounds[0], bounds[-1] - bounds[0])
    field, (opening, closing) = array.type.field(0), (b"[", b"]")
    if _TYPES.is_map(array.type) and is_text(array.type.key_type):
        keys, values = map(json_values, items.flatten(), items.type)
        texts, opening, closing = joined(keys, b":", or_else(values, b"null")), b"{", b"}"
    else:
        texts = or_else(json_values(items, field), b"null")
    inside = pc.binary_join(lists.from_offsets(texts, bounds - bounds[0]), constant(b","))
    return joined(opening, inside, closing)


def _objects(
    columns: Iterable[tuple[pa.Field, pa.Array]], count: int, ending: bytes = b""
) -> pa.LargeBinaryArray:
    pieces: list[pa.Array | bytes] = [wire.binary(b"", np.zeros(count + 1, np.int64))]
    for field, column in columns:
        key, values = b",%b:" % msgspec.json.encode(field.name), json_values(column, field)
        if values.null_count and marked(field, OMIT_NULL):
            pieces.append(or_else(joined(key, values), b""))
        else:
            pieces += [key, or_else(values, b"null")]
    # The first comma, if there is one, gives way to the brace.
    return joined(pc.binary_replace_slice(joined(*pieces), 0, 1, b"{"), b"}" + ending)
