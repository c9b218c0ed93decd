"""One payload to plain values, by a parser that takes Examples and SequenceExamples alone.

Protobuf passes over fields that it does not know, so it accepts many other messages too.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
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


def parse_strictly(payload: bytes) -> Message | None:
    """None where the payload is something else."""
    message = Message()
    try:
        for number, entries in _messages(payload, 2):
            if number == 1:
                message.context.update((name, _values(value)) for name, value in _map(entries))
                continue
            message.proto = "sequence"
            for name, steps in _map(entries):
                message.feature_lists[name] = [_values(step) for _, step in _messages(steps, 1)]
    except (ValueError, IndexError, struct.error):
        return None
    return message


def _map(data: bytes) -> Iterator[tuple[str, bytes]]:
    for _, entry in _messages(data, 1):
        fields = list(_messages(entry, 2))
        if sorted(number for number, _ in fields) not in ([1, 2], [2]):
            raise ValueError("not a map entry")
        parts = dict(fields)
        yield parts.get(1, b"").decode(), parts[2]


def _values(data: bytes) -> Values:
    values = Values(None, [])
    for number, body in _messages(data, 3):
        if (kind := _KINDS[number]) != values.kind:  # of a oneof, the last stands
            values = Values(kind, [])
        for inner, wire_type, value in _fields(body):
            if inner != 1:
                raise ValueError("not a list")
            values.items.extend(_items(kind, wire_type, value))
    return values


def _items(kind: Kind, wire_type: int, data: bytes) -> list[Any]:
    if kind == "bytes" and wire_type == _DELIMITED:
        return [data]
    if kind == "float" and wire_type in (_DELIMITED, _FIXED32):
        return list(struct.unpack(f"<{len(data) // 4}f", data))
    if kind == "int64" and wire_type in (_DELIMITED, _VARINT):
        numbers, at = [], 0
        while at < len(data):
            number, at = _varint(data, at)
            numbers.append((number + (1 << 63)) % (1 << 64) - (1 << 63))
        return numbers
    raise ValueError("not a list of its kind")


def _messages(data: bytes, last: int) -> Iterator[tuple[int, bytes]]:
    for number, wire_type, value in _fields(data):
        if wire_type != _DELIMITED or not 1 <= number <= last:
            raise ValueError("an unknown field")
        yield number, value


def _fields(data: bytes) -> Iterator[tuple[int, int, bytes]]:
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


def _varint(data: bytes, at: int) -> tuple[int, int]:
    number = 0
    for shift in range(0, 70, 7):
        byte = data[at]
        at += 1
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return number, at
    raise ValueError("a varint of more than ten bytes")
