"""--dedup-lines WORDS: removes each later copy of a line, across all rows and builds.

Lines are compared by a 64-bit hash. Each chunk settles its own copies, and sends one of each line
to its bucket, so a line that is in every row costs a bucket one entry for each chunk.
The dataset keeps an _ENTRY for each line that stayed.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash

from corpusmill import storage
from corpusmill.schemas import lists
from corpusmill.schemas.errors import UsageError
from corpusmill.schemas.funnel import REPEATED_LINES
from corpusmill.transforms.engine.buckets import Parcels, count_buckets, grouped
from corpusmill.transforms.engine.chunks import Chunk
from corpusmill.transforms.engine.plan import Plan
from corpusmill.transforms.engine.step import CorpusStep, Drops
from corpusmill.transforms.readers.batch import Batch
from corpusmill.transforms.recipes.kit import Kit
from corpusmill.transforms.recipes.recipe import Recipe
from corpusmill.transforms.steps.dedup import job_rows
from corpusmill.transforms.steps.helpers.editing import RowTexts
from corpusmill.transforms.steps.helpers.ranks import NEW, ROW, TRAINED, ranks_of
from corpusmill.transforms.steps.helpers.text_step import TextStep
from corpusmill.transforms.steps.helpers.words import spaced

_ENTRY = np.dtype([("key", "<u8"), ("rank", "<i8"), ("line", "<i4")])
_OWN = "own/"  # the key of the copies that a chunk found within itself
_LINES_A_ROW = 20  # a guess, by which the buckets are counted


class DedupLines(TextStep, CorpusStep):
    metavar = "WORDS"
    reason = REPEATED_LINES
    edits = True
    effort = 3
    libraries = ("icu4py",)

    def __init__(self, name: str, argument: str, recipe: Recipe) -> None:
        super().__init__(name, argument, recipe)
        if not (argument.isdecimal() and 0 < int(argument) < 1000):
            fix = "Give the fewest words of a line that counts, such as 5."
            raise UsageError(f"--dedup-lines cannot be {argument!r}", fix)
        self._words = int(argument)

    def annotate(self, batch: Batch, kit: Kit) -> pa.Array:
        """A key for each line of a row's texts, and 0 for one that is too short."""
        found = RowTexts(batch, self.recipe)
        words = max(self._words, 1 + found.nested)  # there, one word may be a tag or a name
        keys = [
            xxhash.xxh3_64_intdigest(line.encode(errors="replace"))
            if len(line.split(None, words)) >= words or len(spaced(line).split()) >= words
            else 0
            for text in found.texts
            for line in map(str.strip, text.lower().split("\n"))
        ]
        lines = [text.count("\n") + 1 for text in found.texts]
        sizes = np.bincount(found.rows, lines, len(batch)).astype(np.int64)
        return lists.from_lengths(np.array(keys, np.uint64), sizes)

    def drops(self, chunks: Any, plan: Plan) -> Any:
        import apache_beam as beam

        from corpusmill.transforms.engine.exchange import Exchange
        from corpusmill.transforms.engine.stage import Apply

        keys = chunks | Apply(plan.work, send_lines, self, plan)
        if stored := plan.state(self.folder):
            rows = beam.pvalue.AsSingleton(chunks | Apply(plan.work, job_rows))
            files = chunks.pipeline | beam.Create(stored)
            keys = keys, files | Apply(plan.work, send_earlier_lines, plan, rows)
        return keys | "By line" >> Exchange(plan) | Apply(plan.work, find_copies, self, plan)

    def edit(self, batch: Batch, parts: list[list[int]]) -> Batch:
        found, first, before = RowTexts(batch, self.recipe), 0, -1
        texts = list(found.texts)
        for at, row in enumerate(found.rows.tolist()):
            if parts[row]:
                first, before = first * (row == before), row
                lines, gone = texts[at].split("\n"), set(parts[row])
                left = [line for number, line in enumerate(lines, first) if number not in gone]
                first += len(lines)
                if len(left) < len(lines):
                    texts[at] = "\n".join(left)
                    if not texts[at].strip():
                        batch.dropped[row] = self.reason
        batch.counts.note("repeated lines removed", sum(map(len, parts)))
        return found.replaced(texts)


def send_lines(chunk: Chunk, step: DedupLines, plan: Plan) -> Iterator[Parcels]:
    found = [np.empty(0, _ENTRY)]
    for split, rows, keys in step.annotations(chunk):
        sizes = lists.lengths(keys)
        ranks = np.repeat(ranks_of(split, rows, plan), sizes)
        columns = lists.values(keys), ranks, lists.spans(np.zeros_like(sizes), sizes)
        lines = np.rec.fromarrays(columns, _ENTRY)
        found.append(lines[lines["key"] != 0])
    entries, first = _sorted(np.concatenate(found))
    own = f"{_OWN}{chunk.number}", entries[~first].tobytes()
    yield [*_by_bucket(entries[first], plan.first_row + chunk.job_rows), own]


def send_earlier_lines(path: str, plan: Plan, rows: int) -> Iterator[Parcels]:
    entries = np.frombuffer(storage.read_bytes(path), _ENTRY)
    yield _by_bucket(entries[~plan.is_replaced(entries["rank"] & ROW)], plan.first_row + rows)


def find_copies(
    bucket: tuple[str, Iterable[bytes]], step: DedupLines, plan: Plan
) -> Iterator[Drops]:
    entries = np.frombuffer(b"".join(bucket[1]), _ENTRY)
    if not bucket[0].startswith(_OWN):
        entries, first = _sorted(entries)
        if len(kept := entries[first & (entries["rank"] >= NEW)]):
            kept["rank"] &= ~NEW
            plan.keep_state(step.folder, kept.tobytes())
        entries = entries[~first & (entries["rank"] >= NEW)]
    yield Drops(entries["rank"] & ROW, parts=entries["line"])


def _sorted(entries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The entries in order, and which stay: of each line a held-out copy, or else the earliest."""
    ranks = entries["rank"]
    entries = entries[np.lexsort([entries["line"], ranks, ranks & TRAINED, entries["key"]])]
    return entries, np.append(True, np.diff(entries["key"]) != 0)[: len(entries)]


def _by_bucket(entries: np.ndarray, rows: int) -> Parcels:
    return grouped(entries, entries["key"] % np.uint64(count_buckets(rows * _LINES_A_ROW)))
