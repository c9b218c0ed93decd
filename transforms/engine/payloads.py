"""A staged block: a file of serialized records, end to end, then the size of each, and then
the pieces of rows that they hold, for the ledger.
"""

from collections.abc import Callable, Iterable, Iterator

import msgspec
import numpy as np
import pyarrow as pa
import xxhash

from corpusmill import storage
from corpusmill.schemas import lists, wire
from corpusmill.schemas.errors import CorpusmillError
from corpusmill.schemas.ledger import PIECE
from corpusmill.schemas.tfrecord.framing import OVERHEAD

_SIZE = np.dtype("<u4")
_READ_BYTES = 1 << 20


class StagedBlock(msgspec.Struct, gc=False):
    """The summary of one block's file of serialized records, which can write and read it."""

    split: str
    number: int  # its place in its split
    path: str
    records: int = 0
    bytes: int = 0
    checksum: int = 0
    pieces: int = 0

    @property
    def framed_bytes(self) -> int:
        """Shard sizes are counted in TFRecord's bytes, which is part of the format."""
        return self.bytes + OVERHEAD * self.records

    def write(
        self, batches: Iterable[pa.LargeBinaryArray], pieces: Callable[[], np.ndarray]
    ) -> None:
        """`pieces` is called once the batches are exhausted."""
        sizes, checksum = [], xxhash.xxh3_64()
        with storage.create(self.path) as stream:
            for payloads in filter(len, batches):
                data = wire.contents(payloads)
                stream.write(data)
                checksum.update(data)
                sizes.append(wire.sizes(payloads).astype(_SIZE).tobytes())
                self.records += len(payloads)
                self.bytes += len(data)
            self.pieces = len(placed := pieces())
            stream.write(ending := b"".join([*sizes, placed.tobytes()]))
            checksum.update(ending)
        self.checksum = checksum.intdigest()

    def read_pieces(self) -> np.ndarray:
        start, size = self.bytes + self.records * _SIZE.itemsize, self.pieces * PIECE.itemsize
        data = storage.read_bytes(self.path, start, size) if size else b""
        return np.frombuffer(data, PIECE, self.pieces).copy()

    def read(self, start: int, stop: int) -> Iterator[pa.LargeBinaryArray]:
        """The records from `start` to `stop`, about a megabyte at a time."""
        with storage.open_read(self.path) as stream:
            stream.seek(self.bytes)
            sizes = stream.read(self.records * _SIZE.itemsize)
            if len(sizes) < self.records * _SIZE.itemsize:
                fix = "Nothing was published. Run the build again."
                raise CorpusmillError("a staged file is cut short", fix, file=self.path)
            bounds = lists.bounds_of(np.frombuffer(sizes, _SIZE).astype(np.int64))
            stream.seek(int(bounds[start]))
            while start < stop:
                end = min(int(np.searchsorted(bounds, bounds[start] + _READ_BYTES)), stop)
                some = bounds[start : end + 1] - bounds[start]
                yield wire.binary(stream.read(int(some[-1])), some)
                start = end
