"""ArrayRecord: the same Examples as in TFRecord, each in a chunk of its own for random access."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, BinaryIO

import pyarrow as pa

from corpusmill import storage
from corpusmill.schemas.errors import DataError
from corpusmill.schemas.extras import import_extra
from corpusmill.transforms.containers.container import RESTORE, Container, OpenShard

if TYPE_CHECKING:
    from corpusmill.dataset.record_file import RecordFile

_WRITING = "group_size:1,uncompressed,max_parallelism:1"
_READING = "readahead_buffer_size:0,max_parallelism:0"
_BUFFER = 1 << 13
_OPEN_FILES = 128


class ArrayRecord(Container):
    """Its library takes only paths, so shards pass through the temporary folder."""

    suffix = ".array_record"

    @classmethod
    def check(cls, recipe: str, given: Mapping[str, Any]) -> None:
        super().check(recipe, given)
        _library()

    def write(
        self, batches: Iterable[pa.LargeBinaryArray], shard: BinaryIO, index: BinaryIO | None
    ) -> None:
        with tempfile.NamedTemporaryFile(prefix="corpusmill-") as copy:
            with contextlib.closing(_library().ArrayRecordWriter(copy.name, _WRITING)) as writer:
                for batch in batches:
                    for payload in batch.to_pylist():
                        writer.write(payload)
            shutil.copyfileobj(copy, shard, 1 << 20)

    @classmethod
    def open(cls, file: "RecordFile") -> OpenShard:
        return _Open(file)


class _Open(OpenShard):
    def __init__(self, file: "RecordFile") -> None:
        self._path = self._local = file.path
        if storage.is_remote(file.path):
            self._folder = _download(file)
            self._local = os.path.join(self._folder.name, "shard")

    def __len__(self) -> int:
        with self._reading() as reader:
            return reader.num_records()

    def take(self, numbers: Sequence[int]) -> list[bytes]:
        with self._reading() as reader:
            return reader.read(list(numbers))

    @contextlib.contextmanager
    def _reading(self) -> Iterator[Any]:
        found = os.stat(self._local)
        try:
            yield _reader(self._local, (os.getpid(), found.st_ino, found.st_ctime_ns))
        except RuntimeError as error:
            raise DataError(f"the shard is damaged: {error}", RESTORE, file=self._path) from None


@lru_cache(maxsize=3)  # a shard that is being decoded, and its neighbours
def _download(file: "RecordFile") -> tempfile.TemporaryDirectory[str]:
    folder = tempfile.TemporaryDirectory(prefix="corpusmill-")
    with storage.open_read(file.path) as stream, open(f"{folder.name}/shard", "wb") as copy:
        file.check_current()
        shutil.copyfileobj(stream, copy, 1 << 24)
    return folder


@lru_cache(maxsize=_OPEN_FILES)
def _reader(path: str, version: tuple[int, ...]) -> Any:
    """The version keeps apart forked processes, and the files that have had one path."""
    reader = _library().ArrayRecordReader(path, _READING, file_reader_buffer_size=_BUFFER)
    if not reader.ok():
        reader.close()  # raises the reason
    return reader


def _library() -> Any:
    return import_extra("array_record.python.array_record_module", "arrayrecord", "ArrayRecord")
