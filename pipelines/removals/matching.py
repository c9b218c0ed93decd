"""The rows that `remove` is asked for, their copies, and the hashes that keep them out.

Each search reads the ledger once, however many ids or files are given.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from corpusmill import storage
from corpusmill.dataset import trace
from corpusmill.dataset.ledger import ByFile, ById, Ledger, having, parents
from corpusmill.pipelines.removals import format_2
from corpusmill.pipelines.removals.kept_out import wholly_removed
from corpusmill.schemas import ledger, lists
from corpusmill.schemas.counts import DUPLICATE
from corpusmill.schemas.errors import UsageError
from corpusmill.schemas.ledger import HASHES, REMOVED, REPLACED, WRITTEN, Runs
from corpusmill.schemas.manifest import Input, LedgerFile
from corpusmill.schemas.removals import Name, Removals, file_keys, hash_names
from corpusmill.schemas.wording import counted

Copies = Literal["remove", "keep"] | None
_KEYS = "id", *HASHES
_ROW = np.dtype([("row", "<i8"), *((name, "<u8") for name in ("request", *_KEYS)), ("held", "?")])
_NO_ROWS = np.empty(0, _ROW)


@dataclass(frozen=True)
class Matches:
    rows: np.ndarray  # the numbers of all that go, rising
    copies: np.ndarray  # those among them that were not named
    inputs: list[str]  # the paths of those that go whole
    removals: Removals
    unknown_ids: int = 0


def file_requests(files: Sequence[str]) -> np.ndarray:
    return hash_names(Name.REQUESTED_FILE, list(map(storage.absolute, files)))


def match(book: Ledger, ids: Sequence[str], files: Sequence[str], copies: Copies) -> Matches:
    """A file that matches no row is an error, and so are ids of which none does."""
    search, places = _Search(book), _Places(book, files)
    by_id = trace.by_id(book, list(ids)) if ids else None
    wanted = np.unique(hash_names(Name.ID, ids))
    named = search.rows(lambda file: _id_requests(book, file, by_id)) if by_id else _NO_ROWS
    unknown = np.setdiff1d(wanted, named["request"])
    if by_id and len(unknown) == len(wanted):
        raise _unmatched(book, by_id)
    placed = search.rows(places.requests) if files else _NO_ROWS
    if (unseen := places.unseen()) is not None:
        raise _unmatched(book, unseen)
    named, whole = np.concatenate([named, placed]), places.whole_inputs()

    known = _keys(named, HASHES) | search.keys_in_format_2(named)
    others = search.rows(lambda file: search.requests(file, known, HASHES))
    others = others[~np.isin(others["row"], named["row"])]
    standing = others[others["held"]]
    if copies is None:
        _refuse_doubt(book, standing[np.isin(standing["request"], [x for _, x in whole])])
    if copies == "keep":
        shared = np.concatenate([others[name] for name in HASHES])
        known, others = Removals(known.entries[~np.isin(known.entries["key"], shared)]), _NO_ROWS
    going = np.concatenate([named, others])
    # An id that a row which stays has too would take that row out of the next rebuild.
    sharing = search.rows(lambda file: search.requests(file, _keys(going, ["id"]), ["id"]))
    sharing = sharing[sharing["held"] & ~np.isin(sharing["row"], going["row"])]
    removals = known | _keys(others, HASHES) | Removals.of(wanted, wanted)
    removals |= _keys(going[~np.isin(going["id"], sharing["id"])], ["id"])
    content = copies != "keep" or not len(standing)
    keys = [file_keys(file, content=content) for file, _ in whole]
    if whole:
        requests = np.repeat(np.array([x for _, x in whole], np.uint64), list(map(len, keys)))
        removals |= Removals.of(np.concatenate(keys), requests)
    paths = [file.path for file, _ in whole]
    return Matches(np.unique(going["row"]), others["row"], paths, removals, len(unknown))


def match_removals(book: Ledger, removals: Removals) -> Matches:
    """The rows that another dataset's removals name."""
    search, inputs = _Search(book), book.dataset.manifest.inputs
    paths = [each.path for each in wholly_removed(inputs, removals) if not each.removed]
    rows = search.rows(lambda file: search.requests(file, removals, _KEYS))
    placed = search.rows(_Places(book, paths).requests) if paths else _NO_ROWS
    return Matches(np.union1d(rows["row"], placed["row"]), _NO_ROWS["row"], paths, removals)


def _keys(rows: np.ndarray, names: Sequence[str]) -> Removals:
    keys = np.concatenate([rows[name] for name in names])
    return Removals.of(keys, np.tile(rows["request"], len(names)))


def _unmatched(book: Ledger, query: ById | ByFile) -> Exception:
    error = trace.no_match(book, query)
    error.fix = f"Nothing was removed. {error.fix}"
    return error


def _refuse_doubt(book: Ledger, copies: np.ndarray) -> None:
    if len(copies):
        [first] = book.look_up(copies["row"][:1], "line").values()
        raise UsageError(
            f"{counted(len(copies), 'rows')} of other files, from {first['file']}:{first['line']} "
            "on, would go too, as copies of this file's rows",
            "Nothing was removed. Add --copies remove to take the text out everywhere, or "
            "--copies keep to take out this file alone, as when it was added twice.",
        )


