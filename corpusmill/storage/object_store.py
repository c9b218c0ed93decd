"""storage.py's functions for paths that are URLs.

S3 and Cloud Storage are reached through the clients that Beam uses, under Beam's options, but not
through its FileSystem classes. Those take a missing bucket for an empty one, retry a refused read
for hours, and finish an upload whose writer failed.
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
from importlib import import_module
from typing import Any, BinaryIO, cast

from corpusmill.runners.beam_log import quiet
from corpusmill.schemas.errors import CorpusmillError, UsageError
from corpusmill.storage import FileInfo
from corpusmill.storage.stores.store import Store, absent, split
from corpusmill.storage.stores.streams import RangeReader, UploadWriter

# A scheme's module in stores/, and the extra that installs its client.
_STORES = {"s3": ("s3", "aws"), "gs": ("gcs", "gcp")}

_flags: tuple[str, ...] = ()
_lock = threading.Lock()
_connected: dict[str, tuple[Any, Store]] = {}


def configure(beam_flags: Sequence[str]) -> None:
    """Takes endpoints and keys from Beam's flags. A cluster's workers have them from Beam."""
    global _flags
    _flags = tuple(beam_flags)
    _disconnect()


def _disconnect() -> None:
    global _lock, _connected
    _lock, _connected = threading.Lock(), {}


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
        fix = f"Install corpusmill with its {extra} extra, or: pip install 'apache-beam[{extra}]'"
        raise UsageError(f"its store needs {error.name}, which is absent", fix, file=path) from None


def _store(path: str) -> Store:
    scheme, source = path.partition("://")[0], _options()
    with _lock:
        if scheme not in _connected or _connected[scheme][0] is not source:
            _connected[scheme] = source, _connect(path, source)
        return _connected[scheme][1]


@quiet()
def _connect(path: str, options: Any) -> Store:
    if isinstance(options, tuple):
        from apache_beam.options.pipeline_options import PipelineOptions

        options = PipelineOptions(list(options))
    scheme, connect = path.partition("://")[0], client_module(path).connect
    return connect(options) if scheme in _STORES else connect(options, scheme)


@contextlib.contextmanager
def _request(path: str) -> Iterator[Store]:
    store = _store(path)
    try:
        yield store
    except CorpusmillError:
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.filename:
            raise
        fault = store.fault(error, path)
        if fault is None and isinstance(error, OSError):
            fault = OSError(errno.EIO, str(error), path)
        if fault is None:
            raise
        if isinstance(fault, CorpusmillError):
            _disconnect()  # so that credentials which turn up later are found
        raise fault from error


def _names_file(path: str) -> bool:
    """Consoles and Hadoop mark a folder with an empty object, which is no file."""
    return bool(split(path)[1]) and not path.endswith(("/", "_$folder$"))


def _head(path: str) -> tuple[FileInfo, str | None] | None:
    with _request(path) as store:
        return store.head(path) if _names_file(path) else None


def stat(path: str) -> FileInfo | None:
    found = _head(path)
    return found[0] if found else None


def open_read(path: str) -> BinaryIO:
    found = _head(path)
    if found is None:
        raise absent(path)
    return io.BufferedReader(RangeReader(_request, path, found[0].size, found[1]))


def read_bytes(path: str, start: int = 0, size: int = -1) -> bytes:
    if not size or not _names_file(path):
        open_read(path).close()
        return b""
    with _request(path) as store:
        return store.read(path, start, None if size < 0 else start + size)


@contextlib.contextmanager
def create(path: str) -> Iterator[BinaryIO]:
    if not _names_file(path):
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR), path)
    writer = UploadWriter(_request, path)
    try:
        yield cast(BinaryIO, writer)
        writer.finish()
    except BaseException:
        writer.abort()
        raise


def _listing(prefix: str, asked: str) -> Iterator[FileInfo]:
    with _request(asked) as store:
        yield from (info for info in store.listing(prefix) if _names_file(info.path))


def _in_order(files: Iterable[FileInfo]) -> list[FileInfo]:
    return sorted(files, key=lambda info: info.path)


def list_files(folder: str) -> list[FileInfo]:
    return _in_order(_listing(folder.rstrip("/") + "/", folder))


def match(pattern: str) -> list[FileInfo]:
    bucket, key = split(pattern)
    if re.search(r"[*?\[]", bucket):
        fix = "Give each bucket as an input of its own."
        raise UsageError("a bucket's name cannot be a glob", fix, file=pattern)
    root = f"{pattern.partition('://')[0]}://{bucket}/"
    parts = key.split("/")
    found = _listing(root + re.split(r"[*?\[]", key, maxsplit=1)[0], pattern)
    return _in_order(info for info in found if _covers(parts, info.path[len(root) :].split("/")))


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
    with _request(source) as store:
        store.rename(source, target)


def delete(paths: Iterable[str]) -> None:
    buckets = defaultdict(list)
    for path in paths:
        buckets[path.partition("://")[0], split(path)[0]].append(path)
    for held in buckets.values():
        with _request(held[0]) as store:
            store.delete(held)
