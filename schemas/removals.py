"""What was removed from a folder, as the hashes by which later builds keep it out."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import Self

import numpy as np
import xxhash

from corpusmill.schemas.manifest import STATE, Input, StoredFile

FOLDER = f"{STATE}/removed"
# `key` is a row's hash, its text's, or a name's. `request` is the id or --file that was given.
ENTRY = np.dtype([("key", "<u8"), ("request", "<u8")])


class Name(IntEnum):
    """The kinds of name that are hashed. Each is its hash's seed."""

    ID = 0
    REQUESTED_FILE = 3
    PATH = 4  # of an input that was removed whole
    SIZE = 5  # likewise; only files of such a size are read for their digest
    DIGEST = 6
    UNKNOWN_ROWS = 7  # the path of an input that lost rows which have no hash


def hash_names(kind: Name, names: Sequence[str | None]) -> np.ndarray:
    """A name that is absent or empty gives 0."""
    hashes = [xxhash.xxh3_64_intdigest(name.encode(), kind) if name else 0 for name in names]
    return np.array(hashes, np.uint64)


def file_keys(file: Input, *, content: bool = True) -> np.ndarray:
    """The keys of an input that is removed whole."""
    names = {Name.PATH: file.path}
    if content and file.bytes:
        names |= {Name.SIZE: str(file.bytes), Name.DIGEST: file.digest or ""}
    return np.concatenate([hash_names(kind, [name]) for kind, name in names.items()])


@dataclass(frozen=True, eq=False)
class Removals:
    entries: np.ndarray = field(default_factory=lambda: np.empty(0, ENTRY))  # sorted, and distinct

    @classmethod
    def of(cls, keys: np.ndarray, requests: np.ndarray) -> Self:
        """A key of 0 is none."""
        entries = np.empty(len(keys), ENTRY)
        entries["key"], entries["request"] = keys, requests
        return cls(_distinct(entries[keys != 0]))

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        return cls(np.frombuffer(data, ENTRY))

    def __len__(self) -> int:
        return len(self.entries)

    def __or__(self, other: "Removals") -> "Removals":
        return Removals(_distinct(np.concatenate([self.entries, other.entries])))

    def without(self, requests: np.ndarray) -> "Removals":
        return Removals(self.entries[~np.isin(self.entries["request"], requests)])

    @cached_property
    def _keys(self) -> np.ndarray:
        return np.ascontiguousarray(self.entries["key"])

    def requests(self, keys: np.ndarray) -> np.ndarray:
        """For each key, a request that keeps it out, or 0."""
        if not len(self):
            return np.zeros(len(keys), np.uint64)
        places = np.searchsorted(self._keys, keys) % len(self)
        return self.entries["request"][places] * (self._keys[places] == keys)

    def holds(self, keys: np.ndarray) -> np.ndarray:
        return self.requests(keys) != 0

    def names(self, kind: Name, names: Sequence[str | None]) -> np.ndarray:
        """Which of the names it keeps out."""
        return self.holds(hash_names(kind, names))

    def as_file(self) -> tuple[StoredFile, bytes]:
        sha256 = hashlib.sha256(data := self.entries.tobytes()).hexdigest()
        return StoredFile(name=f"{FOLDER}/{sha256}.pairs", bytes=len(data), sha256=sha256), data


def _distinct(entries: np.ndarray) -> np.ndarray:
    entries = entries[np.lexsort([entries["request"], entries["key"]])]
    return entries[np.append(True, entries[1:] != entries[:-1])[: len(entries)]]
