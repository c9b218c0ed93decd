"""`decode --whole`: the ledger's rows in order, each joined from the records that hold it."""

import os
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa

from corpusmill.dataset.decoding.source import Source
from corpusmill.dataset.ledger import Ledger, having
from corpusmill.dataset.record_file import RecordFile
from corpusmill.schemas import ledger, lists, wire
from corpusmill.schemas.errors import UsageError
from corpusmill.schemas.example.parsing import parse_records
from corpusmill.schemas.manifest import LedgerFile
from corpusmill.transforms.containers.container import OpenShard
from corpusmill.transforms.recipes.block import Placement

_BATCH_BYTES = 8 << 20  # of records, about


def check_whole(source: Source) -> None:
    dataset = source.records.dataset
    if not dataset or not source.recipe:
        what = "--whole joins the rows of a dataset's recipe, by its ledger"
        raise UsageError(what, "Give a dataset's folder, with no --recipe, --text or --raw.")
    if (book := Ledger(dataset)).gaps:
        raise book.missing()
    counts = dataset.manifest.counts
    if counts.records and not any(file.records for file in book.files):
        what = "the recipe does not say which rows its records hold"
        raise UsageError(what, "Decode without --whole.", file=dataset.folder)


class WholeRows:
    """Records are taken by number. A compressed shard is first inflated to a temporary file."""

    def __init__(self, source: Source) -> None:
        assert source.records.dataset
        self._source, self._book = source, Ledger(source.records.dataset)
        self._files = source.records.files
        # Here, records are numbered through all of the source's files.
        self._bounds = lists.bounds_of(np.array([file.records for file in self._files]))
        places = reversed(list(zip(self._files, self._bounds, strict=False)))
        self._firsts = {file.split: first for file, first in places}
        self._opened: dict[int, OpenShard] = {}

    def tables(self, places: range) -> Iterator[pa.Table]:
        """The rows of those files of the ledger."""
        size = max(sum(file.size for file in self._files) // max(int(self._bounds[-1]), 1), 1)
        size *= 1 if self._files[0].compression == "none" else 4
        for file in self._book.files[places.start : places.stop]:
            if not len(pieces := self._pieces(file)):
                continue
            fresh = np.zeros(len(pieces), np.int64)
            fresh[np.unique(pieces["record"], return_index=True)[1]] = 1
            firsts = np.flatnonzero(np.diff(pieces["row"], prepend=-1))
            batches = np.cumsum(fresh)[firsts] * size // _BATCH_BYTES
            cuts = firsts[np.flatnonzero(np.diff(batches, prepend=-1))]
            for start, stop in pairwise([*cuts, len(pieces)]):
                yield self._joined(pieces[start:stop])

    def _pieces(self, file: LedgerFile) -> np.ndarray:
        if self._firsts.keys().isdisjoint(file.records):
            return ledger.NO_PIECES
        entries = self._book.read(file)
        pieces, (codes, names) = ledger.pieces_of(entries), ledger.codes(entries["split"])
        firsts = np.array([*(self._firsts.get(name, -1) for name in names), -1])[codes]
        wanted = having(entries["fate"], ledger.WRITTEN.__eq__) & (firsts >= 0)
        pieces["record"] += firsts[pieces["row"] - file.first_row]
        return pieces[wanted[pieces["row"] - file.first_row] & (pieces["copy"] == 0)]

    def _joined(self, pieces: np.ndarray) -> pa.Table:
        source, order = self._source, np.lexsort((pieces["start"], pieces["record"]))
        assert source.recipe and source.schema
        numbers, among = np.unique(pieces["record"][order], return_inverse=True)
        records = parse_records(source.schema, self._take(numbers))
        excerpts = source.recipe.excerpts(records, Placement.at(among, pieces[order]), source.kit)
        counts = np.unique(pieces["row"], return_counts=True)[1]
        in_order = excerpts.take(lists.from_numpy(np.argsort(order)))
        return source.recipe.rejoin(in_order, counts, source.kit)

    def _take(self, numbers: np.ndarray) -> pa.LargeBinaryArray:
        homes, found = np.searchsorted(self._bounds, numbers, side="right") - 1, []
        needed = np.unique(homes).tolist()
        if not self._book.dataset.manifest.job.get("shuffle"):
            self._opened = {home: self._opened[home] for home in needed if home in self._opened}
        for home in needed:
            file = self._files[home]
            if home not in self._opened:
                self._opened[home] = file.open() if file.compression == "none" else _Inflated(file)
            with file.explaining():
                own = numbers[homes == home] - self._bounds[home]
                found += self._opened[home].take(own.tolist())
            file.check_current()
        return wire.from_bytes(found)


class _Inflated(OpenShard):
    def __init__(self, file: RecordFile) -> None:
        self._stream, sizes = tempfile.TemporaryFile(), []  # noqa: SIM115
        weakref.finalize(self, self._stream.close)
        for batch in file.read():
            self._stream.write(wire.contents(batch.payloads))
            sizes.append(wire.sizes(batch.payloads))
        self._stream.flush()
        self._bounds = lists.bounds_of(np.concatenate(sizes))

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def take(self, numbers: Sequence[int]) -> list[bytes]:
        spans = (self._bounds[number : number + 2].tolist() for number in numbers)
        return [os.pread(self._stream.fileno(), stop - start, start) for start, stop in spans]
