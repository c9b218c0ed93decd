"""Which features hold ids or raw tensors, and their values as text or as tensors."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from corpusmill.dataset.decoding.options import SourceOptions
from corpusmill.schemas import lists, tensors
from corpusmill.schemas.errors import UsageError, suggest
from corpusmill.schemas.payloads import Payloads
from corpusmill.schemas.schema import RAW_DTYPES, Feature, Raw, Records, Schema
from corpusmill.transforms.exporters.json_values import with_nulls
from corpusmill.transforms.tokenizers.tokenizer import Tokenizer

_USUAL_NAMES = re.compile(
    r"(\w+[/_])?(input_ids|token_ids|tokens|word_ids)(_\w)?|ids|text|content"
    r"|(inputs?|outputs?|targets?|source|src|tgt)(_ids?)?"
)
_RAW = re.compile(r"(.+):(\w+)(?:\[\s*(-?\d{1,12}(?:\s*,\s*-?\d{1,12})*)\s*\])?", re.DOTALL)
_IGNORED = -100  # what Hugging Face's training code puts in place of an id that has no loss


def marked(schema: Schema, options: SourceOptions, *, guess: bool) -> Schema:
    """The schema with --text and --raw applied. A guess takes the usual names for ids."""
    names = [feature.name for feature in schema.features]
    raws = dict(_parse_raw(each, names) for each in options.raw)
    for name in (*options.text, *raws):
        if name not in names:
            fix = f"{suggest(name, names)}The features are {', '.join(names)}."
            raise UsageError(f"there is no feature {name!r}", fix)

    def mark(feature: Feature) -> Feature:
        if feature.name in raws:
            if feature.kind != "bytes" or feature.sequence:
                what = f"the feature {feature.name!r} is not one bytes value"
                raise UsageError(what, "Leave out its --raw.")
            return replace(feature, raw=raws[feature.name], tokens=feature.name in options.text)
        if options.text:
            return replace(feature, tokens=feature.name in options.text and feature.kind == "int64")
        if guess and feature.kind == "int64" and (feature.sequence or feature.length != 1):
            return replace(feature, tokens=bool(_USUAL_NAMES.fullmatch(feature.name)))
        return feature

    return replace(schema, features=tuple(map(mark, schema.features)))


def choose_ids(features: Sequence[Feature]) -> str:
    if names := [feature.name for feature in features if feature.kind == "int64"]:
        return f"Name it with --text. The integer features are {', '.join(names)}."
    return "Leave out --tokenizer. For ids in raw bytes, add --raw NAME:TYPE and --text NAME."


def detokenize(ids: pa.Array, tokenizer: Tokenizer) -> pa.Array:
    """Each record's ids, however they are nested, as text without the padding at its end."""
    items, bounds = lists.leaves(ids)
    values = lists.to_numpy(items).astype(np.int64) if len(items) else np.zeros(0, np.int64)
    keep = values != _IGNORED
    if tokenizer.pad is not None:
        real = lists.bounds_of(keep & (values != tokenizer.pad))
        keep &= real[:-1] < np.repeat(real[bounds[1:]], np.diff(bounds))
    texts = tokenizer.decode(lists.from_offsets(values[keep], lists.bounds_of(keep)[bounds]))
    return with_nulls(texts, ids)


def unpacked(feature: Feature, records: Records, batch: Payloads, index: int) -> np.ndarray | None:
    """One record's raw tensor. Raises where its size or its stored shape disagrees."""
    assert feature.raw
    stored = records[feature.key][index].as_py()
    if not stored:
        return None
    beside = feature.raw.shape_feature or _shape_feature(feature.name, records)
    shape = records[beside][index].as_py() if beside and beside in records else None
    integers = shape is not None and all(isinstance(size, int) for size in shape)
    try:
        if len(stored) > 1 or not isinstance(stored[0], bytes):
            raise ValueError("it is not one bytes value")
        return tensors.unpack(feature.raw, stored[0], shape if integers else None)
    except ValueError as error:
        fix = "Give --raw the type and the shape that it was written with."
        raise batch.error(index, f"has {feature.name!r}, but {error}", fix) from None


def _shape_feature(name: str, names: Collection[str]) -> str | None:
    usual = (f"{name}_shape", f"{name}/shape", re.sub(r"(encoded|raw|data|bytes)$", "shape", name))
    return next((each for each in usual if each in names and each != name), None)


def _parse_raw(text: str, names: Collection[str]) -> tuple[str, Raw]:
    found = _RAW.fullmatch(text)
    shape = tuple(map(int, found[3].split(","))) if found and found[3] else (-1,)
    if not found or shape.count(-1) > 1 or min(shape) < -1:
        fix = "Write it as NAME:TYPE or NAME:TYPE[SHAPE], with one -1 at most: pairs:int64[-1,2]"
        raise UsageError(f"--raw cannot be {text!r}", fix)
    name, dtype = found[1], found[2]
    if dtype not in RAW_DTYPES:
        raise UsageError(f"--raw has no type {dtype!r}", f"The types are {', '.join(RAW_DTYPES)}.")
    return name, Raw(dtype, shape, None if found[3] else _shape_feature(name, names))
