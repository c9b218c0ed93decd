"""The blocks of an Avro file, and their codecs. None gives more than the limit."""

import json
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import cramjam
import fastavro
import lz4.block
import pyarrow as pa

from corpusmill.schemas import avro, compression, limits
from corpusmill.schemas.errors import DataError
from corpusmill.transforms.readers import batch
from corpusmill.transforms.readers.helpers.content import HEAD_BYTES, Content

# fastavro has no error of its own for data, or a schema, that makes no sense.
FAULTS: tuple[Any, ...] = (
    *(ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError),
    *(pa.ArrowException, fastavro.schema.SchemaParseException),
    *(*compression.FAULTS, cramjam.DecompressionError, lz4.block.LZ4BlockError),
)
_SYNC_BYTES = 16


def _check(size: int) -> None:
    if size > limits.AVRO_BLOCK_BYTES:
        what = f"an Avro block is larger than the limit of {limits.AVRO_BLOCK_BYTES >> 20} MB"
        raise DataError(what, "Write the file with smaller blocks.")


def _streamed(codec: str, data: bytes) -> bytes:
    stream = compression.DECOMPRESSORS[codec]()
    body = stream.decompress(data, limits.AVRO_BLOCK_BYTES + 1)
    _check(len(body))
    if not stream.eof:
        raise ValueError("a block's compressed data has no end")
    return body


def _snappy(data: bytes) -> bytes:
    _check(cramjam.snappy.decompress_raw_len(data[:-4]))
    body = bytes(cramjam.snappy.decompress_raw(data[:-4]))
    if zlib.crc32(body) != int.from_bytes(data[-4:]):
        raise ValueError("a block's checksum is wrong")
    return body


def _lz4(data: bytes) -> bytes:
    _check(int.from_bytes(data[:4], "little"))
    return lz4.block.decompress(data)


CODECS: dict[str, Callable[[bytes], bytes]] = {
    "null": bytes,
    "deflate": partial(_streamed, "deflate"),
    "snappy": _snappy,
    "zstandard": partial(_streamed, "zstd"),
    "bzip2": partial(_streamed, "bz2"),
    "xz": partial(_streamed, "xz"),
    "lz4": _lz4,
}


def joined(blocks: Iterator[tuple[int, bytes]]) -> Iterator[tuple[int, bytes]]:
    count, bodies, size = 0, [], 0
    for rows, body in blocks:
        count, size = count + rows, size + len(body)
        bodies.append(body)
        if size >= batch.BATCH_BYTES:
            yield count, b"".join(bodies)
            count, bodies, size = 0, [], 0
    if count or size:
        yield count, b"".join(bodies)


class Container:
    """fastavro's own reader cannot start at a block, bound its size, or check snappy's CRC."""

    def __init__(self, content: Content) -> None:
        self._content = content
        self._offset = 0
        self.read(4)
        entries = self._value({"type": "map", "values": "bytes"})
        self._sync = self.read(_SYNC_BYTES)
        self.schema = json.loads(entries[avro.KEY.decode()])
        codec = entries.get("avro.codec", b"null").decode()
        if codec not in CODECS:
            fix = f"Write it with one of {', '.join(CODECS)}."
            raise DataError(f"the Avro codec {codec[:40]!r} is not known", fix)
        self._decompress = CODECS[codec]

    def blocks(self) -> Iterator[tuple[int, bytes]]:
        """The row count and body of each block that starts in the range."""
        start, stop = self._content.span()
        if start > self._offset and not self._seek_block(start, stop):
            return
        while stop is None or self._offset < stop:
            at = self._offset
            try:
                count, data = self._value("long"), self._value("bytes")
            except EOFError:
                if self._offset == at:
                    return
                raise
            if self.read(_SYNC_BYTES) != self._sync:
                raise ValueError(f"the block at byte {at:,} does not end where it says")
            body = self._decompress(data)
            if not 0 <= count <= len(body) + batch.BATCH_BYTES or (body and not count):
                raise ValueError(f"the block at byte {at:,} cannot hold {count:,} rows")
            yield count, body

    def read(self, size: int) -> bytes:
        if self._content.direct and not 0 <= size <= self._content.size - self._offset:
            raise EOFError
        _check(size)
        if size < 0 or len(data := self._content.read(size)) < size:
            raise EOFError
        self._offset += size
        return data

    def _value(self, kind: Any) -> Any:
        return fastavro.schemaless_reader(self, kind, None)  # type: ignore[arg-type]

    def _seek_block(self, start: int, stop: int | None) -> bool:
        at, data = start - _SYNC_BYTES, b""
        self._content.seek(at)
        while (stop is None or at < stop) and (more := self._content.read(HEAD_BYTES)):
            data += more
            if (found := data.find(self._sync)) >= 0:
                self._offset = at + found + _SYNC_BYTES
                self._content.seek(self._offset)
                return True
            at, data = at + len(data[:-_SYNC_BYTES]), data[-_SYNC_BYTES:]
        return False
