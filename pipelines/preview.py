"""--dry-run: the first rows of a few files, shaped in memory, and scaled up to the whole input."""

import io
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

import pyarrow as pa

from corpusmill import storage
from corpusmill.pipelines.job.options import Job
from corpusmill.pipelines.job.planning import (
    checked_kit,
    job_inputs,
    job_materials,
    plan_rows,
    try_first_rows,
)
from corpusmill.runners.launch import Launch
from corpusmill.schemas import lists, wire
from corpusmill.schemas.counts import PADDING, UNKNOWN, Counts, SourceCounts
from corpusmill.schemas.example.codec import encode_records
from corpusmill.schemas.funnel import EXAMPLES, Example, Examples
from corpusmill.schemas.manifest import TRAIN, Input
from corpusmill.schemas.payloads import Payloads
from corpusmill.schemas.schema import Schema
from corpusmill.schemas.tfrecord.framing import frame
from corpusmill.schemas.tfrecord.scanning import read_payloads
from corpusmill.transforms.engine.facts import Survey, settle_surveys
from corpusmill.transforms.engine.mixing.interleaving import check_alike
from corpusmill.transforms.engine.mixing.sampling import targets
from corpusmill.transforms.engine.origins import DETAIL, FATE, FILE, LINE, own_columns
from corpusmill.transforms.engine.plan import Plan
from corpusmill.transforms.engine.rows import prepare_rows
from corpusmill.transforms.engine.shaping import Shaper
from corpusmill.transforms.readers.batch import Batch, Source
from corpusmill.transforms.readers.opening import open_batches
from corpusmill.transforms.recipes.kit import Kit

_SAMPLE_BYTES, _MOST_FILES, _MOST_BATCHES = 4 << 20, 200, 4
_COUNTING_SECONDS = 1.0
_SHOWN = 3


@dataclass
class Preview:
    files: int
    input_bytes: int
    schema: Schema = field(init=False)
    kit: Kit = field(init=False)
    sampled_bytes: float = 0
    counts: Counts = field(default_factory=Counts)  # of the sample
    examples: Examples = field(default_factory=dict)  # of the rows that it dropped
    row_bytes: int = 0  # as they are staged
    record_bytes: int = 0
    train_tokens: int = 0  # of those written
    slots: int = 0  # the ids in the sample's records, padding included
    staged: pa.Schema | None = None  # of the rows
    first: Payloads | None = None
    notices: list[str] = field(default_factory=list)

    @property
    def scale(self) -> float:
        return self.input_bytes / self.sampled_bytes if self.sampled_bytes else 1

    @property
    def unknown_rate(self) -> float:
        return self.counts.notes.get(UNKNOWN, 0) / max(self.counts.tokens_written, 1)

    @property
    def padding_rate(self) -> float:
        return self.counts.notes.get(PADDING, 0) / max(self.slots, 1)


def preview(job: Job) -> Preview:
    """As for a new dataset. Rows that a corpus step would drop are left in."""
    Launch(job.beam).connect([name for _, name in job.split_inputs])
    notices: list[str] = []
    inputs = job_inputs(job, notices)
    plan = plan_rows(job, [each.split for each in inputs], inputs=inputs)
    kit = checked_kit(plan, job_materials(job))
    try_first_rows(inputs, plan, kit)
    found = sample_inputs(inputs, plan, kit)
    found.notices = notices
    return found


def sample_inputs(inputs: list[Input], plan: Plan, kit: Kit) -> Preview:
    recipe = plan.recipe
    found = Preview(len(inputs), sum(each.bytes for each in inputs))

    tables: dict[str, list[pa.Table]] = {}
    chosen = _spread(inputs)
    for file in chosen:
        for split, table in _sample(file, len(chosen), plan, kit, found):
            tables.setdefault(split, []).append(table)
            found.row_bytes += table.nbytes
            found.staged = own_columns(table).schema
    rows = ((split, own_columns(table)) for split, some in tables.items() for table in some)
    surveys = [Survey.of(table, split, recipe, kit) for split, table in rows]
    facts, assets = settle_surveys(surveys, recipe, kit)
    found.kit = kit = kit.knowing(facts, {**kit.assets, **assets})
    found.schema = recipe.record_schema(kit)
    ids = [feature.key for feature in found.schema.features if feature.tokens]
    for split, some in tables.items():
        shaper = Shaper.of_split(some, split, plan.seed, recipe, kit)
        for records in shaper.records(found.schema):
            framed = frame(encode_records(found.schema, records))
            found.record_bytes += len(wire.contents(framed))
            found.slots += sum(int(lists.lengths(records[key]).sum()) for key in ids)
            if found.first is None and len(framed):
                start = io.BytesIO(wire.contents(framed[:_SHOWN]))
                found.first = next(read_payloads(start, split, "none"))
        if (rejects := shaper.bad_rows()) and not plan.reading.skip:
            raise rejects[0].error()
        found.counts += shaper.block.counts
        found.train_tokens += shaper.block.counts.tokens_written * (split == TRAIN)
    return found


