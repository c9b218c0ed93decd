"""Rows as Python values: to hash them, and to show the bad ones."""

import json
from itertools import pairwise
from typing import Any

import msgspec
import pyarrow as pa

from corpusmill.schemas.example import features as example
from corpusmill.transforms.readers.batch import Batch
from corpusmill.transforms.recipes.helpers.table import arrays, staging
from corpusmill.transforms.recipes.helpers.table.arrays import Runs
from corpusmill.transforms.recipes.helpers.table.choices import Choices, Path
from corpusmill.transforms.recipes.helpers.table.values import TIMES, ticks


def contents(batch: Batch, choices: Choices) -> list[bytes]:
    """Each row's kept columns, in whatever order they stand."""
    if batch.form != "objects":
        rows = _objects(staging.stage(batch, choices, ()))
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
