"""A run: a staged file of framed records, followed by the size of each."""

import contextlib
from collections.abc import Iterator
from typing import BinaryIO

import msgspec
import numpy as np
import pyarrow as pa

from corpusmill import storage
from corpusmill.schemas import wire

_SIZE = np.dtype("<u4")


class Run(msgspec.Struct, gc=False):
    split: str
    number: int  # its place in its split
    path: str
    records: int = 0
    bytes: int = 0

    def sizes(self) -> np.ndarray:
        if not self.records:
            return np.zeros(0, np.int64)
        data = storage.read_bytes(self.path, self.bytes, self.records * _SIZE.itemsize)
        return np.frombuffer(data, _SIZE).astype(np.int64)

    def is_whole(self) -> bool:
        found = storage.stat(self.path)
        return found is not None and found.size == self.bytes + self.records * _SIZE.itemsize


class RunWriter:
    def __init__(self, run: Run, stream: BinaryIO) -> None:
        self._run, self._stream = run, stream
        self.sizes: list[bytes] = []

    def add(self, framed: pa.LargeBinaryArray) -> None:
        if len(framed):
            data, sizes = wire.contents(framed), wire.sizes(framed)
            self._stream.write(data)
            self.sizes.append(sizes.astype(_SIZE).tobytes())
            self._run.records += len(framed)
            self._run.bytes += len(data)


@contextlib.contextmanager
def writing(run: Run) -> Iterator[RunWriter]:
    with storage.create(run.path) as stream:
        writer = RunWriter(run, stream)
        yield writer
        stream.write(b"".join(writer.sizes))
