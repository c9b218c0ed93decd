"""TFRecord files of Examples or SequenceExamples. Each feature is a column of lists."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from corpusmill.schemas.errors import DataError
from corpusmill.schemas.example.grouping import RecordGroup, group_records
from corpusmill.schemas.payloads import Payloads
from corpusmill.schemas.schema import by_key
from corpusmill.schemas.strings import mask_of
from corpusmill.schemas.tfrecord.scanning import find_record, read_payloads
from corpusmill.transforms.readers.batch import Batch, Problem, Reading
from corpusmill.transforms.readers.helpers import columns
from corpusmill.transforms.readers.helpers.content import Content
from corpusmill.transforms.readers.helpers.table_batch import TableBatch
from corpusmill.transforms.readers.reader import Reader

_OTHER = Problem(
    "the record is neither an Example nor a SequenceExample",
    "`corpusmill inspect` says what the file holds.",
)


class RecordBatch(TableBatch):
    """Its columns are the features that its rows have, in the order of first appearance."""

    listed = True

    def __init__(self, first: int, group: RecordGroup) -> None:
        found = by_key(group.context, group.feature_lists)
        names = sorted(found, key=lambda name: (_first_row(found[name]), name))
        lines = np.arange(group.start, group.stop) + first
        rows = pa.table({name: found[name] for name in names} or {"": pa.nulls(len(lines))})
        super().__init__(lines, rows.select(names))
        if group.proto is None:
            self.problems = dict.fromkeys(range(len(lines)), _OTHER)

    def texts(self, column: str) -> list[str]:
        """A list's one value."""
        name = columns.match(column, self.names())
        if name is None and columns.split_path(column, self.names())[0]:
            return super().texts(column)
        texts, held = [], self.table()[name].to_pylist() if name else [None] * len(self)
        for row, values in enumerate(held):
            if values is None:
                text: str | Problem = columns.missing(column, self._names_in(row))
            else:
                text = columns.spell(values if len(values) > 1 else next(iter(values), ""), column)
            if isinstance(text, Problem):
                self.reject(row, text.what, text.fix)
            texts.append(text if isinstance(text, str) else "")
        return texts

    def strings(self, column: str) -> pa.LargeStringArray:
        return Batch.strings(self, column)

    def _scalar(self, value: str | int | None) -> pa.Scalar:
        return pa.scalar(None if value is None else [value])

    def _names_in(self, row: int) -> list[str]:
        return [name for name in self.names() if self.table()[name][row].is_valid]


class TFRecord(Reader):
    suffixes = (".tfrecord", ".tfrecords")
    magic = rb"(?s).{4}\0\0\0\0"

    @classmethod
    def recognise(cls, content: Content, reading: Reading) -> bool:
        # A job with no records for a shard leaves it empty.
        named = reading.format == "tfrecord" or content.suffix in cls.suffixes
        return super().recognise(content, reading) if content.head else named

    def splittable(self, content: Content, reading: Reading) -> bool:
        return True

    def read(self, content: Content, reading: Reading) -> Iterator[Batch]:
        for records in _records(content):
            for group in group_records(records.payloads, as_sequences=True, unset_is_null=True):
                yield RecordBatch(records.first + 1, group)
            content.source.lines = records.first + len(records)


def _records(content: Content) -> Iterator[Payloads]:
    path, stream = content.source.path, content.source.stream
    start, stop = content.span()
    if not start and stop is None:
        yield from read_payloads(content, path)  # type: ignore[arg-type]
        return
    start, end = find_record(stream, start), find_record(stream, stop or content.size)
    stream.seek(start)
    reached = start
    try:
        for records in read_payloads(stream, path, start=start, end=end):
            reached = records.end
            yield records
    except DataError:
        reached = -1
    if reached != end:
        # Only a reading from the start knows a damaged record's number.
        stream.seek(0)
        for _ in read_payloads(stream, path):
            pass
        what = "the records hold TFRecord files, so the file cannot be divided among workers"
        raise DataError(what, "Compress it with gzip, which is read as one stream.")


def _first_row(column: pa.Array) -> int:
    return int(mask_of(column.is_valid()).argmax())
