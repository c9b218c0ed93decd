"""Beam's other file systems, such as hdfs:// and azfs://, and any that a user registers."""

import contextlib
import posixpath
import uuid
from collections.abc import Callable, Iterator
from typing import Any

from apache_beam.io.filesystem import BeamIOError, CompressionTypes, FileSystem

from corpusmill.schemas.errors import UsageError, suggest
from corpusmill.storage.store import FAILED, FileInfo, StatusError, Store

_AS_STORED = {"compression_type": CompressionTypes.UNCOMPRESSED}


def connect(options: Any, scheme: str) -> Store:
    import apache_beam.io.filesystems  # noqa: F401 (it registers Beam's own)

    systems = {kind.scheme(): kind for kind in FileSystem.get_all_subclasses() if kind.scheme()}
    if scheme not in systems:
        known = sorted(f"{name}://" for name in {*systems, "az", "gs", "https", "s3"})
        fix = f"{suggest(f'{scheme}://', known)}Give a local path, or one on {', '.join(known)}."
        raise UsageError(f"no file system serves {scheme}://", fix)
    try:
        return BeamStore(systems[scheme](options))
    except (ImportError, ValueError, RuntimeError) as error:
        fix = "Install the extra of apache-beam that it needs, and give its Beam options."
        raise UsageError(f"{scheme}:// is not set up: {error}", fix) from error


def _info(found: Any) -> FileInfo:
    size, modified = found.size_in_bytes, found.last_updated_in_seconds
    return FileInfo(found.path, size, modified, f"{size} {modified}")


class BeamStore(Store):
    """These have no conditional requests, so a version is not heeded."""

    def __init__(self, system: Any) -> None:
        self._system = system

    def _below(self, folder: str) -> list[Any]:
        # `match` is the public way, but it would read a name's brackets and stars as a glob.
        found = self._system._list(folder.rstrip("/") + "/")
        return [each for each in found if each.path.rstrip("/") != folder.rstrip("/")]

    def _is_folder(self, path: str) -> bool:
        if not (self._system.has_dirs() and self._system.exists(path)):
            return False
        try:
            self._below(path)
        except BeamIOError:
            self.read(path, 0, 1, None)  # raises for a folder that we may not list
            return False
        return True

    def _need_file(self, path: str) -> None:
        if not self._system.exists(path):
            raise StatusError(404, "")

    def check_bucket(self, path: str) -> None:
        """Beam does not tell."""

    def head(self, path: str) -> FileInfo:
        if not self._system.exists(path) or self._is_folder(path):
            raise StatusError(404, "")
        return _info(self._system.metadata(path))

    def listing(self, prefix: str) -> Iterator[FileInfo]:
        folder = prefix.rpartition("/")[0]
        if self._system.has_dirs() and not self._is_folder(folder):
            return
        for found in self._below(folder):
            if not found.path.startswith(prefix):
                continue
            if not found.size_in_bytes and self._is_folder(found.path):
                yield from self.listing(found.path.rstrip("/") + "/")
            else:
                yield _info(found)

    def read(self, path: str, start: int, stop: int | None, version: str | None) -> bytes:
        self._need_file(path)
        with self._system.open(path, **_AS_STORED) as stream:
            stream.seek(start)
            return stream.read(-1 if stop is None else stop - start)

    def put(self, path: str, data: bytes, version: str | None) -> None:
        with self.upload(path) as send:
            send(data)

    @contextlib.contextmanager
    def upload(self, path: str) -> Iterator[Callable[[bytes], object]]:
        """Beam cannot abandon a write, so it goes under another name first."""
        folder, name = posixpath.split(path)
        temporary = f"{folder}/.{name[:100]}.{uuid.uuid4().hex[:12]}.tmp"
        try:
            with self.call(path, self._system.create, temporary, **_AS_STORED) as stream:
                yield lambda chunk: self.call(path, stream.write, chunk)
            self.call(path, self.copy, temporary, path)
        finally:
            self.delete_many([temporary])

    def copy(self, source: str, target: str) -> None:
        """A move, which serves since the source is deleted next."""
        self._need_file(source)
        if self._system.has_dirs():
            folder = posixpath.dirname(target)
            if not self._system.exists(folder):
                self._system.mkdirs(folder)
            self.delete_many([target])  # HDFS does not rename onto a file
        self._system.rename([source], [target])

    def delete(self, path: str, version: str | None) -> None:
        self._need_file(path)
        self._system.delete([path])

    def status(self, error: Exception) -> tuple[int, str] | None:
        """Each system has errors of its own, and has done its own retries."""
        if isinstance(error, OSError) and error.filename:
            return None
        return FAILED, str(error)
