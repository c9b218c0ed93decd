"""Compressed streams, told by their first bytes and checked to their last."""

import bz2
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from typing import Any

from backports import zstd
from isal import igzip_lib

from corpusmill.schemas.errors import DataError
from corpusmill.schemas.tfrecord import framing

SUFFIXES = (".gz", ".gzip", ".zst", ".zstd", ".bz2", ".xz", ".zlib")
_STEP = 1 << 18
_AGAIN = "Copy or download it again."

_CODECS: dict[str, tuple[bytes, Callable[[], Any]]] = {
    "gzip": (rb"\x1f\x8b", lambda: igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_GZIP)),
    "zstd": (
        rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
        # Large public corpora are packed with --long=31.
        lambda: zstd.ZstdDecompressor(options={zstd.DecompressionParameter.window_log_max: 31}),
    ),
    "bz2": (rb"BZh[1-9](?:1AY&SY|\x17rE8P\x90)", bz2.BZ2Decompressor),
    "xz": (rb"\xfd7zXZ\0", lzma.LZMADecompressor),
    "zlib": (
        rb"\x78[\x01\x5e\x9c\xda]",
        lambda: igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_ZLIB),
    ),
}
_MAGIC = re.compile(b"|".join(b"(%b)" % magic for magic, _ in _CODECS.values()))
_FAULTS: tuple[Any, ...] = (
    OSError,
    EOFError,
    igzip_lib.IsalError,
    lzma.LZMAError,
    zstd.ZstdError,
)


def decompressed(head: bytes, read: Callable[[int], bytes], name: str) -> Iterator[bytes] | None:
    """The pieces of a file that starts with `head`, or None if it is not compressed."""
    found = _MAGIC.match(head)
    if found and found.lastindex:
        codec = list(_CODECS)[found.lastindex - 1]
        if not _frames_record(head) and (codec != "zlib" or _inflates(head)):
            return _members(codec, read)
    if len(head) < 10 and name.lower().endswith(SUFFIXES):
        raise DataError(f"the compressed file is cut short, at {len(head)} bytes", _AGAIN)
    return None


def _frames_record(head: bytes) -> bool:
    """The length of a TFRecord file's first record can spell a magic number."""
    return head[4:8] == bytes(4) and framing.stated_length(head) is not None


def _inflates(head: bytes) -> bool:
    """zlib's two bytes can also open a text, such as "x^2"."""
    try:
        return bool(zlib.decompressobj().decompress(head, 4096)) and not head.isascii()
    except zlib.error:
        return False


def _members(codec: str, read: Callable[[int], bytes]) -> Iterator[bytes]:
    # bz2.open and lzma.open take a damaged later member for the end of the file.
    data = read(_STEP)
    while data:
        member = _CODECS[codec][1]()
        while not member.eof:
            if member.needs_input and not data:
                data = read(_STEP)
                if not data:
                    raise DataError(f"the {codec} stream is cut short", _AGAIN)
            try:
                piece = member.decompress(data, _STEP)
            except _FAULTS as error:
                raise DataError(f"the {codec} stream is damaged: {error}", _AGAIN) from None
            data = b""
            yield piece
        data = member.unused_data.lstrip(b"\0")
        while not data and (more := read(_STEP)):
            data = more.lstrip(b"\0")
        if 0 < len(data) < _STEP // 4:
            data += read(_STEP)  # isal wants a member's header in one piece
