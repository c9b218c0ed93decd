"""A reader's batch as one array of staged values, with a record for each row, and back to objects.

A column that is left out stays as nulls, so that an error can name the columns that exist.
"""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, pairwise, repeat
from types import NoneType
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import json as arrow_json

from corpusmill.schemas import limits, lists
from corpusmill.schemas.errors import DataError
from corpusmill.schemas.example import features as example
from corpusmill.transforms.readers.batch import Batch
from corpusmill.transforms.readers.helpers import columns
from corpusmill.transforms.readers.helpers.json_batch import JsonBatch
from corpusmill.transforms.recipes.table import arrays
from corpusmill.transforms.recipes.table.arrays import CELLS, TIMES, Runs, ticks
from corpusmill.transforms.recipes.table.choices import Choices, Path, dotted

LEFT_OUT_NAMES = 200
_SAMPLE_ROWS = 32
_MINUS_ZERO = re.compile(rb"-0(?![.eE\d])")  # an integer, so it has no sign


class _Huge(str):
    """The digits of an integer beyond int64."""


_SINGLE = {
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    str: pa.large_string(),
    _Huge: pa.large_string(),
    bytes: pa.large_binary(),
    NoneType: pa.null(),
}


def stage(batch: Batch, choices: Choices, nulls: Sequence[str]) -> pa.StructArray:
    if isinstance(batch, JsonBatch) and (regular := _regular(batch, choices)) is not None:
        return regular
    if batch.form == "objects":
        rows = batch.objects()
        if batch.problems:
            rows = [{} if row in batch.problems else each for row, each in enumerate(rows)]
        return _Objects(choices).records(rows, (), 0)
    table, fields = batch.table(), {}
    for name, column in zip(_as_asked(table.column_names, choices), table.columns, strict=True):
        if name in fields and choices.takes((name,)):
            raise DataError(f"several columns are named {name!r}", "Rename all but one of them.")
        if batch.form == "strings" and not batch.plain and choices.takes((name,)):
            fields[name] = _cells(lists.whole(column), nulls)
        else:
            fields[name] = _typed(lists.whole(column), (name,), choices)
    return arrays.record_of(fields, np.ones(len(batch), bool))


def sizes(array: pa.Array) -> np.ndarray:
    """About the bytes that each value takes, whatever else stands in its batch."""
    total = np.zeros(len(array), np.int64)
    for kind, values in arrays.members(array).items():
        if kind == "cells":
            total += 8
        else:
            total += 8 * example.valid(values)
        if kind in ("cells", "string", "bytes"):
            total += arrays.numbers_of(pc.binary_length(values))
        elif kind == "list":
            items, runs = Runs.of(values)
            total += np.diff(lists.bounds_of(sizes(items))[runs.bounds])
        elif kind == "record":
            total += sum(map(sizes, values.flatten()))
    return total


def _regular(batch: JsonBatch, choices: Choices) -> pa.StructArray | None:
    data = batch.sound_bytes()
    if data is None or choices.named or len(batch) < 4 * _SAMPLE_ROWS:
        return None
    try:
        rows = [msgspec.json.decode(batch.show(row)) for row in range(_SAMPLE_ROWS)]
    except msgspec.DecodeError:
        return None
    sample = _Objects(choices).records(rows, (), 0)
    if sample.nbytes * len(batch) > 16 * len(data) * _SAMPLE_ROWS:  # mostly nulls
        return None
    return _parse_like(sample, data, len(batch))


def _as_asked(names: list[str], choices: Choices) -> list[str]:
    """A name that differs from an option's only in case or in spaces takes the option's."""
    known = [dotted((name,)) for name in names]
    near = {columns.match(each, known): each for each in choices.named if each not in known}
    return [near.get(each, name) for each, name in zip(known, names, strict=True)]


def _cells(column: pa.Array, nulls: Sequence[str]) -> pa.Array:
    cells = column.cast(CELLS)
    return pc.if_else(pc.is_in(cells, pa.array(nulls, CELLS)), None, cells) if nulls else cells


def _typed(array: pa.Array, path: Path, choices: Choices) -> pa.Array:
    held = array.type
    if not choices.takes(path):
        return pa.nulls(len(array))
    if pa.types.is_map(held):
        pair = pa.struct([("key", held.key_type), ("value", held.item_type)])
        return _typed(array.cast(pa.large_list(pair)), path, choices)
    if pa.types.is_struct(held):
        fields = arrays.fields_of(array).items()
        typed = {key: _typed(each, (*path, key), choices) for key, each in fields}
        return arrays.record_of(typed, example.valid(array))
    if pa.types.is_nested(held) and not pa.types.is_union(held):
        counts = arrays.numbers_of(pc.list_value_length(array))
        runs = Runs(lists.bounds_of(counts), example.valid(array))
        return runs.wrap(_typed(array.flatten(), path, choices))
    if pa.types.is_string(held):
        return array.cast(pa.large_string())
    if pa.types.is_binary(held) or pa.types.is_fixed_size_binary(held):
        return array.cast(pa.large_binary())
    if not arrays.kind_of(held):
        what = f"the column {dotted(path)!r} has the type {held}, which no feature can hold"
        raise DataError(what, f"Leave it out with --drop {dotted(path)}.")
    return array


