"""Which Arrow type an Avro type becomes, and the reverse."""

import json
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from corpusmill.schemas.avro.names import NAMED, Type, expanded, folded, legal
from corpusmill.schemas.errors import DataError

KEY = b"avro.schema"  # in an Arrow schema's metadata: the Avro schema that it came from
_COLUMN = "column"  # on a field whose real name Avro forbids
_MOST_DIGITS = 1000  # of a decimal; a schema could ask for any number of zeros

_PLAIN = {
    "null": pa.null(),
    "boolean": pa.bool_(),
    "int": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "bytes": pa.binary(),
    "string": pa.string(),
}
_UNITS = {"millis": "ms", "micros": "us", "nanos": "ns"}
_LOGICAL = {
    ("int", "date"): pa.date32(),
    ("int", "time-millis"): pa.time32("ms"),
    ("long", "time-micros"): pa.time64("us"),
    **{("long", f"timestamp-{name}"): pa.timestamp(unit, "UTC") for name, unit in _UNITS.items()},
    **{("long", f"local-timestamp-{name}"): pa.timestamp(unit) for name, unit in _UNITS.items()},
}
_BACK: dict[pa.DataType, Type] = {arrow: name for name, arrow in _PLAIN.items()} | {
    arrow: {"type": base, "logicalType": name} for (base, name), arrow in _LOGICAL.items()
}
# Arrow types that Avro lacks, and the nearest that holds all their values.
_WIDER = {
    **dict.fromkeys([pa.int8(), pa.int16(), pa.uint8(), pa.uint16()], pa.int32()),
    **dict.fromkeys([pa.uint32(), pa.time64("ns")], pa.int64()),
    **dict.fromkeys(map(pa.duration, ("s", "ms", "us", "ns")), pa.int64()),
    **dict.fromkeys([pa.large_string(), pa.string_view()], pa.string()),
    **dict.fromkeys([pa.large_binary(), pa.binary_view()], pa.binary()),
    pa.uint64(): pa.decimal128(20, 0),
    pa.float16(): pa.float32(),
    pa.date64(): pa.date32(),
    pa.time32("s"): pa.time32("ms"),
}


def to_arrow(schema: Type) -> pa.Schema:
    """A schema that is not a record's makes the one column "value"."""
    row = arrow_type(as_row(expanded(schema)))
    return pa.schema(list(row), {KEY: json.dumps(schema, ensure_ascii=False)})


def from_arrow(schema: pa.Schema) -> dict[str, Any]:
    """Each field that came from Avro, and has not changed its type, is as it was there."""
    row = _record("Row", list(schema))
    if KEY not in (schema.metadata or {}):
        return folded(row)
    first = as_row(expanded(json.loads(schema.metadata[KEY])))
    known = {column_name(each): each for each in first["fields"]}
    fields = []
    for field in row["fields"]:
        old = known.get(column_name(field))
        same = old and arrow_type(old["type"]) == arrow_type(field["type"])
        fields.append(old if same else field)
    return folded(first | {"fields": fields})


def as_row(kind: Type) -> dict[str, Any]:
    if isinstance(kind, dict) and kind["type"] == "record":
        return kind
    return {"type": "record", "name": "Row", "fields": [{"name": "value", "type": kind}]}


def column_name(field: dict[str, Any]) -> str:
    name = field.get(_COLUMN)
    return name if isinstance(name, str) else field["name"]


def branches(union: list[Type]) -> dict[str, Type]:
    """A union's types but null, by the names of their fields in Arrow."""
    kinds = [each for each in union if _name(each) != "null"]
    names = [_name(each).rpartition(".")[2] for each in kinds]
    names = names if len(set(names)) == len(names) else list(map(_name, kinds))
    return dict(zip(names, kinds, strict=True))


def is_spelt(kind: dict[str, Any]) -> bool:
    """Whether its values are given as text: a binary UUID, or a decimal too wide for Arrow."""
    base, logical = kind["type"], kind.get("logicalType")
    if base in ("bytes", "fixed") and logical == "decimal":
        precision = kind.get("precision", 0)
        return 76 < precision <= _MOST_DIGITS and 0 <= kind.get("scale", 0) <= precision
    return (base, logical, kind.get("size")) == ("fixed", "uuid", 16)


def arrow_type(kind: Type) -> pa.DataType:
    """Of an expanded type. A logical type that is unknown or invalid is ignored, as Avro says."""
    if isinstance(kind, str):
        return _PLAIN[kind]
    if isinstance(kind, list):
        types = {name: arrow_type(each) for name, each in branches(kind).items()}
        return pa.struct(types) if len(types) > 1 else next(iter(types.values()), pa.null())
    if is_spelt(kind):
        return pa.string()
    base, logical = kind["type"], kind.get("logicalType")
    if base in ("bytes", "fixed") and logical == "decimal":
        precision, scale = kind.get("precision", 0), kind.get("scale", 0)
        if 0 <= scale <= precision and 0 < precision <= 76:
            return (pa.decimal128 if precision <= 38 else pa.decimal256)(precision, scale)
    match base:
        case "record":
            return pa.struct([(column_name(x), arrow_type(x["type"])) for x in kind["fields"]])
        case "array":
            return pa.list_(arrow_type(kind["items"]))
        case "map":
            return pa.map_(pa.string(), arrow_type(kind["values"]))
        case "enum":
            return pa.string()
        case "fixed":
            return pa.binary(kind["size"])
    return _LOGICAL.get((base, logical), _PLAIN[base])


def _name(kind: Type) -> str:
    if isinstance(kind, str):
        return kind
    return kind["name"] if kind["type"] in NAMED else kind["type"]


def _record(name: str, fields: Sequence[pa.Field]) -> dict[str, Any]:
    made = []
    for field, spelt in zip(fields, legal(each.name for each in fields), strict=True):
        entry = {"name": spelt, "type": _nullable(field.type, f"{name}_{spelt}"), "default": None}
        made.append(entry if spelt == field.name else entry | {_COLUMN: field.name})
    return {"type": "record", "name": name, "fields": made}


def _nullable(arrow: pa.DataType, name: str) -> Type:
    kind = _avro_type(arrow, name)
    return kind if kind == "null" else ["null", kind]


def _avro_type(arrow: pa.DataType, name: str) -> Type:
    if isinstance(arrow, pa.BaseExtensionType):
        return _avro_type(arrow.storage_type, name)
    if pa.types.is_dictionary(arrow):
        return _avro_type(arrow.value_type, name)
    if pa.types.is_timestamp(arrow):
        arrow = pa.timestamp("ms" if arrow.unit == "s" else arrow.unit, arrow.tz and "UTC")
    if (arrow := _WIDER.get(arrow, arrow)) in _BACK:
        return _BACK[arrow]
    if pa.types.is_decimal(arrow):
        digits = {"precision": arrow.precision, "scale": arrow.scale}
        return {"type": "bytes", "logicalType": "decimal", **digits}
    if pa.types.is_fixed_size_binary(arrow):
        return {"type": "fixed", "name": name, "size": arrow.byte_width}
    if pa.types.is_struct(arrow):
        return _record(name, list(arrow))
    if pa.types.is_map(arrow):
        if _avro_type(arrow.key_type, name) == "string":
            return {"type": "map", "values": _nullable(arrow.item_type, name)}
        return {"type": "array", "items": _record(name, [arrow.key_field, arrow.item_field])}
    if hasattr(arrow, "value_field"):
        return {"type": "array", "items": _nullable(arrow.value_type, name)}
    raise DataError(f"Avro has no type for {arrow}", "Choose another format with --to.")
