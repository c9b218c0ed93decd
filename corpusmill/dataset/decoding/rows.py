"""A part's records to rows, and those to the bytes of an output format."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import pyarrow as pa

from corpusmill.dataset.decoding import stored
from corpusmill.dataset.decoding.parts import RecordPart
from corpusmill.dataset.decoding.reading import PartReader
from corpusmill.dataset.decoding.source import Source
from corpusmill.schemas.errors import DataError
from corpusmill.schemas.schema import Schema
from corpusmill.schemas.tfrecord.salvage import Lost
from corpusmill.transforms.exporters import exporter_class
from corpusmill.transforms.exporters.exporter import Exporter, Style


@dataclass(frozen=True)
class Decoding:
    source: Source
    to: str
    exact: bool = False
    salvage: bool = False

    def writer(self) -> Exporter:
        return exporter_class(self.to)(Style(self._as_lines, self.exact))

    def reader(self, part: RecordPart, on_lost: Callable[[Lost], None]) -> PartReader:
        return PartReader(self.source, part, on_lost if self.salvage else None)

    def tables(self, reader: PartReader) -> Iterator[pa.Table]:
        """The rows that start in the reader's part."""
        try:
            yield from self._tables(reader)
        except DataError as error:
            if error.file is None and (batch := reader.batch):
                last = batch.first + len(batch) - 1
                error.file, error.what = batch.path, f"by record {last}: {error.what}"
            raise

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
