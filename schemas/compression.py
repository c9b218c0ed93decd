"""Compressed streams, told by their first bytes and checked to their last."""

import bz2
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from backports import zstd
from isal import igzip_lib

from corpusmill.schemas.errors import DataError
from corpusmill.schemas.manifest import Compression
from corpusmill.schemas.tfrecord import framing

SUFFIXES = (".gz", ".gzip", ".zst", ".zstd", ".bz2", ".xz", ".zlib")
FAULTS: tuple[Any, ...] = (
    *(OSError, EOFError, zlib.error, igzip_lib.IsalError, lzma.LZMAError, zstd.ZstdError),
)
DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    "gzip": lambda: igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_GZIP),
    "zlib": lambda: igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_ZLIB),
    "deflate": lambda: igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_DEFLATE),
    # Large public corpora are packed with --long=31.
    "zstd": lambda: zstd.ZstdDecompressor(options={zstd.DecompressionParameter.window_log_max: 31}),
    "bz2": bz2.BZ2Decompressor,
    "xz": lzma.LZMADecompressor,
}
_MAGIC = re.compile(
    rb"(?P<gzip>\x1f\x8b)|(?P<zstd>\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)|(?P<xz>\xfd7zXZ\0)"
    rb"|(?P<bz2>BZh[1-9](?:1AY&SY|\x17rE8P\x90))|(?P<zlib>\x78[\x01\x5e\x9c\xda])"
)
_WINDOW_BITS = {"gzip": 31, "zlib": 15}
_STEP = 1 << 18


class BrokenStream(DataError):
    """A compressed stream is cut or damaged."""

    def __init__(self, what: str, fix: str = "Copy or download it again.") -> None:
        super().__init__(what, fix)


def codec_of(head: bytes) -> str | None:
    """How a file of any format is compressed, from its first kilobytes."""
    found = _MAGIC.match(head)
    # The length of a TFRecord file's first record can spell a magic number.
    if not found or (head[4:8] == bytes(4) and framing.stated_length(head) is not None):
        return None
    if found.lastgroup != "zlib":
        return found.lastgroup
    with suppress(zlib.error):  # zlib's two bytes can also open a text, such as "x^2"
        if not head.isascii() and zlib.decompressobj().decompress(head, 4096):
            return "zlib"
    return None


def sniff(start: bytes) -> Compression:
    """How a TFRecord file is compressed, from its first 12 bytes or more."""
    if framing.stated_length(start) is not None:
        return "none"
    if start.startswith(b"\x1f\x8b\x08"):
        return "gzip"
    deflate = len(start) >= 2 and start[0] & 0x8F == 8 and int.from_bytes(start[:2]) % 31 == 0
    return "zlib" if deflate and start[4:8] != bytes(4) else "none"


def decompress(
    read: Callable[[int], bytes], codec: str, *, padding: bytes = b"", thorough: bool = False
) -> Iterator[bytes]:
    """The bytes of every member, in bounded pieces, none of them empty.

    A member may be followed by `padding`. A thorough reading of gzip or zlib is slower, and gives
    all that comes before a fault. (bz2.open and lzma.open take a damaged member for the end.)
    """
    data = read(_STEP)
    while True:
        member: Any = (
            zlib.decompressobj(_WINDOW_BITS[codec]) if thorough else DECOMPRESSORS[codec]()
        )
        while not member.eof:
            before = member.copy() if thorough else None
            try:
                piece = member.decompress(data, _STEP)
            except FAULTS:
                yield from _up_to_fault(before, data) if before else ()
                raise BrokenStream(f"the {codec} stream is damaged") from None
            data = member.unconsumed_tail if thorough else b""
            if piece:
                yield piece
            elif not (data or member.eof or (data := read(_STEP))):
                raise BrokenStream(f"the {codec} stream is cut short")
        data = member.unused_data.lstrip(padding)
        # isal wants a member's header in one piece.
        while len(data) < _STEP // 4 and (more := read(_STEP)):
            data = (data + more).lstrip(padding)
        if not data:
            return


def _up_to_fault(member: Any, data: bytes) -> Iterator[bytes]:
    with suppress(zlib.error):
        yield from filter(None, (member.decompress(data[at : at + 1]) for at in range(len(data))))