def preview_sources(job: Job) -> dict[str, tuple[Preview, SourceCounts]]:
    """Each source by itself, with an estimate of what the mixture takes of it."""
    found = {name: preview(source) for name, source in job.source_jobs.items()}
    check_alike({name: each.staged for name, each in found.items() if each.staged})
    held = {name: round(each.train_tokens * each.scale) for name, each in found.items()}
    wanted = targets(held, job.weights, job.tokens, job.epochs)
    estimates = {}
    for name, each in found.items():
        tokens = wanted.get(name, 0)
        epochs = tokens / (held[name] or 1)
        # The other splits are taken once.
        written = each.counts.tokens_written or 1
        times = each.scale * (1 + (epochs - 1) * each.train_tokens / written)
        records = round(each.counts.records * times)
        estimates[name] = each, SourceCounts(records=records, train_tokens=tokens, epochs=epochs)
    return estimates


def _spread(inputs: list[Input]) -> list[Input]:
    """All of a small input. Of a large one, the files that stand at even steps of its bytes."""
    total = sum(each.bytes for each in inputs)
    if total <= _SAMPLE_BYTES and len(inputs) <= _MOST_FILES:
        return inputs
    count = min(max(_SAMPLE_BYTES * len(inputs) // max(total, 1), _MOST_BATCHES), _MOST_FILES)
    chosen, passed = [], 0
    for each in inputs:
        if passed * count // max(total, 1) != (passed + each.bytes) * count // max(total, 1):
            chosen.append(each)
        passed += each.bytes
    return chosen or inputs[:1]


def _sample(
    file: Input, files: int, plan: Plan, kit: Kit, found: Preview
) -> Iterator[tuple[str, pa.Table]]:
    rows = taken = 0
    with open_batches(file, plan.reading_with(kit)) as (source, reader):
        small = found.input_bytes <= _SAMPLE_BYTES
        for batch in islice(reader, 2 * _MOST_BATCHES if small else _MOST_BATCHES // files or 1):
            prepared = prepare_rows(some := plan.sampled(batch), file.path, plan, kit)
            found.counts += prepared.counts
            if prepared.dropped is not None and plan.row_steps:
                _add_examples(found.examples, prepared.dropped, batch)
            rows, taken = rows + len(batch), taken + len(some)
            yield from ((split, table) for split, table in prepared.tables.items() if len(table))
        share = _share(rows, reader, source, _COUNTING_SECONDS / files) * taken / (rows or 1)
        found.sampled_bytes += share * file.bytes if rows else file.bytes


def _add_examples(found: Examples, dropped: pa.Table, batch: Batch) -> None:
    for row in dropped.to_pylist():
        if len(some := found.setdefault(row[FATE], [])) < EXAMPLES:
            text = batch.excerpts.get((row[FATE], row[LINE]))
            some.append(Example(row[FILE], row[LINE], row[DETAIL], text))


def _share(rows: int, rest: Iterator[Batch], source: Source, seconds: float) -> float:
    """What part of its file so many rows are. A reader reads ahead, so more rows are counted."""
    counted, deadline = rows, time.monotonic() + seconds
    for batch in rest:
        counted += len(batch)
        if time.monotonic() > deadline:
            if source.share_read:
                return rows / counted * source.share_read
            if storage.read_bytes(source.path, 0, 4) == b"PAR1":  # it is not read from the front
                from pyarrow.parquet import read_metadata

                return rows / read_metadata(source.stream).num_rows
            return rows / counted * source.stream.tell() / source.size
    return rows / counted if counted else 1
