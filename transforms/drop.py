"""Runs a corpus step: finds the rows to drop, and takes them out of their chunks."""

from collections.abc import Iterable, Iterator

import apache_beam as beam
import msgspec
import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from corpusmill.schemas import lists
from corpusmill.schemas.errors import DataError
from corpusmill.transforms.exchange import Exchange
from corpusmill.transforms.plan import Plan
from corpusmill.transforms.stage import Apply, Gather, Stage, report
from corpusmill.transforms.staging.chunks import Chunk, ChunkWriter
from corpusmill.transforms.staging.rows import (
    FILE,
    LINE,
    ROW,
    Prepared,
    dropped_table,
    origins_of,
    own_columns,
)
from corpusmill.transforms.steps.helpers.buckets import Parcels, grouped
from corpusmill.transforms.steps.step import CorpusStep, Drops

_CHUNK, _DROPS = b"C", b"D"
_DROP = np.dtype([("row", "<i8"), ("twin", "<i8"), ("leak", "?")])


class DropRows(beam.PTransform):
    """Chunks in; the same chunks out, without the rows that `step.drops` names."""

    def __init__(self, step: CorpusStep, plan: Plan) -> None:
        super().__init__(f"Drop {step.name}")
        self._step, self._plan = step, plan

    def expand(self, chunks: beam.PCollection[Chunk]) -> beam.PCollection[Chunk]:
        plan, work = self._plan, self._plan.work
        firsts = beam.pvalue.AsSingleton(chunks | Gather() | Apply(work, first_rows))
        drops = self._step.drops(chunks, plan) | Apply(work, address_drops, firsts)
        return (
            (chunks | Apply(work, address_chunk), drops)
            | "By chunk" >> Exchange(plan)
            | beam.ParDo(DropRowsFn(self._step, plan))
        )


def first_rows(chunks: Iterable[Chunk]) -> Iterator[np.ndarray]:
    yield np.sort([chunk.first_row for chunk in chunks])


def address_chunk(chunk: Chunk) -> Iterator[Parcels]:
    yield [(str(chunk.number), _CHUNK + msgspec.json.encode(chunk))]


def address_drops(drops: Drops, firsts: np.ndarray) -> Iterator[Parcels]:
    entries = np.empty(len(drops.rows), _DROP)
    entries["row"], entries["twin"] = drops.rows, -1 if drops.twins is None else drops.twins
    entries["leak"] = False if drops.leaks is None else drops.leaks
    homes = np.searchsorted(firsts, entries["row"], side="right") - 1
    yield [(key, _DROPS + data) for key, data in grouped(entries, homes)]


class DropRowsFn(Stage):
    def __init__(self, step: CorpusStep, plan: Plan) -> None:
        super().__init__(plan.work)
        self._step, self._plan = step, plan

    def run(self, group: tuple[str, Iterable[bytes]]) -> Iterator[Chunk]:
        parcels = list(group[1])
        summary = next(each[1:] for each in parcels if each[:1] == _CHUNK)
        chunk = msgspec.json.decode(summary, type=Chunk)
        drops = np.frombuffer(b"".join(each[1:] for each in parcels if each[:1] == _DROPS), _DROP)
        step, drops = self._step, np.sort(drops)
        found = Drops(drops["row"], drops["twin"], drops["leak"])
        yield without_rows(chunk, found, step.reason, step.name, self._plan)


def without_rows(chunk: Chunk, drops: Drops, reason: str, folder: str, plan: Plan) -> Chunk:
    """Stages the chunk again in that folder. `drops` has some of its rows, in order."""
    if not len(drops.rows):
        return chunk
    all_twins = np.full(len(drops.rows), -1) if drops.twins is None else drops.twins
    stored = replace(chunk, lines_before=0, first_row=0)  # as the file counts them
    writer = ChunkWriter(plan.recipe, plan.kit())
    writer.add(Prepared(rejects=stored.bad_rows(), counts=chunk.counts))
    for earlier in stored.dropped():
        writer.add(Prepared(dropped=earlier))
    for split, table in stored.tables():
        rows = lists.to_numpy(table[ROW]) + chunk.first_row
        goes = np.isin(rows, drops.rows)
        gone = table.filter(lists.mask(goes))
        origins = origins_of(gone)
        twins = all_twins[np.searchsorted(drops.rows, rows[goes])]
        left = Prepared({split: table.filter(lists.mask(~goes))})
        if len(gone):
            left.dropped = dropped_table(origins, [reason] * len(gone), [None] * len(gone), twins)
            tokens = plan.recipe.count_tokens(own_columns(gone)).sum()
            left.counts.drop(reason, rows=len(gone), tokens=tokens)
            if drops.leaks is not None and split not in dict(plan.holdouts):
                leaks = drops.leaks[np.searchsorted(drops.rows, rows[goes])]
                _refuse_leaks(gone.filter(lists.mask(leaks)), split, reason, chunk)
            report(left.counts)
        writer.add(left)
    new = writer.write(plan.path(folder, plan.launch), chunk.number)
    changed = ("path", "extents", "counts", "size", "checksum")
    return replace(chunk, **{name: getattr(new, name) for name in changed})


def _refuse_leaks(rows: pa.Table, split: str, reason: str, chunk: Chunk) -> None:
    """An evaluation set must not lose a row. A --holdout may, since it is drawn by chance."""
    if len(rows):
        raise DataError(
            f"this row of the split {split} is a {reason} of one that the dataset has in train",
            "Nothing was published. Add --overwrite, to build afresh without the copy in train.",
            file=rows[FILE][0].as_py(),
            line=rows[LINE][0].as_py() + chunk.lines_before,
        )
