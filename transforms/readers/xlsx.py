"""Workbooks: xlsx, xlsb, xls and ods. A sheet is read as its CSV file would be, but whole."""

import datetime
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import IO, Any

import python_calamine as calamine

from corpusmill.schemas import limits
from corpusmill.schemas.counts import Counts
from corpusmill.schemas.errors import DataError, suggest
from corpusmill.transforms.readers import batch
from corpusmill.transforms.readers.batch import Batch, Reading
from corpusmill.transforms.readers.helpers import columns, header
from corpusmill.transforms.readers.helpers.content import Content
from corpusmill.transforms.readers.helpers.grid import Grid, cells_batch, unnamed_cell
from corpusmill.transforms.readers.helpers.header import Header
from corpusmill.transforms.readers.helpers.table_batch import TableBatch

PASSED_OVER = "sheets that are hidden or lack the columns"
NO_VALUE = "cells with an error or an uncomputed formula, read as empty"

_SAMPLE_ROWS = 200
_AS_CSV = "Save the sheet as CSV, which is read as a stream."
_FILLED_CELL = re.compile(rb'c r="([A-Z]{1,3})(\d{1,7})"[^>]*+(?<!/)>')
_VALUELESS = re.compile(rb' t="e"|</f><v ?/>|</f><v></v>|</f></c>')


@dataclass
class _Sheet:
    name: str
    header: Header
    rows: Iterator[tuple[int, list[str]]]  # with their numbers, from below the header


class Workbook(Grid):
    suffixes = (".xlsx", ".xlsm", ".xlsb", ".ods")
    magic = rb"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"  # of xls; the zip reader finds the others

    def read(self, content: Content, reading: Reading) -> Iterator[Batch]:
        with content.as_file() as stream:
            yield from read_workbook(stream, reading, None)


def read_workbook(
    stream: IO[bytes], reading: Reading, archive: zipfile.ZipFile | None
) -> Iterator[Batch]:
    notes, reader = Counts(), Workbook.given(reading.options)
    notes.note(NO_VALUE, _survey(archive) if archive else 0)
    stream.seek(0)
    try:
        book = calamine.CalamineWorkbook.from_filelike(stream)
        for sheet in _choose(book, reading, notes):
            for made in reader.tidied(_batches(sheet), sheet.header):
                made.member = sheet.name if len(book.sheet_names) > 1 else None
                made.counts += notes
                notes = Counts()
                yield made
    except calamine.PasswordError:
        raise DataError("the workbook needs a password", "Save it with none.") from None
    except calamine.CalamineError as error:
        raise DataError(f"this is not a sound workbook: {error}", _AS_CSV) from None


def _survey(archive: zipfile.ZipFile) -> int:
    """Counts the cells with no value. Calamine holds all of a sheet's rectangle, so bound it."""
    if sum(info.file_size for info in archive.infolist()) > limits.WORKBOOK_BYTES:
        what = f"the workbook unpacks to more than the limit of {limits.WORKBOOK_BYTES >> 20} MB"
        raise DataError(what, _AS_CSV)
    valueless = 0
    for name in filter(re.compile(r"xl/worksheets/[^/]+\.xml").fullmatch, archive.namelist()):
        widest, last, rest = b"", 0, b""
        with archive.open(name) as sheet:
            while more := sheet.read(batch.BATCH_BYTES):
                data, end, rest = (rest + more).rpartition(b"</c>")
                rest = rest[-batch.BATCH_BYTES :]
                valueless += len(_VALUELESS.findall(data + end))
                if cells := _FILLED_CELL.findall(data):
                    letters = {widest, *(letter for letter, _ in cells)}
                    widest = max(letters, key=lambda each: (len(each), each))
                    last = max(last, int(cells[-1][1]))
        width = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(widest)))
        if width * last > limits.SHEET_CELLS:
            raise DataError(
                f"a sheet reaches to column {widest.decode()} and row {last}, "
                f"and the limit is {limits.SHEET_CELLS:,} cells",
                f"Clear any stray cells. {_AS_CSV}",
            )
    return valueless


