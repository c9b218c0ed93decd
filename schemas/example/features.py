"""Columns to the entries of tf.train.Features, with no Python object per value."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pyarrow as pa

from corpusmill.schemas import lists, wire
from corpusmill.schemas.errors import DataError
from corpusmill.schemas.schema import Feature, Kind
from corpusmill.schemas.strings import mask_of
from corpusmill.schemas.wording import plural

FIELDS: dict[Kind, int] = {"bytes": 1, "float": 2, "int64": 3}  # of tf.train.Feature
ABSENT = -1
# tfx-bsl is quick by the value and slow by the list. Short lists, small ids, and floats, which
# need no encoding, are joined from lookup tables instead. The bytes are the same either way.
_LONG_LIST = 64


def coders() -> Any:
    # tfx_bsl.coders takes 0.4 s to import, for TensorFlow Metadata; the extension takes 0.01 s.
    from tfx_bsl.cc.tfx_bsl_extension import coders

    return coders


def feature_entries(feature: Feature, column: pa.Array) -> list[pa.LargeBinaryArray]:
    """Pieces that join to each record's map entry: nothing where the feature is absent."""
    items, groups, present = unnest(column)
    check_lengths(feature, groups, present)
    long = len(items) > _LONG_LIST * len(column)
    # On its way to tfx-bsl, Arrow would cut the name at a NUL.
    if long and "\0" not in feature.name and not _quick_by_table(feature, items):
        return [_through_tfx_bsl(feature, items, groups, present)]
    return encode_lists(feature, items, groups, present, partial(entry, feature.name))


def _quick_by_table(feature: Feature, items: pa.Array) -> bool:
    if feature.kind == "int64":
        return bool(wire.table_size(lists.to_numpy(checked_items(feature, items))))
    return feature.kind == "float"


def _through_tfx_bsl(
    feature: Feature, items: pa.Array, groups: np.ndarray, present: np.ndarray | None
) -> pa.LargeBinaryArray:
    """One column at a time, since tfx-bsl's order of features varies from record to record."""
    items = checked_items(feature, items)
    column = lists.from_offsets(
        items.cast(pa.int64()) if feature.kind == "int64" else items, groups
    )
    batch = pa.RecordBatch.from_arrays([column], [feature.name])
    examples = coders().RecordBatchToExamplesEncoder(None).Encode(batch)
    # Each loses the tag and the length of its `features`, which the columns share.
    entries = [memoryview(each)[_opening_size(len(each)) :] for each in examples]
    if present is not None:
        entries = [
            each if there else each[:0] for each, there in zip(entries, present, strict=True)
        ]
    return wire.from_bytes(entries)


def _opening_size(total: int) -> int:
    size = 2
    while total - size >> 7 * (size - 1):
        size += 1
    return size


@lru_cache(maxsize=1 << 15)
def entry(name: str, start: bytes, size: int) -> bytes:
    """A map entry as far as `start`, which opens its value; `size` more bytes follow."""
    key = wire.opening(1, 0, name.encode())
    return wire.opening(1, size, key + wire.opening(2, size, start))


def encode_lists(
    feature: Feature,
    items: pa.Array,
    groups: np.ndarray,
    present: np.ndarray | None,
    wrap: Callable[[bytes, int], bytes],
    null: bytes = b"",
) -> list[pa.LargeBinaryArray]:
    """Each list as a tf.train.Feature, in two pieces: what its size alone decides, and its values.

    `wrap(start, size)` puts the enclosing fields before the feature's first bytes.
    """
    bodies = pack(feature, items, groups)

    def head(size: int) -> bytes:
        return null if size == ABSENT else wrap(feature_start(feature.kind, size), size)

    return [heads(bodies, present, head), bodies]


@lru_cache(maxsize=1 << 13)
def feature_start(kind: Kind, size: int) -> bytes:
    packed = wire.opening(1, size) if size and kind != "bytes" else b""
    return wire.opening(FIELDS[kind], size, packed)


def heads(
    bodies: pa.LargeBinaryArray, present: np.ndarray | None, head: Callable[[int], bytes]
) -> pa.LargeBinaryArray:
    sizes = wire.sizes(bodies)
    return wire.look_up(sizes if present is None else np.where(present, sizes, ABSENT), head)


def unnest(column: pa.Array) -> tuple[pa.Array, np.ndarray, np.ndarray | None]:
    """The items, each list's bounds among them, and which lists are not null (None: all)."""
    if pa.types.is_fixed_size_list(column.type):
        column = column.cast(pa.large_list(column.type.value_type))
    groups = lists.offsets(column) if len(column) else np.zeros(1, np.int64)
    if not column.null_count:
        return column.flatten(), groups, None
    present = valid(column)
    return column.flatten(), lists.bounds_of(np.diff(groups) * present), present


def valid(column: pa.Array) -> np.ndarray:
    if column.null_count in (0, len(column)):
        return np.full(len(column), not column.null_count)
    return mask_of(column.is_valid())


def pack(feature: Feature, items: pa.Array, groups: np.ndarray) -> pa.LargeBinaryArray:
    """The values of each group, as they stand in a list of the feature's kind."""
    if not len(items):
        return wire.binary(b"", groups)
    items = checked_items(feature, items)
    if feature.kind == "float":
        return wire.binary(lists.to_numpy(items), groups * 4)
    if feature.kind == "int64":
        return wire.packed_varints(lists.to_numpy(items), groups)
    openings = wire.look_up(wire.sizes(items), lambda size: wire.opening(1, size))
    return wire.regroup(wire.join([openings, items]), groups)


def checked_items(feature: Feature, items: pa.Array) -> pa.Array:
    """The items as integers that fit int64, as float32 or as large binary."""
    if items.null_count:
        raise DataError(
            f"a list of the feature {feature.name!r} holds a null, which a record cannot store",
            "Fill the nulls in, or leave them out of the list.",
        )
    try:
        if feature.kind == "bytes":
            return items.cast(pa.large_binary())
        if feature.kind == "float":
            return items.cast(pa.float32(), safe=False)
        fits = pa.types.is_integer(items.type) and items.type != pa.uint64()
        return items if fits else items.cast(pa.int64())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise DataError(
            f"the feature {feature.name!r} cannot be stored as {feature.kind}: {error}",
            "Give it a type that holds its values.",
        ) from None


def check_lengths(feature: Feature, groups: np.ndarray, present: np.ndarray | None) -> None:
    if feature.length is None:
        return
    counts = np.diff(groups) if present is None else np.diff(groups)[present]
    if len(wrong := counts[counts != feature.length]):
        raise DataError(
            f"the feature {feature.name!r} has a list of {plural(wrong[0], 'value')}, "
            f"and its schema says {feature.length}",
            "Make the lists one length, or leave the feature's length open.",
        )
