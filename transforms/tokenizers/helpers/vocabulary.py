"""A word vocabulary: counting it, and its file."""

import json
import re
from collections.abc import Collection, Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.schemas import limits, lists
from corpusmill.schemas.errors import DataError
from corpusmill.transforms.tokenizers.helpers.request import lines_of

_COUNTS = pa.schema({"word": pa.large_string(), "count": pa.int64()})
_NO_COUNTS = pa.Table.from_batches([], _COUNTS)
# A word that a plain line could not hold is written as a backslash and a JSON string.
_ESCAPED = re.compile(r'\\("(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-f]{4})*")')
_AWKWARD = re.compile(r'^$|^\\"|^\s|\s$|[\x00-\x1f\x85\u2028\u2029\ufeff]')


def count_words(columns: Sequence[pa.LargeListArray]) -> pa.Table:
    if not columns:
        return _NO_COUNTS
    words = pa.concat_arrays([lists.whole(column).flatten() for column in columns])
    if len(columns) > 1:
        sizes = np.stack([lists.lengths(column) for column in columns])
        starts = lists.bounds_of(sizes.ravel())[:-1].reshape(sizes.shape)
        words = words.take(lists.from_numpy(lists.spans(starts.T.ravel(), sizes.T.ravel())))
    return pa.Table.from_arrays(pc.value_counts(words).flatten(), schema=_COUNTS)


def ranked_words(counts: Iterable[pa.Table], min_count: int, most: int | None) -> list[str]:
    """By falling count, ties by first appearance."""
    total, waiting, size = _NO_COUNTS, [], 0
    for table in counts:
        waiting.append(table)
        size += len(table)
        # Merging only once as much is waiting as is merged keeps the whole cost linear.
        if size > max(len(total), 1 << 19):
            total, waiting, size = _merge([total, *waiting]), [], 0
    total = _merge([total, *waiting])
    times = lists.to_numpy(total["count"])
    order = np.argsort(-times, kind="stable")[: np.count_nonzero(times >= min_count)]
    return total["word"].take(lists.from_numpy(order[:most])).to_pylist()


def _merge(tables: list[pa.Table]) -> pa.Table:
    table = pa.concat_tables(tables)
    words = lists.whole(table["word"]).dictionary_encode()
    if len(words.dictionary) > limits.DISTINCT_WORDS:
        raise DataError(
            f"the input has more than {limits.DISTINCT_WORDS:,} distinct words",
            "Give a vocabulary with --vocab, or use a subword tokenizer.",
        )
    sums = np.zeros(len(words.dictionary), np.int64)
    np.add.at(sums, lists.to_numpy(words.indices), lists.to_numpy(table["count"]))
    return pa.Table.from_arrays([words.dictionary, lists.from_numpy(sums)], schema=_COUNTS)


def write_entries(entries: Sequence[str], reserved: Collection[int]) -> bytes:
    """A word that spells one of the reserved entries is escaped too, so that no line repeats."""
    taken = {entries[number] for number in reserved}
    lines = (
        "\\" + json.dumps(entry)
        if (not entry.isalnum() and _AWKWARD.search(entry))
        or (entry in taken and number not in reserved)
        else entry
        for number, entry in enumerate(entries)
    )
    return "\n".join([*lines, ""]).encode()


def read_entries(text: str) -> list[str]:
    return [unescape(line) for line in lines_of(text)] if '\\"' in text else lines_of(text)


def unescape(line: str) -> str:
    found = _ESCAPED.fullmatch(line)
    return json.loads(found[1]) if found else line
