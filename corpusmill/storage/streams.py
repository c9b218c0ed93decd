"""File objects over a store's ranged reads and uploads."""

import errno
import io
import os
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from corpusmill.storage.store import Store

LEAST_READ = 64 << 10
MOST_READ = 16 << 20
CHUNK = 16 << 20


class RangeReader(io.RawIOBase):
    """Reads little after a seek, and further and further ahead while the reads run on."""

    def __init__(self, path: str, size: int, fetch: Callable[[int, int], bytes]) -> None:
        self.name, self._size, self._fetch = path, size, fetch
        self._position = self._start = 0
        self._held = memoryview(b"")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL), self.name)
        self._position = position
        return position

    def _take(self, wanted: int) -> memoryview:
        if self._position >= self._size or not wanted:
            return memoryview(b"")
        end = self._start + len(self._held)
        if not self._start <= self._position < end:
            ahead = min(4 * len(self._held), MOST_READ) if self._position == end else 0
            stop = min(self._position + max(wanted, ahead, LEAST_READ), self._size)
            data = self._fetch(self._position, stop - self._position)
            if len(data) != stop - self._position:
                raise OSError(errno.ESTALE, "The file changed while it was being read", self.name)
            self._start, self._held = self._position, memoryview(data)
        taken = self._held[self._position - self._start :][:wanted]
        self._position += len(taken)
        return taken

    def readinto(self, buffer: Any) -> int:
        taken = self._take(len(buffer))
        buffer[: len(taken)] = taken
        return len(taken)

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self._take(MOST_READ), b""))


class UploadWriter(io.BufferedIOBase):
    """Sends a small file in one request, and a large one by chunks.

    The file appears when `finish` has been called and `ending` is left with no error.
    """

    def __init__(self, store: Store, path: str, ending: ExitStack) -> None:
        self.name, self._store, self._ending = path, store, ending
        self._pending = bytearray()
        self._upload: Callable[[bytes], object] | None = None
        self._size = self._chunks = 0
        self._error: BaseException | None = None

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._size

    def write(self, data: Any) -> int:
        if self.closed:
            raise ValueError("write to closed file")
        view = memoryview(data)
        size = view.nbytes
        self._size += size
        rest = view.cast("B") if size else view
        while rest.nbytes:
            # S3 takes 10,000 parts at most, so they grow. Some servers want them equal otherwise.
            room = (CHUNK << (self._chunks // 2000)) - len(self._pending)
            self._pending += rest[:room]
            if len(rest) >= room:
                self._send()
            rest = rest[room:]
        return size

    def _send(self) -> None:
        chunk, self._pending = bytes(self._pending), bytearray()
        self._chunks += 1
        try:
            self._upload = self._upload or self._ending.enter_context(self._store.upload(self.name))
            self._upload(chunk)
        except BaseException as error:
            self._error = error
            raise

    def finish(self) -> None:
        if self._error:  # the writer went on after a chunk was lost
            raise self._error
        if not self._upload:
            self._store.call(self.name, self._store.put, self.name, bytes(self._pending), None)
        elif self._pending:
            self._send()
