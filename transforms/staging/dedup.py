"""--dedup: rows' keys meet by bucket, and each piece then loses its repeats.

The keys of the rows that stay go into the dataset, so that later builds see them.
"""

import hashlib
from collections.abc import Iterable, Iterator

import msgspec
import numpy as np

from corpusmill import storage
from corpusmill.schemas import lists
from corpusmill.schemas.counts import DUPLICATE
from corpusmill.transforms.staging.pieces import (
    Piece,
    PieceWriter,
    own_columns,
    read_rejects,
    read_tables,
)
from corpusmill.transforms.staging.rows import KEY, PLACE
from corpusmill.transforms.staging.work import Work

KEYS = "keys"  # the folder, in the dataset: files of little-endian pairs of uint64
# An earlier build's keys have the piece -1, so they come first.
_ENTRY = np.dtype([("high", "<u8"), ("low", "<u8"), ("piece", "<i8"), ("place", "<i8")])
_SUMMARY, _REPEATS = b"S", b"R"

Parcels = list[tuple[str, bytes]]


def count_buckets(size: int, earlier_key_bytes: int) -> int:
    return 2 + (size + 8 * earlier_key_bytes) // (64 << 20)


def send_keys(piece: Piece, buckets: int) -> Iterator[Parcels]:
    found = []
    for _, table in read_tables(piece):
        column = lists.whole(table[KEY])
        keys = np.frombuffer(column.buffers()[1], "<u8", 2 * len(column), 16 * column.offset)
        found.append(_entries(keys, _number(piece), lists.to_numpy(table[PLACE])))
    if found:
        yield _by_bucket(np.concatenate(found), buckets)


def send_earlier_keys(path: str, buckets: int) -> Iterator[Parcels]:
    yield _by_bucket(_entries(np.frombuffer(storage.read_bytes(path), "<u8"), -1, 0), buckets)


def find_repeats(bucket: tuple[str, Iterable[bytes]], work: Work) -> Iterator[Parcels]:
    entries = np.frombuffer(b"".join(bucket[1]), _ENTRY)
    entries = entries[np.lexsort([entries[name] for name in ("place", "piece", "low", "high")])]
    repeat = np.zeros(len(entries), bool)
    repeat[1:] = (np.diff(entries["high"]) == 0) & (np.diff(entries["low"]) == 0)
    new = entries["piece"] >= 0
    if len(kept := entries[new & ~repeat]):
        data = np.stack([kept["high"], kept["low"]], axis=1).tobytes()
        work.stage_file(f"{KEYS}/{hashlib.sha256(data).hexdigest()}.bin", data)
    repeats = entries[new & repeat]
    groups = _groups(repeats, repeats["piece"])
    yield [(key, _REPEATS + group["place"].tobytes()) for key, group in groups]


def send_summary(piece: Piece) -> Iterator[Parcels]:
    yield [(str(_number(piece)), _SUMMARY + msgspec.json.encode(piece))]


def drop_repeats(group: tuple[str, Iterable[bytes]], work: Work) -> Iterator[Piece]:
    parcels = list(group[1])
    summary = next(each for each in parcels if each[:1] == _SUMMARY)
    piece = msgspec.json.decode(summary[1:], type=Piece)
    places = np.frombuffer(b"".join(each[1:] for each in parcels if each[:1] == _REPEATS), "<i8")
    if not len(places):
        yield piece
        return
    writer = PieceWriter(work.rules, work.kit("launch"))
    writer.counts, writer.rejects = piece.counts, read_rejects(piece)
    for split, table in read_tables(piece):
        repeat = np.isin(lists.to_numpy(table[PLACE]), places)
        tokens = work.rules.recipe.count_tokens(own_columns(table))[repeat].sum()
        writer.counts.drop(DUPLICATE, rows=repeat.sum(), tokens=tokens)
        writer.add(split, table.filter(lists.mask(~repeat)))
    new = writer.write(work.path("sifted", f"{work.launch}-{group[0]}.rows"))
    yield msgspec.structs.replace(piece, path=new.path, extents=new.extents, size=new.size)


def _number(piece: Piece) -> int:
    return piece.part << 28 | piece.turn


def _entries(keys: np.ndarray, piece: int, places: np.ndarray | int) -> np.ndarray:
    entries = np.empty(len(keys) // 2, _ENTRY)
    entries["high"], entries["low"] = keys[::2], keys[1::2]
    entries["piece"], entries["place"] = piece, places
    return entries


def _by_bucket(entries: np.ndarray, buckets: int) -> Parcels:
    groups = _groups(entries, entries["high"] % np.uint64(buckets))
    return [(key, group.tobytes()) for key, group in groups]


def _groups(entries: np.ndarray, keys: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    return zip(map(str, distinct.tolist()), np.split(entries[order], starts[1:]), strict=False)
