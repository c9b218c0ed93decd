"""CSV and TSV, as a stream. Every value is a string, so codes and long ids stay as they are."""

from collections.abc import Iterator
from itertools import chain
from typing import ClassVar, Literal

import numpy as np
import pyarrow as pa
from pydantic import Field

from corpusmill.schemas import limits
from corpusmill.schemas.errors import DataError
from corpusmill.schemas.strings import mask_of
from corpusmill.transforms.readers.batch import Batch, Problem, Reading
from corpusmill.transforms.readers.helpers import grid
from corpusmill.transforms.readers.helpers.cells import Syntax
from corpusmill.transforms.readers.helpers.content import HEAD_BYTES, Content
from corpusmill.transforms.readers.helpers.dialect import Dialect, sniff
from corpusmill.transforms.readers.helpers.encoding import undecodable, undecodable_file
from corpusmill.transforms.readers.helpers.runs import count_lines, line_ends, line_runs, with_lf
from corpusmill.transforms.readers.helpers.table_batch import TableBatch

_QUOTE, _LF = ord('"'), ord("\n")
_BROKEN = Problem(
    "a quoted cell is not closed, or text follows its closing quote",
    'Put the whole cell in quotes, and write a quote within it as "". '
    "If the file has no quoting, add --no-csv-quotes.",
)
_CUT = Problem(
    "the file ends within this row, which lacks cells, so it may have been cut short",
    "Copy or download it again. If the row is whole, end it with a line break.",
)
_ESCAPE = 'If a quote within quotes is written \\", as Spark does, add --csv-escape backslash.'
_FAST_BYTES = 8 << 20  # more holds a huge row, which Arrow would divide whatever its width
_FAST_ROOM = 1 << 30  # Arrow reserves as many bytes as the run has, for each column
_Run = tuple[bytes, Problem | None]


class Csv(grid.Grid):
    suffixes: ClassVar[tuple[str, ...]] = (".csv",)
    text = True
    delimiters: ClassVar[str] = ",\t;|"

    csv_escape: Literal["quote", "backslash"] = Field(
        "quote", description='a quote within a quoted cell is "", or \\" as Spark writes it'
    )
    csv_quotes: bool = Field(True, description="quotes may enclose a cell; if not, they are text")

    def read(self, content: Content, reading: Reading) -> Iterator[Batch]:
        runs = ((with_lf(data), problem) for _, data, problem in line_runs(content))
        dialect, first = self._open(runs, content.encoding, reading)
        if dialect is None:
            return
        batches = _batches(chain(first, runs), dialect, content)
        for made in self.tidied(batches, dialect.header):
            made.delimiter = dialect.syntax.delimiter
            yield made

    def _open(
        self, runs: Iterator[_Run], encoding: str, reading: Reading
    ) -> tuple[Dialect | None, list[_Run]]:
        """The dialect, and the runs that were read to find it, from the first row on."""
        tabs = (reading.format or "").startswith("tsv")
        delimiters = "\t" if tabs else self.delimiters
        quoting = Syntax(",", self.csv_quotes, backslash=self.csv_escape == "backslash")
        data, enough = b"", HEAD_BYTES
        for run, problem in chain(runs, [(b"", None)]):
            data += b"" if problem else run
            ended = bool(problem or not run)
            final = ended or len(data) > limits.ROW_BYTES
            if not final and (len(data) < enough or data.count(b"\n") < 3):
                continue
            text, enough = data.decode(errors="surrogateescape"), 2 * len(data)
            if (dialect := sniff(text, final, delimiters, quoting, reading)) or final:
                break
        if dialect is None:
            if problem:
                raise DataError(problem.what, problem.fix, line=data.count(b"\n") + 1)
            if not ended:
                raise DataError("the file starts with nothing but blank rows", "Remove them.")
            return None, []
        rest = data[line_ends(data)[dialect.skip - 1] + 1 :] if dialect.skip else data
        try:
            data[: len(data) - len(rest)].decode()
        except UnicodeDecodeError as error:
            error.object = data  # more to guess the encoding from
            raise undecodable_file(error, encoding) from None
        return dialect, [(rest, None)] * bool(rest) + [(run, problem)] * bool(problem)


class Tsv(Csv):
    suffixes = (".tsv", ".tab")
    delimiters = "\t,;|"


def _batches(runs: Iterator[_Run], dialect: Dialect, content: Content) -> Iterator[TableBatch]:
    data, line, enough = b"", dialect.skip + 1, 0
    for run, problem in chain(runs, [(b"", None)]):
        if not problem:
            data += run
        ended = bool(problem or not run)
        # While a quote stays open, parsing again after every run would be quadratic.
        while data and (ended or len(data) >= enough):
            final = ended or len(data) > limits.ROW_BYTES
            made, used = _fast(data, line, dialect) or _slow(data, line, dialect, content, final)
            yield made
            line += count_lines(data[:used])
            data = data[used:]
            enough = min(2 * len(data), limits.ROW_BYTES + 1)
            if not final:
                break
        if problem:
            shown = run.decode(errors="replace")[:-1]
            yield grid.cells_batch([[]], [line], dialect.header.names, {0: problem}, [shown])
            line += 1


