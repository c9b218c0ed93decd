"""Runs the corpus steps, and the row steps that follow them, on staged rows."""

from collections.abc import Iterable, Iterator

import apache_beam as beam
import msgspec
import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from corpusmill.transforms.engine.buckets import Parcels, grouped
from corpusmill.transforms.engine.checkpoint import CheckpointedTransform
from corpusmill.transforms.engine.chunks import Chunk
from corpusmill.transforms.engine.exchange import Exchange
from corpusmill.transforms.engine.plan import Plan
from corpusmill.transforms.engine.prepared import Prepared
from corpusmill.transforms.engine.restaging import restaged, with_edits, without_rows
from corpusmill.transforms.engine.resuming import resume_rows
from corpusmill.transforms.engine.stage import Apply, Gather, Stage
from corpusmill.transforms.engine.step import CorpusStep, Drops

_CHUNK, _DROPS = b"C", b"D"
_DROP = np.dtype([("row", "<i8"), ("twin", "<i8"), ("leak", "?"), ("part", "<i4")])


class Curate(CheckpointedTransform):
    """Chunks in; chunks of tokenized rows out, without those that any step drops."""

    def expand(self, chunks: beam.PCollection[Chunk]) -> beam.PCollection[Chunk]:
        plan = self._plan
        stages: list[beam.PTransform] = []
        for number in range(plan.phases):
            stages += [Resume(number, plan)] if number else []
            stages += [DropRows(step, number, plan) for step in plan.phase(number).corpus_steps]
        for place, stage in enumerate(stages):
            if place:
                chunks |= f"Share {place}" >> beam.Reshuffle()
            [chunks] = self._checkpoint(chunks, chunks=chunks | stage)
        return chunks


class Resume(beam.PTransform):
    """Chunks of carried rows in; the same out, after the row steps of that phase."""

    def __init__(self, phase: int, plan: Plan) -> None:
        super().__init__(f"Phase {phase}")
        self._phase, self._plan = phase, plan

    def expand(self, chunks: beam.PCollection[Chunk]) -> beam.PCollection[Chunk]:
        return chunks | Apply(self._plan.work, resume_chunk, self._phase, self._plan)


def resume_chunk(chunk: Chunk, phase: int, plan: Plan) -> Iterator[Chunk]:
    plan = plan.of(chunk.source).phase(phase)

    def resume(split: str, table: pa.Table) -> Prepared:
        prepared = resume_rows(table, split, plan, plan.kit())
        for reject in () if plan.reading.skip else prepared.rejects:
            raise replace(reject, line=reject.line + chunk.lines_before).error()
        return prepared

    yield restaged(chunk, resume, f"phase-{phase}", plan)


class DropRows(beam.PTransform):
    """Chunks in; the same chunks out, without the rows that `step.drops` names."""

    def __init__(self, step: CorpusStep, phase: int, plan: Plan) -> None:
        super().__init__(f"Drop {step.name}")
        self._step, self._phase, self._plan = step, phase, plan

    def expand(self, chunks: beam.PCollection[Chunk]) -> beam.PCollection[Chunk]:
        plan, work = self._plan, self._plan.work
        firsts = beam.pvalue.AsSingleton(chunks | Gather() | Apply(work, first_rows))
        drops = self._step.drops(chunks, plan) | Apply(work, address_drops, firsts)
        return (
            (chunks | Apply(work, address_chunk), drops)
            | "By chunk" >> Exchange(plan)
            | beam.ParDo(DropRowsFn(self._step, plan.phase(self._phase)))
        )


def first_rows(chunks: Iterable[Chunk]) -> Iterator[np.ndarray]:
    yield np.sort([chunk.first_row for chunk in chunks])


def address_chunk(chunk: Chunk) -> Iterator[Parcels]:
    yield [(str(chunk.number), _CHUNK + msgspec.json.encode(chunk))]


def address_drops(drops: Drops, firsts: np.ndarray) -> Iterator[Parcels]:
    entries = np.empty(len(drops.rows), _DROP)
    entries["row"], entries["twin"] = drops.rows, -1 if drops.twins is None else drops.twins
    entries["leak"] = False if drops.leaks is None else drops.leaks
    entries["part"] = 0 if drops.parts is None else drops.parts
    homes = np.searchsorted(firsts, entries["row"], side="right") - 1
    yield [(key, _DROPS + data) for key, data in grouped(entries, homes)]


class DropRowsFn(Stage):
    """Stages one chunk again, with a corpus step's drops or edits applied."""

    def __init__(self, step: CorpusStep, plan: Plan) -> None:
        super().__init__(plan.work)
        self._step, self._plan = step, plan

    def run(self, group: tuple[str, Iterable[bytes]]) -> Iterator[Chunk]:
        parcels = list(group[1])
        summary = next(each[1:] for each in parcels if each[:1] == _CHUNK)
        chunk = msgspec.json.decode(summary, type=Chunk)
        drops = np.frombuffer(b"".join(each[1:] for each in parcels if each[:1] == _DROPS), _DROP)
        step, drops = self._step, np.sort(drops)
        found = Drops(drops["row"], drops["twin"], drops["leak"], drops["part"])
        if step.edits:
            yield with_edits(chunk, found, step.name, self._plan)
        else:
            yield without_rows(chunk, found, step.reason, step.name, self._plan)
