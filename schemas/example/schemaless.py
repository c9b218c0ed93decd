"""Payloads of unknown layout to columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from corpusmill.schemas import wire
from corpusmill.schemas.example.features import coders
from corpusmill.schemas.example.parsing import LISTS, feature_lists_of
from corpusmill.schemas.example.strict import parse_strictly
from corpusmill.schemas.schema import Kind


@dataclass(frozen=True)
class Columns:
    """A batch in which each feature keeps one kind. Null is an absent feature."""

    sequences: np.ndarray  # which records have feature lists
    context: dict[str, pa.Array]
    feature_lists: dict[str, pa.Array]


def decode_columns(payloads: pa.LargeBinaryArray) -> Columns | None:
    """The whole batch at once, or None where its records need a look one by one."""
    sequences = _have_feature_lists(payloads) if len(payloads) else None
    items = payloads.to_pylist()
    if sequences is None or parse_strictly(items[0], most_values=16) is None:
        return None
    try:
        if sequences.any():
            batch = coders().SequenceExamplesToRecordBatchDecoder(LISTS).DecodeBatch(items)
        else:
            batch = coders().ExamplesToRecordBatchDecoder().DecodeBatch(items)
        context = dict(zip(batch.schema.names, batch.columns, strict=True))
    except (RuntimeError, UnicodeDecodeError):
        return None
    data = bytes(wire.contents(payloads))
    feature_lists: dict[str, pa.Array] | None = {}
    if sequences.any() and LISTS in context and pa.types.is_struct(context[LISTS].type):
        nested = context.pop(LISTS)
        names = [each.name for each in nested.type]
        feature_lists = feature_lists_of(nested, names, items) if _uncut(names, data) else None
    if feature_lists is None or not _uncut([n for n in batch.schema.names if n != LISTS], data):
        return None
    if any(kind_of(column) is None for column in (*context.values(), *feature_lists.values())):
        return None
    # The decoder gives null both for what is absent and for what is there with no kind.
    if any(column.flatten().null_count for column in feature_lists.values()):
        return None
    gaps = [name.encode() + b"\x12\x00" for name in context if context[name].null_count]
    if gaps and b"\x12\x00" in data and any(gap in data for gap in gaps):
        return None
    return Columns(sequences, context, feature_lists)


def kind_of(column: pa.Array) -> Kind | None:
    item = column.type
    while pa.types.is_large_list(item):
        item = item.value_type
    kinds: dict[Any, Kind] = {
        pa.int64(): "int64",
        pa.float32(): "float",
        pa.large_binary(): "bytes",
    }
    return kinds.get(item)


def _uncut(names: list[str], data: bytes) -> bool:
    """Whether these are the payloads' own names. Arrow cuts a name at a NUL."""
    keys = (wire.opening(1, 0, name.encode()) + b"\x12" for name in names)
    return len(set(names)) == len(names) and all(key in data for key in keys)


def _have_feature_lists(payloads: pa.LargeBinaryArray) -> np.ndarray | None:
    """Which payloads have field 2. None unless each is field 1, field 2, or the two in order."""
    data = np.frombuffer(wire.contents(payloads), np.uint8)
    bounds = wire.bounds(payloads) - wire.bounds(payloads)[0]
    at, ends = bounds[:-1], bounds[1:]
    if not len(data):
        return None
    for tag in (0x0A, 0x12):
        found = (at < ends) & (data.take(at, mode="clip") == tag)
        at, size, more = at + found, np.zeros(len(at), np.int64), found
        for shift in range(0, 35, 7):
            byte = data.take(at, mode="clip") * more
            size |= (byte & 0x7F).astype(np.int64) << shift
            at, more = at + more, byte > 0x7F
        at += size
    return found if (at == ends).all() else None
