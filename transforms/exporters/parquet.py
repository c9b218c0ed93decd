"""Parquet. Its row groups cannot be joined as bytes, so workers hand on Arrow streams."""

from collections.abc import Iterable, Iterator
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from corpusmill.schemas.errors import DataError
from corpusmill.transforms.exporters.exporter import Encoded, Exporter

_GROUP_BYTES, _MOST_ARRAYS = 32 << 20, 8192


class Parquet(Exporter):
    binary = True

    def rows(self, table: pa.Table) -> Encoded:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as stream:
            stream.write_table(table)
        data = sink.getvalue().to_pybytes()
        return len(data).to_bytes(8) + data

    def join(self, schema: pa.Schema, encoded: Iterable[BinaryIO], out: BinaryIO) -> None:
        try:
            with pq.ParquetWriter(out, schema, compression="zstd") as file:
                for group in _groups(_tables(encoded)):
                    file.write_table(group.cast(schema))
                    del group  # before the next is gathered
        except (pa.ArrowNotImplementedError, pa.ArrowInvalid) as error:
            raise DataError(f"Parquet cannot hold these rows: {error}", "Use --to jsonl.") from None


def _tables(encoded: Iterable[BinaryIO]) -> Iterator[pa.Table]:
    for stream in encoded:
        while size := int.from_bytes(stream.read(8)):
            yield pa.ipc.open_stream(stream.read(size)).read_all()


def _groups(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """A wide table comes a few rows at a time. Those are joined, since each array takes memory."""
    joined, recent, size = [], [], 0
    for table in tables:
        recent.append(table)
        if len(recent) * table.num_columns > _MOST_ARRAYS:
            joined.append(pa.concat_tables(recent).combine_chunks())
            recent = []
        if (size := size + table.nbytes) >= _GROUP_BYTES:
            yield pa.concat_tables(joined + recent)
            joined, recent, size = [], [], 0
    if joined or recent:
        yield pa.concat_tables(joined + recent)
