"""A chunk: a run of staged rows, with its position in the input.

Its file is a row of Arrow streams, then a JSON footer that says where each is, then the footer's
length. LINE and ROW count from the chunk's start there, and reading adds its position.
"""

import struct
from collections.abc import Iterable, Iterator
from typing import Any, Self

import msgspec
import numpy as np
import pyarrow as pa
import xxhash

from corpusmill import storage
from corpusmill.schemas import lists
from corpusmill.schemas.counts import Counts
from corpusmill.schemas.strings import as_strings
from corpusmill.transforms.engine.facts import Survey
from corpusmill.transforms.engine.origins import FILE, LINE, SPLIT, origins_of, own_columns
from corpusmill.transforms.engine.prepared import Prepared, Reject
from corpusmill.transforms.engine.step import ROW
from corpusmill.transforms.readers.batch import BATCH_BYTES
from corpusmill.transforms.recipes.kit import Kit
from corpusmill.transforms.recipes.recipe import Recipe

_LENGTH = struct.Struct("<Q")
Place = tuple[int, int]  # an offset and a length


class Extent(msgspec.Struct, frozen=True, gc=False):
    """The length of a run of rows in their split's stream, and of its last file's share."""

    weight: int = 0
    first_file: str | None = None
    last_file: str | None = None
    tail: int = 0
    rows: int = 0

    def __add__(self, later: Self) -> "Extent":
        if later.last_file is None:
            return self
        goes_on = self.last_file == later.first_file == later.last_file
        return Extent(
            self.weight + later.weight,
            self.first_file or later.first_file,
            later.last_file,
            later.tail + (self.tail if goes_on else 0),
            self.rows + later.rows,
        )

    @classmethod
    def of(cls, rows: pa.Table, weights: np.ndarray) -> Self:
        if not len(rows):
            return cls()
        files = lists.whole(rows[FILE])
        numbers = lists.to_numpy(files.indices)
        tail = int(weights[numbers == numbers[-1]].sum())
        return cls(int(weights.sum()), files[0].as_py(), files[-1].as_py(), tail, len(rows))


class StoredTable(msgspec.Struct):
    """A footer's entry for one table of rows: where it lies, and what was surveyed of it."""

    split: str
    place: Place
    extent: Extent
    survey: Any
    words: Place | None


class Footer(msgspec.Struct):
    """The table of contents at the end of a chunk's file."""

    tables: list[StoredTable] = []
    dropped: list[Place] = []
    origins: list[Place] = []
    rejects: Place = (0, 0)


class Chunk(msgspec.Struct):
    """The summary of a file of staged rows. Beam passes it between stages in place of the rows."""

    path: str
    extents: dict[str, Extent]  # by split
    counts: Counts
    rejects: int = 0
    size: int = 0
    checksum: int = 0
    digests: bytes = b""  # those of its part's files, `packed`, on the part's last chunk
    lines: int = 0  # likewise
    libraries: list[str] = []  # likewise: those that made its part's text
    part: int = 0
    turn: int = 0  # its place within its part
    goes_on: bool = False  # its part begins within a file, where the part before it ends
    # In a mixture: its source, its tokens of train, and those that are taken, with repeats.
    source: str = ""
    held: int = 0
    taken: int = 0
    # `number_chunks` fills these in.
    number: int = 0
    lines_before: int = 0
    first_row: int = 0
    job_rows: int = 0  # those that all the job's chunks read

    def footer(self) -> Footer:
        guess = min(self.size, 1 << 14)  # one read, as a rule
        end = storage.read_bytes(self.path, self.size - guess, guess)
        length = _LENGTH.unpack(end[-_LENGTH.size :])[0] + _LENGTH.size
        if length > guess:
            end = storage.read_bytes(self.path, self.size - length, length)
        return msgspec.json.decode(end[-length : -_LENGTH.size], type=Footer)

    def read(self, place: Place) -> pa.Table:
        table = pa.ipc.open_stream(storage.read_bytes(self.path, *place)).read_all()
        for name, before in (LINE, self.lines_before), (ROW, self.first_row):
            if before and (at := table.schema.get_field_index(name)) >= 0:
                moved = lists.from_numpy(lists.to_numpy(table[name]) + before)
                table = table.set_column(at, name, moved)
        return table

    def tables(self) -> Iterator[tuple[str, pa.Table]]:
        """The rows that are left, with their splits."""
        return ((each.split, self.read(each.place)) for each in self.footer().tables)

    def dropped(self) -> Iterator[pa.Table]:
        return map(self.read, self.footer().dropped)

    def origins(self) -> Iterator[pa.Table]:
        """Where the rows that are left came from, and their SPLIT, without their tokens."""
        return map(self.read, self.footer().origins)

    def without_tables(self, path: str) -> "Chunk":
        """Writes a copy to `path` that has only the origins, the dropped rows and the rejects."""
        footer = self.footer()
        start = min([*footer.dropped, *footer.origins, footer.rejects])[0]
        dropped, origins, [rejects] = (
            [(offset - start, length) for offset, length in places]
            for places in (footer.dropped, footer.origins, [footer.rejects])
        )
        ending = msgspec.json.encode(Footer([], dropped, origins, rejects))
        data = storage.read_bytes(self.path, start, sum(rejects))
        storage.write_bytes(path, data := data + ending + _LENGTH.pack(len(ending)))
        checksum = xxhash.xxh3_64_intdigest(data)
        return msgspec.structs.replace(self, path=path, size=len(data), checksum=checksum)

    def bad_rows(self) -> list[Reject]:
        if not self.rejects:
            return []
        data = storage.read_bytes(self.path, *self.footer().rejects)
        rejects = msgspec.json.decode(data, type=list[Reject])
        for each in rejects:
            each.line += self.lines_before
            each.ledger_row = self.first_row + (each.ledger_row or 0)
        return rejects


