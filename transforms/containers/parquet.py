"""Parquet: a row for each record. lm and chat get the columns that Hugging Face's trainers take."""

import contextlib
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, BinaryIO, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from corpusmill import storage
from corpusmill.schemas import lists, wire
from corpusmill.schemas.errors import DataError
from corpusmill.schemas.example.codec import encode_records
from corpusmill.schemas.example.parsing import parse_records
from corpusmill.schemas.schema import Records, Schema
from corpusmill.schemas.tensors import real_ids
from corpusmill.transforms.containers.container import RESTORE, Container, OpenShard
from corpusmill.transforms.recipes.recipe import Kit, Recipe

if TYPE_CHECKING:
    from corpusmill.dataset.record_file import RecordFile
    from corpusmill.transforms.recipes.documents import Documents

_GROUP_BYTES = 1 << 20  # small, since a whole row group is read to get one record
_TEXTS, _BYTES = pa.large_list(pa.large_string()), pa.large_list(pa.large_binary())
_NO_LOSS = -100
_MASK = "loss_mask"
_PADDING = b"corpusmill.padding"  # in the footer: the id that filled the packed windows
_GAPS = b"corpusmill.gaps"  # and, as JSON, [record, start, size] for padding within a window


class Parquet(Container):
    suffix = ".parquet"

    def encode(self, records: Records) -> pa.LargeBinaryArray:
        return _layout(self.recipe, self.schema, self.layout, self.kit).encode(records)

    def write(
        self, batches: Iterable[pa.LargeBinaryArray], shard: BinaryIO, index: BinaryIO | None
    ) -> None:
        layout = _layout(self.recipe, self.schema, self.layout, self.kit)
        columns = layout.table(wire.from_bytes([])).schema
        with pq.ParquetWriter(shard, columns, write_page_checksum=True, **layout.options) as file:
            for group in _row_groups(batches):
                file.write_table(layout.table(group), len(group))
            file.add_key_value_metadata(layout.finished_footer())

    @classmethod
    def open(cls, file: "RecordFile") -> OpenShard:
        return _Open(file)


class _Features:
    """A column for each feature. One that has a single value is not a list."""

    def __init__(
        self, schema: Schema, plain: Mapping[str, tuple[bool, bool]] | None = None
    ) -> None:
        """`plain` is as `Recipe.plain_features` gives it."""
        self.schema, plain = schema, plain or {}
        self.footer: dict[bytes, bytes] = {}
        self.options: dict[str, object] = {}
        kinds = {x: plain.get(x.name, (False, False)) for x in schema.features if not x.sequence}
        self._single = {x.key for x, (single, _) in kinds.items() if single or x.scalar}
        self._texts = {x.key for x, (_, text) in kinds.items() if text and x.kind == "bytes"}

    def finished_footer(self) -> dict[bytes, bytes]:
        return self.footer

    def encode(self, records: Records) -> pa.LargeBinaryArray:
        return encode_records(self.schema, records)

    def table(self, encoded: pa.LargeBinaryArray) -> pa.Table:
        columns = parse_records(self.schema, encoded)
        columns |= {key: columns[key].cast(_TEXTS) for key in self._texts}
        return pa.table(columns | {key: pc.list_element(columns[key], 0) for key in self._single})

    def records(self, table: pa.Table, numbers: Sequence[int]) -> Records:
        """A shard lacks the features that later builds brought, and format 2's has only lists."""
        empty = parse_records(self.schema, wire.from_bytes([]))
        columns = {key: pa.nulls(len(table), each.type) for key, each in empty.items()}
        for key in columns.keys() & table.column_names:
            values = lists.whole(table[key])
            if not pa.types.is_nested(values.type):
                present = values.is_valid()
                bounds = lists.from_numpy(lists.bounds_of(lists.to_numpy(present.cast(pa.uint8()))))
                values = pa.LargeListArray.from_arrays(
                    bounds, values.drop_null(), mask=pc.invert(present)
                )
            columns[key] = values.cast(_BYTES) if values.type == _TEXTS else values
        return columns


class _Rows(_Features):
    """The rows of `documents` as they were read, with their own columns and types."""

    def __init__(self, schema: Schema, recipe: "Documents", kit: Kit) -> None:
        super().__init__(schema)
        self._recipe, self._kit = recipe, kit
        self.options = {"compression": "zstd", "write_page_index": True}

    def table(self, encoded: pa.LargeBinaryArray) -> pa.Table:
        rows = self._recipe.as_table(parse_records(self.schema, encoded), self._kit)
        return rows.cast(pa.schema(map(_writable, rows.schema)))

    def records(self, table: pa.Table, numbers: Sequence[int]) -> Records:
        return self._recipe.from_table(table, self._kit)


