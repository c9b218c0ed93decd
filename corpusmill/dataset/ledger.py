"""A dataset's ledger, opened for reading. A search reads one small column, and then its hits."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from corpusmill import storage
from corpusmill.dataset.dataset import RESTORE, Dataset
from corpusmill.schemas import ledger, lists
from corpusmill.schemas.addresses import public
from corpusmill.schemas.errors import DataError, UsageError
from corpusmill.schemas.manifest import LedgerFile

T = TypeVar("T")

_THREADS = 8


class Ledger:
    def __init__(self, dataset: Dataset) -> None:
        self.dataset, manifest = dataset, dataset.manifest
        self.files = manifest.ledger
        self._builds = {f.name: n for n, b in enumerate(manifest.builds) for f in b.ledger or ()}
        # By build: where the inputs that have moved since are now.
        self._moved = [
            {each.read_as: each.path for each in inputs if each.read_as}
            for inputs in manifest.inputs_by_build()
        ]

    @classmethod
    def open(cls, folder: str) -> "Ledger":
        if (dataset := Dataset.find(storage.absolute(folder))) is None:
            fix = "Give a folder that has a manifest."
            raise UsageError("this is not a dataset", fix, file=folder)
        return cls(dataset)

    @property
    def gaps(self) -> str | None:
        """A clause on the builds that have no ledger, if there are any."""
        manifest = self.dataset.manifest
        numbered = enumerate(manifest.builds, 1 + (manifest.replaced_builds or 0))
        lacking = {number: build for number, build in numbered if build.ledger is None}
        if not lacking:
            return None
        # They adjoin, since format 1 comes first and --no-ledger holds for all of a dataset.
        named = (
            f"builds {min(lacking)} to {max(lacking)} have"
            if len(lacking) > 1
            else f"build {min(lacking)} has"
        )
        old = all(build.versions is None for build in lacking.values())
        why = "format 1 kept none" if old else "--no-ledger was given"
        return f"{named} no ledger, since {why}"

    def lacks_input(self, wanted: Callable[[str], bool]) -> bool:
        """Whether a build that has no ledger read a file whose path is wanted."""
        manifest = self.dataset.manifest
        builds = zip(manifest.builds, manifest.inputs_by_build(), strict=True)
        return any(wanted(x.path) for build, read in builds if build.ledger is None for x in read)

    def missing(self) -> UsageError:
        fix = "Build the dataset again with --overwrite, and without --no-ledger."
        return UsageError(self.gaps or "", fix, file=self.dataset.folder)

    @cached_property
    def input_paths(self) -> dict[str, str]:
        """By each input's path, and its twin's: the path under which its rows stand."""
        inputs = self.dataset.manifest.inputs
        return {public(file.path): public(each.path) for each in inputs for file in each.files}

    def build_of(self, file: LedgerFile) -> int:
        return self._builds[file.name]

    def present_path(self, file: LedgerFile, label: str) -> str:
        """A value of the `file` column, as the manifest would now spell it."""
        moved = self._moved[self.build_of(file)]
        old = next((each for each in parents(label) if each in moved), None) if moved else None
        return public(label if old is None else moved[old] + label.removeprefix(old))

    def read(self, file: LedgerFile, *columns: str) -> pa.Table:
        """Those columns, or all. `file`, `fate` and `split` come as dictionaries."""
        path, watch = self.dataset.path(file), self.dataset.watch
        wanted = list(columns) or ledger.SCHEMA.names
        with watch.explaining([file]):
            try:
                with storage.open_read(path) as stream:
                    options = {"read_dictionary": ledger.FEW_VALUES, "pre_buffer": False}
                    opened = pq.ParquetFile(stream, page_checksum_verification=True, **options)
                    absent = set(ledger.HASHES) - set(opened.schema_arrow.names)
                    table = opened.read([x for x in wanted if x not in absent], use_threads=False)
                    zeros = lists.from_numpy(np.zeros(len(table), np.uint64))
                    for name in absent:
                        table = table.append_column(name, zeros)
                    table = table.select(wanted)
            except FileNotFoundError:
                raise DataError("this file of the ledger is missing", RESTORE, file=path) from None
            except (pa.ArrowException, OSError, KeyError) as error:
                if getattr(error, "errno", None):
                    raise
                table = None
            if table is None or len(table) != file.rows:
                raise DataError("this file of the ledger is damaged", RESTORE, file=path)
        watch.check([file])
        return table.combine_chunks()

    def each(self, function: Callable[[LedgerFile], T]) -> Iterator[tuple[LedgerFile, T]]:
        """The function's result for each file, in order. A few are worked on at a time."""
        with ThreadPoolExecutor(_THREADS) as pool:
            for start in range(0, len(self.files), _THREADS):
                files = self.files[start : start + _THREADS]
                yield from zip(files, pool.map(function, files), strict=True)

    def find(self, query: "Query") -> Iterator[tuple[LedgerFile, pa.Table]]:
        """The entries that match, in input order."""
        for file, found in self.each(lambda file: query.match(self, file)):
            if len(found):
                yield file, self.read(file).take(lists.from_numpy(found))

    def homes(self, rows: np.ndarray) -> np.ndarray:
        """Each row's place in `files`; -1 where no file has it."""
        firsts, counts = np.array([(0, 0), *((f.first_row, f.rows) for f in self.files)]).T
        found = np.searchsorted(firsts[1:], rows, side="right")
        return np.where(rows < (firsts + counts)[found], found - 1, -1)

    def look_up(self, rows: np.ndarray, *columns: str) -> dict[int, dict]:
        """By row: its `file` and those columns."""
        rows, found = np.unique(rows), {}
        homes = self.homes(rows)
        for home in np.unique(homes[homes >= 0]).tolist():
            file, own = self.files[home], rows[homes == home]
            table = self.read(file, "file", *columns).take(lists.from_numpy(own - file.first_row))
            for row, entry in zip(own.tolist(), table.to_pylist(), strict=True):
                found[row] = entry | {"file": self.present_path(file, entry["file"])}
        return found


