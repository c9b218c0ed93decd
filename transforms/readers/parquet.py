"""Parquet, by row groups. Only the columns that the job takes are decoded."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any
from uuid import UUID

import pyarrow as pa

from corpusmill.schemas.errors import DataError
from corpusmill.transforms.readers import batch
from corpusmill.transforms.readers.batch import Batch, Reading
from corpusmill.transforms.readers.helpers import columns
from corpusmill.transforms.readers.helpers.content import Content
from corpusmill.transforms.readers.helpers.table_batch import typed_batch
from corpusmill.transforms.readers.reader import Reader

_FIRST_ROWS = 16
_MOST_ROWS = 1 << 15


class Parquet(Reader):
    suffixes = (".parquet",)
    magic = rb"PAR1[\x00-\x1f]"

    def splittable(self, content: Content, reading: Reading) -> bool:
        with content.as_file() as stream, _explaining():
            return _open(stream).num_row_groups > 1

    def read(self, content: Content, reading: Reading) -> Iterator[Batch]:
        with content.as_file() as stream, _explaining():
            yield from _batches(_open(stream), content, reading)


def _batches(file: Any, content: Content, reading: Reading) -> Iterator[Batch]:
    names = file.schema_arrow.names
    taken = columns.taken(reading, names)
    # Arrow takes a dot in a column's name for a path.
    asked = None if taken == names or any("." in name for name in names) else taken
    groups = [file.metadata.row_group(number) for number in range(file.num_row_groups)]
    mine = content.share([each.total_byte_size for each in groups])
    done = 0
    for rows in file.iter_batches(_FIRST_ROWS, mine, asked, use_threads=False) if mine else ():
        # The footer's sizes say little where long values repeat, so go by what came out.
        fitting = len(rows) * batch.BATCH_BYTES // (rows.nbytes + 1) + 1
        file.reader.set_batch_size(min(fitting, 8 * len(rows), _MOST_ROWS))
        arrays = list(map(_plain, rows.columns))
        yield typed_batch(done + 1, pa.Table.from_arrays(arrays, rows.schema.names))
        done += len(rows)
    if done != (stated := sum(groups[number].num_rows for number in mine)):
        raise pa.ArrowInvalid(f"{done:,} rows were found where its footer says {stated:,}")
    content.source.lines = done


def _open(stream: IO[bytes]) -> Any:
    import pyarrow.parquet as pq

    return pq.ParquetFile(
        stream,
        buffer_size=batch.BATCH_BYTES,
        pre_buffer=False,  # which would hold every row group that was read
        page_checksum_verification=True,
        coerce_int96_timestamp_unit="us",  # in nanoseconds, the year 9999 wraps round
    )


@contextmanager
def _explaining() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        if getattr(error, "errno", None) or isinstance(error, MemoryError):
            raise
        reason = " ".join(str(error).split())[:200]
        what = f"the Parquet file is cut short or damaged: {reason}"
        raise DataError(what, "Copy or download it again.") from None


def _plain(column: pa.Array) -> pa.Array:
    kind = _plain_type(column.type, pa.binary(16))
    if (spelt := _plain_type(column.type, pa.string())) != kind:
        return pa.array(_spell_uuids(column.to_pylist()), spelt)
    return column if kind == column.type else column.cast(kind)


def _spell_uuids(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _spell_uuids(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(_spell_uuids, value))
    return str(value) if isinstance(value, UUID) else value


def _plain_type(kind: pa.DataType, uuid: pa.DataType) -> pa.DataType:
    """Without dictionaries, views and extensions, which only say how values are held."""
    if isinstance(kind, pa.BaseExtensionType):
        return uuid if kind == pa.uuid() else _plain_type(kind.storage_type, uuid)
    if pa.types.is_dictionary(kind):
        return _plain_type(kind.value_type, uuid)
    if pa.types.is_struct(kind):
        return pa.struct([each.with_type(_plain_type(each.type, uuid)) for each in kind])
    if pa.types.is_map(kind):
        return pa.map_(_plain_type(kind.key_type, uuid), _plain_type(kind.item_type, uuid))
    if hasattr(kind, "value_field"):
        item = _plain_type(kind.value_type, uuid)
        return kind if item == kind.value_type else pa.large_list(item)
    views = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    return views.get(kind, kind)
