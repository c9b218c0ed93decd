"""lm --ids and --mask: rows that are tokenized already."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from corpusmill.transforms.readers.batch import Batch, Problem
from corpusmill.transforms.readers.helpers import columns
from corpusmill.transforms.recipes.helpers.sequences import Sequences


def read_tokenized(batch: Batch, ids: str, mask: str | None, vocabulary: int) -> Sequences:
    """A null is an empty list. A bad row is rejected, and gets one too."""
    rows = batch.objects()
    fix = "Give --tokenizer the one that made the ids."
    found = [_read(batch, rows, ids, vocabulary, fix)]
    if mask:
        found.append(_read(batch, rows, mask, 2, "Give 1 on the tokens to train on, else 0."))
        for row, (numbers, flags) in enumerate(zip(*found, strict=True)):
            if len(numbers) != len(flags):
                what = f"{ids!r} has a length of {len(numbers):,}, and {mask!r} of {len(flags):,}"
                batch.reject(row, what, "Give a 0 or a 1 for each id.")
                found[0][row] = found[1][row] = []
    sizes = np.fromiter(map(len, found[0]), np.int64, len(rows))
    values, *flags = (np.fromiter(chain.from_iterable(x), np.uint32, sizes.sum()) for x in found)
    return Sequences(
        np.arange(len(rows)), sizes, values, flags[0].astype(np.uint8) if mask else None
    )


def unframed(found: Sequences, opening: Sequence[int], eos: int) -> tuple[Sequences, np.ndarray]:
    """Without the special ids; and the mask of each list's last id as it came."""
    last = np.append(found.ids == eos if found.mask is None else found.mask, 0)
    return found.unframed(opening, [eos]), (found.sizes > 0) & (last[found.bounds[1:] - 1] > 0)


def _read(batch: Batch, rows: list[Any], column: str, below: int, fix: str) -> list[list[int]]:
    found = []
    for row, fields in enumerate(rows):
        value = columns.dig(fields, column)
        problem = None
        if value is columns.ABSENT:
            problem = columns.missing(column, list(fields))
        elif value is not None and not _is_integers(value):
            what = f"{column!r} is not a list of integers"
            problem = Problem(what, "Give lists such as [5, 17], in JSON or Parquet.")
        elif value and not 0 <= min(value) <= max(value) < below:
            wrong = min(value) if min(value) < 0 else max(value)
            problem = Problem(f"{column!r} holds {wrong}, outside 0 to {below - 1:,}", fix)
        if problem:
            batch.reject(row, problem.what, problem.fix)
        found.append([] if problem or value is None else value)
    return found


def _is_integers(value: Any) -> bool:
    return isinstance(value, list) and set(map(type, value)) <= {int, bool}
