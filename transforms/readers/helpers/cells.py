"""Delimited text to cells, one row at a time. It decides all that the fast path declines."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from corpusmill.schemas import limits

_BLANK_LINES = re.compile(r"\s*\n")
_ESCAPED = re.compile(r'\\(["\\])|"(")')


@dataclass(frozen=True)
class Row:
    start: int
    end: int  # after its LF
    # None where its quotes are broken. Past the limit on columns, the last holds the rest.
    cells: list[str] | None
    stray: bool = False  # it has a quote that no CSV writer would have left


@dataclass(frozen=True)
class Syntax:
    delimiter: str
    quotes: bool = True  # False where a quote is a character like any other
    padded: bool = False  # a space follows each delimiter
    width: int = 0  # cells in a row, once that is known
    backslash: bool = False  # a quote within quotes may be written \", as Spark does

    def rows(self, text: str, final: bool) -> Iterator[Row]:
        """The rows of whole lines. Unless `final`, stops at a quote that may close later."""
        start = 0
        while start < len(text):
            end = text.index("\n", start) + 1
            line = text[start : end - 1]
            if blank := _BLANK_LINES.match(text, start):
                row = Row(start, blank.end(), self._split(line))
            elif not self.quotes or '"' not in line:
                row = Row(start, end, self._split(line))
            elif (parsed := self._quoted(text, start, final)) is None:
                return
            elif self.delimiter == "\t" and (parsed.cells is None or self._merges(text, parsed)):
                # Most TSV is written with no quoting at all.
                row = Row(start, end, self._split(line), stray=True)
            else:
                row = parsed
            yield row
            start = row.end

    def count(self, cells: list[str]) -> int:
        """A row's cells, with those that the limit left undivided."""
        return len(cells) + sum(rest.count(self.delimiter) for rest in cells[limits.COLUMNS :])

    def _split(self, line: str) -> list[str]:
        cells = line.split(self.delimiter, limits.COLUMNS)
        return [cells[0], *(cell.lstrip(" ") for cell in cells[1:])] if self.padded else cells

    def _merges(self, text: str, row: Row) -> bool:
        """Whether two stray quotes would join the cells, or the lines, of full rows."""
        lines = text[row.start : row.end - 1].split("\n")
        full = (line.count("\t") + 1 == self.width for line in lines if line)
        joined = len(lines) > 1 or len(row.cells or ()) < self.width
        return joined and self.width > 1 and all(full)

    @cached_property
    def _cell(self) -> re.Pattern[str]:
        """A quoted cell or a bare one, and what ends it."""
        mark = re.escape(self.delimiter)
        quoted = r'[^"\\]++|\\.|""' if self.backslash else '[^"]++|""'
        end = f"\n|{mark}{' *' * self.padded}"
        return re.compile(f'(?:"((?:{quoted})*+)" *|(?!")([^{mark}\n]*))({end})?', re.DOTALL)

    def _quoted(self, text: str, start: int, final: bool) -> Row | None:
        cells: list[str] = []
        at, stray = start, False
        while (found := self._cell.match(text, at)) and found[3] and len(cells) < limits.COLUMNS:
            quoted, bare, end = found.groups()
            if quoted is None:
                cells.append(bare)
                stray = stray or '"' in bare
            else:
                cells.append(
                    _ESCAPED.sub(r"\1\2", quoted) if self.backslash else quoted.replace('""', '"')
                )
            at = found.end()
            if end == "\n":
                return Row(start, at, cells, stray)
        if not (found or final):
            return None
        stop = text.index("\n", at)
        too_wide = len(cells) == limits.COLUMNS
        return Row(start, stop + 1, [*cells, text[at:stop]] if too_wide else None, stray=True)
