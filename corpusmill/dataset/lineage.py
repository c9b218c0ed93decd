"""Follows a row that was read from another dataset back through that one's ledger."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from corpusmill.dataset.dataset import Dataset
from corpusmill.dataset.ledger import ByRecord, Ledger, having
from corpusmill.dataset.source_lines import stored_reading
from corpusmill.dataset.trace import Traced, traced
from corpusmill.schemas import ledger
from corpusmill.schemas.errors import DataError
from corpusmill.schemas.manifest import Input, LedgerFile
from corpusmill.transforms.readers.opening import check_unchanged

_Row = tuple[LedgerFile, int]  # a file of a ledger, and a place in it


class Lineage:
    """The earlier stations of one dataset's rows."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self._inputs = [each for each in dataset.manifest.inputs if each.dataset]
        self._lines = lru_cache(maxsize=4)(self._find_lines)

    def of(self, row: Traced) -> Iterator[tuple[Dataset, Traced]]:
        """The row in each dataset that it came through, the nearest first.

        It stops at one that has changed since it was read, where the lines may mean other rows.
        """
        named = [n for n, each in enumerate(self._inputs) if each.path == row.file]
        own = [n for n in named if len(named) == 1 or self._inputs[n].split == row.split]
        if own and row.fate != ledger.REPLACED and (found := self._lines(own[0])):
            book, rows, earlier = found
            for file, place in rows[row.line - 1 : row.line]:
                for origin in traced(book, file, book.read(file).slice(place, 1)):
                    yield book.dataset, origin
                    yield from earlier.of(origin)

    def as_json(self, row: Traced) -> dict[str, Any]:
        earlier = [vars(each) for _, each in self.of(row)]
        return vars(row) | ({"from": earlier} if earlier else {})

    def _find_lines(self, number: int) -> tuple[Ledger, list[_Row], "Lineage"] | None:
        """The row of the other dataset's ledger that each line of an input stands for."""
        read = self._inputs[number]
        try:
            check_unchanged(read)
        except DataError:
            return None
        if not (other := Dataset.find(read.path.rpartition("/")[0].removesuffix("/ledger"))):
            return None
        book = Ledger(other)
        for file in (each for each in book.files if other.path(each) == read.path):
            entries = book.read(file, "fate", "split")
            own = having(entries["fate"], ledger.WRITTEN.__eq__)
            own &= having(entries["split"], read.split.__eq__)
            return book, [(file, place) for place in np.flatnonzero(own).tolist()], Lineage(other)
        return book, self._in_shard(book, read), Lineage(other)

    def _in_shard(self, book: Ledger, read: Input) -> list[_Row]:
        """The rows that begin in a shard, in order. If features were read: each record's first."""
        shards, found = book.dataset.shards(), []
        place = [book.dataset.path(each) for each in shards].index(read.path)
        shard = shards[place]
        first = sum(each.records for each in shards[:place] if each.split == shard.split)
        records = range(first, first + shard.records)
        stored = stored_reading(self._dataset).stored
        for file, entries in book.find(ByRecord(shard.split, records)):
            pieces = ledger.pieces_of(entries)
            if not stored:
                copies = np.stack([pieces["row"], pieces["copy"]])
                pieces = pieces[np.unique(copies, axis=1, return_index=True)[1]]
            for record, start, row in pieces[["record", "start", "row"]].tolist():
                if record in records and not (stored and start):
                    found.append((record, start, file, row - file.first_row))
        return [each[2:] for each in sorted(found, key=lambda each: each[:2])]
