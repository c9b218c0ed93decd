"""Rows of cells to batches, for CSV files and sheets alike."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from corpusmill.schemas.counts import Counts
from corpusmill.schemas.wording import plural
from corpusmill.transforms.readers.batch import Problem
from corpusmill.transforms.readers.table_batch import TableBatch

ABOVE_HEADER = "lines above the header"
TOTALS = "last rows that look like totals, and were read as data"

_TOTAL = re.compile(r"[\W_]*((grand |sub)?totals?|sum|summe|gesamt|合计|总计|合計):?[,;\t|]", re.I)


def noted(batches: Iterator[TableBatch], titles: int) -> Iterator[TableBatch]:
    """One table's batches but the empty ones, with notes of what stands around its rows."""
    notes, last = Counts(), None
    notes.note(ABOVE_HEADER, titles)
    for made in batches:
        notes += made.counts
        if len(made):
            if last is not None:
                yield last
            last, made.counts = made, Counts()
    if last is not None:
        notes.note(TOTALS, bool(_TOTAL.match(last.show(len(last) - 1))))
        last.counts += notes
        yield last


def extra_cells(count: int, width: int) -> Problem:
    return Problem(
        f"the row has {plural(count, 'cell')}, and the table has {plural(width, 'column')}",
        "Put quotes around a cell that holds the delimiter, or give every column a name.",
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
