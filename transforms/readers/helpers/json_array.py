"""Finds the rows of one JSON array, or objects that span lines, in a stream."""

from collections.abc import Iterator

import numpy as np

from corpusmill.schemas import limits, lists
from corpusmill.schemas.errors import DataError
from corpusmill.transforms.readers import batch
from corpusmill.transforms.readers.helpers.content import Content
from corpusmill.transforms.readers.helpers.runs import line_ends

_MEND = "Mend the file. Rows cannot be skipped where their ends are unknown."


class _Scanner:
    """Finds where rows end, from quotes and brackets alone. The parser judges what is within."""

    def __init__(self, array: bool) -> None:
        self.array = array
        self.line = 1
        self.depth = 0
        self.quoted = False
        self.escaped = False

    def ends(self, data: bytes) -> list[int]:
        """In an array, its brackets and the commas between rows. Else each row's last byte."""
        view = np.frombuffer(data, np.uint8)
        quoted = _odd_so_far(self._quotes(view)) ^ self.quoted
        folded = view | 0x20  # a square bracket becomes a curly one
        places = np.flatnonzero(((folded == ord("{")) | (folded == ord("}"))) & ~quoted)
        opens = folded[places] == ord("{")
        depths = np.cumsum(np.append(self.depth, 2 * opens - 1))  # before the first, after each
        newlines = view == ord("\n")
        broken = np.append(np.flatnonzero(newlines & quoted), places[depths[1:] < 0])
        if len(broken):
            first = broken.min()
            what = "a string is not closed" if newlines[first] else "a bracket has no partner"
            line = self.line + int(newlines[:first].sum())
            raise DataError(f"the JSON is broken: {what}", _MEND, line=line)
        self.line += int(np.count_nonzero(newlines))
        self.quoted, self.depth = bool(quoted[-1]), int(depths[-1])
        ends = places[depths[1:] == 0]
        if self.array:
            bounds = np.concatenate([[0], places, [len(view)]])
            between = lists.spans(bounds[:-1][depths == 1], np.diff(bounds)[depths == 1])
            commas = between[(view[between] == ord(",")) & ~quoted[between]]
            ends = np.sort(np.concatenate([ends, commas, places[depths[:-1] == 0]]))
        return ends.tolist()

    def _quotes(self, view: np.ndarray) -> np.ndarray:
        """Those that no backslash escapes. In a run of backslashes, every other one escapes."""
        slashes = np.flatnonzero(view == ord("\\"))
        slashes = np.append(-1, slashes) if self.escaped else slashes
        run_starts = np.maximum.accumulate(np.where(np.diff(slashes, prepend=-3) > 1, slashes, -1))
        quotes = np.append(view == ord('"'), True)
        quotes[slashes[(slashes - run_starts) % 2 == 0] + 1] = False
        self.escaped = not quotes[-1]
        return quotes[:-1]


def _odd_so_far(marks: np.ndarray) -> np.ndarray:
    """`np.logical_xor.accumulate`, on 64 marks at a time."""
    packed = np.packbits(marks, bitorder="little")
    words = np.append(packed, np.zeros(-len(packed) % 8, np.uint8)).view("<u8")
    for shift in (1, 2, 4, 8, 16, 32):
        words ^= words << shift
    words[1:] ^= -np.bitwise_xor.accumulate(words[:-1] >> 63)
    return np.unpackbits(words.view(np.uint8), count=len(marks), bitorder="little").view(bool)


def array_rows(content: Content) -> Iterator[list[tuple[int, bytes]]]:
    """Lists of (line, row). A row that passes the limit is given at once, as far as it was read."""
    scanner = _Scanner(content.head.lstrip().startswith(b"["))
    held, line = bytearray(), 1
    opened = closed = given = False
    while data := content.read(batch.BATCH_BYTES):
        rows, start, top = [], 0, scanner.line
        ends = scanner.ends(data)
        lines = (np.searchsorted(line_ends(data), ends) + top).tolist()
        for end, last_line in zip(ends, lines, strict=True):
            piece = data[start : end + (not scanner.array)]
            if held:
                piece, held = bytes(held) + piece, bytearray()
            first = line + _blank_lines(piece)
            if closed:
                raise DataError("more follows the end of the JSON array", _MEND, line=first)
            closed = scanner.array and data[end] in b"]}"
            row = piece.strip() if scanner.array else piece.strip().removeprefix(b",").lstrip()
            if not given and (row or (opened and not closed)):
                rows.append((first, row))
            start, line, opened, given = end + 1, last_line, True, False
        held += data[start:]
        if given or len(held) > limits.ROW_BYTES + batch.BATCH_BYTES:
            if not given:
                rows.append((line + _blank_lines(held), bytes(held)))
            line += held.count(b"\n")
            held, given = bytearray(), True
        if rows:
            yield rows
    line += _blank_lines(held)
    if scanner.depth or scanner.quoted:
        what = "the JSON ends before its brackets close"
        raise DataError(what, "The file may be cut short: copy it again.", line=line)
    if held.strip():
        raise DataError("more follows the end of the JSON", _MEND, line=line)


def _blank_lines(data: bytes | bytearray) -> int:
    return data.count(b"\n", 0, len(data) - len(data.lstrip()))
