"""Staged files: their names, and the checks that let a later attempt trust them."""

import hashlib
import io
import json
from typing import Any, BinaryIO, TypeVar

import msgspec
import xxhash

from corpusmill import storage
from corpusmill.schemas.manifest import StoredFile

T = TypeVar("T")
_FLUSH_BYTES = 4 << 20


def digest(*things: Any) -> str:
    """Returns a short hash of some JSON values, for use as a file name."""
    return hashlib.sha256(json.dumps(things, sort_keys=True).encode()).hexdigest()[:24]


def save(path: str, value: Any) -> None:
    storage.write_bytes(path, msgspec.json.encode(value))


def load(path: str, kind: type[T]) -> T:
    return msgspec.json.decode(storage.read_bytes(path), type=kind)


def reuse(path: str, kind: Any) -> Any:
    """What an earlier attempt saved there, or None where it is absent or damaged."""
    try:
        return load(path, kind) if storage.stat(path) else None
    except msgspec.DecodeError:
        return None


def is_intact(path: str, checksum: int) -> bool:
    """Whether a file has this XXH3. After a power cut, one of the right size may hold zeros."""
    if not storage.stat(path):
        return False
    found = xxhash.xxh3_64()
    with storage.open_read(path) as stream:
        while data := stream.read(1 << 20):
            found.update(data)
    return found.intdigest() == checksum


class Digesting(io.RawIOBase):
    """A file of the dataset that is being written, and knows its size and sha256."""

    mode = "wb"

    def __init__(self, name: str, stream: BinaryIO) -> None:
        self._name, self._stream = name, stream
        self._size, self._flushed, self._digest = 0, 0, hashlib.sha256()

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._size

    def write(self, data: Any) -> int:
        self._stream.write(data)
        self._digest.update(data)
        self._size += len(data)
        if self._size - self._flushed >= _FLUSH_BYTES:
            storage.start_flush(self._stream, self._flushed, self._size - self._flushed)
            self._flushed = self._size
        return len(data)

    def stored(self) -> StoredFile:
        return StoredFile(name=self._name, bytes=self._size, sha256=self._digest.hexdigest())
