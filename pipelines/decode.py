"""`decode`: to a stream in this process, or to files on Beam."""

import io
import uuid
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, BinaryIO

import msgspec
import pyarrow as pa

from corpusmill import storage
from corpusmill.dataset.decoding import parts
from corpusmill.dataset.decoding.options import DecodeOptions
from corpusmill.dataset.decoding.rows import Decoded, Decoding
from corpusmill.dataset.decoding.source import Source
from corpusmill.dataset.decoding.whole import check_whole
from corpusmill.dataset.record_file import OnLost
from corpusmill.pipelines.decode_targets import check_target, suffix_format, targets_of
from corpusmill.runners.events import Listener
from corpusmill.runners.launch import Launch
from corpusmill.schemas.errors import DataError, UsageError, suggest
from corpusmill.transforms.exporters import FORMATS, exporter_class

_INFLATION = 4  # a guess, which only decides whether a job is worth more processes


def prepare(paths: Sequence[str], options: DecodeOptions, out: str | None = None) -> Decoding:
    """Opens the source, settles the format, and refuses what would fail later."""
    salvage = options.on_error == "skip"
    source = Source.open(paths, options, salvage=salvage)
    to = _format(source, options.to, out)
    if options.whole:
        if salvage or (out or "").endswith("/"):
            what = "--whole takes a row from any shard, so it needs them all, and writes one file"
            raise UsageError(what, "Give -o a file's name, and leave out --on-error skip.")
        check_whole(source)
    if source.survey and not source.recipe and exporter_class(to).fixed_columns:
        # The columns come first in the file, so every record must have been seen.
        survey = source.records.survey(None, "skip" if salvage else "stop")
        binary = {each.name for each in survey.listed() if each.binary or "bytes" not in each.kinds}
        texts = frozenset(each.name for each in survey.listed()) - binary
        source = replace(source.surveyed(survey), texts=texts)
        _check_tabular(source, paths[0] if len(paths) == 1 else None)
    if not salvage:
        source.records.check_sizes()
    return Decoding(source, to, options.exact, salvage, options.whole)


def decode_to_stream(decoding: Decoding, out: BinaryIO, on_lost: OnLost | None = None) -> Decoded:
    done, exporter = Decoded(), decoding.exporter()
    files = decoding.source.records.files
    streams = decoding.ledger_parts(divided=False) if decoding.whole else parts.streams(files)
    tables = (decoding.tables(each, done, on_lost) for each in streams)
    encoded = exporter.encode(chain.from_iterable(tables))
    first = next(encoded, b"")  # which shows the columns
    exporter.join(exporter.schema or pa.schema([]), map(io.BytesIO, chain([first], encoded)), out)
    done.rows = exporter.count
    return done


def decode_to_files(
    decoding: Decoding,
    out: str,
    launch: Launch,
    listener: Listener | None = None,
    part_size: int = parts.PART_BYTES,
) -> Decoded:
    """Each file appears whole, and none before every record is decoded."""
    files, per_file = decoding.source.records.files, out.endswith("/")
    targets = targets_of(out, files, decoding.to)
    check_target(targets, decoding.source)
    folder = storage.absolute(out) if per_file else targets[0].rpartition("/")[0]
    work = storage.join(folder, f".decode-{uuid.uuid4().hex[:12]}")
    summary = storage.join(work, "summary")
    size = sum(file.size * (1 if file.compression == "none" else _INFLATION) for file in files)

    def graph(pipeline: Any) -> object:
        # Imported here, since local workers are forked before Beam is loaded.
        from corpusmill.transforms.decode import DECODING, Decode, DecodePlan

        if listener:
            listener({"stage": DECODING, "total": sum(f.size for f in files), "unit": "bytes"})
        plan = DecodePlan(decoding.portable(), targets, per_file, work, summary, part_size)
        return pipeline | Decode(plan)

    try:
        launch.run(graph, size=size, work=work, listener=listener)
        return msgspec.json.decode(storage.read_bytes(summary), type=Decoded)
    finally:
        storage.delete_tree(work)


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
