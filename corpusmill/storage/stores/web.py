"""Files on a web server, which can be read and no more."""

import contextlib
from collections.abc import Iterator
from email.utils import parsedate_to_datetime
from typing import Any, NoReturn

import requests
from urllib3.exceptions import HTTPError

from corpusmill.schemas.errors import UsageError
from corpusmill.storage import store
from corpusmill.storage.store import NO_ANSWER, FileInfo, StatusError, Store


def connect(options: Any, scheme: str) -> Store:
    return Web()


def _version(answer: requests.Response) -> str:
    return answer.headers.get("ETag") or answer.headers.get("Last-Modified", "")


class Web(Store):
    def __init__(self) -> None:
        self._session = requests.Session()

    @contextlib.contextmanager
    def _get(self, path: str, start: int, stop: int | None) -> Iterator[requests.Response]:
        headers = {"Range": store.byte_range(start, stop), "Accept-Encoding": "identity"}
        with self._session.get(
            path, headers=headers, stream=True, timeout=(5, store.TIMEOUT)
        ) as answer:
            empty = answer.headers.get("Content-Length") == "0"
            if answer.status_code not in (200, 206, 416):
                raise StatusError(answer.status_code, answer.reason)
            ranged = answer.headers.get("Content-Range", "").rpartition("/")[2].isdigit()
            if not (ranged or (empty and answer.ok)):
                what = "this server does not send parts of a file, which reading in place needs"
                raise UsageError(what, "Download the file, and give its path.", file=path)
            yield answer

    def head(self, path: str) -> FileInfo:
        with self._get(path, 0, 1) as answer:  # not HEAD, which a signed address refuses
            size = int(answer.headers.get("Content-Range", "0").rpartition("/")[2])
            time = answer.headers.get("Last-Modified")
            modified = parsedate_to_datetime(time).timestamp() if time else 0.0
            return FileInfo(path, size, modified, _version(answer))

    def read(self, path: str, start: int, stop: int | None, version: str | None) -> bytes:
        with self._get(path, start, stop) as answer:
            if version and _version(answer) != version:
                raise StatusError(412, "")
            return answer.raw.read(decode_content=False) if answer.ok else b""

    def listing(self, prefix: str) -> Iterator[FileInfo]:
        return iter(())

    def check_bucket(self, path: str) -> None:
        """There are no buckets."""

    def put(self, path: str, *_: Any) -> NoReturn:
        fix = "Write to a local folder, or to one on s3://, gs:// or az://."
        raise UsageError("a web address can only be read", fix, file=path)

    upload = copy = delete = put  # type: ignore[assignment]

    def status(self, error: Exception) -> tuple[int, str] | None:
        if isinstance(error, requests.exceptions.SSLError | requests.exceptions.InvalidURL):
            raise UsageError(f"the address cannot be opened: {error}", "Check it.") from error
        lost = isinstance(error, requests.RequestException | HTTPError)
        return (NO_ANSWER, str(error)) if lost else None
