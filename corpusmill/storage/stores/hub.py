"""hf://datasets/OWNER/NAME[@REVISION]/PATH: the files of a data set on the Hugging Face Hub.

The Hub limits requests. So one call lists a data set, a file's size comes from that list, and the
address that a file redirects to is used until it expires. The commit is pinned in `credentials`,
which reach the workers. So a path has no commit in it, and stays the same from night to night.
"""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import requests
from huggingface_hub import constants, errors, get_token, parse_hf_uri

from corpusmill.schemas.errors import UsageError
from corpusmill.storage import credentials
from corpusmill.storage.store import FileInfo, StatusError, Store
from corpusmill.storage.stores.web import Web, explaining

_FORM = "Write it as hf://datasets/OWNER/NAME[@REVISION][/PATH]."
_TOKEN = "set HF_TOKEN, or run `hf auth login`, as an account that may read it"


@dataclass(frozen=True)
class Repository:
    root: str  # the start of its files' paths, as the user wrote it
    name: str
    commit: str
    files: dict[str, FileInfo]
    card: dict[str, Any]


_listed: dict[tuple[str, str], Repository] = {}  # by root and commit; forked workers inherit it


def connect(options: Any, scheme: str) -> Store:
    return Hub()


def pin(path: str) -> Repository:
    """Lists the path's data set as it is now. The job then reads that commit."""
    hub = Hub()
    return hub.call(path, hub.repository, path, afresh=True)


class Hub(Web):
    def __init__(self) -> None:
        super().__init__()
        self._redirects: dict[str, str] = {}

    def repository(self, path: str, *, afresh: bool = False) -> Repository:
        try:
            uri = parse_hf_uri(path)
        except errors.HfUriError:
            uri = None
        if not uri or uri.type != "dataset":
            raise UsageError("this is not the address of a data set", _FORM, file=path)
        root = path.rstrip("/").removesuffix(uri.path_in_repo).rstrip("/")
        commit = None if afresh else credentials.known().get(root)
        if commit and (root, commit) in _listed:
            return _listed[root, commit]
        revision = quote(commit or uri.revision or "main", safe="")
        address = f"{constants.ENDPOINT}/api/datasets/{uri.id}/revision/{revision}?blobs=true"
        with explaining(path), self._ask(root, address, {}) as answer:
            info = answer.json()
        files = {
            (name := f"{root}/{each['rfilename']}"): FileInfo(
                name, each["size"], 0.0, each["blobId"]
            )
            for each in info["siblings"]
        }
        credentials.learn({root: info["sha"]})
        found = Repository(root, uri.id, info["sha"], files, info.get("cardData") or {})
        return _listed.setdefault((root, found.commit), found)

    def head(self, path: str) -> FileInfo:
        if not (info := self.repository(path).files.get(path)):
            raise StatusError(404, "")
        return info

    def listing(self, prefix: str) -> Iterator[FileInfo]:
        files = self.repository(prefix).files
        return (files[path] for path in sorted(files) if path.startswith(prefix))

    def read(self, path: str, start: int, stop: int | None, version: str | None) -> bytes:
        """A file of a commit never changes."""
        return super().read(path, start, stop, None) if self.head(path).size else b""

    def _open(self, path: str, headers: dict[str, str]) -> requests.Response:
        found = self.repository(path)
        name = quote(path.removeprefix(found.root))
        address = f"{constants.ENDPOINT}/datasets/{found.name}/resolve/{found.commit}{name}"
        if known := self._redirects.get(address):
            if (answer := self._request(known, headers)).ok:
                return answer
            answer.close()
        answer = self._ask(path, address, headers)
        if not answer.url.startswith(f"{constants.ENDPOINT}/"):
            self._redirects[address] = answer.url
        return answer

    def _ask(self, path: str, address: str, headers: dict[str, str]) -> requests.Response:
        """`requests` drops the token where a redirect leads to another host."""
        bearer = {"Authorization": f"Bearer {token}"} if (token := get_token()) else {}
        answer = self._request(address, headers | bearer)
        if answer.ok or answer.status_code == 416:
            return answer
        with contextlib.closing(answer):
            raise _refusal(answer, path)

    def put(self, path: str, *_: Any) -> Any:
        fix = "Write to a local folder, and send it with `hf upload`."
        raise UsageError("the Hub can only be read", fix, file=path)

    upload = copy = delete = put


def _refusal(answer: requests.Response, path: str) -> Exception:
    code = answer.headers.get("X-Error-Code")
    if code == "GatedRepo":
        return UsageError(
            "this data set is gated", f"Accept its terms on the Hub, and {_TOKEN}.", file=path
        )
    if code == "RevisionNotFound":
        return UsageError(
            "the data set has no such revision", "Name a branch, tag or commit.", file=path
        )
    if answer.status_code in (401, 403, 404):
        what = "there is no such data set on the Hub, or it is private"
        return UsageError(what, f"Check its name, or {_TOKEN}.", file=path)
    wait = re.search(r"\bt=(\d+)", answer.headers.get("RateLimit", ""))
    limited = {"Retry-After": wait[1]} if wait and answer.status_code == 429 else {}
    return StatusError(answer.status_code, answer.reason, {**answer.headers, **limited})
