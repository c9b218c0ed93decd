"""A piece: the file that holds a run of staged rows.

It is a row of Arrow streams, then a JSON footer that says where each is, then the footer's length.
"""

import struct
from collections.abc import Iterator
from typing import Any, Self

import msgspec
import numpy as np
import pyarrow as pa

from corpusmill import storage
from corpusmill.schemas import lists
from corpusmill.schemas.counts import Counts
from corpusmill.transforms.readers.batch import BATCH_BYTES
from corpusmill.transforms.recipes.recipe import Kit
from corpusmill.transforms.staging.rows import FILE, KEY, LINE, PLACE
from corpusmill.transforms.staging.settling import word_counts
from corpusmill.transforms.staging.work import Rules

_LENGTH = struct.Struct("<Q")


class Extent(msgspec.Struct, frozen=True, gc=False):
    """The length of a run of rows in their split's stream, and of its last file's share."""

    weight: int = 0
    first_file: str | None = None
    last_file: str | None = None
    tail: int = 0

    def __add__(self, later: Self) -> "Extent":
        if later.last_file is None:
            return self
        goes_on = self.last_file == later.first_file == later.last_file
        return Extent(
            self.weight + later.weight,
            self.first_file or later.first_file,
            later.last_file,
            later.tail + (self.tail if goes_on else 0),
        )

    @classmethod
    def of(cls, rows: pa.Table, weights: np.ndarray) -> Self:
        if not len(rows):
            return cls()
        files = lists.whole(rows[FILE])
        numbers = lists.to_numpy(files.indices)
        tail = int(weights[numbers == numbers[-1]].sum())
        return cls(int(weights.sum()), files[0].as_py(), files[-1].as_py(), tail)


class Reject(msgspec.Struct):
    file: str
    line: int
    reason: str
    fix: str
    row: str | None = None


class Stored(msgspec.Struct):
    split: str
    place: tuple[int, int]  # offset and length
    extent: Extent
    survey: Any
    words: tuple[int, int] | None


class Footer(msgspec.Struct):
    tables: list[Stored] = []
    rejects: tuple[int, int] = (0, 0)


class Piece(msgspec.Struct):
    """What crosses between Beam's stages in place of the rows."""

    path: str
    extents: dict[str, Extent]  # by split
    counts: Counts
    rejects: int
    size: int = 0
    turn: int = 0  # its place within its part
    part: int = 0
    goes_on: bool = False  # its part begins within a file, where the part before it ends
    lines: int = 0  # its part's, on the part's last piece
    lines_before: int = 0  # those of the file's earlier parts; the plan of blocks fills it in


class PieceWriter:
    def __init__(self, rules: Rules, kit: Kit) -> None:
        self._rules, self._kit = rules, kit
        self._footer = Footer()
        self._blobs: list[pa.Buffer | bytes] = []
        self._waiting: dict[str, list[pa.Table]] = {}
        self._waiting_bytes: dict[str, int] = {}
        self._offset = 0
        self.rejects: list[Reject] = []
        self.counts = Counts()
        self.rows = 0
        self.size = 0

    def add(self, split: str, table: pa.Table) -> None:
        """Small tables are joined, since each stored one has a cost."""
        if not len(table):
            return
        waiting = self._waiting.get(split)
        if waiting and not waiting[0].schema.equals(table.schema, check_metadata=True):
            self._store(split)
        size = table.get_total_buffer_size()
        self._waiting.setdefault(split, []).append(table)
        self._waiting_bytes[split] = self._waiting_bytes.get(split, 0) + size
        self.rows += len(table)
        self.size += size
        if self._waiting_bytes[split] >= BATCH_BYTES // 4:
            self._store(split)

    def write(self, path: str) -> Piece:
        for split in list(self._waiting):
            self._store(split)
        self._footer.rejects = self._append(msgspec.json.encode(self.rejects))
        footer = msgspec.json.encode(self._footer)
        self._append(footer + _LENGTH.pack(len(footer)))
        with storage.create(path) as stream:
            for blob in self._blobs:
                stream.write(blob)
        extents: dict[str, Extent] = {}
        for each in self._footer.tables:
            extents[each.split] = extents.get(each.split, Extent()) + each.extent
        return Piece(path, extents, self.counts, len(self.rejects), self._offset)

    def _store(self, split: str) -> None:
        recipe = self._rules.recipe
        table = pa.concat_tables(self._waiting.pop(split)).combine_chunks()
        del self._waiting_bytes[split]
        rows = own_columns(table)
        counted = word_counts(rows, split, recipe, self._kit)
        words = None if counted is None else self._append(_serialized(counted))
        extent = Extent.of(table, recipe.weights(rows))
        place = self._append(_serialized(table))
        self._footer.tables.append(Stored(split, place, extent, recipe.survey(rows), words))

    def _append(self, blob: pa.Buffer | bytes) -> tuple[int, int]:
        self._blobs.append(blob)
        self._offset += len(blob)
        return self._offset - len(blob), len(blob)


def own_columns(table: pa.Table) -> pa.Table:
    """The columns that the recipe staged."""
    return table.drop_columns([n for n in (FILE, LINE, KEY, PLACE) if n in table.schema.names])


def read_footer(path: str, size: int) -> Footer:
    guess = min(size, 1 << 14)  # one read, as a rule
    end = storage.read_bytes(path, size - guess, guess)
    length = _LENGTH.unpack(end[-_LENGTH.size :])[0] + _LENGTH.size
    end = end[-length:] if length <= guess else storage.read_bytes(path, size - length, length)
    return msgspec.json.decode(end[: -_LENGTH.size], type=Footer)


def read_table(path: str, place: tuple[int, int]) -> pa.Table:
    return pa.ipc.open_stream(storage.read_bytes(path, *place)).read_all()


def read_tables(piece: Piece) -> Iterator[tuple[str, pa.Table]]:
    for each in read_footer(piece.path, piece.size).tables:
        yield each.split, read_table(piece.path, each.place)


def read_rejects(piece: Piece) -> list[Reject]:
    if not piece.rejects:
        return []
    data = storage.read_bytes(piece.path, *read_footer(piece.path, piece.size).rejects)
    rejects = msgspec.json.decode(data, type=list[Reject])
    for each in rejects:
        each.line += piece.lines_before
    return rejects


def _serialized(table: pa.Table) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()
