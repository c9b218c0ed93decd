"""Avro container files, by blocks."""

import json
from collections.abc import Iterator

import fastavro
import pyarrow as pa

from corpusmill.schemas import avro, limits
from corpusmill.schemas.avro.mapping import unspelt
from corpusmill.schemas.errors import DataError
from corpusmill.transforms.readers import batch
from corpusmill.transforms.readers.batch import Batch, Reading
from corpusmill.transforms.readers.helpers import columns
from corpusmill.transforms.readers.helpers.avro_codecs import CODECS, FAULTS, TooLarge
from corpusmill.transforms.readers.helpers.content import HEAD_BYTES, Content
from corpusmill.transforms.readers.helpers.table_batch import typed_batch
from corpusmill.transforms.readers.reader import Reader

_SYNC_BYTES = 16
_AGAIN = "Copy or download it again."
# fastavro has no error of its own for data, or a schema, that makes no sense.
_NONSENSE: tuple[type[Exception], ...] = (
    *(ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError),
    *(EOFError, pa.ArrowException, fastavro.schema.SchemaParseException),
)


class Avro(Reader):
    suffixes = (".avro",)
    magic = rb"Obj\x01"

    def splittable(self, content: Content, reading: Reading) -> bool:
        return True

    def read(self, content: Content, reading: Reading) -> Iterator[Batch]:
        done = 0
        try:
            file = _Container(content)
            schema = unspelt(file.schema) if reading.legacy else file.schema
            taken = columns.taken(reading, avro.to_arrow(schema).names)
            for count, body in _joined(file.blocks()):
                step = count * 2 * batch.BATCH_BYTES // (len(body) + count) + 1
                for rows in avro.decode(body, count, schema, taken, step=step):
                    yield typed_batch(done + 1, rows)
                    done += len(rows)
        except TooLarge:
            what = f"an Avro block is larger than the limit of {limits.AVRO_BLOCK_BYTES >> 20} MB"
            raise DataError(what, "Write the file with smaller blocks.", line=done + 1) from None
        except _NONSENSE + FAULTS as error:
            if getattr(error, "errno", None):
                raise
            what = f"the Avro file is cut short or damaged: {str(error)[:200]}"
            raise DataError(what.removesuffix(": "), _AGAIN) from None
        content.source.lines = done


def _joined(blocks: Iterator[tuple[int, bytes]]) -> Iterator[tuple[int, bytes]]:
    count, bodies, size = 0, [], 0
    for rows, body in blocks:
        count, size = count + rows, size + len(body)
        bodies.append(body)
        if size >= batch.BATCH_BYTES:
            yield count, b"".join(bodies)
            count, bodies, size = 0, [], 0
    if count or size:
        yield count, b"".join(bodies)


class _Container:
    """fastavro's own reader cannot start at a block, bound its size, or check snappy's CRC."""

    def __init__(self, content: Content) -> None:
        self._content = content
        self._offset = 0
        self.read(4)
        entries = {}
        while count := self._long():
            if count < 0:
                self._long()
            for _ in range(abs(count)):
                key = self.read(self._long())
                entries[key] = self.read(self._long())
        self._sync = self.read(_SYNC_BYTES)
        self.schema = json.loads(entries[avro.KEY])
        codec = entries.get(b"avro.codec", b"null").decode()
        if codec not in CODECS:
            fix = f"Write it with one of {', '.join(CODECS)}."
            raise DataError(f"the Avro codec {codec[:40]!r} is not known", fix)
        self._decompress = CODECS[codec]

    def blocks(self) -> Iterator[tuple[int, bytes]]:
        """The row count and body of each block that starts in the range."""
        start, stop = self._content.span()
        if start > self._offset and not self._seek_block(start, stop):
            return
        while (stop is None or self._offset < stop) and (first := self._content.read(1)):
            at = self._offset
            self._offset += 1
            count, data = self._long(first), self.read(self._long())
            if self.read(_SYNC_BYTES) != self._sync:
                raise ValueError(f"the block at byte {at:,} does not end where it says")
            body = self._decompress(data)
            if not 0 <= count <= len(body) + batch.BATCH_BYTES or (body and not count):
                raise ValueError(f"the block at byte {at:,} cannot hold {count:,} rows")
            yield count, body

    def read(self, size: int) -> bytes:
        if self._content.direct and not 0 <= size <= self._content.size - self._offset:
            raise EOFError
        if size > limits.AVRO_BLOCK_BYTES:
            raise TooLarge
        if size < 0 or len(data := self._content.read(size)) < size:
            raise EOFError
        self._offset += size
        return data

    def _long(self, first: bytes = b"") -> int:
        number = 0
        for shift in range(0, 70, 7):
            byte = (first if first and not shift else self.read(1))[0]
            number |= (byte & 0x7F) << shift
            if byte < 0x80:
                return (number >> 1) ^ -(number & 1)
        raise ValueError("a number has no end")

    def _seek_block(self, start: int, stop: int | None) -> bool:
        at, data = start - _SYNC_BYTES, b""
        self._content.seek(at)
        while (stop is None or at < stop) and (more := self._content.read(HEAD_BYTES)):
            data += more
            if (found := data.find(self._sync)) >= 0:
                self._offset = at + found + _SYNC_BYTES
                self._content.seek(self._offset)
                return True
            at, data = at + len(data[:-_SYNC_BYTES]), data[-_SYNC_BYTES:]
        return False
