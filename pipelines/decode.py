"""`decode`: to a stream in this process, or to files on Beam."""

import io
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, BinaryIO

import pyarrow as pa

from corpusmill import storage
from corpusmill.dataset.decoding import parts
from corpusmill.dataset.decoding.options import DecodeOptions
from corpusmill.dataset.decoding.rows import Decoding
from corpusmill.dataset.decoding.source import Source, survey_files
from corpusmill.pipelines.decode_targets import check_target, suffix_format, targets_of
from corpusmill.runners.events import Listener
from corpusmill.runners.launch import Launch
from corpusmill.schemas.errors import DataError, UsageError, suggest
from corpusmill.schemas.tfrecord.salvage import Lost
from corpusmill.transforms import decode as steps
from corpusmill.transforms.decode import Decoded, Job
from corpusmill.transforms.exporters import FORMATS, exporter_class

_INFLATION = 4  # a guess, which only decides whether a job is worth more processes


def prepare(paths: Sequence[str], options: DecodeOptions, out: str | None = None) -> Decoding:
    """Opens the source, settles the format, and refuses what would fail later."""
    salvage = options.on_error == "skip"
    source = Source.open(paths, options, salvage=salvage)
    to = _format(source, options.to, out)
    if source.survey and not source.recipe and exporter_class(to).fixed_columns:
        # The columns come first in the file, so every record must have been seen.
        source = source.surveyed(survey_files(source.records.files, None, salvage=salvage))
        _check_tabular(source, paths[0] if len(paths) == 1 else None)
    if not salvage:
        source.records.check_sizes()
    return Decoding(source, to, options.exact, salvage)


def decode_to_stream(decoding: Decoding, out: BinaryIO, on_lost: Callable[[Lost], None]) -> Decoded:
    done, writer = Decoded(), decoding.writer()

    def lose(lost: Lost) -> None:
        done.lost.append(lost)
        on_lost(lost)

    def tables() -> Iterator[pa.Table]:
        for stream in parts.streams(decoding.source.records.files):
            reader = decoding.reader(stream, lose)
            yield from decoding.tables(reader)
            done.records += reader.records

    encoded = writer.encode(tables())
    first = next(encoded, b"")  # which shows the columns
    writer.join(writer.schema or pa.schema([]), map(io.BytesIO, chain([first], encoded)), out)
    done.rows = writer.count
    return done


def decode_to_files(
    decoding: Decoding,
    out: str,
    launch: Launch,
    listener: Listener | None = None,
    part_size: int = parts.PART_BYTES,
) -> Decoded:
    """Each file appears whole, and none before every record is decoded."""
    files = decoding.source.records.files
    targets = targets_of(out, files, decoding.to)
    check_target(targets, decoding.source)
    folder = storage.absolute(out) if out.endswith("/") else targets[0].rpartition("/")[0]
    work = storage.join(folder, f".decode-{uuid.uuid4().hex[:12]}")
    size = sum(file.size * (1 if file.compression == "none" else _INFLATION) for file in files)
    try:
        plan = steps.Plan(_portable(decoding), targets, out.endswith("/"), part_size)
        job = Job.save(work, plan)
        launch.run(lambda pipeline: _graph(pipeline, job), size=size, work=work, listener=listener)
        return job.outcome()
    finally:
        storage.delete_tree(work)


def _graph(pipeline: Any, job: Job) -> None:
    import apache_beam as beam

    from corpusmill.transforms.stage import Apply, Gather

    _ = (
        pipeline
        | beam.Impulse()
        | Apply(job.work, steps.plan_bundles, job)
        | "Bundles" >> beam.Reshuffle()
        | Apply(job.work, steps.plan_ranges, job)
        | "Parts" >> beam.Reshuffle()
        | Apply(job.work, steps.decode_part, job)
        | Gather()
        | Apply(job.work, steps.plan_outputs, job)
        | "Outputs" >> beam.Reshuffle()
        | Apply(job.work, steps.write_output, job)
    )


def _portable(decoding: Decoding) -> Decoding:
    """With paths that hold in any working folder, and with no loaded tokenizer."""
    source = decoding.source
    files = tuple(
        replace(
            each,
            path=storage.absolute(each.path),
            index=each.index and storage.absolute(each.index),
        )
        for each in source.records.files
    )
    dataset = source.records.dataset
    records = replace(source.records, files=files, dataset=dataset and replace(dataset))
    kit = replace(source.kit, assets=dict(source.kit.assets))
    return replace(decoding, source=replace(source, records=records, kit=kit, survey=None))


def _check_tabular(source: Source, file: str | None) -> None:
    try:
        if source.schema and source.survey:
            source.survey.schema(file)
    except DataError as error:
        error.fix = "A table needs one type in each column. Use --to jsonl."
        raise


def _format(source: Source, asked: str | None, out: str | None) -> str:
    known = [*FORMATS, *(source.recipe.line_formats if source.recipe else ())]
    if asked and asked not in known:
        fix = f"{suggest(asked, known)}These records can be written as {', '.join(known)}."
        raise UsageError(f"--to cannot be {asked!r}", fix)
    default = source.recipe.default_output if source.recipe else "jsonl"
    return asked or (out and suffix_format(out, known)) or default
