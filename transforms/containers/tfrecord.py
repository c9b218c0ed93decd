"""TFRecord: framed Examples, and a text index with a line for each."""

import contextlib
import hashlib
import io
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, BinaryIO, cast

import numpy as np
import pyarrow as pa

from corpusmill import storage
from corpusmill.schemas import wire
from corpusmill.schemas.errors import DataError
from corpusmill.schemas.manifest import SUFFIXES, Compression
from corpusmill.schemas.tfrecord import framing
from corpusmill.schemas.tfrecord.scanning import BATCH_BYTES
from corpusmill.transforms.containers.container import (
    RESTORE,
    Container,
    OpenShard,
    damaged_index,
    read_ranges,
)

if TYPE_CHECKING:
    from corpusmill.dataset.record_file import RecordFile, TFRecordFile

_BLOCK = 256  # lines of an index that are parsed together
_KEPT_BLOCKS = 1 << 13  # 35 MB


class TFRecord(Container):
    suffix = ".tfrecord"
    index_suffix = ".tfindex"

    @classmethod
    def check(cls, recipe: str, given: Mapping[str, Any]) -> None:
        """It holds anything."""

    @classmethod
    def suffixes(cls, compression: Compression) -> tuple[str, str | None]:
        return SUFFIXES[compression], cls.index_suffix if compression == "none" else None

    def write(
        self, batches: Iterable[pa.LargeBinaryArray], shard: BinaryIO, index: BinaryIO | None
    ) -> None:
        """WriteToTFRecord's sink frames and writes each record, and closes the file.

        Its own expansion numbers shards at random, keeps no record order, and deletes old shards
        before the new ones are safe. So the sink is driven here, on a file that we opened.
        """
        # Imported here, since reading needs no Beam.
        from apache_beam.io import WriteToTFRecord
        from apache_beam.io.filesystem import CompressedFile, CompressionTypes

        kinds = {"gzip": CompressionTypes.GZIP, "zlib": CompressionTypes.DEFLATE}
        kind = kinds.get(self.compression, CompressionTypes.UNCOMPRESSED)
        sink = WriteToTFRecord("shard", compression_type=kind)._sink
        handle: Any = io.BufferedWriter(cast(io.RawIOBase, shard), 1 << 20)
        if kind != CompressionTypes.UNCOMPRESSED:
            handle = CompressedFile(handle, kind)
        offset, write = 0, sink.write_encoded_record
        for payloads in batches:
            for payload in payloads.to_pylist():
                write(handle, payload)
            if index:
                sizes = wire.sizes(payloads) + framing.OVERHEAD
                index.write(framing.index_lines(sizes, offset))
                offset += int(sizes.sum())
        sink.close(handle)

    @classmethod
    def open(cls, file: "RecordFile") -> OpenShard:
        indexed = file.index and storage.stat(file.index)
        return _Indexed(file) if indexed else _Scanned(cast("TFRecordFile", file))


class _Scanned(OpenShard):
    """A file with no index, whose offsets are all kept."""

    def __init__(self, file: "TFRecordFile") -> None:
        self._path = file.path
        self._bounds = np.concatenate([[0], *(each[1:] for each in file.bounds())])
        file.check_count(len(self))

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def take(self, numbers: Sequence[int]) -> list[bytes]:
        pairs = (self._bounds[n : n + 2].tolist() for n in numbers)
        return _payloads(self._path, numbers, [(start, end - start) for start, end in pairs])


class _Indexed(OpenShard):
    """Keeps only where each block of the index starts, so that memory does not grow with it."""

    def __init__(self, file: "RecordFile") -> None:
        assert file.index and file.shard and file.shard.index
        self._path, self._size, self._index = file.path, file.size, file.index
        marks, digest, self._count, offset = [np.zeros(1, np.int64)], hashlib.sha256(), 0, 0
        with storage.open_read(file.index) as stream:
            while piece := stream.read(BATCH_BYTES):
                digest.update(piece)
                ends = np.flatnonzero(np.frombuffer(piece, np.uint8) == ord("\n")) + offset + 1
                marks.append(ends[(-self._count - 1) % _BLOCK :: _BLOCK])
                self._count, offset = self._count + len(ends), offset + len(piece)
        self._marks, self._digest = np.concatenate([*marks, [offset]]), digest.hexdigest()
        if (self._digest, self._count) != (file.shard.index.sha256, file.records):
            raise damaged_index(file.index)

    def __len__(self) -> int:
        return self._count

    def take(self, numbers: Sequence[int]) -> list[bytes]:
        ranges = [self._block(n // _BLOCK)[n % _BLOCK].tolist() for n in numbers]
        return _payloads(self._path, numbers, ranges)

    def _block(self, number: int) -> np.ndarray:
        start, end = self._marks[number : number + 2].tolist()
        count = min(_BLOCK, self._count - number * _BLOCK)
        return _lines(self._index, self._digest, start, end, count, self._size)


@lru_cache(maxsize=_KEPT_BLOCKS)
def _lines(index: str, digest: str, start: int, end: int, count: int, most: int) -> np.ndarray:
    """Offsets and sizes. The digest keeps apart the indexes that have had one path."""
    with contextlib.suppress(ValueError):
        text = storage.read_bytes(index, start, end - start)
        lines = np.fromstring(text, np.int64, sep=" ").reshape(count, 2)
        if lines.min() >= 0 and lines.max() <= most:
            return lines
    raise damaged_index(index)


def _payloads(path: str, numbers: Sequence[int], ranges: Sequence[Sequence[int]]) -> list[bytes]:
    records = read_ranges(path, ranges)
    for number, (start, size), data in zip(numbers, ranges, records, strict=True):
        length = size - framing.OVERHEAD
        if framing.stated_length(data) != length or not framing.payload_holds(data, 0, length):
            what = f"record {number} at offset {start} is damaged"
            raise DataError(f"{what}: its length or its checksum is wrong", RESTORE, file=path)
    return [data[framing.HEADER : -framing.FOOTER] for data in records]
