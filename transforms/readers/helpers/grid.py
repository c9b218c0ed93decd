"""Rows of cells to batches, for CSV files and sheets alike."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
import pyarrow as pa
from pydantic import Field

from corpusmill.schemas.counts import Counts
from corpusmill.schemas.strings import mask_of
from corpusmill.schemas.wording import plural
from corpusmill.transforms.readers.batch import Problem
from corpusmill.transforms.readers.helpers.header import Header, is_total, is_units
from corpusmill.transforms.readers.helpers.table_batch import TableBatch
from corpusmill.transforms.readers.reader import Reader

BLANK_ROWS = "rows of empty cells"
SHORT_ROWS = "rows with missing trailing cells"
UNNAMED = "cells in columns that the header does not name"
REPEATED_HEADERS = "repeats of the header"
UNITS_AND_TOTALS = "rows of units or totals"

_SAMPLE_ROWS = 200
_FOOT_ROWS = 3  # a total may stand above a footnote


class Grid(Reader):
    """A reader of tables as people keep them, with titles, repeated headers and totals."""

    units_and_totals: Literal["refuse", "skip", "keep"] = Field(
        "refuse", description="a row of units below a table's header, or a total at its foot"
    )

    def tidied(self, batches: Iterator[TableBatch], header: Header) -> Iterator[TableBatch]:
        """One table's batches but the empty ones, without what only stands around its rows."""
        notes, last = Counts(), None
        for note, count in header.notes.items():
            notes.note(note, count)
        for made in batches:
            made = _without(made, _repeats(made, header), REPEATED_HEADERS)
            if last is None and len(made) and header.written:
                first, *below = _cells(made.table()[:_SAMPLE_ROWS])
                made = self._settled(made, [0] * is_units(first, below), "units")
            notes += made.counts
            unnamed = made.table().columns[header.named :]
            notes.note(UNNAMED, sum(len(made) - each.null_count for each in unnamed))
            if header.trims:
                made.drop_empty_end(header.named)
            if len(made):
                if last is not None:
                    yield last
                last, made.counts = made, Counts()
        if last is not None:
            start = max(0, len(last) - _FOOT_ROWS)
            foot = enumerate(_cells(last.table()[start:]), start)
            last = self._settled(last, [at for at, row in foot if is_total(row)], "totals")
            last.counts += notes
            yield last

    def _settled(self, made: TableBatch, rows: list[int], kind: str) -> TableBatch:
        if self.units_and_totals == "skip":
            return _without(made, rows, UNITS_AND_TOTALS)
        for row in rows if self.units_and_totals == "refuse" else ():
            fix = "Add --units-and-totals skip to leave it out, or --units-and-totals keep."
            made.reject(row, f"this looks like a row of {kind}, and not like data", fix)
        return made


def _cells(table: pa.Table) -> list[list[str]]:
    columns = (column.to_pylist() for column in table.columns)
    return [[cell or "" for cell in row] for row in zip(*columns, strict=True)]


def _repeats(made: TableBatch, header: Header) -> list[int]:
    """The rows that are the header again, as `cat` leaves them. In one column, that is a word."""
    import pyarrow.compute as pc

    if not header.written or header.named < 2 or not len(made):
        return []
    names, table = header.names[: header.named], made.table()
    ending = pc.ends_with(table.column(header.named - 1), names[-1])
    rows = np.flatnonzero(mask_of(ending.cast(pa.uint8()).fill_null(0)))
    found = zip(rows.tolist(), _cells(table.take(rows)), strict=True)
    return [
        at
        for at, row in found
        if [x.strip('\ufeff" ') or str(n) for n, x in enumerate(row[: len(names)], 1)] == names
    ]


def _without(made: TableBatch, rows: list[int], note: str) -> TableBatch:
    if not rows:
        return made
    kept = np.setdiff1d(np.arange(len(made)), rows)
    rest = TableBatch(
        made.lines[kept], made.table().take(kept), "strings", lambda row: made.show(int(kept[row]))
    )
    rest.problems = {int(kept.searchsorted(row)): each for row, each in made.problems.items()}
    rest.counts = made.counts
    rest.counts.note(note, len(rows))
    return rest


def extra_cells(count: int, width: int) -> Problem:
    return Problem(
        f"the row has {plural(count, 'cell')}, and the table has {plural(width, 'column')}",
        "Put quotes around a cell that holds the delimiter, or give every column a name.",
    )


def unnamed_cell(cells: list[str], named: int) -> Problem | None:
    """For a row that has a value past the columns that are taken."""
    number = next((n for n, cell in enumerate(cells[named:], named + 1) if cell.strip()), None)
    if number is None:
        return None
    return Problem(
        f"the row has a value in column {number}, which has no name in the header",
        "Name it there, choose columns with --keep, or quote a cell that holds the delimiter.",
    )


def cells_batch(
    rows: list[list[str]],
    lines: list[int],
    names: list[str],
    problems: dict[int, Problem],
    shown: list[str],
) -> TableBatch:
    """Empty and missing cells are null."""
    columns = [
        pa.array([row[at] or None if at < len(row) else None for row in rows], pa.large_string())
        for at in range(len(names))
    ]
    table = pa.Table.from_arrays(columns, names)
    made = TableBatch(np.array(lines, np.int64), table, "strings", shown.__getitem__)
    made.problems.update(problems)
    return made
