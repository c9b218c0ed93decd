"""Plain text: a document is the file, a paragraph or a line."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from corpusmill.schemas import limits, lists
from corpusmill.schemas.errors import DataError
from corpusmill.schemas.hashing import hash_texts
from corpusmill.schemas.strings import is_utf8
from corpusmill.transforms.readers import batch
from corpusmill.transforms.readers.batch import Batch, Reading
from corpusmill.transforms.readers.helpers.columns import fold
from corpusmill.transforms.readers.helpers.content import Content
from corpusmill.transforms.readers.helpers.encoding import undecodable
from corpusmill.transforms.readers.helpers.fragments import MARGIN, Fragment, fragments
from corpusmill.transforms.readers.helpers.runs import (
    LINE,
    PARAGRAPH,
    SHOWN_BYTES,
    Unit,
    filled_lines,
    gather,
    line_ends,
    runs,
    slices,
    too_long,
    with_lf,
)
from corpusmill.transforms.readers.reader import Reader


class TextBatch(Batch):
    def __init__(self, lines: np.ndarray, rows: list[str] | pa.LargeStringArray) -> None:
        super().__init__(lines)
        self.plain = True
        self._rows = rows
        self._shown: dict[int, str] = {}

    @classmethod
    def decode(cls, lines: Iterable[int], rows: list[bytes], encoding: str) -> "TextBatch":
        """A row that does not decode is rejected, at the line of its first bad byte."""
        texts: list[str] = []
        made = cls(np.array(lines, np.int64), texts)
        for row, data in enumerate(rows):
            try:
                texts.append(data.decode())
            except UnicodeDecodeError as error:
                texts.append("")
                problem = undecodable(error, encoding, guess=not made.problems)
                made.reject(row, problem.what, problem.fix)
                made.lines[row] += data.count(b"\n", 0, error.start)
                made._shown[row] = data.decode(errors="backslashreplace")
        return made

    @cached_property
    def _texts(self) -> list[str]:
        return self._rows if isinstance(self._rows, list) else self._rows.to_pylist()

    def names(self) -> list[str]:
        return ["text"]

    def texts(self, column: str) -> list[str]:
        self._check(column)
        return list(self._texts)

    def strings(self, column: str) -> pa.LargeStringArray:
        self._check(column)
        return super().strings(column) if isinstance(self._rows, list) else self._rows

    def objects(self) -> list[Any]:
        texts = enumerate(self.texts("text"))
        return [{} if row in self._shown else {"text": text} for row, text in texts]

    def table(self) -> pa.Table:
        return pa.table({"text": self.strings("text")})

    def hashes(self) -> np.ndarray:
        texts = self.texts("text")
        for row, shown in self._shown.items():
            texts[row] = shown
        return hash_texts(texts)

    def show(self, row: int) -> str:
        return self._shown[row] if row in self._shown else str(self._rows[row])

    def _check(self, column: str) -> None:
        if fold(column) not in ("text", "1"):
            raise DataError(
                f"there is no column {column!r}: the file is read as plain text",
                "If it has columns, name its format with --format.",
            )


class Text(Reader):
    text = True

    def splittable(self, content: Content, reading: Reading) -> bool:
        return reading.document != "file" or _in_fragments(content, reading)

    def read(self, content: Content, reading: Reading) -> Iterator[Batch]:
        if reading.document == "file":
            yield from _file(content, reading)
            return
        unit = LINE if reading.document == "line" else PARAGRAPH
        for line, run in runs(content, unit):
            if not isinstance(run, bytes):
                yield from _document(run.pieces, line, content, reading)
            elif not run.isspace():
                yield _short_documents(with_lf(run), line, unit, content.encoding)


def _in_fragments(content: Content, reading: Reading) -> bool:
    return reading.find_cut is not None and content.size > _kept_whole(reading)


def _short_documents(data: bytes, line: int, unit: Unit, encoding: str) -> TextBatch:
    ends = line_ends(data)
    first = last = filled_lines(data, ends)
    if unit is PARAGRAPH:
        first, last = first[np.diff(first, prepend=-2) > 1], last[np.diff(last, append=-1) != 1]
    edges = np.stack([np.append(0, ends + 1)[first], ends[last]], axis=1).reshape(-1)
    rows = slices(data, np.append(edges, len(data)))
    rows = rows.take(lists.from_numpy(np.arange(len(first)) * 2))
    if is_utf8(rows):
        return TextBatch(first + line, rows)
    return TextBatch.decode(first + line, rows.view(pa.large_binary()).to_pylist(), encoding)


def _kept_whole(reading: Reading) -> int:
    """The size up to which a document is one row."""
    return limits.ROW_BYTES if reading.skip or not reading.find_cut else 2 * batch.BATCH_BYTES


def _file(content: Content, reading: Reading) -> Iterator[Batch]:
    pieces = iter(lambda: content.read(batch.BATCH_BYTES), b"")
    if not (content.direct and _in_fragments(content, reading)):
        yield from _document(pieces, 1, content, reading)
        return
    span = content.span()
    cell = span[0] - span[0] % batch.BATCH_BYTES
    content.seek(max(0, cell - MARGIN))
    before = content.read(min(cell, MARGIN))
    content.source.lines = 0
    for fragment in fragments(pieces, reading, 1, span=span, before=before):
        yield _fragment(fragment, content, reading)
        content.source.lines += fragment.lines


def _document(
    pieces: Iterator[bytes], line: int, content: Content, reading: Reading
) -> Iterator[Batch]:
    first, whole = gather(pieces, _kept_whole(reading))
    if whole:
        data = b"".join(first)
        first.clear()
        if reading.document == "file" or data.strip():
            yield _fragment(Fragment(data, line, True, True), content, reading)
    elif reading.find_cut:
        for fragment in fragments(chain(first, pieces), reading, line):
            yield _fragment(fragment, content, reading)
    else:
        problem = too_long(reading.document, "Use a smaller --document, or divide the text.")
        made = TextBatch(np.array([line]), [""])
        made.reject(0, problem.what, problem.fix)
        made._shown[0] = first[0][:SHOWN_BYTES].decode(errors="replace")
        yield made


def _fragment(fragment: Fragment, content: Content, reading: Reading) -> TextBatch:
    exact = reading.exact and reading.document == "file"
    data = fragment.data if exact else with_lf(fragment.data)
    made = TextBatch.decode([fragment.line], [data], content.encoding)
    made.begins[0], made.ends[0] = fragment.begins, fragment.ends
    if made.problems and not (fragment.begins and fragment.ends):
        # Its other fragments may have been written, so the document cannot be skipped.
        raise DataError(made.problems[0].what, made.problems[0].fix, line=int(made.lines[0]))
    return made
