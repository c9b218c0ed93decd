"""TFRecord files of Examples or SequenceExamples. Each feature is a column of lists."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from corpusmill.schemas import lists
from corpusmill.schemas.errors import DataError
from corpusmill.schemas.example.schemaless import decode_columns
from corpusmill.schemas.example.strict import Message, parse_strictly
from corpusmill.schemas.schema import list_key
from corpusmill.schemas.tfrecord.scanning import Payloads, find_record, read_payloads
from corpusmill.transforms.readers import columns
from corpusmill.transforms.readers.batch import Batch, Problem, Reading
from corpusmill.transforms.readers.content import Content
from corpusmill.transforms.readers.table_batch import TableBatch

_ITEMS = {"int64": pa.int64(), "float": pa.float32(), "bytes": pa.large_binary()}
_INSPECT = "`corpusmill inspect` says what the file holds."
_OTHER = Problem("the record is neither an Example nor a SequenceExample", _INSPECT)
_MIXED = Problem("the steps of a feature list differ in type", _INSPECT)


class RecordBatch(TableBatch):
    """Its columns are the features that its rows have, in the order of first appearance."""

    def __init__(
        self, first: int, count: int, context: dict[str, pa.Array], steps: dict[str, pa.Array]
    ) -> None:
        found = context | {list_key(name): steps[name] for name in steps}
        names = sorted(found, key=lambda name: (_first_row(found[name]), name))
        rows = pa.table({name: found[name] for name in names} or {"": pa.nulls(count)})
        super().__init__(np.arange(count) + first, rows.select(names), "typed")

    def texts(self, column: str) -> list[str]:
        """A list's one value."""
        name = columns.match(column, self.names())
        if name is None and columns.split_path(column, self.names())[0]:
            return super().texts(column)
        texts = []
        for row, values in enumerate(
            self.table()[name].to_pylist() if name else [None] * len(self)
        ):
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

    def _names_in(self, row: int) -> list[str]:
        return [name for name in self.names() if self.table()[name][row].is_valid]


def splittable(content: Content, reading: Reading) -> bool:
    return True


def read(content: Content, reading: Reading) -> Iterator[Batch]:
    for records in _records(content):
        if found := decode_columns(records.payloads):
            yield RecordBatch(records.first + 1, len(records), found.context, found.feature_lists)
        else:
            yield from _one_by_one(records)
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


def _one_by_one(records: Payloads) -> Iterator[Batch]:
    """A batch ends where a feature changes its type."""
    first, rows, kinds = records.first + 1, list[Message | Problem](), dict[Any, str]()
    for message in map(parse_strictly, records.payloads.to_pylist()):
        pairs = _kinds(message) if message else set()
        own = dict(pairs)
        if any(kinds.get(key, kind) != kind for key, kind in own.items()):
            yield _batch(first, rows, kinds)
            first, rows, kinds = first + len(rows), [], {}
        rows.append(_OTHER if not message else message if len(own) == len(pairs) else _MIXED)
        kinds |= own
    yield _batch(first, rows, kinds)


def _kinds(message: Message) -> set[tuple[tuple[str, bool], str]]:
    """((name, whether it is a feature list), kind) for each feature."""
    found = [((name, False), values.kind) for name, values in message.context.items()]
    found += [((n, True), x.kind) for n, steps in message.feature_lists.items() for x in steps]
    return {(key, kind) for key, kind in found if kind}


def _batch(first: int, rows: list[Message | Problem], kinds: dict[Any, str]) -> Batch:
    messages = [row if isinstance(row, Message) else Message() for row in rows]
    context, feature_lists = {}, {}
    for (name, sequence), kind in kinds.items():
        item = pa.large_list(_ITEMS[kind])
        if sequence:
            found = (each.feature_lists.get(name) for each in messages)
            steps = [None if each is None else [step.items for step in each] for each in found]
            feature_lists[name] = pa.array(steps, pa.large_list(item))
        else:
            values = (each.context.get(name) for each in messages)
            context[name] = pa.array([x.items if x and x.kind else None for x in values], item)
    made = RecordBatch(first, len(rows), context, feature_lists)
    made.problems = {n: row for n, row in enumerate(rows) if isinstance(row, Problem)}
    return made


def _first_row(column: pa.Array) -> int:
    return int(lists.to_numpy(column.is_valid().cast(pa.uint8())).argmax())
