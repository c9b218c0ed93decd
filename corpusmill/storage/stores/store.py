"""What object_store.py needs of a store, and the errors that all stores share."""

import contextlib
import errno
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Protocol, TypeVar

from corpusmill.schemas.errors import UsageError
from corpusmill.storage import FileInfo


class Upload(Protocol):
    """A file on its way, which nobody sees until it is finished."""

    def send(self, chunk: bytes) -> None: ...

    def finish(self) -> None: ...

    def abort(self) -> None: ...


_Upload = TypeVar("_Upload", bound=Upload)


@contextlib.contextmanager
def aborting(upload: _Upload) -> Iterator[_Upload]:
    try:
        yield upload
    except BaseException:
        with contextlib.suppress(Exception):  # the error that led here matters more
            upload.abort()
        raise


class Store(ABC):
    """Safe to share among threads. Methods raise the client's own errors, which `fault` names."""

    @abstractmethod
    def head(self, path: str) -> tuple[FileInfo, str | None] | None:
        """A file and the mark of its present content, or None where there is no such file."""

    @abstractmethod
    def listing(self, prefix: str) -> Iterator[FileInfo]:
        """Every object whose path starts so."""

    @abstractmethod
    def read(self, path: str, start: int, stop: int | None, mark: str | None = None) -> bytes:
        """A range, cut short by the file's end. Fails if the content no longer has that mark."""

    @abstractmethod
    def put(self, path: str, data: bytes) -> None: ...

    @abstractmethod
    def upload(self, path: str) -> Upload: ...

    @abstractmethod
    def rename(self, source: str, target: str) -> None: ...

    @abstractmethod
    def delete(self, paths: Sequence[str]) -> None:
        """Deletes files of one bucket, passing over those that have gone."""

    @abstractmethod
    def fault(self, error: Exception, path: str) -> Exception | None:
        """What the user should see for one of the client's errors; None for any other error."""


def split(path: str) -> tuple[str, str]:
    """The bucket and the key. Not urlsplit: '?' and '#' are plain characters in a key."""
    bucket, _, key = path.partition("://")[2].partition("/")
    return bucket, key


def absent(path: str) -> OSError:
    return OSError(errno.ENOENT, os.strerror(errno.ENOENT), path)


def http_fault(status: int, detail: str, path: str) -> OSError:
    if status == 404:
        return absent(path)
    if status in (401, 403):
        return OSError(errno.EACCES, f"Permission denied ({detail})", path)
    if status == 412:
        return OSError(errno.ESTALE, "The file was replaced while it was being read", path)
    return OSError(errno.EIO, f"The store answered {status} ({detail})", path)


def no_bucket(path: str) -> UsageError:
    fix = "Check its name and the store's endpoint, or create the bucket first."
    return UsageError(f"there is no bucket {split(path)[0]!r}", fix, file=path)