def _writable(field: pa.Field) -> pa.Field:
    """Parquet has no record without fields, so such a one gets a field that is always null."""
    if pa.types.is_struct(field.type):
        return field.with_type(pa.struct([*map(_writable, field.type)] or [("_", pa.null())]))
    if pa.types.is_large_list(field.type):
        return field.with_type(pa.large_list(_writable(field.type.value_field)))
    return field


class _KeptTokens(_Features):
    """One text a record, with the columns of --keep beside input_ids and labels."""

    def table(self, encoded: pa.LargeBinaryArray) -> pa.Table:
        rows = super().table(encoded)
        ids, bounds = lists.values(rows[0]), lists.offsets(rows[0])
        if _MASK in rows.column_names:
            labels = _lists(np.where(lists.values(rows[_MASK]), ids, _NO_LOSS), bounds)
            rows = rows.set_column(rows.column_names.index(_MASK), "labels", labels)
        return rows.set_column(0, "input_ids", _lists(ids, bounds))

    def records(self, table: pa.Table, numbers: Sequence[int]) -> Records:
        if self.schema.find(_MASK):
            trained = (lists.values(table["labels"]) != _NO_LOSS).astype(np.int32)
            table = table.append_column(_MASK, lists.from_lengths(trained, lists.lengths(table[0])))
        ids = lists.from_lengths(lists.values(table[0]), lists.lengths(table[0]))
        return super().records(table.set_column(0, self.schema.features[0].key, ids), numbers)


class _Tokens(_Features):
    """input_ids, with no padding; labels where there is a mask; and seq_lengths where packed."""

    def __init__(self, schema: Schema) -> None:
        super().__init__(schema)
        self.options = {"use_dictionary": False, "write_statistics": False}
        self._ids = schema.features[0]
        self._segments = f"{self._ids.name}_segment_ids"
        self._staged = [self._ids.name, *filter(schema.find, (_MASK, self._segments))]
        self._written, self._gaps = 0, list[list[int]]()

    def encode(self, records: Records) -> pa.LargeBinaryArray:
        """Each token's id, mask and segment, side by side."""
        values = [lists.values(records[name]) for name in self._staged]
        bounds = lists.offsets(records[self._ids.name]) * 4 * len(values)
        return wire.binary(np.stack(values, axis=1, dtype="<i4").reshape(-1), bounds)

    def table(self, encoded: pa.LargeBinaryArray) -> pa.Table:
        matrix = np.frombuffer(wire.contents(encoded), "<i4").reshape(-1, len(self._staged))
        bounds = lists.bounds_of(wire.sizes(encoded)) // (4 * len(self._staged))
        if packed := self._segments in self._staged:
            real = matrix[:, -1] > 0
            if not real.all():
                self.footer[_PADDING] = b"%d" % matrix[real.argmin(), 0]
            matrix, bounds = matrix[real], lists.bounds_of(real)[bounds]
        elif self._ids.padding and self._ids.padding.stored and len(encoded):
            real = real_ids(matrix[:, 0], bounds[:-1], self._ids.padding)
            if not real.all():
                self.footer[_PADDING] = b"%d" % matrix[real.argmin(), 0]
                self._note_gaps(real, bounds)
            matrix, bounds = matrix[real], lists.bounds_of(real)[bounds]
        self._written += len(encoded)
        columns = {"input_ids": _lists(matrix[:, 0], bounds)}
        if _MASK in self._staged:
            columns["labels"] = _lists(np.where(matrix[:, 1], matrix[:, 0], _NO_LOSS), bounds)
        if packed:
            edges = np.union1d(np.flatnonzero(np.diff(matrix[:, -1])) + 1, bounds)
            columns["seq_lengths"] = _lists(np.diff(edges), edges.searchsorted(bounds))
        return pa.table(columns)

    def _note_gaps(self, real: np.ndarray, bounds: np.ndarray) -> None:
        """`remove` leaves padding between a window's texts, whose places the ledger counts."""
        starts, stops = np.flatnonzero(np.diff(real, prepend=True, append=True)).reshape(-1, 2).T
        records = bounds.searchsorted(starts, "right") - 1
        gaps = np.stack([records + self._written, starts - bounds[records], stops - starts], axis=1)
        self._gaps += gaps[stops < bounds[records + 1]].tolist()

    def finished_footer(self) -> dict[bytes, bytes]:
        return self.footer | ({_GAPS: json.dumps(self._gaps).encode()} if self._gaps else {})

    @cached_property
    def _stored_gaps(self) -> dict[int, list[list[int]]]:
        found = defaultdict(list)
        for record, *gap in json.loads(self.footer.get(_GAPS, b"[]")):
            found[record].append(gap)
        return found

    def records(self, table: pa.Table, numbers: Sequence[int]) -> Records:
        name, sizes = self._ids.name, lists.lengths(table["input_ids"])
        values = {name: lists.values(table["input_ids"])}
        if _MASK in self._staged:
            values[_MASK] = (lists.values(table["labels"]) != _NO_LOSS).astype(np.int32)
        if self._ids.length is None:
            return {key: lists.from_lengths(each, sizes) for key, each in values.items()}
        if self._segments in self._staged:
            counts, lengths = (
                lists.lengths(table["seq_lengths"]),
                lists.values(table["seq_lengths"]),
            )
            values[self._segments] = np.repeat(lists.spans(np.ones_like(counts), counts), lengths)
            values[f"{name}_positions"] = lists.spans(np.zeros_like(lengths), lengths)
        real = np.arange(self._ids.length) < sizes[:, None]
        for row, number in enumerate(numbers):
            for start, size in self._stored_gaps.get(number, ()):
                real[row, start:] = np.append(np.zeros(size, bool), real[row, start:-size])
        records = {}
        for key, each in values.items():
            windows = np.full(real.shape, int(self.footer.get(_PADDING, 0)) if key == name else 0)
            windows[real] = each
            records[key] = lists.from_matrix(windows)
        return records


