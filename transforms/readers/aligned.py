"""Two files whose lines pair up, as the columns "inputs" and "targets"."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
import pyarrow as pa

from corpusmill.schemas.errors import DataError
from corpusmill.schemas.wording import plural
from corpusmill.transforms.readers.batch import Batch, Problem, Reading, Source
from corpusmill.transforms.readers.helpers.content import Content, naming
from corpusmill.transforms.readers.helpers.encoding import as_text, undecodable
from corpusmill.transforms.readers.helpers.runs import line_runs, with_lf
from corpusmill.transforms.readers.helpers.table_batch import TableBatch

_Lines = list[str | tuple[str, Problem]]  # a bad line comes with its problem


def read_aligned(first: Source, second: Source, reading: Reading) -> Iterator[Batch]:
    lefts, rights = _lines(first, reading), _lines(second, reading)
    left, right, done = next(lefts, []), next(rights, []), 0
    while count := min(len(left), len(right)):
        yield _batch(left[:count], right[:count], done)
        left, right = left[count:] or next(lefts, []), right[count:] or next(rights, [])
        done += count
    # Only blank lines may follow the last pair.
    counts, blank = [done, done], True
    for rest in chain([left], lefts) if left else chain([right], rights):
        counts[not left] += len(rest)
        blank = blank and all(isinstance(line, str) and not line.strip() for line in set(rest))
    if not blank:
        raise DataError(
            f"it has {plural(counts[0], 'line')}, and {second.path} has {counts[1]:,}",
            "Aligned files must have the same number of lines.",
        )


def _lines(source: Source, reading: Reading) -> Iterator[_Lines]:
    with naming(source.path):
        content = as_text(Content.of(source), reading.encoding)
        for _, data, problem in line_runs(content):
            data = with_lf(data)[:-1]
            try:
                yield [_bad(data, problem, source)] if problem else [*data.decode().split("\n")]
            except UnicodeDecodeError:
                yield _one_by_one(data, content)


def _one_by_one(data: bytes, content: Content) -> _Lines:
    lines: _Lines = []
    guess = True
    for line in data.split(b"\n"):
        try:
            lines.append(line.decode())
        except UnicodeDecodeError as error:
            problem, guess = undecodable(error, content.encoding, guess=guess), False
            lines.append(_bad(line, problem, content.source))
    return lines


def _bad(data: bytes, problem: Problem, source: Source) -> tuple[str, Problem]:
    shown = data.decode(errors="backslashreplace")
    return shown, Problem(f"{problem.what}, in {source.path}", problem.fix)


def _batch(left: _Lines, right: _Lines, done: int) -> Batch:
    def show(row: int) -> str:
        return "\t".join(x if isinstance(x, str) else x[0] for x in (left[row], right[row]))

    columns = {
        name: pa.array([x or None if isinstance(x, str) else None for x in side], pa.large_string())
        for name, side in (("inputs", left), ("targets", right))
    }
    made = TableBatch(np.arange(len(left)) + done + 1, pa.table(columns), "strings", show)
    for side in right, left:
        made.problems |= {row: x[1] for row, x in enumerate(side) if not isinstance(x, str)}
    return made
