"""Two files whose lines pair up, as the columns "inputs" and "targets"."""

from collections.abc import Iterator
from itertools import chain, zip_longest

import numpy as np
import pyarrow as pa

from corpusmill.schemas.errors import DataError
from corpusmill.schemas.wording import plural
from corpusmill.transforms.readers import batch
from corpusmill.transforms.readers.batch import Batch, Problem, Reading, Source
from corpusmill.transforms.readers.helpers.content import Content, naming
from corpusmill.transforms.readers.helpers.encoding import as_text, undecodable
from corpusmill.transforms.readers.helpers.runs import line_runs, with_lf
from corpusmill.transforms.readers.helpers.table_batch import TableBatch

_Line = str | tuple[str, Problem]


def read_aligned(first: Source, second: Source, reading: Reading) -> Iterator[Batch]:
    sides = [chain.from_iterable(_lines(each, reading)) for each in (first, second)]
    pairs: list[tuple[_Line, _Line]] = []
    done = size = 0
    for left, right in zip_longest(*sides):
        if left is None or right is None:
            _check_rest(left, right, sides, done + len(pairs), (first.path, second.path))
            break
        pairs.append((left, right))
        size += len(left) + len(right) + 2
        if size >= batch.BATCH_BYTES:
            yield _batch(pairs, done)
            pairs, done, size = [], done + len(pairs), 0
    if pairs:
        yield _batch(pairs, done)


def _check_rest(
    left: _Line | None,
    right: _Line | None,
    sides: "list[chain[_Line]]",
    paired: int,
    paths: tuple[str, str],
) -> None:
    """Only blank lines may follow the last pair."""
    longer = int(left is None)
    counts, blank = [paired, paired], True
    for line in chain([right if longer else left], sides[longer]):
        counts[longer] += 1
        blank = blank and isinstance(line, str) and not line.strip()
    if not blank:
        raise DataError(
            f"it has {plural(counts[0], 'line')}, and {paths[1]} has {counts[1]:,}",
            "Aligned files must have the same number of lines.",
        )


def _lines(source: Source, reading: Reading) -> Iterator[list[_Line]]:
    with naming(source.path):
        content = as_text(Content.of(source), reading.encoding)
        for _, data, problem in line_runs(content):
            data = with_lf(data)[:-1]
            if problem:
                yield [_bad(data, problem, source)]
                continue
            try:
                yield [*data.decode().split("\n")]
            except UnicodeDecodeError:
                yield list(_one_by_one(data, content))


def _one_by_one(data: bytes, content: Content) -> Iterator[_Line]:
    guess = True
    for line in data.split(b"\n"):
        try:
            yield line.decode()
        except UnicodeDecodeError as error:
            yield _bad(line, undecodable(error, content.encoding, guess=guess), content.source)
            guess = False


def _bad(data: bytes, problem: Problem, source: Source) -> _Line:
    shown = data.decode(errors="backslashreplace")
    return shown, Problem(f"{problem.what}, in {source.path}", problem.fix)


def _batch(pairs: list[tuple[_Line, _Line]], done: int) -> Batch:
    def show(row: int) -> str:
        return "\t".join(side if isinstance(side, str) else side[0] for side in pairs[row])

    columns, problems = {}, []
    for name, lines in zip(("inputs", "targets"), zip(*pairs, strict=True), strict=True):
        texts = [line or None if isinstance(line, str) else None for line in lines]
        columns[name] = pa.array(texts, pa.large_string())
        problems += [(row, line[1]) for row, line in enumerate(lines) if not isinstance(line, str)]
    made = TableBatch(np.arange(len(pairs)) + done + 1, pa.table(columns), "strings", show)
    for row, problem in problems:
        made.reject(row, problem.what, problem.fix)
    return made
