"""A range of text as runs of whole lines or whole paragraphs, in bounded memory."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from corpusmill.schemas import limits
from corpusmill.schemas.strings import mask_of, strings
from corpusmill.transforms.readers import batch
from corpusmill.transforms.readers.batch import Problem
from corpusmill.transforms.readers.helpers.content import HEAD_BYTES, Content

SPACES = b" \t\r\f\v"
SHOWN_BYTES = 1000  # how much of a row that is too long goes to rejects.jsonl
_BLANK = rb"[ \t\r\f\v]*+\n"
_LAST_BLANK = re.compile(rb"(?s)(?:.*\n)?" + _BLANK)


@dataclass(frozen=True)
class Unit:
    """What a run may not divide."""

    gap: re.Pattern[bytes]  # starts at the LF that ends one
    last_end: Callable[[bytes], int]  # where the last whole one ends, or 0


LINE = Unit(re.compile(rb"\n"), lambda data: data.rfind(b"\n") + 1)
PARAGRAPH = Unit(
    re.compile(rb"\n" + _BLANK), lambda data: m.end() if (m := _LAST_BLANK.match(data)) else 0
)


class Long:
    """A line or paragraph of more than BATCH_BYTES, in pieces, without its last line end."""

    def __init__(self, data: bytes, read: Callable[[int], bytes], unit: Unit) -> None:
        self.rest = b""
        self.lines = 1
        self.pieces = self._pieces(data, read, unit)

    def _pieces(self, data: bytes, read: Callable[[int], bytes], unit: Unit) -> Iterator[bytes]:
        ended = False
        while not (gap := unit.gap.search(data)):
            # Space at the end may turn out to be part of the gap.
            sure = len(data.rstrip()) if unit is PARAGRAPH else len(data) - 1
            sure = len(data) if len(data) - sure > limits.ROW_BYTES else sure
            self.lines += count_lines(piece := data[:sure])
            yield piece
            more = read(batch.BATCH_BYTES)
            ended = not more
            data = data[sure:] + (more or b"\n\n")
        self.lines += data.count(b"\n", 0, gap.start())
        self.rest = b"" if ended else data[gap.start() + 1 :]
        yield data[: gap.start()].removesuffix(b"\r")


def runs(content: Content, unit: Unit = LINE) -> Iterator[tuple[int, bytes | Long]]:
    """Each run of the range, and the line it starts on. A run of bytes ends in LF.

    No line or paragraph within a run of bytes is longer than twice BATCH_BYTES.
    """
    read = _range(content, unit)
    line, data = 1, b""
    while (more := read(batch.BATCH_BYTES)) or data:
        content.unended = not more and not data.endswith(b"\n")
        run, data = _divide(data, more, unit)
        if run:
            yield line, run
            line += count_lines(run)
        if len(data) > (limits.ROW_BYTES if data.isspace() else batch.BATCH_BYTES):
            long = Long(data, read, unit)
            yield line, long
            for _ in long.pieces:
                pass
            line, data = line + long.lines, long.rest
    content.source.lines = line - 1


def _divide(held: bytes, more: bytes, unit: Unit) -> tuple[bytes, bytes]:
    """The whole units, and the rest."""
    if not more:
        return held if held.endswith(b"\n") else held + b"\n", b""
    if unit is LINE and (end := unit.last_end(more)):
        return b"".join([held, memoryview(more)[:end]]), more[end:]  # one copy in place of two
    data = held + more
    end = unit.last_end(data)
    return data[:end], data[end:]


def line_runs(content: Content) -> Iterator[tuple[int, bytes, Problem | None]]:
    """As `runs`, for lines that must be whole. One that is too long comes alone, and cut."""
    for line, run in runs(content):
        if isinstance(run, bytes):
            yield line, run, None
            continue
        data, whole = gather(run.pieces, limits.ROW_BYTES)
        if whole:
            yield line, b"".join([*data, b"\n"]), None
        else:
            yield line, data[0][:SHOWN_BYTES] + b"\n", too_long("line")


def gather(pieces: Iterable[bytes], limit: int) -> tuple[list[bytes], bool]:
    """Takes pieces until they pass the limit, and says whether they stayed within it."""
    taken, size = [], 0
    for piece in pieces:
        taken.append(piece)
        size += len(piece)
        if size > limit:
            return taken, False
    return taken, True


def too_long(row: str, fix: str = "Divide it into smaller rows.") -> Problem:
    return Problem(f"the {row} is longer than the limit of {limits.ROW_BYTES >> 20} MB", fix)


def with_lf(data: bytes) -> bytes:
    if b"\r" not in data:
        return data
    # Taking out one byte is three times as fast as replacing two.
    view = np.frombuffer(data, np.uint8)
    paired = (view.take(np.flatnonzero(view == 13) + 1, mode="clip") == 10).all()
    return data.replace(b"\r", b"") if paired else data.replace(b"\r\n", b"\n")


def line_ends(data: bytes) -> np.ndarray:
    return np.flatnonzero(np.frombuffer(data, np.uint8) == 10)


def filled_lines(data: bytes, ends: np.ndarray) -> np.ndarray:
    """The numbers, from 0, of the lines that hold more than white space."""
    import pyarrow.compute as pc

    blank = pc.ascii_is_space(slices(data, np.concatenate([[0], ends + 1])))
    return np.flatnonzero(~mask_of(blank))


def slices(data: bytes, bounds: np.ndarray) -> pa.LargeStringArray:
    """Strings that share the data, which may not be UTF-8."""
    return strings(np.frombuffer(data, np.uint8), bounds)


def count_lines(data: bytes) -> int:
    # Several times as fast as bytes.count.
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == 10))


def _range(content: Content, unit: Unit) -> Callable[[int], bytes]:
    """Reads from the first boundary at or after the range's start to the first after it."""
    start, stop = content.span()
    if start == 0 and stop is None:
        return content.read
    stop = content.size if stop is None else stop
    start = _boundary(content, unit, start, stop)
    left = _boundary(content, unit, stop, content.size) - start if start < stop else 0
    content.seek(start)

    def read(size: int) -> bytes:
        nonlocal left
        data = content.read(min(size, left))
        left -= len(data)
        return data

    return read


def _boundary(content: Content, unit: Unit, offset: int, limit: int) -> int:
    """The first place from `offset` on that follows a gap, or else the limit."""
    if offset == 0 or offset >= limit:
        return min(offset, limit)
    at = offset - 1
    before = b"\n" if unit is PARAGRAPH and _opens_line(content, at) else b""
    content.seek(at)
    while at < limit and (data := content.read(HEAD_BYTES)):
        if gap := unit.gap.search(before + data):
            return min(at + gap.end() - len(before), limit)
        before = b"\n" if (before + data).rstrip(SPACES).endswith(b"\n") else b""
        at += len(data)
    return limit


def _opens_line(content: Content, offset: int) -> bool:
    """Whether only spaces stand between the last LF and the offset."""
    while offset:
        size = min(offset, 4096)
        offset -= size
        content.seek(offset)
        if data := content.read(size).rstrip(SPACES):
            return data.endswith(b"\n")
    return False