def number_chunks(gathered: Iterable[Chunk], first_row: int = 0) -> list[Chunk]:
    """Sorts the chunks into input order, and gives each its first line and its first row."""
    chunks = sorted(gathered, key=lambda chunk: (chunk.part, chunk.turn))
    lines, rows = 0, sum(chunk.counts.rows_read for chunk in chunks)
    for number, chunk in enumerate(chunks):
        if number and chunk.part != chunks[number - 1].part:
            lines = lines + chunks[number - 1].lines if chunk.goes_on else 0
        chunk.number, chunk.job_rows = number, rows
        chunk.lines_before, chunk.first_row = lines, first_row
        first_row += chunk.counts.rows_read
    return chunks


class ChunkWriter:
    """Collects prepared batches in memory, and writes them as one chunk's file."""

    def __init__(self, recipe: Recipe, kit: Kit) -> None:
        self._recipe, self._kit = recipe, kit
        self._footer = Footer()
        self._blobs: list[pa.Buffer | bytes] = []
        self._waiting: dict[str, list[pa.Table]] = {}
        self._waiting_bytes: dict[str, int] = {}
        self._dropped: list[pa.Table] = []
        self._origins: list[pa.Table] = []
        self._offset = 0
        self.rejects: list[Reject] = []
        self.counts = Counts()
        self.size = 0

    def add(self, prepared: Prepared) -> None:
        self.rejects += prepared.rejects
        self.counts += prepared.counts
        if prepared.dropped is not None:
            self._dropped.append(prepared.dropped)
            self.size += prepared.dropped.get_total_buffer_size()
        for split, table in prepared.tables.items():
            if len(table):
                self._add(split, table)

    def write(self, name: str, turn: int) -> Chunk:
        path = f"{name}-{turn}.rows"
        for split in list(self._waiting):
            self._store(split)
        self._footer.dropped = self._joined(self._dropped)
        self._footer.origins = self._joined(self._origins)
        self._footer.rejects = self._append(msgspec.json.encode(self.rejects))
        footer = msgspec.json.encode(self._footer)
        self._append(footer + _LENGTH.pack(len(footer)))
        checksum = xxhash.xxh3_64()
        with storage.create(path) as stream:
            for blob in self._blobs:
                stream.write(blob)
                checksum.update(blob)
        extents: dict[str, Extent] = {}
        for each in self._footer.tables:
            extents[each.split] = extents.get(each.split, Extent()) + each.extent
        size, summed = self._offset, checksum.intdigest()
        return Chunk(path, extents, self.counts, len(self.rejects), size, summed, turn=turn)

    def _add(self, split: str, table: pa.Table) -> None:
        """Small tables are joined, since each stored one has a cost."""
        waiting = self._waiting.get(split)
        if waiting and not waiting[0].schema.equals(table.schema, check_metadata=True):
            self._store(split)
        size = table.get_total_buffer_size()
        self._waiting.setdefault(split, []).append(table)
        self._waiting_bytes[split] = self._waiting_bytes.get(split, 0) + size
        self.size += size
        if self._waiting_bytes[split] >= BATCH_BYTES // 4:
            self._store(split)

    def _store(self, split: str) -> None:
        table = pa.concat_tables(self._waiting.pop(split)).combine_chunks()
        del self._waiting_bytes[split]
        rows = own_columns(table)
        survey = Survey.of(rows, split, self._recipe, self._kit)
        words = None if survey.words is None else self._append(serialized(survey.words))
        extent = Extent.of(table, self._recipe.weights(rows))
        place = self._append(serialized(table))
        self._footer.tables.append(StoredTable(split, place, extent, survey.found, words))
        splits = pa.DictionaryArray.from_arrays(
            lists.from_numpy(np.zeros(len(table), np.int8)), as_strings([split])
        )
        self._origins.append(pa.Table.from_pydict({**origins_of(table), SPLIT: splits}))

    def _joined(self, tables: list[pa.Table]) -> list[Place]:
        if not tables:
            return []
        return [self._append(serialized(pa.concat_tables(tables).combine_chunks()))]

    def _append(self, blob: pa.Buffer | bytes) -> Place:
        self._blobs.append(blob)
        self._offset += len(blob)
        return self._offset - len(blob), len(blob)


def serialized(table: pa.Table) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()
