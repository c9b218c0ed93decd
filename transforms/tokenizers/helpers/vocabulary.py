"""A word vocabulary: counting it, and its file."""

import json
import os
import re
import tempfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.schemas import limits, lists
from corpusmill.schemas.errors import DataError
from corpusmill.schemas.strings import buffers
from corpusmill.transforms.tokenizers.helpers.request import lines_of

_COUNTS = pa.schema({"word": pa.large_string(), "count": pa.int64()})
_NO_COUNTS = pa.Table.from_batches([], _COUNTS)
_TOTALS = _COUNTS.append(pa.field("first", pa.int64()))
_RUN_WORDS = 1 << 19
_BUCKETS = 31
_SCATTERED = (np.arange(256) ** 5 % 65521).astype(np.uint16)  # summed over its bytes: a word's hash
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
    """By falling count, ties by first appearance. `counts` may be the tables of `total_words`."""
    leading = list(islice(counts := iter(counts), 1))
    totalled, counts = any("first" in each.column_names for each in leading), chain(leading, counts)
    ranked, distinct = _NO_COUNTS.append_column("first", _NO_COUNTS["count"]), 0
    for table in counts if totalled else _by_bucket(_runs(counts)):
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


def divide_words(counts: Iterable[pa.Table], place: int, buckets: int) -> list[tuple[str, bytes]]:
    """Parcels by bucket. `place` is that of these counts among all, in input order."""
    runs = _runs(counts, place << 32)
    return [(str(n), bytes(data)) for run in runs for n, data in _divided(run, buckets)]


def total_words(parcels: Iterable[bytes]) -> pa.Table:
    """Each word's count and first appearance, from all the parcels of a bucket."""
    total: list[pa.Table] = []
    waiting = 0
    for data in parcels:
        total.append(pa.Table.from_batches([pa.ipc.read_record_batch(pa.py_buffer(data), _TOTALS)]))
        if (waiting := waiting + len(total[-1]) + 100) > max(2 * len(total[0]), _RUN_WORDS):
            total, waiting = [_summed(total)], 0
    return _summed(total)


def _runs(counts: Iterable[pa.Table], start: int = 0) -> Iterator[pa.Table]:
    """The counts, summed a few at a time. `first` orders the words by first appearance."""
    waiting, seen = [], start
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
        for run in runs:
            for bucket, data in _divided(run, _BUCKETS):
                places[bucket].append((file.tell(), file.write(data)))
        file.flush()
        for own in filter(None, places):
            yield total_words(os.pread(file.fileno(), size, start) for start, size in own)


def _divided(run: pa.Table, count: int) -> Iterator[tuple[int, pa.Buffer]]:
    data, bounds = buffers(lists.whole(run["word"]))
    buckets = np.diff(lists.bounds_of(_SCATTERED[data])[bounds]) % count
    order = np.argsort(buckets, kind="stable")
    distinct, starts = np.unique(buckets[order], return_index=True)
    for bucket, rows in zip(distinct.tolist(), np.split(order, starts[1:]), strict=False):
        [batch] = run.take(lists.from_numpy(rows)).combine_chunks().to_batches()
        yield bucket, batch.serialize()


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
