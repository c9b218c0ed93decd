"""A part's records to rows, and those to the bytes of an output format."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Self

import pyarrow as pa

from corpusmill import storage
from corpusmill.dataset.decoding import stored
from corpusmill.dataset.decoding.options import SourceOptions
from corpusmill.dataset.decoding.parts import RecordPart
from corpusmill.dataset.decoding.reading import PartReader
from corpusmill.dataset.decoding.source import Source
from corpusmill.dataset.decoding.whole import WholeRows
from corpusmill.dataset.record_file import OnLost
from corpusmill.dataset.record_files import RecordSource
from corpusmill.schemas.errors import DataError, UsageError
from corpusmill.schemas.schema import Schema
from corpusmill.schemas.tfrecord.salvage import Lost
from corpusmill.transforms.exporters import exporter_class
from corpusmill.transforms.exporters.exporter import Exporter, Style
from corpusmill.transforms.exporters.fragments import regroup

_SHUFFLED = "they were cut into windows, and the windows were shuffled"


@dataclass
class Decoded:
    records: int = 0
    rows: int = 0
    lost: list[Lost] = field(default_factory=list)

    def __iadd__(self, other: Self) -> Self:
        self.records += other.records
        self.rows += other.rows
        self.lost += other.lost
        return self


@dataclass(frozen=True)
class Decoding:
    source: Source
    to: str = "jsonl"
    exact: bool = False
    salvage: bool = False
    whole: bool = False  # then a part's files are the ledger's

    def exporter(self) -> Exporter:
        return exporter_class(self.to)(Style(self._as_lines, self.exact))

    def tables(
        self, part: RecordPart, decoded: Decoded | None = None, on_lost: OnLost | None = None
    ) -> Iterator[pa.Table]:
        """The rows that start in the part. `decoded` is told the records read, and the losses."""
        total = decoded or Decoded()
        if self.whole:
            yield from WholeRows(self.source).tables(part.files)
            return

        def lose(lost: Lost) -> None:
            total.lost.append(lost)
            if on_lost:
                on_lost(lost)

        reader = PartReader(self.source, part, lose if self.salvage else None)
        before = total.records
        try:
            for table in self._tables(reader):
                total.records = before + reader.records
                yield table
        except DataError as error:
            if error.file is None and (batch := reader.batch):
                last = batch.first + len(batch) - 1
                error.file, error.what = batch.path, f"by record {last}: {error.what}"
            raise
        total.records = before + reader.records

    def ledger_parts(self, *, divided: bool) -> list[RecordPart]:
        """For `whole`. Each part of a shuffled dataset would inflate every compressed shard."""
        assert self.source.records.dataset
        manifest = self.source.records.dataset.manifest
        every = range(len(manifest.ledger))
        if not divided or (manifest.compression != "none" and manifest.job.get("shuffle")):
            return [RecordPart(every, 0, every)]
        return [RecordPart(every, 0, every[number : number + 1]) for number in every]

    def size(self, part: RecordPart) -> int:
        """About how many of the source's bytes it stands for."""
        files = self.source.records.files
        if self.whole:
            return sum(file.size for file in files) * len(part.files) // len(part.stream)
        return part.size(files)

    def whole_rows(self, part: RecordPart) -> Iterator[pa.Table]:
        """As `tables`, with each long text in one row."""
        return filter(len, regroup(self.tables(part), fragments=False))

    def why_in_pieces(self) -> str | None:
        """Where a dataset's rows are not the texts that it was built from, the reason."""
        assert self.source.records.dataset and self.source.recipe
        recipe, manifest = self.source.recipe, self.source.records.dataset.manifest
        if manifest.recipe == "bert":
            return "bert's records are masked pairs of sentences"
        if manifest.counts.tokens_dropped.get("skipped window"):
            return "some windows in the middle of them were skipped"
        cut = recipe.cut(self.source.kit)
        long = manifest.counts.notes.get("documents longer than a window")
        if manifest.job.get("shuffle") and (cut.within_rows or cut.overlap or long):
            return _SHUFFLED
        return None

    def mends(self) -> bool:
        """Whether the rows are in pieces, and would not be with `whole`."""
        dataset = self.source.records.dataset
        if not dataset or not self.source.recipe or self.why_in_pieces() != _SHUFFLED:
            return False
        return all(build.ledger is not None for build in dataset.manifest.builds)

    def portable(self) -> Self:
        """For workers: with paths that hold in any working folder, and no loaded tokenizer."""
        source, kit = self.source, self.source.kit
        if dataset := source.records.dataset:
            manifest = dataset.manifest.model_copy(update={"inputs": []})  # which may be many
            dataset = replace(dataset, folder=storage.absolute(dataset.folder), manifest=manifest)
            records = RecordSource.of(dataset, source.options.split)
            kit = kit if source.options.tokenizer else replace(kit, assets=dataset.assets)
        else:
            files = (replace(f, path=storage.absolute(f.path)) for f in source.records.files)
            records = RecordSource(tuple(files))
        return replace(self, source=replace(source, records=records, kit=replace(kit), survey=None))

    def _tables(self, reader: PartReader) -> Iterator[pa.Table]:
        source = self.source
        if source.schema and source.recipe:
            for span in reader.spans(_as_loose_as_may_be(source)):
                yield from source.recipe.unshape(span, source.kit)
        elif self.to == "jsonl":
            for batch in reader.payloads():
                yield from stored.any_records(batch, source)
        elif source.schema is None:
            yield from map(stored.as_base64, reader.payloads())
        elif self.to == "text":
            schema = stored.text_schema(source)
            for batch, records in reader.parsed(schema):
                yield stored.text_column(schema.features[0], records, batch, source)
        else:
            for batch, records in reader.parsed(source.schema):
                yield stored.fixed_columns(records, batch, source)

    def _as_lines(self, rows: pa.Table) -> pa.Array:
        if self.source.recipe:
            return self.source.recipe.as_lines(rows, self.to, self.source.kit)
        return stored.plain_lines(rows)


def open_rows(folder: str, split: str | None) -> Decoding:
    """A dataset, opened for the rows of its recipe."""
    source = Source.open(folder, SourceOptions.checked({"split": split}))
    if not source.records.dataset:
        raise UsageError("this is not a dataset", "Give a folder that has a manifest.", file=folder)
    if not source.recipe:
        raise UsageError("its rows cannot be decoded", source.notices[0], file=folder)
    source.records.check_sizes()
    return Decoding(source)


def _as_loose_as_may_be(source: Source) -> Schema:
    """A length that held in a sample may not hold later, as in a last, short batch of rows."""
    assert source.schema and source.recipe
    schema = source.schema
    for place, feature in enumerate(() if source.records.dataset else schema.features):
        if feature.length and not feature.sequence:
            loosened = list(schema.features)
            loosened[place] = replace(feature, length=None, scalar=False)
            if source.recipe.recognise(loose := replace(schema, features=tuple(loosened))):
                schema = loose
    return schema
