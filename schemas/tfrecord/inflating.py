"""Tells plain, gzip and zlib TFRecord files apart, and inflates them to their very end."""

import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO, Literal

from isal import isal_zlib

from corpusmill.schemas.tfrecord import framing

Compression = Literal["none", "gzip", "zlib"]
_WINDOW_BITS = {"gzip": 31, "zlib": 15}
_PIECE = 1 << 18


class BrokenStream(Exception):
    """A compressed stream is cut or damaged."""


def sniff(start: bytes) -> Compression:
    """How a file is compressed, from its first 12 bytes or more."""
    if framing.stated_length(start) is not None:  # a length may spell either magic number
        return "none"
    if start.startswith(b"\x1f\x8b\x08"):
        return "gzip"
    deflate = len(start) >= 2 and start[0] & 0x8F == 8 and int.from_bytes(start[:2]) % 31 == 0
    return "zlib" if deflate and start[4:8] != bytes(4) else "none"


def inflate(stream: BinaryIO, compression: str, *, thorough: bool = False) -> Iterator[bytes]:
    """The inflated bytes of every member, in bounded pieces.

    A thorough reading is slower, and gives all that comes before a fault.
    """
    library: Any = zlib if thorough else isal_zlib
    member = library.decompressobj(_WINDOW_BITS[compression])
    data = b""
    while (data := data or stream.read(_PIECE)) or not member.eof:
        if member.eof:
            member = library.decompressobj(_WINDOW_BITS[compression])
        before = member.copy() if thorough else None
        try:
            piece = member.decompress(data, 4 * _PIECE)
        except library.error:
            if before:
                yield _up_to_fault(before, data)
            raise BrokenStream(f"the {compression} stream is damaged") from None
        if piece:
            yield piece
        elif not data and not member.eof:
            raise BrokenStream(f"the {compression} stream is cut short")
        data = member.unused_data if member.eof else member.unconsumed_tail


def _up_to_fault(member: Any, data: bytes) -> bytes:
    out = bytearray()
    try:
        for at in range(len(data)):
            out += member.decompress(data[at : at + 1])
    except zlib.error:
        pass
    return bytes(out)
