"""Files, local or on any Beam file system. Beam is imported only for a URL."""

import contextlib
import glob
import os
import re
import shutil
import stat as modes
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib import import_module
from typing import Any, BinaryIO

_MANY = 50


@dataclass(frozen=True)
class FileInfo:
    path: str
    size: int
    modified: float


def is_remote(path: str) -> bool:
    return re.match(r"[a-zA-Z][a-zA-Z0-9+.-]+://", path) is not None


def _remote() -> Any:
    return import_module("corpusmill.storage.object_store")


def absolute(path: str) -> str:
    return path.rstrip("/") if is_remote(path) else os.path.abspath(path)


def join(folder: str, *names: str) -> str:
    return "/".join([folder.rstrip("/"), *names])


def open_read(path: str) -> BinaryIO:
    """The file's bytes as stored, seekable. Every fault here and below is an OSError."""
    return _remote().open_read(path) if is_remote(path) else open(path, "rb")


def read_bytes(path: str, start: int = 0, size: int = -1) -> bytes:
    if is_remote(path):
        return _remote().read_bytes(path, start, size)
    with open(path, "rb") as stream:
        stream.seek(start)
        return stream.read(size)


@contextlib.contextmanager
def create(path: str, *, durable: bool = False) -> Iterator[BinaryIO]:
    """Writes a file that appears whole or not at all. A durable one survives a power cut."""
    if is_remote(path):
        with _remote().create(path) as stream:
            yield stream
        return
    folder, name = os.path.split(os.path.abspath(path))
    os.makedirs(folder, exist_ok=True)
    temporary = os.path.join(folder, f".{name[:100]}.{uuid.uuid4().hex[:12]}.tmp")
    try:
        with open(temporary, "wb") as stream:
            yield stream
            if durable:
                stream.flush()
                os.fsync(stream.fileno())
        os.replace(temporary, path)
    except BaseException as error:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        if isinstance(error, OSError) and error.filename in (None, temporary):
            error.filename = path
        raise


def write_bytes(path: str, data: bytes, *, durable: bool = False) -> None:
    with create(path, durable=durable) as stream:
        stream.write(data)


def stat(path: str) -> FileInfo | None:
    """None unless a file stands there."""
    if is_remote(path):
        return _remote().stat(path)
    try:
        found = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return FileInfo(path, found.st_size, found.st_mtime) if modes.S_ISREG(found.st_mode) else None


def list_files(folder: str) -> list[FileInfo]:
    """Every file below a folder, sorted by path; none where there is no such folder."""
    if is_remote(folder):
        return _remote().list_files(folder)
    return sorted(_walk(folder, ()), key=lambda info: info.path) if os.path.isdir(folder) else []


def _walk(folder: str, above: tuple[str, ...]) -> Iterator[FileInfo]:
    real = os.path.realpath(folder)
    if real in above:  # a link back up the tree
        return
    with os.scandir(folder) as entries:
        for entry in list(entries):
            if entry.is_dir():
                yield from _walk(entry.path, (*above, real))
            elif found := stat(entry.path):
                yield found
            elif entry.is_symlink() and not entry.name.startswith("."):
                os.stat(entry.path)  # a broken link raises here: its data is missing


def match(pattern: str) -> list[FileInfo]:
    """The files that a glob names, and those below the folders that it names, sorted."""
    if is_remote(pattern):
        return _remote().match(pattern)
    found: dict[str, FileInfo] = {}
    for path in sorted(glob.glob(pattern, recursive=True)):
        info = stat(path)
        found.update({each.path: each for each in ([info] if info else list_files(path))})
    return [found[path] for path in sorted(found)]


def rename(source: str, target: str) -> None:
    """Replaces the target. On an object store this is a copy and then a delete."""
    if is_remote(source):
        _remote().rename(source, target)
    else:
        os.makedirs(os.path.dirname(target), exist_ok=True)
        os.replace(source, target)


def delete(paths: Iterable[str]) -> None:
    """A file that has gone already is no fault."""
    paths = list(paths)
    if remote := [path for path in paths if is_remote(path)]:
        _remote().delete(remote)
    local = [path for path in paths if not is_remote(path)]
    if len(local) < _MANY:
        list(map(_unlink, local))
        return
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(8) as pool:  # freeing a gigabyte of staged files takes a second
        list(pool.map(_unlink, local))


def _unlink(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)


def delete_tree(folder: str) -> None:
    if is_remote(folder):
        delete(info.path for info in list_files(folder))
    else:
        shutil.rmtree(folder, ignore_errors=True)
