"""The package's functions for paths that are URLs.

Stores are reached through their makers' clients, not through Beam's FileSystem classes. Those take
a missing bucket for an empty one, retry a refused read for hours, and finish an upload whose writer
failed. A client with a runtime of its own, such as obstore's, hangs in a forked worker.
"""

import contextlib
import errno
import io
import os
import re
import sys
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import partial
from importlib import import_module
from typing import Any, BinaryIO, cast

from corpusmill.beam_log import quiet
from corpusmill.schemas.errors import UsageError
from corpusmill.storage.store import ABSENT, FileInfo, Store, split
from corpusmill.storage.streams import RangeReader, UploadWriter

# A scheme's module in stores/, and the extra that installs its client.
_STORES = {
    "s3": ("s3", "aws"),
    "gs": ("gcs", "gcp"),
    "az": ("azure", "azure"),
    "hf": ("hub", None),
    "http": ("web", None),
    "https": ("web", None),
}

_flags: tuple[str, ...] = ()
_lock = threading.Lock()
_connected: dict[str, tuple[Any, Store]] = {}
_buckets: set[tuple[str, str]] = set()  # those that are known to exist


def configure(beam_flags: Sequence[str]) -> None:
    """Takes endpoints and keys from Beam's flags. A cluster's workers have them from Beam."""
    global _flags
    _flags, Store.patient = tuple(beam_flags), False
    _disconnect()


def _disconnect() -> None:
    global _lock, _connected, _buckets
    _lock, _connected, _buckets = threading.Lock(), {}, set()


os.register_at_fork(after_in_child=_disconnect)  # two processes must not share a connection


def _options() -> Any:
    """The flags, else the options of the pipeline that this process builds or works for."""
    systems = getattr(sys.modules.get("apache_beam.io.filesystems"), "FileSystems", None)
    return _flags or (systems and systems._pipeline_options)


def client_module(path: str) -> Any:
    """The module that serves a path. Makes no request."""
    name, extra = _STORES.get(path.partition("://")[0], ("beam", None))
    try:
        return import_module(f"corpusmill.storage.stores.{name}")
    except ImportError as error:
        if extra is None:
            raise
        fix = f"Install corpusmill with its {extra} extra: pip install 'corpusmill[{extra}]'"
        raise UsageError(f"its store needs {error.name}, which is absent", fix, file=path) from None


def _store(path: str) -> Store:
    scheme, source = path.partition("://")[0], _options()
    if scheme in _STORES and not split(path)[0]:
        raise UsageError("this URL is not whole", f"Write it as {scheme}://BUCKET/NAME.", file=path)
    with _lock:
        if scheme not in _connected or _connected[scheme][0] is not source:
            _connected[scheme] = source, _connect(path, source)
        return _connected[scheme][1]


@quiet()
def _connect(path: str, options: Any) -> Store:
    if isinstance(options, tuple):
        from apache_beam.options.pipeline_options import PipelineOptions

        options = PipelineOptions(list(options))
    return client_module(path).connect(options, path.partition("://")[0])


def _request(method: str, path: str, *arguments: Any) -> Any:
    store = _store(path)
    try:
        return store.call(path, getattr(store, method), path, *arguments)
    except FileNotFoundError:
        _need_bucket(path)
        raise
    except UsageError:
        _disconnect()  # so that credentials which turn up later are found
        raise


def _bucket(path: str) -> tuple[str, str]:
    return path.partition("://")[0], split(path)[0]


def _need_bucket(path: str) -> None:
    """Stores answer alike for a missing file and bucket, and some make a bucket on a write."""
    if _bucket(path) in _buckets:
        return
    store = _store(path)
    try:
        with contextlib.suppress(PermissionError, UsageError):  # a role may see one folder alone
            store.call(path, store.check_bucket, path)
    except FileNotFoundError:
        fix = "Check its name and the store's endpoint, or create the bucket first."
        raise UsageError(f"there is no bucket {split(path)[0]!r}", fix, file=path) from None
    _buckets.add(_bucket(path))


def _names_file(path: str) -> bool:
    """Consoles and Hadoop mark a folder with an empty object, which is no file."""
    return bool(split(path)[1]) and not path.endswith(("/", "_$folder$"))


def stat(path: str) -> FileInfo | None:
    try:
        found = _request("head", path) if _names_file(path) else None
    except FileNotFoundError:
        return None
    except PermissionError:
        if _listed_as_no_file(path):
            return None
        raise
    return found if found and _names_file(found.path) else None


