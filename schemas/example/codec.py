"""A batch of records to serialized Examples or SequenceExamples, and back."""

from functools import lru_cache, partial

import numpy as np
import pyarrow as pa

from corpusmill.schemas import limits, lists, wire
from corpusmill.schemas.errors import DataError
from corpusmill.schemas.example.feature_lists import feature_list_entries
from corpusmill.schemas.example.features import feature_entries
from corpusmill.schemas.example.parsing import BadRecord, parse_good_records, parse_records
from corpusmill.schemas.schema import Records, Schema

__all__ = ["BadRecord", "encode_records", "parse_good_records", "parse_records"]


def encode_records(schema: Schema, records: Records) -> pa.LargeBinaryArray:
    """One payload per record, with its features in the schema's order."""
    count = len(next(iter(records.values()), ()))
    context, feature_lists = [], []
    for feature in schema.features:
        column = lists.whole(records[feature.key])
        if feature.sequence:
            feature_lists += feature_list_entries(feature, column)
        else:
            context += feature_entries(feature, column)
    maps = [context, feature_lists] if schema.proto == "sequence" else [context]
    sizes = [sum(map(wire.sizes, pieces), np.zeros(count, np.int64)) for pieces in maps]
    if (largest := np.sum(sizes, axis=0).max(initial=0)) > limits.RECORD_BYTES:
        raise DataError(
            f"a record would take {largest:,} bytes, and the limit is {limits.RECORD_BYTES:,}",
            "Put less in each record: lower --length or --batch-size, or divide the row.",
        )
    pieces = []
    for field, (entries, size) in enumerate(zip(maps, sizes, strict=True), start=1):
        pieces += [_openings(field, size), *entries]
    return wire.join(pieces)


def _openings(field: int, sizes: np.ndarray) -> pa.LargeBinaryArray:
    return wire.look_up(sizes, partial(_opening, field))


_opening = lru_cache(maxsize=1 << 14)(wire.opening)
