"""Serialized records to Arrow columns, through tfx-bsl's decoders."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from corpusmill.schemas import lists, wire
from corpusmill.schemas.errors import DataError
from corpusmill.schemas.example import features as example
from corpusmill.schemas.example.feature_lists import feature_list_entries
from corpusmill.schemas.example.strict import parse_strictly
from corpusmill.schemas.schema import Feature, Records, Schema
from corpusmill.schemas.wording import plural

LISTS = "##SEQUENCE##"  # the column in which the decoder nests the feature lists
_INTEGER_STEPS = pa.large_list(pa.large_list(pa.int64()))
_TYPES = {"bytes": 1, "int64": 2, "float": 3, "struct": 4}  # TensorFlow Metadata's FeatureType


class BadRecord(DataError):
    """A record that does not fit the schema. `index` is its place in the batch."""

    index = 0
    reason = ""


def parse_records(schema: Schema, payloads: pa.LargeBinaryArray) -> Records:
    """The schema's features of each payload. Raises BadRecord for the first that does not fit."""
    items = payloads.to_pylist()
    try:
        return _parse(schema, items)
    except _Misfit:
        index, reason = next(_misfits(schema, items, 0))
    error = BadRecord(
        f"record {index} of the batch {reason}", "Run `corpusmill inspect` to see what it holds."
    )
    error.index, error.reason = index, reason
    raise error


def parse_good_records(
    schema: Schema, payloads: pa.LargeBinaryArray
) -> tuple[Records, dict[int, str]]:
    """The records that fit the schema, and why each of the others does not, by its index."""
    items = payloads.to_pylist()
    try:
        return _parse(schema, items), {}
    except _Misfit:
        bad = dict(_misfits(schema, items, 0))
    return _parse(schema, [item for index, item in enumerate(items) if index not in bad]), bad


def feature_lists_of(
    nested: pa.StructArray, names: list[str], items: list[bytes]
) -> dict[str, pa.Array] | None:
    """The decoder's feature lists by name, mended. None where a payload is not strictly sound.

    tfx-bsl 1.21 cuts the integers of feature lists to 32 bits, in silence.
    """
    columns = {name: nested.field(place) for place, name in enumerate(names)}
    integers = [name for name in columns if columns[name].type == _INTEGER_STEPS]
    if not integers or not _may_hold_wide_integers(b"".join(items)):
        return columns
    for name in integers:
        # A list that encodes to bytes that its payload holds was read rightly.
        entries = wire.join(
            feature_list_entries(Feature(name, "int64", sequence=True), columns[name])
        )
        doubted = [n for n, entry in enumerate(entries.to_pylist()) if entry not in items[n]]
        if not doubted:
            continue
        rows = columns[name].to_pylist()
        for number in doubted:
            if (message := parse_strictly(items[number])) is None:
                return None
            rows[number] = [step.kind and step.items for step in message.feature_lists[name]]
        steps = [step for row in rows for step in row or ()]
        numbers = np.array([each for step in steps for each in step or ()], np.int64)
        columns[name] = _nested(_nested(lists.from_numpy(numbers), steps), rows)
    return columns


def _nested(items: pa.Array, groups: list[Any]) -> pa.LargeListArray:
    """The items in lists like these, where None is null. `pa.array` would import pandas."""
    bounds = lists.bounds_of(np.array([len(each or ()) for each in groups], np.int64))
    absent = lists.mask(np.array([each is None for each in groups], bool))
    return pa.LargeListArray.from_arrays(lists.from_numpy(bounds), items, mask=absent)


def _may_hold_wide_integers(data: bytes) -> bool:
    """A varint of more than 28 bits opens with four bytes whose high bits are set."""
    high = np.frombuffer(data, np.uint8) > 0x7F
    pairs = high[1:] & high[:-1]
    return bool((pairs[2:] & pairs[:-2]).any())


class _Misfit(Exception):
    pass


def _misfits(schema: Schema, items: list[bytes], first: int) -> Iterator[tuple[int, str]]:
    try:
        _parse(schema, items)
    except _Misfit as error:
        if len(items) == 1:
            yield first, str(error)
        else:
            half = len(items) // 2
            yield from _misfits(schema, items[:half], first)
            yield from _misfits(schema, items[half:], first + half)


def _parse(schema: Schema, items: list[bytes]) -> Records:
    decoder = _decoder(schema)
    try:
        batch = decoder.DecodeBatch(items)
    except (RuntimeError, UnicodeDecodeError) as error:
        raise _Misfit(f"does not fit the schema: {str(error).strip()}") from None
    # Columns are taken by their place, since Arrow cuts a name at a NUL.
    context = [each.name for each in schema.features if not each.sequence]
    names = [each.name for each in schema.features if each.sequence]
    columns = dict(zip(context, batch.columns, strict=False))
    stepped = feature_lists_of(batch.columns[-1], names, items) if names else {}
    if stepped is None:
        raise _Misfit("is not a SequenceExample")
    return {
        feature.key: _checked(feature, (stepped if feature.sequence else columns)[feature.name])
        for feature in schema.features
    }


def _checked(feature: Feature, column: pa.Array) -> pa.Array:
    if column.null_count and not feature.optional:
        raise _Misfit(f"lacks the feature {feature.name!r}")
    if feature.length is None:
        return column
    values = column.flatten() if feature.sequence else column
    counts = lists.lengths(values)
    if values.null_count and not feature.sequence:
        counts = counts[example.valid(values)]
    if len(wrong := counts[counts != feature.length]):
        raise _Misfit(
            f"has {plural(wrong[0], 'value')} of {feature.name!r} "
            f"where the schema says {feature.length}"
        )
    if feature.sequence and feature.length == 1:
        bounds = np.ascontiguousarray(lists.offsets(column))
        mask = column.is_null() if column.null_count else None
        return pa.LargeListArray.from_arrays(lists.from_numpy(bounds), values.flatten(), mask=mask)
    return column


def _decoder(schema: Schema) -> Any:
    """A new one each time: it keeps state, which a failed batch or a second thread would spoil."""
    if schema.proto == "example":
        return example.coders().ExamplesToRecordBatchDecoder(_metadata(schema))
    return example.coders().SequenceExamplesToRecordBatchDecoder(LISTS, _metadata(schema))


@lru_cache(maxsize=16)
def _metadata(schema: Schema) -> bytes:
    """The schema as a serialized TensorFlow Metadata Schema."""

    def described(name: str, kind: str, more: bytes = b"") -> bytes:
        # Feature's name is field 1 and its type field 6; Schema and StructDomain list it as 1.
        fields = wire.opening(1, 0, name.encode()) + bytes([6 << 3, _TYPES[kind]]) + more
        return wire.opening(1, 0, fields)

    def listed(sequence: bool) -> bytes:
        features = (each for each in schema.features if each.sequence == sequence)
        return b"".join(described(each.name, each.kind) for each in features)

    struct_domain = wire.opening(29, 0, listed(True))
    return listed(False) + (described(LISTS, "struct", struct_domain) if listed(True) else b"")
