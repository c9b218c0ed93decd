"""`trace`: input rows, with their fates and their records."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import pyarrow as pa

from corpusmill.dataset.dataset import Dataset
from corpusmill.dataset.ledger import ByFate, ByFile, ById, ByRecord, Ledger, Query, having
from corpusmill.schemas import ledger, lists
from corpusmill.schemas.errors import CorpusmillError, UsageError, suggest
from corpusmill.schemas.ledger import REPLACED
from corpusmill.schemas.manifest import TRAIN, LedgerFile

_FIELDS = ["file", "line", "id", "fate", "split", "records", "detail", "twin"]
_BATCH = 1 << 14
_HEAD_ROWS = 30_000_000  # `head` searches no more of a shuffled dataset's ledger


@dataclass(frozen=True)
class Traced:
    """An input row. These are the keys of `trace --json`."""

    file: str
    line: int
    id: str | None
    fate: str
    split: str | None
    records: list[int]
    detail: str | None


def trace(book: Ledger, query: Query) -> Iterator[Traced]:
    for file, entries in book.find(query):
        yield from traced(book, file, entries)


def traced(book: Ledger, file: LedgerFile, entries: pa.Table) -> Iterator[Traced]:
    twins = book.look_up(ledger.filled(entries["twin"], -1), "line")
    for batch in entries.select(_FIELDS).to_batches(_BATCH):
        for entry in batch.to_pylist():
            if twin := twins.get(entry.pop("twin")):
                entry["detail"] = f"{twin['file']}:{twin['line']}"
            entry["file"] = book.present_path(file, entry["file"])
            yield Traced(**entry | {"records": list(dict.fromkeys(entry["records"]))})


def trace_present(book: Ledger, query: ById | ByFile) -> Iterator[Traced]:
    """Rows that --refresh replaced are given only where no other matches. None is an error.

    A line on which no row starts stands for the last that starts before it.
    """
    for rows in _attempts(book, query):
        if first := next(rows, None):
            return chain([first], rows)
    raise no_match(book, query)


def _attempts(book: Ledger, query: ById | ByFile) -> Iterator[Iterator[Traced]]:
    yield (row for row in trace(book, query) if row.fate != REPLACED)
    if isinstance(query, ByFile) and query.line and (line := _line_before(book, query, query.line)):
        yield (row for row in trace(book, replace(query, line=line)) if row.fate != REPLACED)
    yield trace(book, query)


def _line_before(book: Ledger, query: ByFile, line: int) -> int:
    def latest(file: LedgerFile) -> int:
        if not len(found := replace(query, line=None).match(book, file)):
            return 0
        entries = book.read(file, "line", "fate")
        found = found[~having(entries["fate"], REPLACED.__eq__)[found]]
        lines = lists.to_numpy(entries["line"])[found]
        return int(lines[lines < line].max(initial=0))

    return max((found for _, found in book.each(latest)), default=0)


def ask(
    book: Ledger,
    *,
    record: int | None = None,
    split: str | None = None,
    id: str | None = None,
    file: str | None = None,
    dropped: str | None = None,
) -> Iterator[Traced]:
    """The rows of one question. A `dropped` of "" stands for every reason."""
    if sum(each is not None for each in (record, id, file, dropped)) != 1:
        raise UsageError("trace takes one question", "Give --record, --id, --file or --dropped.")
    if split is not None and record is None:
        raise UsageError("--split says whose --record is meant", "Leave it out.")
    if book.gaps and not book.files:
        raise book.missing()
    if record is not None:
        return trace(book, by_record(book, split, record))
    if id is not None:
        return trace_present(book, by_id(book, [id]))
    if file is not None:
        return trace_present(book, ByFile.parse(file, book))
    return trace(book, by_fate(book, dropped or None))


def by_id(book: Ledger, ids: list[str]) -> ById:
    if not _id_columns(book):
        fix = "Use --file PATH:LINE, or build it again with --id COLUMN and --overwrite."
        raise UsageError("the dataset was built with no --id", fix, file=book.dataset.folder)
    return ById(frozenset(ids))


def _id_columns(book: Ledger) -> list[str]:
    job = book.dataset.manifest.job
    return sorted({each["id"] for each in (job, *job.get("source", ())) if each.get("id")})


def by_record(book: Ledger, split: str | None, number: int) -> ByRecord:
    splits = book.dataset.manifest.splits
    split = split or (next(iter(splits)) if len(splits) == 1 else TRAIN)
    shards = book.dataset.shards(split)
    if not 0 <= number < splits[split]:
        what = f"there is no record {number:,}: {split} has {splits[split]:,}"
        raise UsageError(what, "Records are numbered from 0 in each split.")
    home = np.searchsorted(np.cumsum([each.records for each in shards]), number, side="right")
    if book.dataset.manifest.builds[shards[home].build].ledger is None:
        raise book.missing()
    return ByRecord(split, range(number, number + 1))


def by_fate(book: Ledger, reason: str | None) -> ByFate:
    """`gopher-quality` stands for each reason `gopher-quality: RULE`."""
    known = list(book.dataset.manifest.counts.rows_dropped)
    chosen = [each for each in known if reason in (None, each, each.partition(": ")[0])]
    if reason and not chosen:
        listed = f"The reasons here are: {', '.join(known)}." if known else "None was dropped."
        raise UsageError(f"no row was dropped as {reason!r}", suggest(reason, known) + listed)
    return ByFate(chosen)


def no_match(book: Ledger, query: ById | ByFile) -> CorpusmillError:
    if isinstance(query, ById):
        more = f", nor {len(query.ids) - 1:,} more of those given" * (len(query.ids) > 1)
        what = f"no row has the id {min(query.ids)!r}{more}"
        fix = f"An id is the whole value of the column {' or '.join(map(repr, _id_columns(book)))}."
        return CorpusmillError(what, fix, file=book.dataset.folder)
    manifest, path = book.dataset.manifest, min(query.paths)
    if book.lacks_input(query.covers):
        return book.missing()
    if any(query.covers(each.path) for each in manifest.inputs):
        what = "it has no row" if query.line is None else f"no row starts on line {query.line:,}"
        return CorpusmillError(what, "`corpusmill trace --file PATH` lists its rows.", file=path)
    name = path.rpartition("/")[2]
    alike = [each.path for each in manifest.inputs if each.path.endswith(f"/{name}")]
    fix = f"Did you mean {alike[0]}? " if alike else ""
    fix += "The manifest's `inputs` has each input's path."
    return CorpusmillError("no row was read from this file", fix, file=path)


def origins(dataset: Dataset, split: str | None, numbers: range) -> dict[int, list[Traced]]:
    """For `head`: the rows in each record. With no split, numbers run through all of them."""
    found: dict[int, list[Traced]] = {}
    book, before, splits = Ledger(dataset), 0, dataset.manifest.splits
    for name, count in ({split: splits[split]} if split else splits).items():
        own = range(max(numbers.start - before, 0), min(numbers.stop - before, count))
        query = ByRecord(name, own)
        searched = sum(file.rows for file in book.files if query.may_match(file))
        if own and searched <= _HEAD_ROWS:
            for row in trace(book, query):
                for record in filter(own.__contains__, row.records):
                    found.setdefault(before + record, []).append(row)
        before += count
    return found
