"""Files, local or at a URL. A store's client is imported only when a path needs it."""

import contextlib
import errno
import fcntl
import glob
import os
import re
import shutil
import stat as modes
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, BinaryIO, TypeVar

from corpusmill.storage import credentials, object_store
from corpusmill.storage.store import ABSENT, FileInfo, Store, tries

T = TypeVar("T")

REQUESTS = 16  # that a process has open at a time, since a store is slow to answer each
_MANY = 50


def is_remote(path: str) -> bool:
    return re.match(r"[a-zA-Z][a-zA-Z0-9+.-]+://", path) is not None


def each(function: Callable[[Any], T], items: Iterable[Any], *paths: str) -> list[T]:
    """Maps a function that uses files at or below these paths. Remote ones are used at once."""
    if not any(map(is_remote, paths)):
        return list(map(function, items))
    with ThreadPoolExecutor(REQUESTS) as pool:
        return list(pool.map(function, items))


def be_patient() -> None:
    """From now on, a store that is busy at this process's first request is waited for too."""
    Store.patient = True


def absolute(path: str) -> str:
    """The name by which a path is stored and opened. A web address loses its credentials."""
    return credentials.hide(path).rstrip("/") if is_remote(path) else os.path.abspath(path)


def join(folder: str, *names: str) -> str:
    return "/".join([folder.rstrip("/"), *names])


def open_read(path: str) -> BinaryIO:
    """The file's bytes as stored, seekable. Every fault here and below is an OSError."""
    return object_store.open_read(path) if is_remote(path) else open(path, "rb")


def read_bytes(path: str, start: int = 0, size: int = -1) -> bytes:
    if is_remote(path):
        return object_store.read_bytes(path, start, size)
    with open(path, "rb") as stream:
        stream.seek(start)
        return stream.read(size)


@contextlib.contextmanager
def create(path: str, *, durable: bool = False) -> Iterator[BinaryIO]:
    """Writes a file that appears whole or not at all. A durable one survives a power cut."""
    if is_remote(path):
        with object_store.create(path) as stream:
            yield stream
        return
    temporary = _temporary(*os.path.split(os.path.abspath(path)))
    try:
        with open(temporary, "wb") as stream:
            yield stream
            if durable:
                stream.flush()
                os.fsync(stream.fileno())
        _replace(temporary, path)
    except BaseException as error:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        if isinstance(error, OSError) and error.filename in (None, temporary):
            error.filename = path
        raise


def start_flush(stream: BinaryIO, start: int, size: int) -> None:
    """Sends part of a local file on its way to the disk, so that its fsync waits for less."""
    with contextlib.suppress(OSError, AttributeError):  # it is a hint, which macOS lacks
        os.posix_fadvise(stream.fileno(), start, size, os.POSIX_FADV_DONTNEED)


def _replace(source: str, target: str) -> None:
    if os.path.exists(target) and not os.path.isfile(target) and not os.path.isdir(target):
        raise OSError(errno.EINVAL, "A pipe or a device stands where a file is to go", target)
    os.replace(source, target)


def _temporary(folder: str, name: str) -> str:
    os.makedirs(folder, exist_ok=True)
    return os.path.join(folder, f".{name[:100]}.{uuid.uuid4().hex[:12]}.tmp")


def write_bytes(path: str, data: bytes, *, durable: bool = False) -> None:
    with create(path, durable=durable) as stream:
        stream.write(data)


def stat(path: str) -> FileInfo | None:
    """None unless a file stands there."""
    if is_remote(path):
        return object_store.stat(path)
    try:
        found = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    version = f"{found.st_ino} {found.st_size} {found.st_mtime_ns}"
    regular = modes.S_ISREG(found.st_mode)
    return FileInfo(path, found.st_size, found.st_mtime, version) if regular else None


def _version(path: str) -> str:
    return info.version if (info := stat(path)) else ABSENT


def read_versioned(path: str) -> tuple[bytes | None, str]:
    """A small file's content and version, for `write_if`; None and ABSENT where there is none."""
    for _ in tries(path, "The file changes each time that it is read"):
        if not (info := stat(path)):
            break
        with contextlib.suppress(FileNotFoundError):
            data = read_bytes(path)
            if _version(path) == info.version:
                return data, info.version
    return None, ABSENT


def write_if(
    path: str, data: bytes, version: str, *, scratch: str | None = None, durable: bool = True
) -> bool:
    """Writes a file only if it is still at that version. Of rival writers, one succeeds.

    `scratch` is the local folder where a kill may leave a temporary file; by default, the file's.
    """
    if _version(path) != version:
        return False
    if is_remote(path):
        # A write whose answer was lost is tried again, and then refused because of itself.
        return object_store.write_if(path, data, version) or read_versioned(path)[0] == data
    folder, name = os.path.split(os.path.abspath(path))
    temporary = _temporary(scratch or folder, name)
    try:
        write_bytes(temporary, data, durable=durable)
        return _replace_if(temporary, path, version) if version else _link(temporary, path)
    except OSError as error:
        error.filename = path
        raise
    finally:
        _unlink(temporary)


def _link(source: str, target: str) -> bool:
    try:
        os.link(source, target)
    except FileExistsError:
        return False
    except OSError as error:
        if error.errno not in (errno.EPERM, errno.ENOTSUP, errno.ENOSYS):
            raise
        _replace(source, target)  # this file system has no hard links
    return True


def _replace_if(source: str, target: str, version: str) -> bool:
    with contextlib.suppress(FileNotFoundError), open(target, "rb") as held:
        with contextlib.suppress(OSError):  # some network file systems have no locks
            fcntl.flock(held, fcntl.LOCK_EX)
        if _version(target) == version:
            # An inode is reused and a clock is coarse, so a version could otherwise come back.
            later = max(os.fstat(held.fileno()).st_mtime_ns + 1, os.stat(source).st_mtime_ns)
            with contextlib.suppress(PermissionError):
                os.utime(source, ns=(later, later))
            os.replace(source, target)
            return True
    return False


def delete_if(path: str, version: str) -> None:
    """Deletes a file unless it has been replaced since it had that version."""
    if version and _version(path) == version:
        if is_remote(path):
            object_store.delete_if(path, version)
        else:
            _unlink(path)


def heeds_conditions(scratch: str) -> bool:
    """Whether the store itself refuses a `write_if` that is late. It is tried on that path."""
    return not is_remote(scratch) or object_store.heeds_conditions(scratch)


def list_files(folder: str) -> list[FileInfo]:
    """Every file below a folder, sorted by path; none where there is no such folder."""
    if is_remote(folder):
        return object_store.list_files(folder)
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
        return object_store.match(pattern)
    found: dict[str, FileInfo] = {}
    for path in sorted(glob.glob(pattern, recursive=True)):
        info = stat(path)
        found.update({each.path: each for each in ([info] if info else list_files(path))})
    return [found[path] for path in sorted(found)]


def rename(source: str, target: str) -> None:
    """Replaces the target. On an object store this is a copy and then a delete."""
    if is_remote(source):
        object_store.rename(source, target)
    else:
        os.makedirs(os.path.dirname(target), exist_ok=True)
        _replace(source, target)


def delete(paths: Iterable[str]) -> None:
    """A file that has gone already is no fault."""
    paths = list(paths)
    if remote := [path for path in paths if is_remote(path)]:
        object_store.delete(remote)
    local = [path for path in paths if not is_remote(path)]
    if len(local) < _MANY:
        list(map(_unlink, local))
        return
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
