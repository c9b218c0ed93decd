"""The ledger's Parquet files: a row for each input row, with its fate and its records."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Final

import numpy as np
import pyarrow as pa
import xxhash

from corpusmill.schemas import lists
from corpusmill.schemas.manifest import LEDGER
from corpusmill.schemas.strings import mask_of

WRITTEN = "written"
REMOVED: Final = "removed"
REPLACED: Final = "replaced"
# A piece is the part of a row that one record holds. `start`, `size` and `tokens` are those of
# `Placement`. `rank` puts a row's pieces in the order of its text, and `copy` counts from 0
# the times that a mixture repeats the row.
PIECE = np.dtype(
    [(name, "<i8") for name in ("row", "rank", "record")]
    + [(name, "<i4") for name in ("start", "size", "tokens", "copy")]
)
NO_PIECES = np.empty(0, PIECE)
_LISTS = {
    "records": "record",
    "starts": "start",
    "sizes": "size",
    "tokens": "tokens",
    "copies": "copy",
}
SCHEMA = pa.schema(
    [
        ("row", pa.int64()),
        ("source", pa.string()),
        ("file", pa.string()),
        ("line", pa.int64()),
        ("id", pa.string()),
        ("id_hash", pa.uint32()),
        ("row_hash", pa.uint64()),
        ("text_hash", pa.uint64()),
        ("fate", pa.string()),
        ("detail", pa.string()),
        ("twin", pa.int64()),
        ("split", pa.string()),
        *((name, pa.list_(pa.from_numpy_dtype(PIECE[field]))) for name, field in _LISTS.items()),
    ]
)
HASHES = "row_hash", "text_hash"  # 0 is none; format 2 lacks the columns
FEW_VALUES = ["source", "file", "fate", "split"]


class Runs:
    """A set of rows, given as ranges from a first row to a stop, which may adjoin."""

    def __init__(self, ranges: Sequence[tuple[int, int]]) -> None:
        self._starts, self._stops = np.sort(np.array(ranges, np.int64).reshape(-1, 2), axis=0).T

    def holds(self, rows: np.ndarray) -> np.ndarray:
        return self.meets(rows, rows + 1)

    def meets(self, start: np.ndarray | int, stop: np.ndarray | int) -> np.ndarray:
        return np.searchsorted(self._starts, stop) > np.searchsorted(self._stops, start, "right")


def file_name(first_row: int) -> str:
    return f"{LEDGER}/rows-{first_row:012d}.parquet"


def hash_ids(ids: Sequence[str | None]) -> np.ndarray:
    """The `id_hash` column, which is searched much faster than the ids. 0 for no id."""
    hashes = (xxhash.xxh32_intdigest(each.encode()) if each else 0 for each in ids)
    return np.fromiter(hashes, np.uint32, len(ids))


def pieces_of(entries: pa.Table) -> np.ndarray:
    """The pieces of a ledger's rows, by row and then by rank."""
    counts = lists.lengths(entries["records"])
    pieces = np.empty(counts.sum(), PIECE)
    pieces["row"] = np.repeat(lists.to_numpy(entries["row"]), counts)
    pieces["rank"] = lists.spans(np.zeros_like(counts), counts)
    for name, field in _LISTS.items() if len(pieces) else ():
        pieces[field] = lists.values(entries[name])
    return pieces


def piece_columns(rows: np.ndarray, pieces: np.ndarray) -> dict[str, pa.Array]:
    """The list columns for those rows, whose numbers rise, from their pieces in any order."""
    pieces = pieces[np.lexsort((pieces["rank"], pieces["row"]))]
    bounds = np.append(np.searchsorted(pieces["row"], rows), len(pieces))
    return {name: lists.from_offsets(pieces[field], bounds) for name, field in _LISTS.items()}


def records_by_split(entries: Mapping[str, pa.Array]) -> dict[str, np.ndarray]:
    """The records that hold the rows, for the splits that have any."""
    splits, names = codes(entries["split"])
    splits = np.repeat(splits, lists.lengths(entries["records"]))
    records = lists.values(entries["records"]) if len(splits) else splits
    found = {name: records[splits == code] for code, name in enumerate(names)}
    return {name: found[name] for name in sorted(found) if len(found[name])}


def record_ranges(entries: Mapping[str, pa.Array]) -> dict[str, tuple[int, int]]:
    return {name: (int(x.min()), int(x.max())) for name, x in records_by_split(entries).items()}


def count_fates(entries: pa.Table) -> Counter[str]:
    """As the manifest counts rows: each repeat in a mixture is one more that is written."""
    found, names = codes(entries["fate"])
    counts = Counter(dict(zip(names, np.bincount(found, None, len(names)).tolist(), strict=True)))
    pieces = pieces_of(entries)
    counts[WRITTEN] += len(np.unique(pieces[pieces["copy"] > 0][["row", "copy"]]))
    return +counts


def where(keep: np.ndarray, column: pa.ChunkedArray) -> pa.Array:
    """The column, with null elsewhere."""
    padded = pa.concat_arrays([*column.chunks, pa.nulls(1, column.type)])
    return padded.take(lists.from_numpy(np.where(keep, np.arange(len(keep)), len(keep))))


def codes(column: pa.Array | pa.ChunkedArray) -> tuple[np.ndarray, list[str]]:
    """Strings as their places in a list of the distinct ones. Null is the list's length."""
    encoded = lists.whole(column).dictionary_encode()
    names = encoded.dictionary.to_pylist()
    return filled(encoded.indices, len(names)), names


def filled(column: pa.Array | pa.ChunkedArray, default: int) -> np.ndarray:
    """Whole numbers, with the default for null."""
    column = lists.whole(column)
    if not column.null_count:
        return lists.to_numpy(column).astype(np.int64)
    found = np.full(len(column), default, np.int64)
    if column.null_count < len(column):
        found[mask_of(column.is_valid())] = lists.to_numpy(column.drop_null())
    return found


def to_parquet(columns: Mapping[str, pa.Array]) -> bytes:
    import pyarrow.parquet as pq

    arrays = [lists.whole(columns[field.name]).cast(field.type) for field in SCHEMA]
    rising = ["row", "line", "records.list.element"]
    sink = pa.BufferOutputStream()
    pq.write_table(
        pa.Table.from_arrays(arrays, schema=SCHEMA),
        sink,
        compression="zstd",
        use_dictionary=FEW_VALUES,
        column_encoding=dict.fromkeys(rising, "DELTA_BINARY_PACKED"),
        write_page_checksum=True,
        store_schema=False,
    )
    return sink.getvalue().to_pybytes()
