"""What a store's adapter provides, and the retries and errors that all stores share."""

import errno
import os
import random
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from email.utils import mktime_tz, parsedate_tz
from typing import Any, TypeVar

from corpusmill.schemas.errors import UsageError

T = TypeVar("T")
Upload = AbstractContextManager[Callable[[bytes], object]]

NO_ANSWER = 0  # the status of a request that timed out or was cut off
FAILED = -1  # that of a failure which has no status, and is not worth a retry
ABSENT = ""  # the version of a file that is not there
TIMEOUT = 60  # seconds of silence after which a request is given up
FIRST_PATIENCE, PATIENCE = 3, 300  # seconds for which it is tried again
_TURNS = 8
_TRANSIENT = (NO_ANSWER, 408, 429, 500, 502, 503, 504)


@dataclass(frozen=True)
class FileInfo:
    path: str
    size: int
    modified: float
    version: str = field(default=ABSENT, compare=False)  # from `stat`; another for other content


class StatusError(Exception):
    """An HTTP status, where the client raises nothing for it."""

    def __init__(self, status: int, detail: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(status, detail)
        self.headers = headers or {}


class _TransientError(OSError):
    retry_after = 0.0  # seconds that the server asked for


class Store(ABC):
    """Safe to share among threads. Its methods raise the client's errors; `call` makes them ours.

    Given a version, a method fails with status 412 unless the file is at that version.
    """

    patient = False  # a store that has never answered is more likely misnamed than busy
    most_attempts = 1000
    no_credentials: tuple[str, str] | None = None  # what to say when an anonymous request fails

    @abstractmethod
    def head(self, path: str) -> FileInfo: ...

    @abstractmethod
    def listing(self, prefix: str) -> Iterator[FileInfo]:
        """Every object whose path starts so, in order."""

    @abstractmethod
    def read(self, path: str, start: int, stop: int | None, version: str | None) -> bytes:
        """A range, cut short by the file's end."""

    @abstractmethod
    def put(self, path: str, data: bytes, version: str | None) -> None: ...

    @abstractmethod
    def upload(self, path: str) -> Upload:
        """Gives a function that sends a chunk. The file appears if the block ends with no error."""

    @abstractmethod
    def copy(self, source: str, target: str) -> None: ...

    @abstractmethod
    def delete(self, path: str, version: str | None) -> None: ...

    @abstractmethod
    def check_bucket(self, path: str) -> None:
        """Fails with status 404 where the path's bucket does not exist."""

    @abstractmethod
    def status(self, error: Exception) -> tuple[int, str] | None:
        """The HTTP status and the message of one of the client's errors."""

    def headers(self, error: Exception) -> Mapping[str, str]:
        """Those of the answer behind one of the client's errors."""
        answer = error if isinstance(error, StatusError) else getattr(error, "response", None)
        return getattr(answer, "headers", None) or {}

    def delete_many(self, paths: Sequence[str]) -> None:
        """Deletes files of one bucket, passing over those that have gone."""

        def delete(path: str) -> None:
            with suppress(FileNotFoundError):
                self.call(path, self.delete, path, None)

        with ThreadPoolExecutor(8) as threads:
            list(threads.map(delete, paths))

    def call(self, path: str, request: Callable[..., T], /, *args: Any, **options: Any) -> T:
        """Makes a request about `path`, and again while it is throttled or gets no answer."""
        started, attempts = time.monotonic(), 1
        while True:
            try:
                return self.call_once(path, request, *args, **options)
            except _TransientError as error:
                asked = error.retry_after
                patience = PATIENCE if self.patient or asked else FIRST_PATIENCE
                late = time.monotonic() - started + asked > patience
                if attempts >= self.most_attempts or (late and (attempts > 1 or asked)):
                    raise
            time.sleep(max(asked, random.uniform(0.5, 1) * min(0.1 * 2**attempts, 20)))
            attempts += 1

    def call_once(self, path: str, request: Callable[..., T], /, *args: Any, **options: Any) -> T:
        try:
            answer = request(*args, **options)
        except Exception as error:
            known = error.args if isinstance(error, StatusError) else self.status(error)
            if known is None:
                raise
            if known[0] not in _TRANSIENT:
                self.patient = True
            fault = self._fault(known[0], known[1], path)
            if isinstance(fault, _TransientError):
                fault.retry_after = _retry_after(self.headers(error))
            raise fault from error
        self.patient = True
        return answer

    def _fault(self, status: int, detail: str, path: str) -> Exception:
        if status in (401, 403) and self.no_credentials:
            return UsageError(*self.no_credentials, file=path)
        number, what = {
            NO_ANSWER: (errno.EIO, f"The store did not answer ({detail})"),
            FAILED: (errno.EIO, detail),
            401: (errno.EACCES, f"Permission denied ({detail})"),
            403: (errno.EACCES, f"Permission denied ({detail})"),
            404: (errno.ENOENT, os.strerror(errno.ENOENT)),
            412: (errno.ESTALE, "The file was replaced while it was being read"),
            416: (errno.ERANGE, "The file ends before that place"),
            501: (errno.ENOTSUP, f"The store cannot do this ({detail})"),
        }.get(status, (errno.EIO, f"The store answered {status} ({detail})"))
        return (_TransientError if status in _TRANSIENT else OSError)(number, what, path)


def tries(path: str, what: str) -> Iterator[int]:
    """A few turns with growing pauses, for what a rival can spoil. After the last, an OSError."""
    for turn in range(_TURNS):
        yield turn
        time.sleep(0.02 * 2**turn)
    raise OSError(errno.EIO, what, path)


def _retry_after(headers: Mapping[str, str]) -> float:
    given = next((str(headers[name]) for name in headers if name.lower() == "retry-after"), "")
    if date := parsedate_tz(given):
        return max(mktime_tz(date) - time.time(), 0)
    return float(given) if given.strip().isdecimal() else 0


def is_untrusted(error: BaseException) -> bool:
    """Whether a certificate was refused. Any other fault of TLS is worth a retry."""
    return "CERTIFICATE_VERIFY_FAILED" in str(error)


def split(path: str) -> tuple[str, str]:
    """The bucket and the key. Not urlsplit: '?' and '#' are plain characters in a key."""
    bucket, _, key = path.partition("://")[2].partition("/")
    return bucket, key


def byte_range(start: int, stop: int | None) -> str:
    return f"bytes={start}-{'' if stop is None else stop - 1}"
