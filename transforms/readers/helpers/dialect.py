"""How a delimited file is written, from its first rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

from corpusmill.schemas.errors import DataError
from corpusmill.transforms.readers.batch import Reading
from corpusmill.transforms.readers.helpers import header
from corpusmill.transforms.readers.helpers.cells import Row, Syntax
from corpusmill.transforms.readers.helpers.columns import check_width, fold, is_number
from corpusmill.transforms.readers.helpers.header import Header

_SAMPLE_ROWS = 200
_SAMPLE_CELLS = 10_000
_FENCE = re.compile(r"```\w*\n")
_SEP_LINE = re.compile(r'"?sep=([^\w\s"]|\t)"?[,;\t ]*\n', re.IGNORECASE | re.ASCII)


@dataclass(frozen=True)
class Dialect:
    syntax: Syntax
    header: Header  # with fewer names than `syntax.width` where every row ends in a delimiter
    skip: int  # the lines before the first row
    fenced: bool  # it was pasted from Markdown, between lines of ```


@dataclass(frozen=True)
class _Sample:
    syntax: Syntax
    rows: list[Row]

    @cached_property
    def cells(self) -> list[list[str]]:
        return [row.cells or [] for row in self.rows]


def sniff(
    text: str, final: bool, delimiters: str, quoting: Syntax, reading: Reading
) -> Dialect | None:
    """From whole lines at the start of a file. None where they hold no row.

    `quoting` says how quotes are written; its delimiter is not used.
    """
    skip = int(fenced := bool(_FENCE.match(text)))
    text = text.partition("\n")[2] if fenced else text
    if stated := _SEP_LINE.match(text):
        text, delimiters, skip = text[stated.end() :], stated[1], skip + 1
    headerless = header.is_headerless(reading)
    samples = [_sample(text, final, each, quoting) for each in delimiters if each in text]
    samples = samples or [_sample(text, final, delimiters[0], quoting)]
    sample = max(samples, key=lambda each: _fitness(each, reading.columns, headerless))
    if not _divides(sample, reading.columns, headerless):
        sample = _sample(text, final, delimiters[0], quoting)
    elif headerless and len(delimiters) > 1:
        sample = _settle(sample, samples, reading)
    cells = sample.cells
    if not any(row.cells is None or header.filled(row.cells) for row in sample.rows):
        if final and sample.rows and sample.rows[-1].end < len(text):
            raise DataError("the file starts with a long run of empty rows", "Remove them.")
        return None
    kind = "tsv" if sample.syntax.delimiter == "\t" else "csv"
    if headerless:
        header.check_headerless(cells, reading, kind, skip + 1)
        width = header.usual_width(cells)[0] or 1
        check_width(max(sample.syntax.count(x) if len(x) == width else 0 for x in cells), skip + 1)
        return Dialect(_refined(sample, width), Header.numbered(width), skip, fenced)

    at = header.find_header(cells, reading.columns)
    line = skip + text.count("\n", 0, sample.rows[at].start) + 1
    if any(row.cells is None for row in sample.rows[: at + 1]):
        raise DataError("the header's quotes are broken", 'Write a quote within quotes as "".')
    check_width(width := sample.syntax.count(cells[at]), line)
    found = header.read_header(cells, at, reading, kind, line)
    below = [row for row in cells[at + 1 :] if header.filled(row)]
    if len(below) > 1 and all(len(row) == width + 1 and not row[-1] for row in below):
        width += 1
    skip += text.count("\n", 0, sample.rows[at].end)
    return Dialect(_refined(sample, width), found, skip, fenced)


def looks_like_table(head: bytes, wanted: Sequence[str]) -> bool:
    """Whether a file that might be prose has a header, and rows that all fit it."""
    head, final = head[:16384], len(head) <= 16384
    if wanted and fold(wanted[0]).encode() not in head[:2048].lower():
        return False
    text = head.decode(errors="replace").replace("\r\n", "\n")
    text = text.removesuffix("\n") + "\n" if final else text[: text.rfind("\n") + 1]
    if _SEP_LINE.match(text):
        return True
    for delimiter in (each for each in ",\t;|" if each in text):
        sample = _sample(text, final, delimiter, Syntax(delimiter))
        cells = sample.cells
        at = header.named_header(cells, wanted) if wanted else header.find_header(cells, ())
        if at is None:
            continue
        rows = [row for row in cells[at:] if header.filled(row)]
        width, share = header.usual_width(rows)
        # Prose puts a space after its commas, so such a file must show more rows to be believed.
        spaced = sample.syntax.padded or any(x.startswith(" ") for y in rows[:1] for x in y[1:])
        fits = width > 1 and width == len(rows[0]) and share >= (1 if spaced else 0.6)
        if fits and len(rows) > 2 * spaced + (not wanted):
            return True
    return False


def _sample(text: str, final: bool, delimiter: str, quoting: Syntax) -> _Sample:
    syntax = replace(quoting, delimiter=delimiter)
    lines = text[: 1 << 16].split("\n", _SAMPLE_ROWS)[:_SAMPLE_ROWS]
    divided = [line for line in lines if delimiter in line]
    if delimiter == "\t":
        rows = [row.cells or [] for row in _first_rows(syntax, text, final)]
        syntax = replace(syntax, width=header.usual_width([x for x in rows if len(x) > 1])[0])
    elif divided:
        bare = re.compile(re.escape(delimiter) + r'(?![ "]|$)')
        unquoted = (re.sub(r'"[^"]*"', '"', line) for line in divided)
        unquoted_lines = [line for line in unquoted if delimiter in line][:5]
        padded = any(delimiter + " " in line for line in unquoted_lines)
        syntax = replace(syntax, padded=padded and not any(map(bare.search, unquoted_lines)))
    return _Sample(syntax, _first_rows(syntax, text, final))


def _first_rows(syntax: Syntax, text: str, final: bool) -> list[Row]:
    rows, cells = [], 0
    for row in islice(syntax.rows(text, final), _SAMPLE_ROWS):
        rows.append(row)
        cells += min(len(row.cells or ()), _SAMPLE_CELLS // 8)  # so eight rows at the least
        if cells >= _SAMPLE_CELLS:
            break
    return rows


def _fitness(sample: _Sample, wanted: Sequence[str], headerless: bool) -> tuple[float, ...]:
    cells = sample.cells
    if headerless:
        width, share = header.usual_width(cells)
        return width > 1, width >= max(map(int, filter(is_number, wanted)), default=0), share
    at = header.find_header(cells, wanted)
    width = len(cells[at]) if cells else 0
    # Titles, broken quotes and extra cells count against a delimiter. Missing cells do not.
    rows = sum(row.cells is None or bool(header.filled(row.cells)) for row in sample.rows)
    share = sum(1 < len(row) <= width for row in cells[at:] if header.filled(row)) / max(1, rows)
    named = header.named_header(cells, wanted) is not None
    return named, width > 1, share, sample.syntax.delimiter != ","  # commas also come by chance


def _divides(sample: _Sample, wanted: Sequence[str], headerless: bool) -> bool:
    """False for a file of one column, whose cells may hold any other delimiter."""
    if headerless:
        return header.usual_width(sample.cells)[0] > 1
    return bool(sample.rows) and len(sample.cells[header.find_header(sample.cells, wanted)]) > 1


def _settle(best: _Sample, samples: list[_Sample], reading: Reading) -> _Sample:
    """With no header, text and decimal commas can fit commas as well as the real delimiter."""
    fitness = _fitness(best, reading.columns, True)
    tied = [each for each in samples if _fitness(each, reading.columns, True) == fitness]
    return min(tied, key=lambda each: (each.syntax.padded, "\t;,|".index(each.syntax.delimiter)))


def _refined(sample: _Sample, width: int) -> Syntax:
    """A TSV file with more stray quotes than needed ones was written with no quoting."""
    stray = sum(row.stray for row in sample.rows)
    needed = sum(
        not row.stray and any(char in cell for cell in row.cells or () for char in '"\t\n')
        for row in sample.rows
    )
    literal = sample.syntax.delimiter == "\t" and stray > needed
    return replace(sample.syntax, width=width, quotes=sample.syntax.quotes and not literal)
