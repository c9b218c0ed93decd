"""One payload to plain values, by a parser that takes Examples and SequenceExamples alone.

Protobuf passes over fields that it does not know, so it accepts many other messages too.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Literal, NamedTuple

from corpusmill.schemas.schema import Kind

Proto = Literal["example", "sequence"]
_KINDS: dict[int, Kind] = {1: "bytes", 2: "float", 3: "int64"}
_VARINT, _DELIMITED, _FIXED32 = 0, 2, 5


class Values(NamedTuple):
    kind: Kind | None  # None: the writer set no list at all
    items: list[Any]


@dataclass
class Message:
    proto: Proto = "example"  # a SequenceExample with a context alone is the same bytes
    context: dict[str, Values] = field(default_factory=dict)
    feature_lists: dict[str, list[Values]] = field(default_factory=dict)


def parse_strictly(payload: bytes, most_values: int | None = None) -> Message | None:
    """None where the payload is something else. No list is read past `most_values`."""
    message = Message()
    try:
        for number, entries in _messages(memoryview(payload), 2):
            if number == 1:
                for name, value in _map(entries):
                    message.context[name] = _values(value, most_values)
                continue
            message.proto = "sequence"
            for name, steps in _map(entries):
                some = islice(_messages(steps, 1), most_values)
                message.feature_lists[name] = [_values(step, most_values) for _, step in some]
    except (ValueError, IndexError, struct.error):
        return None
    return message


def _map(data: memoryview) -> Iterator[tuple[str, memoryview]]:
    for _, entry in _messages(data, 1):
        fields = list(_messages(entry, 2))
        if sorted(number for number, _ in fields) not in ([1, 2], [2]):
            raise ValueError("not a map entry")
        parts = dict(fields)
        yield str(parts.get(1, b""), "utf-8"), parts[2]


def _values(data: memoryview, most: int | None) -> Values:
    values = Values(None, [])
    for number, body in _messages(data, 3):
        if (kind := _KINDS[number]) != values.kind:  # of a oneof, the last stands
            values = Values(kind, [])
        values.items.extend(islice(_items(kind, body), most))
    return values


def _items(kind: Kind, body: memoryview) -> Iterator[Any]:
    for number, wire_type, data in _fields(body):
        if number != 1:
            raise ValueError("not a list")
        if kind == "bytes" and wire_type == _DELIMITED:
            yield bytes(data)
        elif kind == "float" and wire_type in (_DELIMITED, _FIXED32):
            yield from (value for (value,) in struct.iter_unpack("<f", data))
        elif kind == "int64" and wire_type in (_DELIMITED, _VARINT):
            at = 0
            while at < len(data):
                value, at = _varint(data, at)
                yield (value + (1 << 63)) % (1 << 64) - (1 << 63)
        else:
            raise ValueError("not a list of its kind")


def _messages(data: memoryview, last: int) -> Iterator[tuple[int, memoryview]]:
    for number, wire_type, value in _fields(data):
        if wire_type != _DELIMITED or not 1 <= number <= last:
            raise ValueError("an unknown field")
        yield number, value


def _fields(data: memoryview) -> Iterator[tuple[int, int, memoryview]]:
    at = 0
    while at < len(data):
        tag, start = _varint(data, at)
        if tag & 7 == _DELIMITED:
            size, start = _varint(data, start)
            at = start + size
        elif tag & 7 == _VARINT:
            at = _varint(data, start)[1]
        else:
            at = start + 4
        if at > len(data) or tag & 7 not in (_DELIMITED, _VARINT, _FIXED32):
            raise ValueError("a broken field")
        yield tag >> 3, tag & 7, data[start:at]


def _varint(data: memoryview, at: int) -> tuple[int, int]:
    number = 0
    for shift in range(0, 70, 7):
        byte = data[at]
        at += 1
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return number, at
    raise ValueError("a varint of more than ten bytes")
