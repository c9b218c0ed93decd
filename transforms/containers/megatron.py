"""Megatron's indexed dataset: ids end to end in a .bin, and where each document is in a .idx."""

import struct
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, BinaryIO, ClassVar

import numpy as np
import pyarrow as pa

from corpusmill import storage
from corpusmill.schemas import lists, wire
from corpusmill.schemas.errors import UsageError
from corpusmill.schemas.example.codec import encode_records
from corpusmill.schemas.schema import Records
from corpusmill.transforms.containers.container import (
    Container,
    OpenShard,
    damaged_index,
    read_ranges,
)

if TYPE_CHECKING:
    from corpusmill.dataset.record_file import RecordFile

# The magic, the version, the ids' type, the sequences, and the documents' bounds among them.
# Three arrays follow: each sequence's length, each one's offset, and those bounds.
_HEADER = struct.Struct("<9sQBQQ")
_MAGIC = b"MMIDIDX\0\0"
_UINT16, _INT32 = 8, 4
_TYPES: dict[int, np.dtype] = {_UINT16: np.dtype("<u2"), _INT32: np.dtype("<i4")}
_SHORT_VOCABULARY = 65_500  # Megatron's own bound for 16-bit ids


class Megatron(Container):
    suffix = ".bin"
    index_suffix = ".idx"
    recipe_defaults: ClassVar = {"lm": {"packing": "none"}}

    @classmethod
    def check(cls, recipe: str, given: Mapping[str, Any]) -> None:
        super().check(recipe, given)
        if recipe != "lm" or any(map(given.get, ("inputs", "mask", "keep"))):
            what = "Megatron's files hold only the ids of lm's documents, with no mask or label"
            raise UsageError(what, "Use --container parquet, arrayrecord or tfrecord.")
        if given.get("packing", "none") != "none":
            what = "Megatron's files hold one sequence a document, and Megatron packs them itself"
            raise UsageError(what, "Leave out --packing.")
        if given.get("length") and "packing" not in given:
            what = "Megatron's files hold whole documents, so --length would cut each one short"
            raise UsageError(what, "Leave it out. Or, to cut them, add --packing none.")

    def encode(self, records: Records) -> pa.LargeBinaryArray:
        (ids,), kind = records.values(), _TYPES[self._type]
        return wire.binary(lists.values(ids).astype(kind), lists.offsets(ids) * kind.itemsize)

    def write(
        self, batches: Iterable[pa.LargeBinaryArray], shard: BinaryIO, index: BinaryIO | None
    ) -> None:
        assert index
        found = [np.zeros(0, np.int64)]
        for batch in batches:
            shard.write(wire.contents(batch))
            found.append(wire.sizes(batch))
        sizes = np.concatenate(found)
        index.write(_HEADER.pack(_MAGIC, 1, self._type, len(sizes), len(sizes) + 1))
        index.write((sizes // _TYPES[self._type].itemsize).astype("<i4").tobytes())
        index.write(lists.bounds_of(sizes)[:-1].astype("<i8").tobytes())
        index.write(np.arange(len(sizes) + 1, dtype="<i8").tobytes())

    @property
    def _type(self) -> int:
        return _UINT16 if self.kit.tokenizer.size < _SHORT_VOCABULARY else _INT32

    @classmethod
    def open(cls, file: "RecordFile") -> OpenShard:
        return _Open(file)


class _Open(OpenShard):
    def __init__(self, file: "RecordFile") -> None:
        assert file.dataset
        self._path, self._size, self._index = file.path, file.size, file.index or file.path
        self._schema = file.dataset.manifest.record_schema
        header = storage.read_bytes(self._index, 0, _HEADER.size).ljust(_HEADER.size, b"\0")
        magic, version, code, self._count, _ = _HEADER.unpack(header)
        if (magic, version, self._count) != (_MAGIC, 1, file.records) or code not in _TYPES:
            raise damaged_index(self._index)
        self._type = _TYPES[code]

    def __len__(self) -> int:
        return self._count

    def take(self, numbers: Sequence[int]) -> list[bytes]:
        lengths = self._entries(_HEADER.size, "<i4", numbers)
        starts = self._entries(_HEADER.size + 4 * self._count, "<i8", numbers)
        sizes = lengths * self._type.itemsize
        if lengths.min() < 1 or starts.min() < 0 or (starts > self._size - sizes).any():
            raise damaged_index(self._index)
        data = b"".join(read_ranges(self._path, np.stack([starts, sizes], axis=1).tolist()))
        ids = lists.from_lengths(np.frombuffer(data, self._type), lengths)
        return encode_records(self._schema, {self._schema.features[0].key: ids}).to_pylist()

    def _entries(self, start: int, kind: str, numbers: Sequence[int]) -> np.ndarray:
        size = np.dtype(kind).itemsize
        found = read_ranges(self._index, [(start + size * n, size) for n in numbers])
        return np.frombuffer(b"".join(found), kind).astype(np.int64)