def _layout(name: str, schema: Schema, recipe: Recipe | None, kit: Kit) -> _Features:
    if name == "documents":
        return _Rows(schema, cast("Documents", recipe), kit)
    plain = recipe.plain_features(kit) if recipe else {}
    if name not in ("lm", "chat"):
        return _Features(schema, plain)
    return _KeptTokens(schema, plain) if "kept" in kit.facts else _Tokens(schema)


def _lists(values: np.ndarray, bounds: np.ndarray) -> pa.ListArray:
    both = (lists.from_numpy(each.astype(np.int32, copy=False)) for each in (bounds, values))
    return pa.ListArray.from_arrays(*both)


def _row_groups(batches: Iterable[pa.LargeBinaryArray]) -> Iterator[pa.LargeBinaryArray]:
    """Each ends with the record that fills it, wherever the batches end."""
    held = wire.from_bytes([])
    for batch in batches:
        held = pa.concat_arrays([held, batch]) if len(held) else batch
        bounds, start = wire.bounds(held), 0
        while (stop := int(bounds.searchsorted(bounds[start] + _GROUP_BYTES))) < len(bounds):
            yield held[start:stop]
            start = stop
        held = held[start:]
    if len(held):
        yield held


class _Open(OpenShard):
    def __init__(self, file: "RecordFile") -> None:
        assert file.dataset
        self._path, self._metadata = file.path, None
        dataset, name = file.dataset, file.dataset.manifest.recipe
        recipe = dataset.recipe if name == "documents" else None
        self._layout = _layout(name, dataset.manifest.record_schema, recipe, dataset.kit)
        with self._reading() as opened:
            self._metadata = metadata = opened.metadata
        self._layout.footer = metadata.metadata or {}
        rows = [metadata.row_group(n).num_rows for n in range(metadata.num_row_groups)]
        self._bounds = lists.bounds_of(np.array(rows, np.int64))

    def __len__(self) -> int:
        return int(self._bounds[-1])

    def take(self, numbers: Sequence[int]) -> list[bytes]:
        groups, tables = self._bounds.searchsorted(numbers, "right") - 1, []
        with self._reading() as opened:
            for group in np.unique(groups).tolist():
                rows = lists.from_numpy(np.array(numbers)[groups == group] - self._bounds[group])
                tables.append(opened.read_row_group(group, use_threads=False).take(rows))
            records = self._layout.records(pa.concat_tables(tables), numbers)
        return encode_records(self._layout.schema, records).to_pylist()

    @contextlib.contextmanager
    def _reading(self) -> Iterator[pq.ParquetFile]:
        with storage.open_read(self._path) as stream:
            try:
                yield pq.ParquetFile(
                    stream,
                    metadata=self._metadata,
                    pre_buffer=False,
                    page_checksum_verification=True,
                )
            except (OSError, LookupError, ValueError, pa.ArrowException) as error:
                if getattr(error, "errno", None):  # the store's fault, and not the file's
                    raise
                what = f"the shard is damaged: {error}"
                raise DataError(what, RESTORE, file=self._path) from None