class _Objects:
    """Python values to arrays, a column at a time."""

    def __init__(self, choices: Choices) -> None:
        self._choices = choices
        self._cells = 0

    def records(self, values: list[Any], path: Path, depth: int) -> pa.StructArray:
        present = np.ones(len(values), bool)
        if None in values:
            present, values = _present(values), [each or {} for each in values]
        keys = dict.fromkeys(chain.from_iterable(values))
        taken = {key for key in keys if self._choices.takes((*path, key))}
        self._check_width(len(taken), values, path)
        fields = {}
        for key in keys:
            if key in taken:
                column = list(map(dict.get, values, repeat(key)))
                fields[key] = self._column(column, (*path, key), depth + 1)
            elif len(fields) < LEFT_OUT_NAMES:
                fields[key] = pa.nulls(len(values))
        return arrays.record_of(fields, present)

    def _check_width(self, keys: int, records: list[Any], path: Path) -> None:
        """Each key is a column with a cell for every record, so that is what they cost."""
        rows = len(records)
        self._cells += keys * rows
        hollow = keys * rows > limits.SPARSE_CELLS and keys * rows > 1000 * sum(map(len, records))
        if hollow or keys > limits.COLUMNS or self._cells > limits.TABLE_CELLS:
            whose = f"the records of {dotted(path)!r}" if path else "the rows"
            fix = f"Keep them as text with --column {dotted(path)}:json"
            fix = fix if path else 'Give each name as a value, as in {"name": ..., "value": ...}'
            raise DataError(
                f"{rows:,} of {whose} have {keys:,} different keys, too many to be columns",
                f"{fix}, or choose some with --keep.",
            )

    def _column(self, values: list[Any], path: Path, depth: int) -> pa.Array:
        asked = self._choices.kinds.get(dotted(path))
        if asked == "json":
            return pa.array([_json(each) for each in values], pa.large_string())
        held = set(map(type, values)) - {NoneType} or {NoneType}
        if held == {int, float} and asked in (None, "float"):
            with suppress(pa.ArrowInvalid, OverflowError):  # an integer that float64 would round
                return pa.array(values, pa.float64())
        found = {}
        for one in sorted(held, key=str):
            own = [v if type(v) is one else None for v in values] if len(held) > 1 else values
            if one in (list, dict) and depth > limits.TABLE_DEPTH:
                found[f"deep {one.__name__}"] = pa.array([None if v is None else 0 for v in own])
            elif one in (list, dict):
                array = (self._lists if one is list else self.records)(own, path, depth)
                found[arrays.kind_of(array.type)] = array
            else:
                try:
                    array = pa.array(own, _SINGLE[one])
                except OverflowError:
                    return self._column(list(map(_spelt_if_huge, values)), path, depth)
                found["huge" if one is _Huge else arrays.kind_of(array.type)] = array
        (kind, array), *others = found.items()
        return arrays.variant(found) if others or kind != arrays.kind_of(array.type) else array

    def _lists(self, values: list[Any], path: Path, depth: int) -> pa.Array:
        present = np.ones(len(values), bool)
        if None in values:
            present, values = _present(values), [each or () for each in values]
        runs = Runs(lists.bounds_of(np.fromiter(map(len, values), np.int64, len(values))), present)
        return runs.wrap(self._column(list(chain.from_iterable(values)), path, depth + 1))


def _present(values: list[Any]) -> np.ndarray:
    return np.array([each is not None for each in values], bool)


def _json(value: Any) -> str | None:
    return None if value is None else json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _spelt_if_huge(value: Any) -> Any:
    return _Huge(value) if type(value) is int and not -(2**63) <= value < 2**63 else value


def _parse_like(sample: pa.StructArray, data: bytes, rows: int) -> pa.StructArray | None:
    """Arrow's JSON parser, for a batch whose rows all have the keys and the types of a sample.

    It makes no Python object, but reads some values in its own way. Those batches are declined.
    """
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


def identities(batch: Batch, choices: Choices) -> list[bytes]:
    """Each row's kept columns, in whatever order they stand."""
    if batch.form != "objects":
        rows = _objects(stage(batch, choices, ()))
        return list(map(msgspec.msgpack.Encoder(order="sorted").encode, rows))
    rows = batch.objects()
    if choices.keep or choices.drop:
        rows = [_kept(row, (), choices) for row in rows]
    texts = map(msgspec.json.Encoder(order="sorted").encode, rows)
    # msgspec writes NaN and the infinities as null too.
    return [
        json.dumps(row, sort_keys=True).encode() if b"null" in text else text
        for row, text in zip(rows, texts, strict=True)
    ]


def shown(staged: pa.StructArray) -> list[str]:
    return [json.dumps(row, ensure_ascii=False, default=str) for row in _objects(staged)]


def _kept(value: Any, path: Path, choices: Choices) -> Any:
    if isinstance(value, dict):
        keys = (key for key in value if choices.takes((*path, key)))
        return {key: _kept(value[key], (*path, key), choices) for key in keys}
    return [_kept(each, path, choices) for each in value] if isinstance(value, list) else value


def _objects(staged: pa.Array) -> list[Any]:
    """A record's null fields are left out, since its batch decides which those are."""
    first, *others = (_of_kind(*each) for each in arrays.members(staged).items())
    for more in others:
        first = [
            mine if theirs is None else theirs for mine, theirs in zip(first, more, strict=True)
        ]
    return first


def _of_kind(kind: str, values: pa.Array) -> list[Any]:
    found: list[Any]
    if kind == "record":
        found = [{} for _ in range(len(values))]
        for key, field in arrays.fields_of(values).items():
            for record, value in zip(found, _objects(field), strict=True):
                if value is not None:
                    record[key] = value
    elif kind == "list":
        items, runs = Runs.of(values)
        flat = _objects(items)
        found = [flat[start:stop] for start, stop in pairwise(runs.bounds.tolist())]
    else:
        return (ticks(values) if kind in TIMES else values).to_pylist()
    return [
        each if there else None for each, there in zip(found, example.valid(values), strict=True)
    ]