def _fast(data: bytes, line: int, dialect: Dialect) -> tuple[TableBatch, int] | None:
    """Arrow's parser, where every row is regular. Gives the batch, and the bytes that it took."""
    import pyarrow.compute as pc
    from pyarrow import csv

    syntax, names = dialect.syntax, dialect.header.names
    if len(data) > _FAST_BYTES or data.isspace() or (syntax.backslash and b"\\" in data):
        return None
    if dialect.fenced or syntax.padded or b"\r" in data or data.startswith(b"\xef\xbb\xbf"):
        return None
    if syntax.width * len(data) > _FAST_ROOM:
        return None
    newlines = line_ends(data)
    last = np.arange(len(newlines))  # each row's last line
    if syntax.quotes and b'"' in data:
        view = np.frombuffer(data, np.uint8)
        quotes = np.flatnonzero(view == _QUOTE)
        beside = np.concatenate([view[quotes[::2] - 1], view[quotes[1::2] + 1]])
        if not np.isin(beside, [_QUOTE, _LF, ord(syntax.delimiter)]).all():
            return None
        last = np.flatnonzero(np.searchsorted(quotes, newlines) % 2 == 0)
        if not len(last) or (syntax.delimiter == "\t" and len(last) < len(newlines)):
            return None
    ends = newlines[last]
    starts = np.concatenate([[0], ends[:-1] + 1])
    lines = np.concatenate([[0], last[:-1] + 1]) + line
    used, kept = int(ends[-1]) + 1, ends > starts
    starts, ends, lines = starts[kept], ends[kept], lines[kept]
    keys = [str(number) for number in range(syntax.width)]
    try:
        table = csv.read_csv(
            pa.BufferReader(pa.py_buffer(data)[:used]),
            csv.ReadOptions(column_names=keys, use_threads=False, block_size=used + 1),
            csv.ParseOptions(
                delimiter=syntax.delimiter,
                quote_char=syntax.quotes and '"',
                newlines_in_values=True,
            ),
            csv.ConvertOptions(
                column_types=dict.fromkeys(keys, pa.large_string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid:
        return None
    blank = np.ones(len(table), bool)
    for column in table.columns:
        if blank.any():
            blank &= mask_of(pc.utf8_is_space(column).cast(pa.uint8()).fill_null(1))
    spare = any(each.null_count < len(table) for each in table.columns[len(names) :])
    if spare or len(table) != len(lines) or blank.any():
        return None
    table = pa.Table.from_arrays(table.columns[: len(names)], names)
    made = TableBatch(lines, table, "strings", lambda row: data[starts[row] : ends[row]].decode())
    return made, used


def _misfit(cells: list[str] | None, raw: str, dialect: Dialect) -> Problem | None:
    syntax, columns = dialect.syntax, len(dialect.header.names)
    if cells is not None and len(cells) <= syntax.width:
        return grid.unnamed_cell(cells, columns) if len(cells) > columns else None
    problem = _BROKEN if cells is None else grid.extra_cells(syntax.count(cells), syntax.width)
    escaped = '\\"' in raw and not syntax.backslash
    return Problem(problem.what, _ESCAPE) if escaped else problem


def _slow(
    data: bytes, line: int, dialect: Dialect, content: Content, final: bool
) -> tuple[TableBatch, int]:
    text = data.decode(errors="surrogateescape")
    syntax, header = dialect.syntax, dialect.header
    rows: list[list[str]] = []
    lines, shown, problems = [], [], {}
    end = blank = short = 0
    guess = True
    for row in syntax.rows(text, final):
        raw, cells, problem, at = text[row.start : row.end - 1], row.cells or [], None, line
        end, line = row.end, line + raw.count("\n") + 1
        if dialect.fenced and raw == "```":
            continue
        if row.cells is not None and not "".join(cells).strip():
            blank += bool(raw.strip())
            continue
        try:
            raw.isascii() or raw.encode(errors="surrogateescape").decode()
        except UnicodeDecodeError as error:
            problem, guess = undecodable(error, content.encoding, guess=guess), False
            at += error.object.count(b"\n", 0, error.start)
            raw = error.object.decode(errors="backslashreplace")
        problem = problem or _misfit(row.cells, raw, dialect)
        if not problem and len(cells) < header.named and content.unended and end == len(text):
            problem = _CUT
        if problem:
            problems[len(rows)] = problem
        short += not problem and len(cells) < header.named
        rows.append([] if problem else cells)
        lines.append(at)
        shown.append(raw)
    made = grid.cells_batch(rows, lines, header.names, problems, shown)
    made.counts.note(grid.BLANK_ROWS, blank)
    made.counts.note(grid.SHORT_ROWS, short)
    return made, len(data) - len(text[end:].encode(errors="surrogateescape"))