def _listed_as_no_file(path: str) -> bool:
    """A role that is limited to `raw/*` may not ask about `raw`, nor about a missing `raw/a`."""
    store = _store(path)

    def first(prefix: str) -> FileInfo | None:
        return store.call(path, lambda: next(store.listing(prefix), None))

    with contextlib.suppress(PermissionError):
        return not path.startswith("http") and getattr(first(path), "path", None) != path
    with contextlib.suppress(PermissionError):
        return first(f"{path}/") is not None
    return False


def open_read(path: str) -> BinaryIO:
    if (found := stat(path)) is None:
        raise OSError(errno.ENOENT, os.strerror(errno.ENOENT), path)
    fetch = partial(read_bytes, path, version=found.version or None)
    return io.BufferedReader(RangeReader(path, found.size, fetch))


def read_bytes(path: str, start: int = 0, size: int = -1, version: str | None = None) -> bytes:
    if not size or not _names_file(path):
        open_read(path).close()
        return b""
    try:
        return _request("read", path, start, None if size < 0 else start + size, version)
    except OSError as error:
        if error.errno != errno.ERANGE:
            raise
        return b""


@contextlib.contextmanager
def create(path: str) -> Iterator[BinaryIO]:
    if not _names_file(path):
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR), path)
    _need_bucket(path)
    with contextlib.ExitStack() as ending, UploadWriter(_store(path), path, ending) as writer:
        yield cast(BinaryIO, writer)
        writer.finish()


def _conditional(method: str, path: str, *arguments: Any) -> bool:
    """The last argument is the version, which is left out for a store that cannot take one."""
    try:
        _request(method, path, *arguments)
    except OSError as error:
        if error.errno in (errno.ESTALE, errno.ENOENT):
            return False
        if error.errno != errno.ENOTSUP:
            raise
        _request(method, path, *arguments[:-1], None)
    return True


def write_if(path: str, data: bytes, version: str) -> bool:
    return _conditional("put", path, data, version)


def delete_if(path: str, version: str) -> None:
    _conditional("delete", path, version)


def heeds_conditions(scratch: str) -> bool:
    _request("put", scratch, b"", None)
    return not write_if(scratch, b"", ABSENT)


def _listing(prefix: str, asked: str) -> list[FileInfo]:
    _need_bucket(asked)
    store = _store(asked)
    found = store.call(asked, lambda: list(store.listing(prefix)))
    return sorted((info for info in found if _names_file(info.path)), key=lambda info: info.path)


def list_files(folder: str) -> list[FileInfo]:
    return _listing(folder.rstrip("/") + "/", folder)


def match(pattern: str) -> list[FileInfo]:
    bucket, key = split(pattern)
    if re.search(r"[*?\[]", bucket):
        fix = "Give each bucket as an input of its own."
        raise UsageError("a bucket's name cannot be a glob", fix, file=pattern)
    root = f"{pattern.partition('://')[0]}://{bucket}/"
    parts = key.split("/")
    found = _listing(root + re.split(r"[*?\[]", key, maxsplit=1)[0], pattern)
    return [info for info in found if _covers(parts, info.path[len(root) :].split("/"))]


def _covers(parts: list[str], names: list[str]) -> bool:
    """Whether a glob names a file or a folder above it, by the rules of Python's glob."""
    if not parts or not names:
        return not parts
    part, name = parts[0], names[0]
    if parts == [""]:  # a closing slash: what came before is a folder
        return True
    visible = not name.startswith(".")
    if part == "**":
        return _covers(parts[1:], names) or (visible and _covers(parts, names[1:]))
    named = (visible or part.startswith(".")) and fnmatchcase(name, part)
    return named and _covers(parts[1:], names[1:])


def rename(source: str, target: str) -> None:
    if source == target:  # a copy and then a delete would lose the file
        open_read(source).close()
        return
    if source.partition("://")[0] != target.partition("://")[0]:
        raise OSError(errno.EXDEV, os.strerror(errno.EXDEV), source, None, target)
    _need_bucket(target)
    _request("copy", source, target)
    with contextlib.suppress(FileNotFoundError):
        _request("delete", source, None)


def delete(paths: Iterable[str]) -> None:
    buckets = defaultdict(list)
    for path in paths:
        buckets[_bucket(path)].append(path)
    for held in buckets.values():
        _store(held[0]).delete_many(held)
