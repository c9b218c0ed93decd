"""Records as they are stored, for those that no recipe reads: a column for each feature."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from corpusmill.dataset.decoding import features
from corpusmill.dataset.decoding.source import Source
from corpusmill.schemas import lists
from corpusmill.schemas.errors import DataError, UsageError
from corpusmill.schemas.example.grouping import RecordGroup, group_records
from corpusmill.schemas.payloads import Payloads
from corpusmill.schemas.schema import Feature, Records, Schema, by_key, list_key
from corpusmill.schemas.strings import as_strings
from corpusmill.transforms.exporters import json_values


def any_records(batch: Payloads, source: Source) -> Iterator[pa.Table]:
    """Each record with the features that it has, whatever the others have."""
    sequences = source.schema is not None and source.schema.proto == "sequence"
    for group in group_records(batch.payloads, as_sequences=sequences):
        own = batch.cut(group.start, group.stop)
        yield _shown(group, own, source) if group.proto else as_base64(own)


def fixed_columns(records: Records, batch: Payloads, source: Source) -> pa.Table:
    """The schema's features. One that always has one value is a plain column."""
    assert source.schema
    columns = {}
    for feature in source.schema.features:
        column = _converted(feature, records, batch, source)
        if column is records[feature.key] and feature.length == 1 and not feature.sequence:
            import pyarrow.compute as pc

            column = pc.list_element(column, 0) if column.null_count else column.flatten()
        if feature.name in source.texts and not feature.raw:
            column = column.cast(_as_text(column.type))
        columns[feature.key if feature.name in columns else feature.name] = column
    return _table(columns, len(batch))


def _as_text(kind: pa.DataType) -> pa.DataType:
    return (
        pa.large_list(_as_text(kind.value_type)) if pa.types.is_nested(kind) else pa.large_string()
    )


def text_schema(source: Source) -> Schema:
    """That of the one feature that `--to text` prints."""
    assert source.schema
    found = source.schema.features
    chosen = [each for each in found if each.name in source.options.text]
    chosen = chosen or [each for each in found if each.tokens and source.kit.spec]
    chosen = chosen or [each for each in found if each.kind == "bytes" and not each.raw]
    if len(chosen) != 1 or not (chosen[0].tokens or chosen[0].kind == "bytes"):
        names = ", ".join(each.name for each in found)
        fix = f"Use --to jsonl, or name one of bytes or ids with --text. There are {names}."
        raise UsageError("--to text prints one feature", fix)
    return Schema((replace(chosen[0], length=None, optional=True),), source.schema.proto)


def text_column(feature: Feature, records: Records, batch: Payloads, source: Source) -> pa.Table:
    column = _converted(feature, records, batch, source, spell=True)
    return _table({"text": lists.leaves(column)[0].drop_null()}, 0)


def plain_lines(rows: pa.Table) -> pa.Array:
    return json_values.joined(lists.whole(rows[0]).cast(pa.large_binary()), b"\n")


def as_base64(batch: Payloads) -> pa.Table:
    texts = [json_values.as_base64(each)["base64"] for each in batch.payloads.to_pylist()]
    return _table({"base64": as_strings(texts)}, len(batch))


def _shown(group: RecordGroup, batch: Payloads, source: Source) -> pa.Table:
    records = by_key(group.context, group.feature_lists)
    shown = dict(records)
    for feature in source.schema.features if source.schema else ():
        if feature.key in records:
            shown[feature.key] = _converted(feature, records, batch, source)
    context = _table({name: shown[name] for name in sorted(group.context)}, len(batch))
    if group.proto == "example":
        return context
    steps = _table({n: shown[list_key(n)] for n in sorted(group.feature_lists)}, len(batch))
    return _table({"context": _struct(context), "feature_lists": _struct(steps)}, len(batch))


def _converted(
    feature: Feature, records: Records, batch: Payloads, source: Source, *, spell: bool = False
) -> pa.Array:
    """A dataset's ids and raw bytes stay as they are, unless an option speaks of them."""
    column, options = records[feature.key], source.options
    spell = feature.tokens and (spell or bool(options.tokenizer or options.text))
    if feature.raw and (spell or any(each.startswith(f"{feature.name}:") for each in options.raw)):
        column = _tensors(feature, records, batch, source)
    if spell and pa.types.is_integer(lists.leaves(column[:0])[0].type):
        return features.detokenize(column, source.kit.tokenizer)
    return column


def _tensors(feature: Feature, records: Records, batch: Payloads, source: Source) -> pa.Array:
    assert feature.raw and source.schema
    tensors = [features.unpacked(feature, records, batch, n) for n in range(len(batch))]
    stored = source.schema.find(feature.raw.shape_feature or "")
    present = [np.atleast_1d(each) for each in tensors if each is not None]
    usual = stored.length if stored and stored.length else len(feature.raw.shape)
    ranks = {each.ndim for each in present} or {usual}
    if len(ranks) > 1:
        fix = "Leave out its --raw, to see the bytes."
        raise DataError(f"the tensors of {feature.name!r} differ in their number of axes", fix)
    column = _nested(present, ranks.pop(), feature.raw.dtype)
    if len(present) == len(tensors):
        return column
    absent = np.array([each is None for each in tensors])
    return column.take(pa.array(np.cumsum(~absent) - 1, mask=absent))


def _nested(tensors: Sequence[np.ndarray], rank: int, dtype: str) -> pa.Array:
    flat = np.concatenate([np.zeros(0, dtype), *(each.reshape(-1) for each in tensors)])
    column = lists.from_numpy(flat.astype(np.float32) if dtype == "float16" else flat)
    for axis in reversed(range(rank)):
        sizes = np.array([each.shape[axis] for each in tensors], np.int64)
        counts = np.array([math.prod(each.shape[:axis]) for each in tensors], np.int64)
        column = lists.from_lengths(column, np.repeat(sizes, counts))
    return column


def _table(columns: dict[str, pa.Array], count: int) -> pa.Table:
    if not columns:
        return pa.Table.from_arrays([pa.nulls(count)], [""]).select([])
    omitted = {json_values.OMIT_NULL: b"1"}
    fields = [pa.field(name, column.type, metadata=omitted) for name, column in columns.items()]
    return pa.Table.from_arrays(list(columns.values()), schema=pa.schema(fields))


def _struct(table: pa.Table) -> pa.Array:
    children = [lists.whole(column) for column in table.columns]
    return pa.Array.from_buffers(pa.struct(table.schema), len(table), [None], children=children)
