"""The codecs of Avro blocks. None gives more than the limit."""

import zlib
from collections.abc import Callable
from functools import partial

import cramjam
import lz4.block

from corpusmill.schemas import compression, limits

FAULTS = (*compression.FAULTS, cramjam.DecompressionError, lz4.block.LZ4BlockError)


class TooLarge(Exception):
    pass


def _check(size: int) -> None:
    if size > limits.AVRO_BLOCK_BYTES:
        raise TooLarge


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
