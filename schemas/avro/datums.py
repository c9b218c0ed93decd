"""Tables to Avro's binary data and back, and the framing of a container file.

fastavro is given a twin of the schema that has the same encoding, and whose values Arrow takes as
they are: times stay integers, and each branch of a union is a record that names it.
"""

import io
import itertools
import json
from collections.abc import Collection, Iterator
from decimal import Decimal
from typing import Any
from uuid import UUID

import fastavro
import pyarrow as pa
from fastavro.read import LOGICAL_READERS
from fastavro.write import LOGICAL_WRITERS

from corpusmill.schemas.avro.mapping import (
    arrow_type,
    as_row,
    branches,
    column_name,
    is_spelt,
    to_arrow,
)
from corpusmill.schemas.avro.names import NAMED, Type, expanded, with_children

_MAGIC = b"Obj\x01"


def _spell_decimal(data: bytes, kind: Any, _: Any) -> str:
    return format(LOGICAL_READERS["bytes-decimal"](data, kind, None), "f")


def _pack_decimal(text: Any, kind: Any) -> Any:
    write = LOGICAL_WRITERS[f"{kind['type']}-decimal"]
    return write(Decimal(text), kind) if isinstance(text, str) else text


def _pack_uuid(text: Any, _: Any) -> Any:
    return UUID(text).bytes if isinstance(text, str) else text


# The twins of the logical types whose values are given as text.
_DECIMALS = ("bytes-spelt-decimal", "fixed-spelt-decimal")
LOGICAL_READERS.update(dict.fromkeys(_DECIMALS, _spell_decimal))
LOGICAL_WRITERS.update(dict.fromkeys(_DECIMALS, _pack_decimal))
LOGICAL_READERS["fixed-spelt-uuid"] = lambda data, *_: str(UUID(bytes=data))
LOGICAL_WRITERS["fixed-spelt-uuid"] = _pack_uuid


def encode(table: pa.Table, schema: Type) -> bytes:
    """The rows end to end: the body of a block, before its compression."""
    typed = to_arrow(schema)
    columns = [table[each.name].cast(each.type).cast(_counted(each.type)) for each in typed]
    rows = pa.Table.from_arrays(columns, typed.names).to_pylist(maps_as_pydicts="lossy")
    if not rows:
        return b""
    out = io.BytesIO()
    fastavro.schemaless_writer(out, {"type": "array", "items": _twin(schema)}, rows)
    return out.getvalue()[len(_long(len(rows))) : -1]  # less the array's count and its end


def decode(
    body: bytes, count: int, schema: Type, columns: Collection[str] = (), *, step: int | None = None
) -> Iterator[pa.Table]:
    """The reverse of `encode`, in tables of `step` rows. With no columns named, all of them."""
    typed = to_arrow(schema)
    typed = pa.schema([x for x in typed if not columns or x.name in columns], typed.metadata)
    for rows in _rows(body, count, _twin(schema), step or count) if count else ():
        yield pa.Table.from_arrays(pa.array(rows, pa.struct(typed)).flatten(), schema=typed)


def _rows(body: bytes, count: int, twin: Type, step: int) -> Iterator[Any]:
    if count <= step:  # as one array, which saves a call for each row
        stream = io.BytesIO(b"".join([_long(count), body, _long(0)]))
        rows: Any = fastavro.schemaless_reader(stream, {"type": "array", "items": twin}, None)
        if len(rows) != count:
            raise ValueError("a block holds more than its rows")
        yield rows
    else:
        stream, parsed = io.BytesIO(body), fastavro.parse_schema(twin)
        for start in range(0, count, step):
            numbers = range(start, min(count, start + step))
            yield [fastavro.schemaless_reader(stream, parsed, None) for _ in numbers]
    if stream.read(1):
        raise ValueError("a block holds more than its rows")


def header(schema: Type, codec: str, sync: bytes) -> bytes:
    out = io.BytesIO()
    entries = {"avro.schema": json.dumps(schema).encode(), "avro.codec": codec.encode()}
    fastavro.schemaless_writer(out, {"type": "map", "values": "bytes"}, entries)
    return _MAGIC + out.getvalue() + sync


def block(count: int, body: bytes, sync: bytes) -> bytes:
    return b"".join([_long(count), _long(len(body)), body, sync])


def _long(number: int) -> bytes:
    out = io.BytesIO()
    fastavro.schemaless_writer(out, "long", number)
    return out.getvalue()


def _twin(schema: Type) -> dict[str, Any]:
    numbers = itertools.count()

    def twin(kind: Type) -> Type:
        if isinstance(kind, str):
            return kind
        if isinstance(kind, list):
            names = {id(each): name for name, each in branches(kind).items()}
            if len(names) > 1:
                kind = [_wrapped(names[id(x)], x) if id(x) in names else x for x in kind]
            return with_children(kind, twin)
        if is_spelt(kind):
            kind = kind | {"logicalType": f"spelt-{kind['logicalType']}"}
        elif not pa.types.is_decimal(arrow_type(kind)):
            kind = {key: kind[key] for key in kind if key != "logicalType"}
        if kind["type"] == "record":
            fields = [{"name": column_name(x), "type": x["type"]} for x in kind["fields"]]
            kind = kind | {"fields": fields}
        if kind["type"] in NAMED:
            kind = kind | {"name": f"T{next(numbers)}"}
        return with_children(kind, twin)

    return twin(as_row(expanded(schema)))


def _wrapped(name: str, kind: Type) -> Type:
    return {"type": "record", "name": name, "fields": [{"name": name, "type": kind}]}


def _counted(arrow: pa.DataType) -> pa.DataType:
    """With integers in place of dates and times."""
    if pa.types.is_temporal(arrow):
        return pa.int32() if arrow.bit_width == 32 else pa.int64()
    if pa.types.is_struct(arrow):
        return pa.struct([each.with_type(_counted(each.type)) for each in arrow])
    if pa.types.is_map(arrow):
        return pa.map_(arrow.key_type, _counted(arrow.item_type))
    return pa.list_(_counted(arrow.value_type)) if pa.types.is_list(arrow) else arrow
