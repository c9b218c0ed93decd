"""Beam's other file systems, such as hdfs:// and azfs://, and any that a user registers."""

import errno
import posixpath
import uuid
from collections.abc import Iterator, Sequence
from typing import Any

from apache_beam.io.filesystem import BeamIOError, CompressionTypes, FileSystem

from corpusmill.schemas.errors import UsageError, suggest
from corpusmill.storage import FileInfo
from corpusmill.storage.stores.store import Store, Upload, aborting, absent

_AS_STORED = {"compression_type": CompressionTypes.UNCOMPRESSED}


def connect(options: Any, scheme: str) -> Store:
    import apache_beam.io.filesystems  # noqa: F401 (it registers Beam's own)

    systems = {kind.scheme(): kind for kind in FileSystem.get_all_subclasses() if kind.scheme()}
    if scheme not in systems:
        known = sorted(f"{name}://" for name in {*systems, "gs", "s3"})
        fix = f"{suggest(f'{scheme}://', known)}Give a local path, or one on {', '.join(known)}."
        raise UsageError(f"no file system serves {scheme}://", fix)
    try:
        return BeamStore(systems[scheme](options))
    except (ImportError, ValueError, RuntimeError) as error:
        fix = "Install the extra of apache-beam that it needs, and give its Beam options."
        raise UsageError(f"{scheme}:// is not set up: {error}", fix) from error


def _info(found: Any) -> FileInfo:
    return FileInfo(found.path, found.size_in_bytes, found.last_updated_in_seconds)


class BeamStore(Store):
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
            self.read(path, 0, 1)  # raises for a folder that we may not list
            return False
        return True

    def head(self, path: str) -> tuple[FileInfo, str | None] | None:
        if not self._system.exists(path) or self._is_folder(path):
            return None
        return _info(self._system.metadata(path)), None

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

    def read(self, path: str, start: int, stop: int | None, mark: str | None = None) -> bytes:
        if not self._system.exists(path):
            raise absent(path)
        with self._system.open(path, **_AS_STORED) as stream:
            stream.seek(start)
            return stream.read(-1 if stop is None else stop - start)

    def put(self, path: str, data: bytes) -> None:
        with aborting(self.upload(path)) as upload:
            upload.send(data)
            upload.finish()

    def upload(self, path: str) -> Upload:
        return _Renamed(self, self._system, path)

    def rename(self, source: str, target: str) -> None:
        if not self._system.exists(source):
            raise absent(source)
        if self._system.has_dirs():
            folder = posixpath.dirname(target)
            if not self._system.exists(folder):
                self._system.mkdirs(folder)
            self.delete([target])  # HDFS does not rename onto a file
        self._system.rename([source], [target])

    def delete(self, paths: Sequence[str]) -> None:
        if present := [path for path in paths if self._system.exists(path)]:
            self._system.delete(present)

    def fault(self, error: Exception, path: str) -> Exception | None:
        return OSError(errno.EIO, str(error), path)  # each system has errors of its own


class _Renamed:
    """Beam cannot abandon a write, so it goes under another name first."""

    def __init__(self, store: Store, system: Any, path: str) -> None:
        folder, name = posixpath.split(path)
        self._store, self._path = store, path
        self._temporary = f"{folder}/.{name[:100]}.{uuid.uuid4().hex[:12]}.tmp"
        self._stream = system.create(self._temporary, **_AS_STORED)

    def send(self, chunk: bytes) -> None:
        self._stream.write(chunk)

    def finish(self) -> None:
        self._stream.close()
        self._store.rename(self._temporary, self._path)

    def abort(self) -> None:
        self._stream.close()
        self._store.delete([self._temporary])
