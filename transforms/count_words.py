"""Counts the words of train, for a tokenizer's training."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
import xxhash

from corpusmill import storage
from corpusmill.schemas import limits, lists
from corpusmill.schemas.manifest import is_train
from corpusmill.transforms.engine import files
from corpusmill.transforms.engine.buckets import Parcels
from corpusmill.transforms.engine.chunks import Chunk, serialized
from corpusmill.transforms.engine.exchange import Exchange
from corpusmill.transforms.engine.plan import Plan
from corpusmill.transforms.engine.stage import Apply, Gather
from corpusmill.transforms.engine.tally import Tally
from corpusmill.transforms.engine.word_counts import RESULT, Counted, count_words

_SCHEMA = pa.schema([("word", pa.large_string()), ("count", pa.int64())])
_BYTES_A_BUCKET, _MOST_BUCKETS = 256 << 20, 1021
_MOST_TOLD = 1000  # counts past this are not told apart when words are pruned


class CountWords(beam.PTransform):
    """Chunks of texts in. It stages RESULT, which holds a `Counted`."""

    def __init__(self, pattern: str, plan: Plan) -> None:
        super().__init__()
        self._pattern, self._plan = pattern, plan

    def expand(self, chunks: beam.PCollection[Chunk]) -> Any:
        plan, work = self._plan, self._plan.work
        shared = chunks | beam.Reshuffle()
        buckets = shared | Apply(work, send_counts, self._pattern, plan) | Exchange(plan)
        totals = buckets | Apply(work, add_up_counts, plan)
        return (chunks, totals) | Gather() | Apply(work, settle_counts, plan)


def send_counts(chunk: Chunk, pattern: str, plan: Plan) -> Iterator[Parcels]:
    texts = [lists.whole(table["text"]) for split, table in chunk.tables() if is_train(split)]
    words = count_words(pa.concat_arrays(texts), pattern) if texts else Counter()
    table = pa.table([list(words), list(words.values())], _SCHEMA)
    count = min(2 + plan.size // _BYTES_A_BUCKET, _MOST_BUCKETS)
    homes = np.fromiter((xxhash.xxh32_intdigest(word.encode()) for word in words), np.int64) % count
    order, bounds = np.argsort(homes), lists.bounds_of(np.bincount(homes, minlength=count))
    parts = (table.take(order[bounds[n] : bounds[n + 1]]) for n in range(count))
    yield [(str(n), serialized(part).to_pybytes()) for n, part in enumerate(parts)]


def _totals(tables: list[pa.Table]) -> pa.Table:
    summed = pa.concat_tables(tables).group_by("word", use_threads=False)
    return summed.aggregate([("count", "sum")]).rename_columns(_SCHEMA.names)


def add_up_counts(bucket: tuple[str, Iterable[bytes]], plan: Plan) -> Iterator[tuple[str, Any]]:
    """Gives the file of the totals, and how many words have each count."""
    held = [_SCHEMA.empty_table()]
    for parcel in bucket[1]:
        held.append(pa.ipc.open_stream(parcel).read_all())
        if sum(map(len, held[1:])) > max(len(held[0]), 1 << 20):
            held = [_totals(held)]
    totals, path = _totals(held), plan.path("words", f"{plan.launch}-{bucket[0]}")
    storage.write_bytes(path, serialized(totals).to_pybytes())
    counts = lists.to_numpy(totals["count"]).clip(max=_MOST_TOLD)
    yield path, np.bincount(counts, minlength=_MOST_TOLD + 1)


def settle_counts(gathered: list[Any], plan: Plan) -> Iterator[None]:
    (tally := Tally()).add_chunks([each for each in gathered if isinstance(each, Chunk)], plan)
    paths, spreads = zip(*(each for each in gathered if isinstance(each, tuple)), strict=True)
    at_least = np.cumsum(np.sum(spreads, axis=0)[::-1])[::-1]
    least = min(int(np.count_nonzero(at_least > limits.TRAINING_WORDS)), _MOST_TOLD)
    kept = int(at_least[least])
    found = Counted(tally.counts, sorted(paths), least, kept, int(at_least[0]) - kept)
    files.save(plan.path(RESULT), found)
    yield None
