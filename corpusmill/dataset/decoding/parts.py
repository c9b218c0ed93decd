"""A source's files to parts that can be decoded apart, and joined in order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from corpusmill.dataset.record_file import WHOLE, Range, RecordFile
from corpusmill.schemas.errors import DataError

# Fixed, since Avro's blocks and Parquet's row groups must not depend on the number of workers.
PART_BYTES = 16 << 20


@dataclass(frozen=True)
class RecordPart:
    """Some whole files of a stream, or a range of one. See `Span` for what a stream is."""

    stream: range  # places in the source's files
    first: int  # how many of the stream's records come before its files, where that is known
    files: range
    within: Range = WHOLE

    @property
    def order(self) -> tuple[int, int]:
        return self.files.start, self.within.start

    def size(self, files: Sequence[RecordFile]) -> int:
        before, end = files[self.files.start].bytes_before, self.within.end
        whole = sum(files[place].size for place in self.files)
        return (whole if end is None else before(end)) - before(self.within.start)


def streams(files: Sequence[RecordFile]) -> Iterator[RecordPart]:
    keys = [file.shard and (file.shard.split, file.shard.build) for file in files]
    start = 0
    for stop in range(1, len(files) + 1):
        if stop == len(files) or keys[stop] != keys[start]:
            yield RecordPart(range(start, stop), 0, range(start, stop))
            start = stop


def bundles(files: Sequence[RecordFile], size: int) -> Iterator[RecordPart]:
    """Runs of files of at most `size` bytes in all. A larger file stands alone."""
    for stream in streams(files):
        start, held, first, passed = stream.files.start, 0, 0, 0
        for place in stream.files:
            if place > start and held + files[place].size > size:
                yield RecordPart(stream.stream, first, range(start, place))
                start, held, first = place, 0, passed
            held += files[place].size or 1
            passed += files[place].records or 0
        yield RecordPart(stream.stream, first, range(start, stream.files.stop))


def divide(bundle: RecordPart, files: Sequence[RecordFile], size: int) -> list[RecordPart]:
    file = files[bundle.files.start]
    try:
        return [replace(bundle, within=each) for each in file.ranges(size)]
    except (DataError, OSError):
        return [bundle]  # a damaged index does no harm, and the reading names any other fault
