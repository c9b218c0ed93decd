"""A reader: FASTA files, as rows of `name` and `text`."""

import io
from collections.abc import Iterator
from itertools import islice

import numpy as np
import pyarrow as pa

from corpusmill.extend import Batch, Content, DataError, Reader, Reading, TableBatch


class Fasta(Reader):
    suffixes = (".fasta", ".fa")
    text = True

    def read(self, content: Content, reading: Reading) -> Iterator[Batch]:
        entries = _entries(io.TextIOWrapper(content, "utf-8"))
        while some := list(islice(entries, 1000)):
            lines, names, bases = zip(*some, strict=True)
            rows = pa.table({"name": names, "text": ["".join(each) for each in bases]})
            yield TableBatch(np.array(lines), rows, "typed")


def _entries(lines: Iterator[str]) -> Iterator[tuple[int, str, list[str]]]:
    entry: tuple[int, str, list[str]] | None = None
    for number, line in enumerate(map(str.strip, lines), start=1):
        if line.startswith(">"):
            yield from filter(None, [entry])
            entry = number, line[1:], []
        elif entry:
            entry[2].append(line)
        elif line:
            raise DataError("a sequence has no name", "Put a line >NAME above it.", line=number)
    yield from filter(None, [entry])
