"""Rows of cells to batches, for CSV files and sheets alike."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from corpusmill.schemas.counts import Counts
from corpusmill.schemas.wording import plural
from corpusmill.transforms.readers.batch import Problem
from corpusmill.transforms.readers.helpers.header import Header
from corpusmill.transforms.readers.helpers.table_batch import TableBatch

BLANK_ROWS = "rows of empty cells"
SHORT_ROWS = "rows with missing trailing cells"
UNNAMED = "cells in columns that the header does not name"
TOTALS = "last rows that look like totals, and were read as data"

_TOTAL = re.compile(r"[\W_]*((grand |sub)?totals?|sum|summe|gesamt|合计|总计|合計):?[,;\t|]", re.I)


def noted(batches: Iterator[TableBatch], header: Header) -> Iterator[TableBatch]:
    """One table's batches but the empty ones, with notes of what stands around its rows."""
    notes, last = Counts(), None
    for note, count in header.notes.items():
        notes.note(note, count)
    for made in batches:
        notes += made.counts
        unnamed = made.table().columns[header.named :]
        notes.note(UNNAMED, sum(len(made) - each.null_count for each in unnamed))
        if len(made):
            if last is not None:
                yield last
            last, made.counts = made, Counts()
    if last is not None:
        notes.note(TOTALS, bool(_TOTAL.match(last.show(len(last) - 1), 0, 1000)))
        last.counts += notes
        yield last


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
