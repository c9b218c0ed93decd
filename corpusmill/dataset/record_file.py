"""One file of records, read in order: whole, by range, or from a record's number."""

import contextlib
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from corpusmill import storage
from corpusmill.dataset.dataset import Dataset
from corpusmill.schemas import wire
from corpusmill.schemas.errors import DataError
from corpusmill.schemas.manifest import Compression, Shard, StoredFile
from corpusmill.schemas.payloads import Payloads
from corpusmill.schemas.tfrecord import framing
from corpusmill.schemas.tfrecord.salvage import Lost
from corpusmill.schemas.tfrecord.scanning import BATCH_BYTES, read_payloads
from corpusmill.schemas.wording import plural
from corpusmill.transforms.containers import TFRECORD, container_class
from corpusmill.transforms.containers.container import RESTORE, OpenShard, damaged_index

OnLost = Callable[[Lost], None]


@dataclass(frozen=True)
class Range:
    """Whole records of one file. A position is an offset in TFRecord, and else a record number."""

    start: int = 0
    end: int | None = None  # None: to the end of the file
    first: int = 0  # the first record's number in the file
    previous: int = 0  # the position of the record before it


WHOLE = Range()


@dataclass(frozen=True)
class RecordFile:
    """A shard in any container, read through `Container.open`."""

    path: str
    size: int  # as stored; for a dataset's shard, what the manifest says
    compression: Compression = "none"
    split: str | None = None
    records: int | None = None  # known for a dataset's shard, as are the next three
    index: str | None = None
    shard: Shard | None = None
    dataset: Dataset | None = field(default=None, repr=False, compare=False)
    batch_bytes: int = BATCH_BYTES

    @property
    def stored(self) -> list[StoredFile]:
        return [each for each in (self.shard, self.shard and self.shard.index) if each]

    def open(self) -> OpenShard:
        """For records by their numbers."""
        name = self.dataset.container if self.dataset else TFRECORD
        with self.explaining():
            return container_class(name).open(self)

    def read(self, within: Range = WHOLE, on_lost: OnLost | None = None) -> Iterator[Payloads]:
        """The records, in batches. With `on_lost`, TFRecords are salvaged."""
        shard, step = self.open(), self._records_in(self.batch_bytes)
        self.check_count(len(shard))
        end = len(shard) if within.end is None else min(within.end, len(shard))
        for first in range(within.start, end, step):
            with self.explaining():
                payloads = wire.from_bytes(shard.take(range(first, min(first + step, end))))
            self.check_current()
            yield Payloads(self.path, first, payloads)

    def read_from(self, number: int) -> Generator[Payloads, None, int]:
        """The records from this one on. Returns by how many the file falls short of it."""
        if self.records is not None and number >= max(self.records, 1):
            return number - self.records
        reached = (within := self._nearest(number)).first
        for batch in self.read(within):
            reached = batch.first + len(batch)
            if reached > number:
                yield batch.cut(max(number - batch.first, 0), len(batch))
        return max(number - reached, 0)

    def ranges(self, size: int) -> list[Range]:
        """Ranges of about `size` bytes that cover the file."""
        count = 0 if storage.is_remote(self.path) else self.records or 0  # it may be fetched whole
        starts = [0, *range(0, count, self._records_in(size))[1:]]
        ends = [*starts[1:], None]
        return [Range(a, b, a, max(a - 1, 0)) for a, b in zip(starts, ends, strict=True)]

    def bytes_before(self, position: int) -> int:
        """About how many of the stored bytes stand before a position."""
        return self.size * position // (self.records or 1)

    def count(self) -> int:
        return sum(map(len, self.read())) if self.records is None else self.records

    def check_count(self, count: int, where: str = "") -> None:
        """Raises unless a shard that was read to its end had the manifest's number of records."""
        if self.records not in (None, count):
            self.check_current()
            what = f"the shard ends {where}after {plural(count, 'record')}"
            what += f", and the manifest says that it has {self.records}"
            raise DataError(what, RESTORE, file=self.path)

    def check_current(self) -> None:
        if self.dataset:
            self.dataset.watch.check(self.stored)

    def explaining(self) -> contextlib.AbstractContextManager[None]:
        dataset = self.dataset
        return dataset.watch.explaining(self.stored) if dataset else contextlib.nullcontext()

    def _nearest(self, number: int) -> Range:
        """The rest of the file, from that record or from one before it."""
        return Range(number, None, number)

    def _records_in(self, size: int) -> int:
        return max(size * (self.records or 0) // (self.size or 1), 1)


class TFRecordFile(RecordFile):
    """It may be anyone's, compressed, damaged or with no index, so it is read as a stream."""

    def read(self, within: Range = WHOLE, on_lost: OnLost | None = None) -> Iterator[Payloads]:
        start, end, first = within.start, within.end, within.first
        with self.explaining(), storage.open_read(self.path) as stream:
            self.check_current()  # once is enough: an open file keeps its content, or fails
            for batch in read_payloads(
                stream,
                self.path,
                self.compression,
                start=start,
                end=end,
                first=first,
                on_lost=on_lost,
                batch_bytes=self.batch_bytes,
            ):
                start, first = batch.end, batch.first + len(batch)
                yield batch
            if self.records is None or (end is not None and start >= end):
                return
            if on_lost is None:
                self.check_count(first, f"at offset {start} ")
            elif self.compression == "none" and (size := stream.seek(0, 2)) < self.size:
                on_lost(Lost(self.path, size, self.size, "the shard is cut short"))

    def ranges(self, size: int) -> list[Range]:
        """A compressed or small file is one range, and is not read."""
        ranges, first, previous = [WHOLE], 0, 0
        if self.compression == "none" and self.size > size:
            for bounds in self.bounds():
                while (at := int(bounds.searchsorted(ranges[-1].start + size))) < len(bounds) - 1:
                    start, before = int(bounds[at]), int(bounds[at - 1]) if at else previous
                    ranges[-1] = replace(ranges[-1], end=start)
                    ranges.append(Range(start, None, first + at, before))
                first, previous = first + len(bounds) - 1, int(bounds[-2:][0])
        return ranges

    def bytes_before(self, position: int) -> int:
        return position if self.compression == "none" else 0

    def bounds(self) -> Iterator[np.ndarray]:
        """Records' offsets and the last one's end, in batches, from the index or the headers."""
        with self.explaining():
            if self.index and storage.stat(self.index):
                yield from self._indexed_bounds(self.index)
                return
            with storage.open_read(self.path) as stream:
                batches = read_payloads(stream, self.path, self.compression, check_payloads=False)
                yield from (batch.bounds for batch in batches if batch.bounds is not None)

    def _nearest(self, number: int) -> Range:
        first = 0
        for bounds in self.bounds() if self.index and number else ():
            if first + len(bounds) - 1 > number:
                return Range(int(bounds[number - first]), None, number)
            first += len(bounds) - 1
        return WHOLE

    def _indexed_bounds(self, index: str) -> Iterator[np.ndarray]:
        reached, count, rest = 0, 0, b""
        with storage.open_read(index) as stream:
            while piece := stream.read(BATCH_BYTES):
                lines, newline, rest = (rest + piece).rpartition(b"\n")
                try:
                    offsets, sizes = np.fromstring(lines, np.int64, sep=" ").reshape(-1, 2).T
                except ValueError:
                    raise damaged_index(index) from None
                bounds = np.concatenate([[reached], offsets + sizes])
                too_short = (sizes < framing.OVERHEAD).any()
                if not newline or too_short or (bounds[:-1] != offsets).any():
                    raise damaged_index(index)
                reached, count = int(bounds[-1]), count + len(sizes)
                yield bounds
        if rest or (reached, count) != (self.size, self.records):
            raise damaged_index(index)
