"""The steps as PTransforms for a pipeline of your own.

Beam keeps no order among elements, so these promise no order of records, and no fixed bytes.
"""

import io
import os
import uuid
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.transforms.window import GlobalWindows

from corpusmill import storage
from corpusmill.schemas.errors import DataError, UsageError
from corpusmill.schemas.example.codec import encode_records
from corpusmill.schemas.manifest import TRAIN
from corpusmill.storage import credentials
from corpusmill.transforms import readers
from corpusmill.transforms.engine.facts import Survey, needs_vocabulary, settle_surveys
from corpusmill.transforms.engine.materials import fetch_materials
from corpusmill.transforms.engine.origins import own_columns
from corpusmill.transforms.engine.parts import Part, divide_inputs
from corpusmill.transforms.engine.plan import PART_SIZE, Plan
from corpusmill.transforms.engine.rows import prepare_rows
from corpusmill.transforms.engine.shaping import Shaper
from corpusmill.transforms.engine.stage import report
from corpusmill.transforms.inputs import list_inputs
from corpusmill.transforms.inputs.named_splits import MixedNamesError
from corpusmill.transforms.readers.batch import BATCH_BYTES, Reading, Source
from corpusmill.transforms.readers.derived import to_json
from corpusmill.transforms.readers.helpers.columns import fold, wanted
from corpusmill.transforms.readers.opening import open_batches
from corpusmill.transforms.recipes import recipe_class
from corpusmill.transforms.recipes.kit import Kit

ROWS = "the pipeline's rows"
_kits: dict[str, Kit] = {}  # so that a process loads a tokenizer once


class Layout:
    """A recipe with its options: Layout("lm", tokenizer="bytes", length=64).

    The tokenizer is fetched now, and its files travel with the pipeline. `assets` is a folder
    for the vocabulary and the labels that the rows give, without which their ids mean nothing.
    """

    def __init__(
        self, recipe: str, *, assets: str | os.PathLike[str] | None = None, **options: Any
    ) -> None:
        chosen = recipe_class(recipe, keeping="keep" in options).checked(options)
        reading = reading_of_rows(chosen.reading(Reading()))
        self._plan = Plan(chosen, replace(reading, skip=True))  # so that we word the errors
        self._materials = fetch_materials(self._plan.recipe, None)
        self._folder = assets and storage.absolute(os.fspath(assets))
        self._name = uuid.uuid4().hex
        self._plan.recipe.check(self._kit())
        if needs_vocabulary(self._kit()) and not assets:
            raise UsageError("the vocabulary would be lost", "Give assets= a folder, or vocab=.")

    def _kit(self) -> Kit:
        if self._name not in _kits:
            _kits[self._name] = Kit(self._materials.spec, self._materials.assets, {}, (TRAIN,))
        return _kits[self._name]


class ReadRows(beam.PTransform):
    """Files, folders or globs in any format; a dict for each row out. A bad row fails the job.

    The keywords are the options of `build`. Plain text gives {"text": document}. Where the files
    are named for several splits, it reads those of `split`; with None it reads all, whatever their
    names.
    """

    def __init__(
        self,
        *inputs: str | os.PathLike[str],
        format: str | None = None,
        encoding: str | None = None,
        document: Any = "file",
        split: str | None = TRAIN,
    ) -> None:
        super().__init__()
        self._reading = Reading(format, encoding, document)
        named = [(None if split else TRAIN, os.fspath(each)) for each in inputs]
        try:
            listed = list_inputs(named, "", [], reading=self._reading)
        except MixedNamesError as error:
            fix = "Name only the files to read, or give split=None to read them all."
            raise UsageError(error.what, fix, file=error.file) from None
        if not (files := [each for each in listed if each.split == (split or TRAIN)]):
            splits = ", ".join(dict.fromkeys(each.split for each in listed))
            raise UsageError(f"there is no split {split!r}", f"The files' names give {splits}.")
        self._parts = list(divide_inputs(files, self._reading, PART_SIZE, lanes=1))

    def expand(self, begin: beam.pvalue.PBegin) -> beam.PCollection:
        parts = begin | beam.Create(self._parts)
        return parts | beam.FlatMap(_read_rows, self._reading, credentials.known())


class TokenizeRows(beam.PTransform):
    """Dicts of JSON values in; batches of tokenized rows out. A bad row fails the job."""

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self._layout = layout

    def expand(self, rows: beam.PCollection) -> beam.PCollection:
        batched = beam.BatchElements(BATCH_BYTES, BATCH_BYTES, element_size_fn=len)
        lines = rows | "Serialize" >> beam.Map(as_line, self._layout._plan.reading) | batched
        return lines | beam.FlatMap(_tokenize_rows, self._layout)


