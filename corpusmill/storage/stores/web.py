"""Files on a web server, which can be read and no more."""

import contextlib
import re
from collections.abc import Iterator
from email.utils import mktime_tz, parsedate_tz
from typing import Any, NoReturn

import requests
from urllib3.exceptions import HTTPError

from corpusmill.schemas.addresses import redacted
from corpusmill.schemas.errors import UsageError
from corpusmill.storage import credentials, store
from corpusmill.storage.store import FAILED, NO_ANSWER, FileInfo, StatusError, Store


def connect(options: Any, scheme: str) -> Store:
    return Web()


def _version(answer: requests.Response) -> str:
    date = answer.headers.get("Last-Modified", "")
    return answer.headers.get("ETag") or (date if parsedate_tz(date) else "")


def _size(answer: requests.Response) -> int:
    return int(answer.headers.get("Content-Range", "0").rpartition("/")[2])


@contextlib.contextmanager
def explaining(path: str) -> Iterator[None]:
    """The client's errors quote the query, so neither their text nor they are passed on."""
    try:
        yield
    except (requests.RequestException, HTTPError) as error:
        said = redacted(re.sub(r"\?[^\s'\"]+", "", str(error)))
        if isinstance(error, requests.exceptions.InvalidURL):
            raise UsageError("this is not a valid address", "Check it.", file=path) from None
        if store.is_untrusted(error):
            raise UsageError(f"the address cannot be opened: {said}", "Check it.") from None
        raise StatusError(NO_ANSWER, said) from None


class Web(Store):
    def __init__(self) -> None:
        self._session = requests.Session()

    @contextlib.contextmanager
    def _get(self, path: str, start: int, stop: int | None) -> Iterator[requests.Response]:
        headers = {"Range": store.byte_range(start, stop), "Accept-Encoding": "identity"}
        with explaining(path), self._open(path, headers) as answer:
            if answer.status_code not in (200, 206, 416):
                raise StatusError(answer.status_code, answer.reason, answer.headers)
            empty = answer.headers.get("Content-Length") == "0"
            ranged = answer.headers.get("Content-Range", "").rpartition("/")[2].isdigit()
            if not (ranged or (empty and answer.ok)):
                what = "this server does not send parts of a file, which reading in place needs"
                raise UsageError(what, "Download the file, and give its path.", file=path)
            yield answer

    def _open(self, path: str, headers: dict[str, str]) -> requests.Response:
        return self._request(credentials.reveal(path), headers)

    def _request(self, address: str, headers: dict[str, str]) -> requests.Response:
        return self._session.get(address, headers=headers, stream=True, timeout=(5, store.TIMEOUT))

    def head(self, path: str) -> FileInfo:
        with self._get(path, 0, 1) as answer:  # not HEAD, which a signed address refuses
            date = parsedate_tz(answer.headers.get("Last-Modified"))
            modified = float(mktime_tz(date)) if date else 0.0
            return FileInfo(credentials.hide(path), _size(answer), modified, _version(answer))

    def read(self, path: str, start: int, stop: int | None, version: str | None) -> bytes:
        """A server may send only the first part of a range, so the rest is asked for again."""
        pieces = []
        while stop is None or start < stop:
            with self._get(path, start, stop) as answer:
                if version and _version(answer) != version:
                    raise StatusError(412, "")
                version, size = _version(answer), _size(answer)
                if start >= size:
                    break
                sent = answer.headers["Content-Range"].removeprefix("bytes").lstrip(" =")
                pieces.append(answer.raw.read(decode_content=False))
            if not (pieces[-1] and sent.startswith(f"{start}-")):
                raise StatusError(FAILED, f"The server sent bytes {sent} for those from {start}")
            start, stop = start + len(pieces[-1]), size if stop is None else min(stop, size)
        return b"".join(pieces)

    def listing(self, prefix: str) -> Iterator[FileInfo]:
        return iter(())

    def check_bucket(self, path: str) -> None:
        """There are no buckets."""

    def put(self, path: str, *_: Any) -> NoReturn:
        fix = "Write to a local folder, or to one on s3://, gs:// or az://."
        raise UsageError("a web address can only be read", fix, file=path)

    upload = copy = delete = put  # type: ignore[assignment]

    def status(self, error: Exception) -> None:
        """`explaining` has made each of the client's errors a StatusError."""
