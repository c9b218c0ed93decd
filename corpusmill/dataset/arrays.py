"""Parsed records as NumPy values: a dict for each record, or one dict for a batch."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from corpusmill.schemas import lists, tensors
from corpusmill.schemas.errors import DataError
from corpusmill.schemas.example.features import valid
from corpusmill.schemas.schema import Feature, Raw, Records
from corpusmill.schemas.tensors import Output, Selection
from corpusmill.transforms.containers.container import RESTORE

_DTYPES = {pa.int64(): np.int64, pa.float32(): np.float32}


def as_rows(selection: Selection, columns: Records) -> list[dict[str, Any]]:
    named: dict[str, Any] = {}
    for output in selection.outputs:
        named[output.name] = _values(output.feature, columns)
        named.update(_presence(output, columns))
        if output.mask and output.stores_padding:
            named[output.mask] = list(_mask(output, columns))
    return [dict(zip(named, row, strict=True)) for row in zip(*named.values(), strict=True)]


def as_batch(selection: Selection, columns: Records) -> dict[str, np.ndarray]:
    """Lists are padded to the longest, or to their `pad_to`."""
    batch = {}
    for output in selection.outputs:
        feature, column = output.feature, columns[output.feature.key]
        if output.varies or output.pad_to or feature.raw or column.null_count:
            batch[output.name] = _stacked(_values(feature, columns), output, output.pad_to)
        else:
            shape = (len(column),) if feature.scalar else (len(column), -1)
            batch[output.name] = _flat(column).reshape(shape).copy()
        batch.update(_presence(output, columns))
        if output.mask and (output.varies or output.pad_to or output.stores_padding):
            batch[output.mask] = _mask(output, columns, batch[output.name].shape[1])
    return batch


def _mask(output: Output, columns: Records, width: int | None = None) -> np.ndarray:
    """0 on the padding, whether the records hold it or the batch adds it."""
    column, padding = columns[output.feature.key], output.feature.padding
    places = np.arange((output.feature.length or 0) if width is None else width)
    mask = (places < lists.lengths(column)[:, None]).astype(np.int64)
    if padding and padding.zero_in:
        mask[mask > 0] = _flat(columns[padding.zero_in]) != 0
    elif padding and padding.stored and len(column):
        mask[mask > 0] = tensors.real_ids(_flat(column), lists.offsets(column)[:-1], padding)
    return mask


def _presence(output: Output, columns: Records) -> Iterator[tuple[str, np.ndarray]]:
    if output.present:
        yield output.present, valid(columns[output.feature.key])


def _stacked(values: Sequence[Any], output: Output, length: int | None = None) -> np.ndarray:
    feature = output.feature
    kinds = {"int64": "int64", "float": "float32", "bytes": "object"}
    dtype = feature.raw.dtype if feature.raw else kinds[feature.kind]
    arrays = [_stacked(x, output) if isinstance(x, list) else np.asarray(x, dtype) for x in values]
    rank = max((each.ndim for each in arrays), default=1)
    shape = [max((x.shape[n] for x in arrays if x.ndim > n), default=0) for n in range(rank)]
    if length and shape[0] > length:
        what = f"pad_to is {length}, and a list of {output.name!r} has {shape[0]}"
        raise DataError(what, "Give a larger pad_to.")
    stacked = np.empty([len(arrays), *([length, *shape[1:]] if length else shape)], dtype)
    stacked.fill(output.padding)
    for number, each in enumerate(arrays):
        if each.size:
            stacked[number : number + 1][:, *map(slice, each.shape)] = each
    return stacked


def _values(feature: Feature, columns: Records) -> list[Any]:
    """Each record's value, in the shape that `load` gives it."""
    column = columns[feature.key]
    if feature.sequence and feature.length != 1:
        steps, groups = _arrays(column.flatten()), pairwise(lists.offsets(column).tolist())
        if feature.length is None:
            return [steps[start:end] for start, end in groups]
        matrix = _flat(column.flatten()).reshape(-1, feature.length)
        return [matrix[start:end].copy() for start, end in groups]
    arrays = _arrays(column)
    if feature.raw:
        named = feature.raw.shape_feature
        shapes = columns[named].to_pylist() if named else [None] * len(arrays)
        return [
            _tensor(feature.name, feature.raw, *pair) for pair in zip(arrays, shapes, strict=True)
        ]
    if feature.sequence or feature.length is None:
        return arrays
    if column.null_count:
        blank = np.full(feature.length, b"" if feature.kind == "bytes" else 0, arrays[0].dtype)
        arrays = [each if len(each) else blank.copy() for each in arrays]
    return [each[0] for each in arrays] if feature.scalar else arrays


def _flat(column: pa.Array) -> np.ndarray:
    items = column.flatten()
    if pa.types.is_large_binary(items.type):
        return np.array(items.to_pylist(), object)
    return lists.to_numpy(items) if len(items) else np.zeros(0, _DTYPES[items.type])


def _arrays(column: pa.Array) -> list[np.ndarray]:
    # Copies, since PyTorch wants arrays that it may write to.
    flat = _flat(column)
    return [flat[start:end].copy() for start, end in pairwise(lists.offsets(column).tolist())]


def _tensor(name: str, raw: Raw, stored: np.ndarray, shape: list[int] | None) -> np.ndarray:
    if not len(stored):
        return np.zeros([0 if raw.shape_feature else max(n, 0) for n in raw.shape], raw.dtype)
    try:
        return tensors.unpack(raw, stored[0], shape).copy()
    except ValueError as error:
        raise DataError(f"the feature {name!r} is wrong: {error}", RESTORE) from None