def _id_requests(book: Ledger, file: LedgerFile, query: ById) -> np.ndarray:
    """An id that only an earlier version of a file had matches too."""
    requests = np.zeros(file.rows, np.uint64)
    if len(found := query.match(book, file)):
        ids = book.read(file, "id")["id"].take(lists.from_numpy(found)).to_pylist()
        requests[found] = hash_names(Name.ID, ids)
    return requests


class _Places:
    """The values of --file, by path and line."""

    def __init__(self, book: Ledger, files: Sequence[str]) -> None:
        self._book, self._seen = book, set[int]()
        self._asked = list(zip(file_requests(files).tolist(), files, strict=True))
        self._lines: dict[str, dict[int | None, int]] = defaultdict(dict)
        self._same: dict[int, int] = {}  # two spellings of one place are one request
        for request, text in self._asked:
            place = ByFile.parse(text, book)
            for path in place.paths:
                self._same[request] = self._lines[path].setdefault(place.line, request)
        if book.lacks_input(lambda path: any(map(self._lines.get, parents(path)))):
            raise book.missing()

    def requests(self, file: LedgerFile) -> np.ndarray:
        book, requests = self._book, np.zeros(file.rows, np.uint64)
        codes, labels = ledger.codes(book.read(file, "file")["file"])
        asked = [
            [*filter(None, map(self._lines.get, parents(book.present_path(file, x))))]
            for x in labels
        ]
        if not len(rows := np.flatnonzero(np.array(list(map(bool, asked)))[codes])):
            return requests
        entries = book.read(file, "line", "fate")
        rows = rows[~having(entries["fate"], REPLACED.__eq__)[rows]]
        lines = lists.to_numpy(entries["line"])[rows].tolist()
        for row, code, line in zip(rows.tolist(), codes[rows].tolist(), lines, strict=True):
            found = [x[key] for x in asked[code] for key in (line, None) if key in x]
            self._seen.update(found)
            requests[row] = found[-1] if found else 0
        return requests

    def unseen(self) -> ByFile | None:
        texts = (text for request, text in self._asked if self._same[request] not in self._seen)
        return next((ByFile.parse(text, self._book) for text in texts), None)

    def whole_inputs(self) -> list[tuple[Input, int]]:
        found = []
        for file in self._book.dataset.manifest.inputs:
            asked = (self._lines.get(path, {}).get(None) for path in parents(file.path))
            found += [(file, request) for request in filter(None, asked)][:1]
        return found


class _Search:
    def __init__(self, book: Ledger) -> None:
        self._book = book
        lacking = book.each(lambda file: not any(x.any() for x in self._stored(file).values()))
        self._old = [file for file, yes in lacking if yes]

    @cached_property
    def _decoded(self) -> dict[str, np.ndarray]:
        return format_2.decoded_hashes(self._book, self._old)

    def _stored(self, file: LedgerFile) -> dict[str, np.ndarray]:
        table = self._book.read(file, *HASHES)
        return {name: lists.to_numpy(table[name]) for name in HASHES}

    def _columns(self, file: LedgerFile, names: Sequence[str]) -> dict[str, np.ndarray]:
        found = self._stored(file) if set(names) & set(HASHES) else {}
        if found and file.name in self._decoded:
            found["text_hash"] = self._decoded[file.name]
        if "id" in names:
            found["id"] = hash_names(Name.ID, self._book.read(file, "id")["id"].to_pylist())
        return found

    def requests(self, file: LedgerFile, removals: Removals, names: Sequence[str]) -> np.ndarray:
        """For each row that has not gone, the request that keeps out one of those keys."""
        if not len(removals):
            return np.zeros(file.rows, np.uint64)
        columns = self._columns(file, names)
        found = np.max([removals.requests(columns[name]) for name in names], axis=0)
        if found.any():
            found[
                having(self._book.read(file, "fate")["fate"], {REMOVED, REPLACED}.__contains__)
            ] = 0
        return found

    def rows(self, requests: Callable[[LedgerFile], np.ndarray]) -> np.ndarray:
        """Those for which the function gives a request."""
        found, _ = [_NO_ROWS], self._decoded  # before the threads need it
        for file, asked in self._book.each(requests):
            if len(places := np.flatnonzero(asked)):
                rows = np.empty(len(places), _ROW)
                rows["row"], rows["request"] = places + file.first_row, asked[places]
                for name, column in self._columns(file, _KEYS).items():
                    rows[name] = column[places]
                fates = self._book.read(file, "fate")["fate"]
                rows["held"] = having(fates, {WRITTEN, DUPLICATE}.__contains__)[places]
                found.append(rows)
        return np.concatenate(found)

    def keys_in_format_2(self, rows: np.ndarray) -> Removals:
        old = Runs([(file.first_row, file.first_row + file.rows) for file in self._old])
        rows = rows[old.holds(rows["row"])]
        known = rows["text_hash"] != 0
        return format_2.keys_from_inputs(self._book, rows["row"], rows["request"], known)
