"""Cuts a WARC file into its records, and finds the next one after damage.

The WARC libraries stop at the first fault, so they are given one sound record at a time.
"""

import base64
import hashlib
import re
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

from isal import igzip_lib

from corpusmill.schemas import limits
from corpusmill.schemas.errors import DataError

_STEP = 1 << 16
_START = re.compile(rb"WARC/[01]\.\d\d?\r?\n(?=[A-Za-z])")
_HEADER = re.compile(_START.pattern + rb"(?:[^\r\n]+\r?\n)+\r?\n")
_LENGTH = re.compile(rb"(?im)^Content-Length:[ \t]*(\d{1,18})\s*$")
_END = re.compile(rb"\r\n\r\n|[\r\n]*\Z|[\r\n]+WARC/")
_PADDING = re.compile(rb"[\r\n\0]*")
_FAULTS: tuple[Any, ...] = (igzip_lib.IsalError, EOFError)
_GZIP = b"\x1f\x8b\x08"


class Record(NamedTuple):
    data: bytes  # only the start of one that is damaged or cut
    damage: str | None = None
    cut: bool = False  # it is sound, but over limits.PAGE_BYTES

    def matches(self, digest: str) -> bool:
        """Whether the block fits a WARC-Block-Digest. One of an unknown kind proves nothing."""
        label, _, stated = digest.strip().partition(":")
        name, header = label.lower().replace("-", ""), _HEADER.match(self.data)
        if name not in ("md5", "sha1", "sha256", "sha512") or not header:
            return True
        found = hashlib.new(name, memoryview(self.data)[header.end() :]).digest()
        spellings = base64.b32encode, base64.b16encode, base64.b64encode, base64.urlsafe_b64encode
        stated = stated.strip(" =").lower()
        return any(spell(found).decode().rstrip("=").lower() == stated for spell in spellings)


def records(pieces: Iterator[bytes | Record]) -> Iterator[Record]:
    """The records in a file's bytes. A Record among the pieces stands for a damaged stretch."""
    while True:
        window = _Window(pieces)
        while window.skip_padding():
            yield window.take()
        if window.damaged is None:
            return
        yield window.damaged


class _Window:
    """Reads ahead, as far as the next damaged stretch."""

    def __init__(self, pieces: Iterator[bytes | Record]) -> None:
        self._pieces = pieces
        self._data = bytearray()
        self.damaged: Record | None = None

    def skip_padding(self) -> bool:
        """Whether anything follows it."""
        while self._fill(_STEP) and (padding := _PADDING.match(self._data)) and padding.end():
            del self._data[: padding.end()]
        return bool(self._data)

    def take(self) -> Record:
        start = bytes(self._data[:_STEP])
        header = _HEADER.match(start)
        length = header and _LENGTH.search(header[0])
        if not header or not length or _START.search(header[0], 1):
            self._skip_to_next()
            return Record(start, "its header is cut short or damaged")
        end = header.end() + int(length[1])
        if end > limits.PAGE_BYTES:
            if 0 <= self._skip_to_next() - end <= 4:
                return Record(start, cut=True)
        elif self._fill(end + 16) >= end and _END.match(self._data[end : end + 16]):
            record = Record(bytes(self._data[:end]))
            del self._data[:end]
            return record
        else:
            self._skip_to_next()
        return Record(start, f"it does not end after its Content-Length of {int(length[1]):,}")

    def _fill(self, size: int) -> int:
        while len(self._data) < size and self.damaged is None:
            piece = next(self._pieces, None)
            if piece is None or isinstance(piece, Record):
                self.damaged = piece
                break
            self._data += piece
        return len(self._data)

    def _skip_to_next(self) -> int:
        """Returns how many bytes that was."""
        skipped = 0
        while True:
            held = self._fill(_STEP)
            found = _START.search(self._data, 1)
            count = found.start() if found else held if held < _STEP else held - 16
            del self._data[:count]
            skipped += count
            if found or not self._data:
                return skipped


def gzip_members(stream: BinaryIO) -> Iterator[bytes | Record]:
    """A crawler gzips each record by itself, so a damaged one costs no other."""
    offset, data = stream.seek(0), b""
    while data := data + stream.read(max(_STEP - len(data), 0)):
        if data[0] == 0:
            data = data.lstrip(b"\0")
            continue
        offset = stream.tell() - len(data)
        member = igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_GZIP)
        held, given = bytearray(), False  # held back until the member's checksum is seen
        try:
            while not member.eof:
                if member.needs_input and not (data := data or stream.read(_STEP)):
                    raise EOFError
                held += member.decompress(data, 16 * _STEP)
                data = b""
                if len(held) > limits.PAGE_BYTES:
                    yield bytes(held)
                    held, given = bytearray(), True
        except _FAULTS as error:
            fault = "cut short" if isinstance(error, EOFError) else "damaged"
            following = _next_member(stream, offset + 1)
            if given or _START.search(held, 1) or not (offset or following):
                what = f"the gzip stream is {fault}, and does not hold each record by itself"
                raise DataError(what, "Copy or download it again.") from None
            what = f"its gzip data, bytes {offset:,} to {stream.tell():,}, is {fault}"
            yield Record(bytes(held[:_STEP]), what)
            data = b""
        else:
            yield bytes(held)
            data = member.unused_data


def _next_member(stream: BinaryIO, offset: int) -> bool:
    """Goes to the next gzip member that opens a record, or else to the file's end."""
    while True:
        stream.seek(offset)
        data = stream.read(2 * _STEP)
        for found in re.finditer(_GZIP, data[: _STEP + len(_GZIP) - 1]):
            try:
                opening = zlib.decompressobj(31).decompress(data[found.start() :], 5)
            except zlib.error:
                continue
            if opening == b"WARC/":
                stream.seek(offset + found.start())
                return True
        if len(data) <= _STEP:
            return False
        offset += _STEP