class ShapeRecords(beam.PTransform):
    """TokenizeRows' batches in; batches of records out.

    Each bundle of Beam's is packed by itself, so each has its own tail. The counts are Beam
    metrics in the namespace "corpusmill".
    """

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self._layout = layout

    def expand(self, tables: beam.PCollection) -> beam.PCollection:
        surveys = beam.pvalue.AsIter(tables | beam.Map(_survey, self._layout))
        settled = tables.pipeline | beam.Impulse() | beam.Map(_settle, self._layout, surveys)
        return tables | beam.ParDo(_Shape(self._layout), beam.pvalue.AsSingleton(settled))


class EncodeRecords(beam.PTransform):
    """ShapeRecords' batches in; each record's bytes out, for beam.io.WriteToTFRecord."""

    def expand(self, shaped: beam.PCollection) -> beam.PCollection:
        return shaped | beam.FlatMap(_encode_records)


def _read_rows(part: Part, reading: Reading, addresses: dict[str, str]) -> Iterator[dict[str, Any]]:
    credentials.learn(addresses)
    for file in part.inputs:
        with open_batches(file, reading, part.start, part.stop) as (_, batches):
            for batch in batches:
                rows = batch.objects()
                for row, problem in sorted(batch.problems.items()):
                    path, line = batch.label(file.path), int(batch.lines[row])
                    raise DataError(problem.what, problem.fix, file=path, line=line)
                yield from (row for n, row in enumerate(rows) if n not in batch.dropped)


def reading_of_rows(reading: Reading) -> Reading:
    """Rows are read as JSON lines, but by a recipe that parses lines of text itself."""
    return reading if reading.format == "text" else replace(reading, format="jsonl")


def as_line(row: Mapping[str, Any], reading: Reading) -> bytes:
    if reading.format == "text":
        return f"{row['text']}\n".encode()
    if wanted(reading) and all(name in row for name in reading.columns):
        taken = {fold(each) for name in wanted(reading) for each in (name, name.partition(".")[0])}
        row = {name: value for name, value in row.items() if fold(str(name)) in taken}
    try:
        return to_json(row).encode() + b"\n"
    except (TypeError, ValueError) as error:
        fix = "Convert that value first."
        raise DataError(f"a row is not fit for JSON: {error}", fix) from None


def _tokenize_rows(lines: list[bytes], layout: Layout) -> Iterator[pa.Table]:
    data, plan = b"".join(lines), layout._plan
    for batch in readers.read(Source(ROWS, io.BytesIO(data), len(data)), plan.reading):
        prepared = prepare_rows(batch, ROWS, plan, layout._kit())
        for reject in prepared.rejects:
            raise reject.error(skippable=False)
        report(prepared.counts)
        yield from filter(len, prepared.tables.values())


def _survey(table: pa.Table, layout: Layout) -> Survey:
    return Survey.of(own_columns(table), TRAIN, layout._plan.recipe, layout._kit())


def _settle(_: bytes, layout: Layout, surveys: Iterable[Survey]) -> Any:
    facts, assets = settle_surveys(surveys, layout._plan.recipe, layout._kit())
    for name, data in assets.items() if layout._folder else ():
        storage.write_bytes(storage.join(str(layout._folder), name), data)
    return facts, assets


class _Shape(beam.DoFn):
    def __init__(self, layout: Layout) -> None:
        self._layout = layout

    def start_bundle(self) -> None:
        self._tables: list[pa.Table] = []
        self._weight = 0

    def process(self, table: pa.Table, settled: Any) -> Iterator[Any]:
        recipe, kit = self._layout._plan.recipe, self._layout._kit()
        if not self._tables:
            self._kit = kit.knowing(settled[0], {**kit.assets, **settled[1]})
        self._tables.append(table)
        self._weight += int(recipe.weights(table).sum())
        if self._weight >= recipe.cut(self._kit).size:
            yield from self._flush()

    def finish_bundle(self) -> Iterator[Any]:
        return map(GlobalWindows.windowed_value, self._flush() if self._tables else ())

    def _flush(self) -> Iterator[Any]:
        recipe = self._layout._plan.recipe
        shaper = Shaper.of_split(self._tables, TRAIN, None, recipe, self._kit)
        self.start_bundle()
        schema = recipe.record_schema(self._kit)
        yield from ((schema, records) for records in shaper.records(schema))
        for reject in shaper.bad_rows():
            raise reject.error(skippable=False)
        report(shaper.block.counts)


def _encode_records(shaped: Any) -> list[bytes]:
    return encode_records(*shaped).to_pylist()
