"""A batch of serialized records, and where they stand in their file."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from corpusmill.schemas import wire
from corpusmill.schemas.errors import DataError


@dataclass(frozen=True)
class Payloads:
    path: str
    first: int  # the first record's number in its file, from 0
    payloads: pa.LargeBinaryArray
    # In a TFRecord file: each record's offset, and then where the last ends. In a compressed
    # file these count the inflated bytes.
    bounds: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.payloads)

    @property
    def size(self) -> int:
        return len(wire.contents(self.payloads))

    @property
    def end(self) -> int:
        """Where the next batch starts: at an offset, or else at a record's number."""
        return self.position(len(self))

    def position(self, index: int) -> int:
        return self.first + index if self.bounds is None else int(self.bounds[index])

    def offset(self, index: int) -> int | None:
        return None if self.bounds is None else self.position(index)

    def cut(self, start: int, stop: int) -> "Payloads":
        """Its records from `start` up to `stop`."""
        bounds = None if self.bounds is None else self.bounds[start : stop + 1]
        return Payloads(self.path, self.first + start, self.payloads[start:stop], bounds)

    def error(self, index: int, what: str, fix: str) -> DataError:
        """An error that names one of these records. `what` goes on from "record 7 ..."."""
        offset = "" if self.bounds is None else f" at offset {self.bounds[index]}"
        return DataError(f"record {self.first + index}{offset} {what}", fix, file=self.path)
