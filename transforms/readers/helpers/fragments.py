"""A long document in fragments that tokenize as the whole does.

The document is laid on a grid of BATCH_BYTES, and each cell after the first has at most one cut,
which the cell and the bytes just before it decide. So every range finds the same cuts.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from corpusmill.schemas import limits
from corpusmill.schemas.errors import DataError
from corpusmill.transforms.readers import batch
from corpusmill.transforms.readers.batch import Reading
from corpusmill.transforms.readers.helpers.runs import count_lines, too_long, with_lf

MARGIN = 2048  # holds the 256 characters that `find_cut` looks back on
_FIRST_LOOK = 8192
_CONTINUATION = re.compile(rb"[\x80-\xbf]{0,3}")


@dataclass(frozen=True)
class Fragment:
    data: bytes
    line: int
    begins: bool
    ends: bool
    lines: int = 0  # the line ends within it


def fragments(
    pieces: Iterable[bytes],
    reading: Reading,
    line: int,
    *,
    span: tuple[int, int | None] = (0, None),
    before: bytes = b"",
) -> Iterator[Fragment]:
    """The fragments that start in the span.

    `pieces` begin with the cell that holds the span's start, and `before` is what precedes them.
    """
    start, stop = span
    at = start - start % batch.BATCH_BYTES
    held: list[bytes | memoryview] | None = [] if start == 0 else None
    begins = start == 0
    for cell in _cells(pieces):
        cut = _cut(before, cell, reading) if at else None
        if cut is not None and at + cut >= start:
            if held is not None:
                data = _joined([*held, memoryview(cell)[:cut]], line)
                yield Fragment(data, line, begins, False, lines := count_lines(data))
                line += lines
            if stop is not None and at + cut >= stop:
                return
            held, begins = [memoryview(cell)[cut:]], False
        elif held is not None:
            held.append(cell)
            if (len(held) - 2) * batch.BATCH_BYTES > limits.ROW_BYTES:
                _joined(held, line)
        at += len(cell)
        if held is None and stop is not None and at >= stop:
            return
        before = (before + cell[-MARGIN:])[-MARGIN:]
    if held is not None:
        data = _joined(held, line)
        yield Fragment(data, line, begins, True, count_lines(data))


def _joined(pieces: list[bytes | memoryview], line: int) -> bytes:
    if sum(map(len, pieces)) > limits.ROW_BYTES:
        problem = too_long("stretch of text with no place to cut", "Put spaces or line ends in it.")
        raise DataError(problem.what, problem.fix, line=line)
    return b"".join(pieces)


def _cells(pieces: Iterable[bytes]) -> Iterator[bytes]:
    size, rest = batch.BATCH_BYTES, b""
    for piece in pieces:
        rest += piece
        while len(rest) >= size:
            yield rest[:size]
            rest = rest[size:]
    if rest:
        yield rest


def _cut(before: bytes, cell: bytes, reading: Reading) -> int | None:
    """The first place to cut within a cell, in bytes."""
    if reading.find_cut is None:
        return None
    # A cell can start within a character or a CRLF.
    shift = len(m[0]) if (m := _CONTINUATION.match(cell)) else 0
    shift += before.endswith(b"\r") and cell.startswith(b"\n")
    lead = before + cell[:shift]
    cut = _find(lead, cell[shift:_FIRST_LOOK], reading.find_cut, reading.exact)
    if cut is None and len(cell) > _FIRST_LOOK:
        cut = _find(lead, cell[shift:], reading.find_cut, reading.exact)
    return None if cut is None or shift + cut >= len(cell) else shift + cut


def _find(
    lead: bytes, data: bytes, find_cut: Callable[[str, int], int | None], exact: bool
) -> int | None:
    context = (lead if exact else with_lf(lead)).decode(errors="replace")
    stored = data.decode(errors="surrogateescape")
    text = stored.encode(errors="replace").decode()  # one "?" for each byte that is not UTF-8
    place = find_cut(context + (text if exact else text.replace("\r\n", "\n")), len(context))
    if place is None:
        return None
    place -= len(context)
    for pair in () if exact else re.finditer("\r\n", stored):
        if pair.start() >= place:
            break
        place += 1
    return len(stored[:place].encode(errors="surrogateescape"))
