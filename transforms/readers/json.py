"""JSON: an object on each line, one array of objects, or objects that span lines."""

import re
from collections.abc import Iterator

import msgspec
import numpy as np

from corpusmill.schemas import limits, lists
from corpusmill.transforms.readers.batch import Batch, Reading
from corpusmill.transforms.readers.helpers.content import Content
from corpusmill.transforms.readers.helpers.json_array import array_rows
from corpusmill.transforms.readers.helpers.json_batch import JsonBatch
from corpusmill.transforms.readers.helpers.runs import (
    SHOWN_BYTES,
    filled_lines,
    line_ends,
    line_runs,
    too_long,
)
from corpusmill.transforms.readers.reader import Reader

_OPENS_JSON = re.compile(rb'\s*(\[\s*)?\{\s*"')
_OBJECT_LINE = re.compile(rb"""\s*\{\s*["'].*\}\s*,?\s*$""")
_FIRST_LINES = 20


class Json(Reader):
    suffixes = (".json", ".jsonl", ".ndjson", ".jsonlines")
    text = True

    @classmethod
    def recognise(cls, content: Content, reading: Reading) -> bool:
        head = content.head.removeprefix(b"\xef\xbb\xbf")
        lines = _first_lines(head) if b"{" in head else []
        objects = sum(bool(_OBJECT_LINE.match(line)) for line in lines)
        return bool(_OPENS_JSON.match(head)) or 2 * objects >= max(1, len(lines))

    def splittable(self, content: Content, reading: Reading) -> bool:
        """Whether rows end where lines do. A broken first line must not change the answer."""
        first, *others = _first_lines(content.head) or [b""]
        first = first.strip()
        if first.startswith(b"["):
            return bool(others) and _parses(first)
        spans_lines = first.startswith(b"{") and others and not _parses(first)
        return not spans_lines or others[0].startswith(b"{")

    def read(self, content: Content, reading: Reading) -> Iterator[Batch]:
        return (_lines if self.splittable(content, reading) else _array)(content, reading)


def _first_lines(head: bytes) -> list[bytes]:
    return [line for line in head.split(b"\n", _FIRST_LINES)[:_FIRST_LINES] if line.strip()]


def _parses(line: bytes) -> bool:
    try:
        msgspec.json.decode(line, type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError):
        return False
    return True


def _lines(content: Content, reading: Reading) -> Iterator[Batch]:
    for line, data, problem in line_runs(content):
        if not problem and data.isspace():
            continue
        ends = line_ends(data)
        starts = np.concatenate([[0], ends[:-1] + 1])
        view = np.frombuffer(data, np.uint8)
        braced = (view[starts] == ord("{")) & (view[ends - 1 - (view[ends - 1] == 13)] == ord("}"))
        kept = np.arange(len(ends)) if problem or braced.all() else filled_lines(data, ends)
        spans = starts[kept], ends[kept]
        made = JsonBatch(kept + line, data, spans, content.encoding, reading, braced[kept].all())
        if problem:
            made.refuse(0, problem)
        yield made


def _array(content: Content, reading: Reading) -> Iterator[Batch]:
    """Items that share a line are numbered on from it, so that each can be traced and removed."""
    last = 0
    for rows in array_rows(content):
        raw = [data if len(data) <= limits.ROW_BYTES else data[:SHOWN_BYTES] for _, data in rows]
        bounds = lists.bounds_of(np.array([len(each) + 1 for each in raw]))
        steps, spans = np.arange(len(rows) + 1), (bounds[:-1], bounds[1:] - 1)
        lines = np.array([last, *(line for line, _ in rows)])
        lines = (np.maximum.accumulate(lines - steps) + steps)[1:]
        last = int(lines[-1])
        braced = all(each.startswith(b"{") and each.endswith(b"}") for each in raw)
        made = JsonBatch(lines, b"\n".join(raw), spans, content.encoding, reading, braced)
        for row, (_, data) in enumerate(rows):
            if len(data) > limits.ROW_BYTES:
                made.refuse(row, too_long("row"))
        yield made
