"""One file of records: read whole, by byte range, or from a record's number."""

from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, replace

import numpy as np

from corpusmill import storage
from corpusmill.schemas.compression import Compression
from corpusmill.schemas.errors import DataError
from corpusmill.schemas.manifest import Shard
from corpusmill.schemas.tfrecord import framing
from corpusmill.schemas.tfrecord.salvage import Lost
from corpusmill.schemas.tfrecord.scanning import BATCH_BYTES, Payloads, read_payloads
from corpusmill.schemas.wording import plural

_RESTORE = "Restore it from a copy, or build the dataset again. `corpusmill verify` checks it all."


@dataclass(frozen=True)
class Range:
    """Whole records of one file."""

    start: int
    end: int | None  # None: to the end of the file
    first: int  # the first record's number in the file
    previous: int = 0  # where the record before it starts


@dataclass(frozen=True)
class RecordFile:
    path: str
    size: int  # as stored; for a dataset's shard, what the manifest says
    compression: Compression = "none"
    split: str | None = None
    records: int | None = None  # known for a dataset's shard, as are the next two
    index: str | None = None
    shard: Shard | None = None

    def read(
        self,
        start: int = 0,
        end: int | None = None,
        first: int = 0,
        *,
        on_lost: Callable[[Lost], None] | None = None,
        check_payloads: bool = True,
    ) -> Iterator[Payloads]:
        """See `read_payloads`. A dataset's shard must also hold all that its manifest says."""
        reached, count = start, first
        with storage.open_read(self.path) as stream:
            for batch in read_payloads(
                stream,
                self.path,
                self.compression,
                start=start,
                end=end,
                first=first,
                on_lost=on_lost,
                check_payloads=check_payloads,
            ):
                reached, count = batch.end, batch.first + len(batch)
                yield batch
        if self.records is None or (end is not None and reached >= end):
            return
        if on_lost is None:
            self.check_count(count, reached)
        found = storage.stat(self.path) if on_lost and self.compression == "none" else None
        if on_lost and found and found.size < self.size:
            on_lost(Lost(self.path, found.size, self.size, "the shard is cut short"))

    def read_from(self, number: int) -> Generator[Payloads, None, int]:
        """The records from this one on. Returns by how many the file falls short of it."""
        start = first = 0
        if self.index:
            for bounds in self._bounds():
                if first + len(bounds) - 1 > number:
                    start, first = int(bounds[number - first]), number
                    break
                start, first = int(bounds[-1]), first + len(bounds) - 1
        for batch in self.read(start, None, first):
            first = batch.first + len(batch)
            if first > number:
                yield batch.cut(max(number - batch.first, 0), len(batch))
        return max(number - first, 0)

    def bounds(self) -> np.ndarray:
        """Each record's offset and the last one's end, from the index or else the headers."""
        return np.concatenate([np.zeros(1, np.int64), *(each[1:] for each in self._bounds())])

    def ranges(self, size: int) -> list[Range]:
        """Exact ranges of about `size` bytes. A compressed or small file is one, unread."""
        ranges, first, previous = [Range(0, None, 0)], 0, 0
        if self.compression == "none" and self.size > size:
            for bounds in self._bounds():
                while (at := int(bounds.searchsorted(ranges[-1].start + size))) < len(bounds) - 1:
                    start, before = int(bounds[at]), int(bounds[at - 1]) if at else previous
                    ranges[-1] = replace(ranges[-1], end=start)
                    ranges.append(Range(start, None, first + at, before))
                first, previous = first + len(bounds) - 1, int(bounds[-2:][0])
        return ranges

    def check_count(self, count: int, reached: int) -> None:
        """Raises unless a shard that was read to its end had the manifest's number of records."""
        if count != self.records:
            what = f"the shard ends at offset {reached} after {plural(count, 'record')}"
            what += f", and the manifest says that it has {self.records}"
            raise DataError(what, _RESTORE, file=self.path)

    def check_size(self, found: storage.FileInfo | None) -> None:
        """Raises unless the file, as `storage` found it, is of the expected size."""
        if found is None:
            raise DataError("the shard is missing", _RESTORE, file=self.path)
        if found.size != self.size:
            what = f"the shard has {found.size:,} bytes, and the manifest says {self.size:,}"
            raise DataError(what, _RESTORE, file=self.path)

    def _bounds(self) -> Iterator[np.ndarray]:
        if self.index and storage.stat(self.index):
            return self._indexed_bounds(self.index)
        return (batch.bounds for batch in self.read(check_payloads=False))

    def _indexed_bounds(self, index: str) -> Iterator[np.ndarray]:
        damaged = DataError("the index is damaged, or is another shard's", _RESTORE, file=index)
        reached, count, rest = 0, 0, b""
        with storage.open_read(index) as stream:
            while piece := stream.read(BATCH_BYTES):
                lines, newline, rest = (rest + piece).rpartition(b"\n")
                try:
                    offsets, sizes = np.fromstring(lines, np.int64, sep=" ").reshape(-1, 2).T
                except ValueError:
                    raise damaged from None
                bounds = np.concatenate([[reached], offsets + sizes])
                if (
                    not newline
                    or (bounds[:-1] != offsets).any()
                    or (sizes < framing.OVERHEAD).any()
                ):
                    raise damaged
                reached, count = int(bounds[-1]), count + len(sizes)
                yield bounds
        if rest or (reached, count) != (self.size, self.records):
            raise damaged