def _choose(book: calamine.CalamineWorkbook, reading: Reading, notes: Counts) -> list[_Sheet]:
    """The sheets that have the wanted columns. With none to go by, all must be alike."""
    visible = calamine.SheetVisibleEnum.Visible
    names = [each.name for each in book.sheets_metadata if each.visible == visible]
    listed = ", ".join(map(repr, book.sheet_names))
    if reading.sheet is not None:
        if (name := columns.match(reading.sheet, book.sheet_names)) is None:
            fix = f"{suggest(reading.sheet, book.sheet_names)}Give --sheet one of {listed}."
            raise DataError(f"there is no sheet {reading.sheet!r}", fix)
        names = [name]
    else:
        notes.note(PASSED_OVER, len(book.sheet_names) - len(names))
    filled = [each for each in map(book.get_sheet_by_name, names) if each.start]
    ambiguous = DataError("the workbook's sheets differ", f"Give --sheet one of {listed}.")
    try:
        sheets = [sheet for each in filled if (sheet := _open(each, reading))]
    except DataError:
        if len(filled) > 1:
            raise ambiguous from None
        raise
    if reading.columns and not header.by_number(reading.columns):
        fit = [
            x
            for x in sheets
            if all(columns.match(name, x.header.names) for name in reading.columns)
        ]
        widths = {sheet.header.named for sheet in fit}
        for other in sheets:
            if other.header.named in widths and all(other is not sheet for sheet in fit):
                raise DataError(
                    f"the sheet {other.name!r} is as wide as {fit[0].name!r}, with other headings",
                    f"Give it the same headings, or give --sheet one of {listed}.",
                )
    else:
        # Beside a table, a sheet of one column is a page of remarks.
        fit = [sheet for sheet in sheets if len(sheet.header.names) > 1] or sheets
        if any(sheet.header.names != fit[0].header.names for sheet in fit):
            raise ambiguous
    notes.note(PASSED_OVER, len(sheets) - len(fit))
    return fit or sheets[:1]


def _open(sheet: calamine.CalamineSheet, reading: Reading) -> _Sheet | None:
    headerless = header.is_headerless(reading)
    # Calamine leaves out empty columns on the left, which count where columns go by number.
    numbered = headerless or header.by_number(reading.columns)
    margin = [""] * sheet.start[1] if numbered and sheet.start else []
    spelt = ([*margin, *map(_spell, row)] for row in sheet.iter_rows())
    rows = islice(enumerate(spelt, 1), sheet.start[0] if sheet.start else 0, None)
    first = list(islice(rows, _SAMPLE_ROWS))
    cells = [row for _, row in first]
    if not any(map(header.filled, cells)):
        return None
    columns.check_width(len(cells[0]))
    if headerless:
        header.check_headerless(cells, reading, "csv", first[0][0])
        return _Sheet(sheet.name, Header.numbered(len(cells[0])), chain(first, rows))
    at = header.find_header(cells, reading.columns)
    found = header.read_header(cells, at, reading, "csv", first[at][0])
    return _Sheet(sheet.name, found, chain(first[at + 1 :], rows))


def _batches(sheet: _Sheet) -> Iterator[TableBatch]:
    width = len(sheet.header.names)
    while True:
        rows: list[list[str]] = []
        lines, shown, problems, size = [], [], {}, 0
        for line, cells in sheet.rows:
            if not (text := "\t".join(cells).rstrip("\t")).strip():
                continue
            if problem := unnamed_cell(cells, width):
                problems[len(rows)], cells = problem, []
            rows.append(cells)
            lines.append(line)
            shown.append(text)
            if (size := size + len(text) + width) >= batch.BATCH_BYTES:
                break
        if not rows:
            return
        yield cells_batch(rows, lines, sheet.header.names, problems, shown)


def _spell(value: Any) -> str:
    if isinstance(value, str):
        return value.replace("\r\n", "\n")
    if isinstance(value, float):
        # A workbook holds every number as a float, and shows 15 digits of it.
        return str(int(value)) if value.is_integer() and abs(value) <= 2**53 else f"{value:.15g}"
    if isinstance(value, datetime.timedelta):
        minutes, milliseconds = divmod(round(abs(value.total_seconds()) * 1000), 60_000)
        clock = f"{minutes // 60}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"
        return "-" * (value.days < 0) + clock.rstrip("0").removesuffix(".")
    return str(columns.spell(value, ""))
