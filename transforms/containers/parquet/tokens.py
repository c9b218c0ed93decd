"""lm and chat in Parquet: input_ids, labels and seq_lengths, with no padding."""

import json
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa

from corpusmill.schemas import lists, wire
from corpusmill.schemas.schema import Records, Schema
from corpusmill.schemas.tensors import real_ids
from corpusmill.transforms.containers.parquet.features import Features

_NO_LOSS = -100
_MASK = "loss_mask"
_PADDING = b"corpusmill.padding"  # in the footer: the id that filled the packed windows
_GAPS = b"corpusmill.gaps"  # and, as JSON, [record, start, size] for padding within a window


class KeptTokens(Features):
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


class Tokens(Features):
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


def _lists(values: np.ndarray, bounds: np.ndarray) -> pa.ListArray:
    both = (lists.from_numpy(each.astype(np.int32, copy=False)) for each in (bounds, values))
    return pa.ListArray.from_arrays(*both)
