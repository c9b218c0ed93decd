"""A window that slides over a file's bytes, inflated where they are compressed."""

from typing import BinaryIO

from corpusmill.schemas.compression import BrokenStream, decompress

_LARGEST_READ = 1 << 24  # so that a false length allocates no more than the file holds


class Window:
    def __init__(
        self, stream: BinaryIO, compression: str, start: int = 0, *, thorough: bool = False
    ) -> None:
        self.data = b""
        self.offset = 0  # of data[0]
        self.fault = ""  # why a compressed stream gave no more
        self._stream = stream
        self._pieces = None
        if compression != "none":
            self._pieces = decompress(stream.read, compression, thorough=thorough)
            while self.offset < start and self.fill(1):
                self.skip(min(len(self.data), start - self.offset))
        elif start:
            self.offset = stream.seek(start)

    def fill(self, size: int) -> bool:
        """Reads until `data` has `size` bytes or more. False where the file ends first."""
        pieces, held = [self.data] if self.data else [], len(self.data)
        while held < size and (piece := self._read(size - held)):
            pieces.append(piece)
            held += len(piece)
        self.data = b"".join(pieces)
        return held >= size

    def skip(self, size: int) -> None:
        self.data = self.data[size:]
        self.offset += size

    def _read(self, size: int) -> bytes:
        if self._pieces is None:
            return self._stream.read(min(size, _LARGEST_READ))
        try:
            return next(self._pieces, b"")
        except BrokenStream as error:
            self.fault = error.what
            return b""