def parents(path: str) -> Iterator[str]:
    """The path, and then each archive or folder that holds it."""
    while path:
        yield path
        path = path.rpartition("/")[0]


def having(column: pa.ChunkedArray, test: Callable[[str], bool]) -> np.ndarray:
    """Which strings pass the test, which is called once for each distinct one. Null does not."""
    codes, names = ledger.codes(column)
    return np.array([*map(test, names), False])[codes]


@dataclass(frozen=True)
class ById:
    ids: frozenset[str]

    @cached_property
    def _hashes(self) -> np.ndarray:
        return np.unique(ledger.hash_ids(list(self.ids)))

    def match(self, book: Ledger, file: LedgerFile) -> np.ndarray:
        hashes = lists.to_numpy(book.read(file, "id_hash")["id_hash"])
        if not len(found := np.flatnonzero(np.isin(hashes, self._hashes))):
            return found
        ids = book.read(file, "id")["id"].take(lists.from_numpy(found)).to_pylist()
        return found[[each in self.ids for each in ids]]


@dataclass(frozen=True)
class ByFile:
    paths: frozenset[str]  # of inputs, of their members, or of folders
    line: int | None = None

    @classmethod
    def parse(cls, text: str, book: Ledger) -> "ByFile":
        """PATH or PATH:LINE. The second of two aligned files stands for the first."""
        path, _, line = text.rpartition(":")
        known = book.input_paths
        if storage.absolute(text) in known or not (path and line.isascii() and line.isdigit()):
            path, line = text, ""
        if not path:
            raise UsageError("--file is empty", "Give an input's path.")
        path = storage.absolute(path)
        paths = [path]
        if path not in known and not storage.is_remote(path):  # a build follows links to folders
            folder, name = os.path.split(path)
            paths += [os.path.join(os.path.realpath(folder), name), os.path.realpath(path)]
        paths = [known[each] for each in paths if each in known][:1] or paths
        return cls(frozenset(paths), int(line) if line else None)

    def covers(self, path: str) -> bool:
        return not self.paths.isdisjoint(parents(path))

    def match(self, book: Ledger, file: LedgerFile) -> np.ndarray:
        labels = book.read(file, "file")["file"]
        found = having(labels, lambda label: self.covers(book.present_path(file, label)))
        if self.line is not None and found.any():
            found &= lists.to_numpy(book.read(file, "line")["line"]) == self.line
        return np.flatnonzero(found)


@dataclass(frozen=True)
class ByRecord:
    split: str
    records: range

    def may_match(self, file: LedgerFile) -> bool:
        first, last = file.records.get(self.split, (0, -1))
        return first < self.records.stop and last >= self.records.start

    def match(self, book: Ledger, file: LedgerFile) -> np.ndarray:
        if not self.may_match(file):
            return np.zeros(0, np.int64)
        column = book.read(file, "records")["records"]
        records = lists.values(column)
        hits = np.flatnonzero((records >= self.records.start) & (records < self.records.stop))
        if not len(hits):
            return hits
        found = np.unique(np.searchsorted(lists.offsets(column), hits, side="right") - 1)
        return found[having(book.read(file, "split")["split"], self.split.__eq__)[found]]


@dataclass(frozen=True)
class ByFate:
    fates: Sequence[str]

    def match(self, book: Ledger, file: LedgerFile) -> np.ndarray:
        counted = book.dataset.manifest.builds[book.build_of(file)].counts.rows_dropped
        if counted.keys().isdisjoint(self.fates):
            return np.zeros(0, np.int64)
        return np.flatnonzero(having(book.read(file, "fate")["fate"], self.fates.__contains__))


@dataclass(frozen=True, eq=False)
class ByRows:
    rows: np.ndarray  # their numbers, rising

    def match(self, book: Ledger, file: LedgerFile) -> np.ndarray:
        start, stop = np.searchsorted(self.rows, [file.first_row, file.first_row + file.rows])
        return self.rows[start:stop] - file.first_row


Query = ById | ByFile | ByRecord | ByFate | ByRows
