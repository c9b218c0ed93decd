"""Styled lines and aligned columns on standard output, as wide as the terminal."""

import re
import shutil
import sys
from collections.abc import Iterator, Sequence

from rich.cells import cell_len, chop_cells

from corpusmill.views.terminal import takes_colour

BOLD, DIM, ACCENT = "1", "2", "36"
GAP = "  "
_NARROWEST, _WIDEST, _PIPED = 40, 140, 100
# Chinese and Japanese may break after any character, though not before a closing mark.
_WIDE = "\u2e80-\u9fff\uf900-\ufaff"
_WORD = re.compile(rf"(?:[{_WIDE}]|[^ {_WIDE}]+)[，。、！？；：”’》）]* *| +")


class Screen:
    def __init__(self) -> None:
        columns = shutil.get_terminal_size((_PIPED, 0)).columns
        self.width = min(max(columns, _NARROWEST), _WIDEST)
        self._styled = takes_colour(sys.stdout)

    def paint(self, text: str, style: str) -> str:
        return f"\x1b[{style}m{text}\x1b[0m" if self._styled and style and text.strip() else text

    def row(
        self,
        cells: Sequence[str],
        widths: Sequence[int],
        styles: Sequence[str] = (),
        right: range = range(0),
    ) -> None:
        """A cell that is wider than its column goes on in the lines below."""
        wrapped = [list(wrap(cell, width)) for cell, width in zip(cells, widths, strict=True)]
        for line in range(max(map(len, wrapped))):
            texts = ["".join(lines[line : line + 1]) for lines in wrapped]
            parts = []
            for column, (text, width) in enumerate(zip(texts, widths, strict=True)):
                room = " " * (width - cell_len(text))
                painted = self.paint(text, "".join(styles[column : column + 1]))
                parts.append(room + painted if column in right else painted + room)
            print((GAP + GAP.join(parts)).rstrip(" "))

    def fit(self, rows: Sequence[Sequence[str]], spare: int = 0) -> list[int]:
        """Column widths that leave `spare` cells of the line. The widest columns give way."""
        widths = [max(1, *map(cell_len, column)) for column in zip(*rows, strict=True)]
        room = self.width - spare - len(GAP) * len(widths)
        cap = min(max(widths), room)
        while cap > 4 and sum(min(width, cap) for width in widths) > room:
            cap -= 1
        return [min(width, max(cap, 4)) for width in widths]


def wrap(text: str, width: int) -> Iterator[str]:
    line, used = "", 0
    for word in _WORD.findall(text):
        if line and used + cell_len(word.rstrip(" ")) > width:
            yield line.rstrip(" ")
            line, used = "", 0
        if cell_len(word.rstrip(" ")) > width:
            *full, word = chop_cells(word, width)
            yield from full
        line, used = line + word, used + cell_len(word)
    yield line.rstrip(" ")
