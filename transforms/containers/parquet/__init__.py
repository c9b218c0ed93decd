"""Parquet: a row for each record, in the columns that Hugging Face's trainers take."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, BinaryIO, cast

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from corpusmill import storage
from corpusmill.schemas import lists, wire
from corpusmill.schemas.errors import DataError
from corpusmill.schemas.example.codec import encode_records
from corpusmill.schemas.schema import Records, Schema
from corpusmill.transforms.containers.container import RESTORE, Container, OpenShard
from corpusmill.transforms.containers.parquet.features import Features, Rows
from corpusmill.transforms.containers.parquet.tokens import KeptTokens, Tokens
from corpusmill.transforms.containers.parquet.trainers import Preferences, Renamed
from corpusmill.transforms.recipes.kit import KEPT, Kit
from corpusmill.transforms.recipes.recipe import Recipe

if TYPE_CHECKING:
    from corpusmill.dataset.record_file import RecordFile
    from corpusmill.transforms.recipes.documents import Documents

_GROUP_BYTES = 1 << 20  # small, since a whole row group is read to get one record


class Parquet(Container):
    suffix = ".parquet"

    def encode(self, records: Records) -> pa.LargeBinaryArray:
        return _layout(self.recipe, self.schema, self.layout, self.kit).encode(records)

    def write(
        self, batches: Iterable[pa.LargeBinaryArray], shard: BinaryIO, index: BinaryIO | None
    ) -> None:
        layout = _layout(self.recipe, self.schema, self.layout, self.kit)
        if self.rules < 2 and not isinstance(layout, Tokens):
            layout = Features(self.schema)  # a rewritten shard keeps the columns of its neighbours
        columns = layout.table(wire.from_bytes([])).schema
        with pq.ParquetWriter(
            shard, columns, write_page_checksum=True, write_page_index=True, **layout.options
        ) as file:
            for group in _row_groups(batches):
                file.write_table(layout.table(group), len(group))
            file.add_key_value_metadata(layout.finished_footer())

    @classmethod
    def open(cls, file: "RecordFile") -> OpenShard:
        return _Open(file)


def _layout(name: str, schema: Schema, recipe: Recipe | None, kit: Kit) -> Features:
    if name == "documents":
        return Rows(schema, cast("Documents", recipe), kit)
    plain = recipe.plain_features(kit) if recipe else {}
    if name in ("lm", "chat"):
        return KeptTokens(schema, plain) if KEPT in kit.facts else Tokens(schema)
    if name == "preference":
        return Preferences(schema, plain, recipe, kit)
    if name in ("classify", "tag", "seq2seq"):
        return Renamed(schema, plain, name, kit.facts)
    return Features(schema, plain)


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
