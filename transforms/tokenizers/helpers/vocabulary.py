"""A word vocabulary: counting it, and its file."""

import json
import re
import tempfile
from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.schemas import limits, lists
from corpusmill.schemas.errors import DataError
from corpusmill.schemas.strings import buffers
from corpusmill.transforms.tokenizers.helpers.request import lines_of

_COUNTS = pa.schema({"word": pa.large_string(), "count": pa.int64()})
_NO_COUNTS = pa.Table.from_batches([], _COUNTS)
_RUN_WORDS = 1 << 19
_BUCKETS = 31  # by the sum of a word's bytes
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
    ranked, distinct = _NO_COUNTS.append_column("first", _NO_COUNTS["count"]), 0
    for table in _by_bucket(_runs(counts)):
        if (distinct := distinct + len(table)) > limits.DISTINCT_WORDS:
            raise DataError(
                f"the input has more than {limits.DISTINCT_WORDS:,} distinct words",
                "Give a vocabulary with --vocab, or use a subword tokenizer.",
            )
        frequent = table.filter(lists.mask(lists.to_numpy(table["count"]) >= min_count))
        ranked = pa.concat_tables([ranked, frequent])
        ranked = _best(ranked, most) if most is not None else ranked
    return _best(ranked, most)["word"].to_pylist()


def _best(table: pa.Table, most: int | None) -> pa.Table:
    order = np.lexsort((lists.to_numpy(table["first"]), -lists.to_numpy(table["count"])))
    return table.take(lists.from_numpy(order[:most]))


def _runs(counts: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """The counts, summed a few at a time. `first` orders the words by first appearance."""
    waiting, seen, start = [], 0, 0
    for table in counts:
        waiting.append(table.append_column("first", lists.from_numpy(seen + np.arange(len(table)))))
        seen += len(table)
        if seen - start > _RUN_WORDS:
            yield _summed(waiting)
            waiting, start = [], seen
    if waiting:
        yield _summed(waiting)


def _by_bucket(runs: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Each word's total, a bucket of words at a time. The runs wait in a temporary file."""
    with tempfile.TemporaryFile() as file:
        places: list[list[tuple[int, int]]] = [[] for _ in range(_BUCKETS)]
        schema = None
        for run in runs:
            buckets, schema = _buckets(lists.whole(run["word"])), run.schema
            for bucket in np.unique(buckets).tolist():
                [batch] = run.filter(lists.mask(buckets == bucket)).combine_chunks().to_batches()
                places[bucket].append((file.tell(), file.write(batch.serialize())))
        for own in filter(None, places):
            total: list[pa.Table] = []
            for start, size in own:
                file.seek(start)
                batch = pa.ipc.read_record_batch(pa.py_buffer(file.read(size)), schema)
                total.append(pa.Table.from_batches([batch]))
                if sum(map(len, total[1:])) > max(len(total[0]), _RUN_WORDS):
                    total = [_summed(total)]
            yield _summed(total)


def _buckets(words: pa.Array) -> np.ndarray:
    data, bounds = buffers(words)
    return np.diff(lists.bounds_of(data)[bounds]) % _BUCKETS


def _summed(tables: list[pa.Table]) -> pa.Table:
    table = pa.concat_tables(tables)
    words = lists.whole(table["word"]).dictionary_encode()
    numbers, count = lists.to_numpy(words.indices), len(words.dictionary)
    sums, firsts = np.zeros(count, np.int64), np.full(count, np.iinfo(np.int64).max)
    np.add.at(sums, numbers, lists.to_numpy(table["count"]))
    np.minimum.at(firsts, numbers, lists.to_numpy(table["first"]))
    columns = [words.dictionary, *map(lists.from_numpy, (sums, firsts))]
    return pa.Table.from_arrays(columns, schema=table.schema)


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
