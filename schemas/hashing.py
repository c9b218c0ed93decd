"""The hashes of rows. Holdouts, removals and stored keys rest on them, so they never change."""

from collections.abc import Iterable, Sequence
from itertools import repeat

import numpy as np
import pyarrow as pa
import xxhash

from corpusmill.schemas import lists
from corpusmill.schemas.scrambling import scramble
from corpusmill.schemas.strings import mask_of

# A long text is known by its start, which the first fragment of a long document always holds.
TEXT_CHARACTERS = 1 << 16
_TEXT_SEED, _ROW_SEED = 1, 2
_ODD = np.uint64(0x9E3779B97F4A7C15)


def hash_rows(contents: Sequence[str | bytes]) -> np.ndarray:
    """XXH3-128 of each, as a high and a low number."""
    hashed = xxhash.xxh3_128_digest
    digests = b"".join([hashed(x.encode() if isinstance(x, str) else x) for x in contents])
    return np.frombuffer(digests, ">u8").astype(np.uint64).reshape(-1, 2)


def hash_prompts(prompts: Sequence[str | bytes]) -> np.ndarray:
    """One number for each, the same for texts that differ only in case and white space."""
    folded = [" ".join(x.casefold().split()) if isinstance(x, str) else x for x in prompts]
    return hash_rows(folded)[:, 0]


def hash_texts(texts: Sequence[str]) -> np.ndarray:
    """The ledger's `text_hash`. White space around a text is ignored, and no text gives 0."""
    hashed, most = xxhash.xxh3_64_intdigest, TEXT_CHARACTERS
    found = [hashed(x.encode(), _TEXT_SEED) if (x := text[:most].strip()) else 0 for text in texts]
    return np.array(found, np.uint64)


def hash_bytes(rows: Iterable[bytes | memoryview]) -> np.ndarray:
    """The ledger's `row_hash`, for rows that are stored as bytes."""
    return np.fromiter(map(xxhash.xxh3_64_intdigest, rows, repeat(_ROW_SEED)), np.uint64)


def hash_table(table: pa.Table) -> np.ndarray:
    """The ledger's `row_hash`, for rows in columns. A null counts as an absent column."""
    named = zip(table.column_names, table.columns, strict=True)
    return _hash_fields([(name, lists.whole(column)) for name, column in named], len(table))


def _hash_fields(fields: Sequence[tuple[str, pa.Array]], rows: int) -> np.ndarray:
    total = np.zeros(rows, np.uint64)
    for name, column in fields:
        hashes = scramble(_hash_values(column) + hash_bytes([name.encode()]))
        total += hashes * mask_of(column.is_valid()) if column.null_count else hashes
    return total


def _hash_values(column: pa.Array) -> np.ndarray:
    """The result for a null is of no account."""
    kind, types = column.type, pa.types
    if column.null_count == len(column):
        return np.zeros(len(column), np.uint64)
    if column.null_count:
        hashes = np.zeros(len(column), np.uint64)
        hashes[mask_of(column.is_valid())] = _hash_values(column.drop_null())
        return hashes
    if types.is_struct(kind):
        names = [field.name for field in kind]
        return _hash_fields(list(zip(names, column.flatten(), strict=True)), len(column))
    if types.is_list(kind) or types.is_large_list(kind):
        sizes = lists.lengths(column)
        places = lists.spans(np.ones_like(sizes), sizes).astype(np.uint64)
        items = scramble(_hash_values(column.flatten()) + places * _ODD)
        return np.diff(np.append(np.uint64(0), items.cumsum())[lists.bounds_of(sizes)])
    if types.is_integer(kind):
        return lists.to_numpy(column).astype(np.uint64)
    if types.is_floating(kind):
        return lists.to_numpy(column).astype(np.float64).view(np.uint64)
    if kind in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
        return hash_bytes(column.cast(pa.large_binary()).to_pylist())
    if types.is_boolean(kind):
        return mask_of(column).astype(np.uint64)
    if types.is_temporal(kind) and kind.bit_width <= 64:
        return _hash_values(column.view(pa.int64() if kind.bit_width == 64 else pa.int32()))
    return hash_bytes(repr(value).encode() for value in column.to_pylist())
