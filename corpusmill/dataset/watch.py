"""Notices that a dataset was rebuilt while it was being read.

A rebuilt dataset's files have the old ones' names. Its manifest is pending before the first of
them is replaced, so what was opened or read before a check that passes is the old data.
"""

import contextlib
from collections.abc import Iterable, Iterator

import msgspec

from corpusmill import storage
from corpusmill.schemas.errors import DataError
from corpusmill.schemas.manifest import MANIFEST, PENDING, StoredFile

REBUILT = "the dataset was rebuilt while it was being read"
_FIX = "Start again to read the new one. To keep both, build into another folder."


class Watch:
    def __init__(self, folder: str, staged: bool = False) -> None:
        """`staged`: the dataset was opened during its publish, so its files may yet move."""
        self._folder, self._staged = folder, staged
        self._paths = [storage.join(folder, name) for name in (PENDING, MANIFEST)]
        self._seen: tuple[storage.FileInfo | None, frozenset[tuple[str, str]]] = None, frozenset()

    def check(self, files: Iterable[StoredFile]) -> None:
        """Raises unless the folder's dataset still has these files, as it does after additions."""
        current = self._current()
        if any((file.name, file.sha256) not in current for file in files):
            raise DataError(REBUILT, _FIX, file=self._folder) from None

    def check_missing(self, files: Iterable[StoredFile]) -> None:
        """Raises where a rebuild is why these files are not where they were."""
        self.check(files)
        if self._staged:
            raise DataError(REBUILT, _FIX, file=self._folder) from None

    @contextlib.contextmanager
    def explaining(self, files: Iterable[StoredFile]) -> Iterator[None]:
        """Reports a fault in reading these files as the rebuild, where there was one."""
        try:
            yield
        except FileNotFoundError:
            self.check_missing(files)
            raise
        except (DataError, OSError):
            self.check(files)
            raise

    def _current(self) -> frozenset[tuple[str, str]]:
        seen = self._seen
        for path in self._paths:
            if found := storage.stat(path):
                with contextlib.suppress(FileNotFoundError):  # the publish has just ended
                    if found != seen[0]:
                        self._seen = seen = found, _listed(path)
                    return seen[1]
        raise DataError("the dataset was removed while it was being read", file=self._folder)


def _listed(path: str) -> frozenset[tuple[str, str]]:
    """The name and digest of each file in a manifest, whichever release wrote it."""
    try:
        document = msgspec.json.decode(storage.read_bytes(path))
        manifest = document.get("manifest", document)
        if "after" in document and storage.stat(placed := path.removesuffix(PENDING) + MANIFEST):
            current = msgspec.json.decode(storage.read_bytes(placed))
            if current["builds"][-1]["id"] != document["after"]:  # it is done, or came too late
                manifest = current
        indexes = [shard["index"] for shard in manifest["shards"] if shard.get("index")]
        ledger = [file for build in manifest["builds"] for file in build.get("ledger") or ()]
        files = [*manifest["shards"], *indexes, *manifest.get("files", ()), *ledger]
        return frozenset((file["name"], file["sha256"]) for file in files)
    except (msgspec.DecodeError, AttributeError, KeyError, TypeError):
        raise DataError("the manifest is damaged", "Restore it from a copy.", file=path) from None
