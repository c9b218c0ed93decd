"""A file's bytes once it is decompressed, with its first bytes at hand."""

import io
import posixpath
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate, compress
from typing import IO, Self

from corpusmill.schemas.addresses import unmarked
from corpusmill.schemas.compression import SUFFIXES, BrokenStream, codec_of, decompress
from corpusmill.schemas.digests import RunningDigest
from corpusmill.schemas.errors import DataError
from corpusmill.transforms.readers.batch import Source

HEAD_BYTES = 1 << 16
_ZSTD_DICTIONARY = b"\x5d\x2a\x4d\x18"  # the frame that opens such a .warc.zst
_SHARD = re.compile(r"-\d+-of-\d+$")


class Content(io.BufferedIOBase):
    """A binary stream whose `head` can be looked at before it is read."""

    def __init__(self, source: Source, name: str, more: Callable[[int], bytes]) -> None:
        self.source = source
        self.name = name  # the file's path, or the member's within its archive
        self.direct = False  # these are the stored bytes, so `seek` works
        self.ranged = False  # only the source's range is to be read
        self.encoding = "utf-8"  # what text was stored in; it is always read as UTF-8
        self.note: str | None = None  # what the summary should say of the file
        self.unended = False  # its last line was read, and has no line end
        self.depth = 0  # the archives around it
        self.fault: DataError | None = None  # what cut the head short; reading on raises it
        data = b""
        try:
            while len(data) < HEAD_BYTES and (piece := more(HEAD_BYTES - len(data))):
                data += piece
        except DataError as error:
            self.fault = error
        self.head = data[:HEAD_BYTES]
        self._ahead, self._more, self._origin = io.BytesIO(data), more, 0

    @classmethod
    def of(cls, source: Source) -> Self:
        source.stream.seek(0)
        stored = cls(source, unmarked(source.path), source.stream.read)
        stored.direct = True
        content = stored.unpacked()
        source.head = content.head
        return content

    def unpacked(self) -> Self:
        """Without its compression, of which a download can have two layers."""
        content = self
        for _ in range(2):
            if content.head.startswith(_ZSTD_DICTIONARY):
                what = "this file is compressed with a zstd dictionary, which cannot be read"
                raise DataError(what, "Convert it to .warc.gz, with `fastwarc recompress`.")
            if codec := codec_of(content.head):
                pieces = decompress(content.read, codec, padding=b"\0")
                content = content.through(pieces if self.depth else _digesting(pieces, self.source))
        if content is self and len(self.head) < 10 and self.name.lower().endswith(SUFFIXES):
            raise BrokenStream(f"the compressed file is cut short, at {len(self.head)} bytes")
        return content

    def through(self, pieces: Iterator[bytes]) -> Self:
        """The same file, as a filter over this one's `read` gives it. No piece may be empty."""
        filtered = type(self)(self.source, self.name, lambda _: next(pieces, b""))
        filtered.encoding, filtered.depth, filtered.note = self.encoding, self.depth, self.note
        return filtered

    @property
    def suffix(self) -> str:
        stem, suffix = posixpath.splitext(_SHARD.sub("", self.name.lower()))
        return posixpath.splitext(_SHARD.sub("", stem))[1] if suffix in SUFFIXES else suffix

    @property
    def size(self) -> int:
        return self.source.size - self._origin

    def readable(self) -> bool:
        return True

    def read(self, size: int | None = -1) -> bytes:
        """That many bytes, or fewer at the end."""
        left = sys.maxsize if size is None or size < 0 else size
        pieces = [self._ahead.read(left)]
        while left := left - len(pieces[-1]):
            if self.fault:
                raise self.fault
            if not (piece := self._more(min(left, 1 << 24))):
                break
            self._ahead = io.BytesIO(piece)
            pieces.append(self._ahead.read(left))
        return b"".join(filter(None, pieces))

    read1 = read

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if not self.direct or whence != io.SEEK_SET:
            raise io.UnsupportedOperation("this stream cannot seek: use as_file")
        self._ahead = io.BytesIO()
        return self.source.stream.seek(self._origin + offset) - self._origin

    def drop(self, count: int) -> None:
        """Makes it start later, after a byte-order mark."""
        self.read(count)
        self.head = self.head[count:]
        self._origin += count

    def span(self) -> tuple[int, int | None]:
        """The range to read, as offsets for `seek`. The last range has no stop."""
        start, stop = self.source.start, self.source.stop
        if not self.ranged:
            return 0, None
        if stop is not None and stop >= self.source.size:
            stop = None
        # The first row belongs to the first range, however short that is.
        return start and max(1, start - self._origin), stop and max(1, stop - self._origin)

    def share(self, sizes: Sequence[int]) -> list[int]:
        """Which of a file's row groups or members, of these sizes, fall to its range."""
        start, stop = self.span()
        total = sum(sizes) + 1
        places = (before * self.size // total for before in accumulate(sizes[:-1], initial=0))
        inside = (start <= place and (stop is None or place < stop) for place in places)
        return list(compress(range(len(sizes)), inside))

    @contextmanager
    def as_file(self) -> Iterator[IO[bytes]]:
        """As a file, for formats whose index stands at the end. It may be a copy on disk."""
        if self.direct:
            self.seek(0)
            yield self.source.stream
            return
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(self, copy)
            copy.seek(0)
            yield copy


def _digesting(pieces: Iterator[bytes], source: Source) -> Iterator[bytes]:
    digest = RunningDigest()
    for piece in pieces:
        digest.update(piece)
        yield piece
    source.unpacked = str(digest)


@contextmanager
def naming(path: str) -> Iterator[None]:
    """Gives the path to an error that names no file."""
    try:
        yield
    except DataError as error:
        error.file = error.file or path
        raise
