"""Where a table's header stands among its first rows, and what it names."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from corpusmill.schemas.errors import DataError
from corpusmill.transforms.readers.batch import Reading
from corpusmill.transforms.readers.helpers.columns import fold, is_number

ABOVE_HEADER = "lines above the header"
BY_NUMBER = "headers that --format implies; for a file with none, use csv-noheader or tsv-noheader"

_TITLE_ROWS = 20
_NUMBER = re.compile(r"\s*[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?\s*")
_DATE_OR_SENTENCE = re.compile(r"\d+[-/.]\d+[-/.]\d|(\S+ +){5}")
_NAME = re.compile(r"\s*([^\W\d][\w./-]*( \w+){0,2})?\s*")
_MISSING = re.compile(r"(?i)\s*(n/?a|nan|null|none|#n/a|-?inf|[-?.]*)\s*")
_TOTAL = re.compile(r"(?i)[\W_]*((grand |sub)?totals?|sum|summe|gesamt|合计|总计|合計)\W*")
_WORD = re.compile(r"[^\W\d]{4}")
_UNIT_CHARACTERS = 20

Rows = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Header:
    names: list[str]  # a column with no name goes by its number
    named: int  # the columns up to the last that has a name
    notes: dict[str, int]
    written: bool = True  # False for a file with none
    trims: bool = False  # columns with no name are left out where they are empty

    @classmethod
    def numbered(cls, width: int) -> "Header":
        return cls([str(number + 1) for number in range(width)], width, {}, written=False)


def by_number(wanted: Sequence[str]) -> bool:
    return bool(wanted) and all(map(is_number, wanted))


def is_headerless(reading: Reading) -> bool:
    """Whether the file has no header. Without --format, it has none if columns go by number."""
    stated = reading.format in ("csv", "tsv")
    return "noheader" in (reading.format or "") or (by_number(reading.columns) and not stated)


def filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def usual_width(rows: Rows) -> tuple[int, float]:
    """The commonest number of cells, and the share of the rows that have it."""
    widths = Counter(len(row) for row in rows if filled(row))
    width = max(widths, key=lambda each: (widths[each], each), default=0)
    return width, widths[width] / max(1, widths.total())


def named_header(rows: Rows, wanted: Sequence[str]) -> int | None:
    """The row that names the wanted columns. All above it are narrower, or it would be data."""
    names = {fold(name) for name in wanted if not is_number(name)}
    widest = 0
    for at, row in enumerate(rows[:_TITLE_ROWS] if names else ()):
        if names <= set(map(fold, row)) and filled(row) > widest:
            return at
        widest = max(widest, filled(row))
    return None


def find_header(rows: Rows, wanted: Sequence[str]) -> int:
    """The header's place. With no names to go by, only a plain title is passed over."""
    if (named := named_header(rows, wanted)) is not None:
        return named
    first = next((at for at, row in enumerate(rows) if filled(row)), 0)
    widest, titles = 0, True
    for at in range(first, min(len(rows) - 1, _TITLE_ROWS)):
        row = rows[at]
        apart = titles or not filled(rows[at - 1])
        if at > first and apart and filled(row) > max(1, widest) and _heads(rows, at):
            # A header over rows with more cells is no title: those rows must be refused.
            return at if titles or widest < filled(row) else first
        widest = max(widest, filled(row))
        titles = titles and not filled(row[1:])
    return first


def _heads(rows: Rows, at: int) -> bool:
    width = len(rows[at])
    fits = [1 < len(row) <= width for row in rows[at:] if filled(row)]
    usual = usual_width(rows[at:])[0] == width and sum(fits) >= 0.8 * len(fits)
    return usual and not looks_like_data(rows[at])


def looks_like_data(row: Sequence[str]) -> bool:
    return any(_NUMBER.fullmatch(cell) for cell in row)


def read_header(rows: Rows, at: int, reading: Reading, kind: str, line: int) -> Header:
    """The header that stands at `rows[at]`. Its columns do not depend on the rows below."""
    cells = [cell.strip() for cell in rows[at]]
    named = max((number for number, cell in enumerate(cells, 1) if cell), default=0)
    names = [cell or str(number) for number, cell in enumerate(cells, 1)]
    notes = {ABOVE_HEADER: sum(bool(filled(row)) for row in rows[:at])}
    if reading.columns:
        trims = reading.whole and not any(map(is_number, (*reading.columns, *reading.keys)))
        return Header(names, named, notes | {BY_NUMBER: by_number(reading.columns)}, trims=trims)
    again, times = _repeated_name(rows[at:])
    value = next(filter(_DATE_OR_SENTENCE.match, cells), None)
    if not reading.format and (looks_like_data(cells) or times or value):
        held = f"{again[:40]!r}, as a row below it does" if times else repr((value or "")[:40])
        held = "numbers" if looks_like_data(cells) else held
        raise _doubt(f"holds {held}, so it may be data and not a header", kind, line)
    no_header = f"If there is no header, add --format {kind}-noheader."
    if "" in cells[1:named]:
        what = f"the header has no name for column {cells.index('', 1) + 1}"
        raise DataError(what, f"Put all the names in one row. {no_header}", line=line)
    if twice := [name for name, count in Counter(names[:named]).items() if count > 1]:
        what = f"several columns are named {twice[0]!r}"
        raise DataError(what, f"Rename all but one. {no_header}", line=line)
    return Header(names[:named], named, notes)


def check_headerless(rows: Rows, reading: Reading, kind: str, line: int) -> None:
    """Columns that go by number imply no header, unless the first row looks like one."""
    first, *below = [row for row in rows if filled(row)] or [[]]
    if reading.format or len(below) < 2 or not all(map(_NAME.fullmatch, first)):
        return
    for at, name in enumerate(first):
        values = [row[at] for row in below if at < len(row) and row[at].strip()]
        counts = Counter(values)
        few = name not in counts and len(counts) <= len(values) / 3
        if len(values) > 1 and (few or all(map(_NUMBER.fullmatch, values))):
            raise _doubt(f"holds {name!r}, unlike its column, so it may be a header", kind, line)


def _doubt(what: str, kind: str, line: int) -> DataError:
    fix = f"Add --format {kind}-noheader if it is data, or --format {kind} if it is the header."
    return DataError(f"the first row {what}", fix, line=line)


def is_units(row: Sequence[str], below: Rows) -> bool:
    """Whether the row under a header has words, such as kg, over columns of numbers."""
    units, others = list[str](), list[str]()
    for at, cell in enumerate(each.strip() for each in row):
        values = [x[at] for x in below if at < len(x) and not _MISSING.fullmatch(x[at])]
        if _NUMBER.fullmatch(cell):
            return False
        if not _MISSING.fullmatch(cell):
            numeric = len(values) > 1 and all(map(_NUMBER.fullmatch, values))
            (units if numeric and len(cell) <= _UNIT_CHARACTERS else others).append(cell)
    return len(units) > bool(others) or any(cell[0] in "([" for cell in units)


def is_total(row: Sequence[str]) -> bool:
    first, *rest = [cell for cell in row if not _MISSING.fullmatch(cell)] or [""]
    return bool(_TOTAL.fullmatch(first) and rest) and not any(map(_WORD.search, rest))


def _repeated_name(rows: Rows) -> tuple[str, int]:
    """The first row's cell that stands most often in its own column below, and how often."""
    first, *below = rows
    others = (row for row in below if [x.removeprefix("\ufeff") for x in row] != first)
    pairs = (pair for row in others for pair in zip(first, row, strict=False))
    return next(iter(Counter(a for a, b in pairs if a == b and a.strip()).most_common()), ("", 0))
