"""Beam's WriteToTFRecord, made to write planned shards. It leans on Beam's protected sink."""

from collections.abc import Callable, Iterable

import apache_beam as beam
from apache_beam.io.filesystem import CompressedFile, CompressionTypes
from apache_beam.io.tfrecordio import _TFRecordSink

from corpusmill.transforms.stage import Apply
from corpusmill.transforms.staging.shards import Digesting, write_shard
from corpusmill.transforms.staging.work import Work

_COMPRESSIONS = {
    "none": CompressionTypes.UNCOMPRESSED,
    "gzip": CompressionTypes.GZIP,
    "zlib": CompressionTypes.DEFLATE,
}


class WriteShards(beam.io.WriteToTFRecord):
    """A ShardPlan in, a Shard out, with its file in the work folder.

    The stock expansion numbers shards at random, keeps no record order, and deletes old shards
    before the new ones are safe. Here an element is one whole shard, and Publish finalizes.
    """

    def __init__(self, work: Work) -> None:
        super().__init__(work.path("shard"), compression_type=_COMPRESSIONS[work.rules.compression])
        self._work = work

    def expand(self, plans: beam.PCollection) -> beam.PCollection:
        return plans | Apply(self._work.root, write_shard, self._work, shard_sink(self._work))


def shard_sink(work: Work) -> Callable[[Digesting, Iterable[bytes]], None]:
    compression = _COMPRESSIONS[work.rules.compression]
    return _ShardSink(
        work.path("shard"), beam.coders.BytesCoder(), "", 0, None, compression
    ).write_all


class _ShardSink(_TFRecordSink):
    def write_encoded_record(self, file_handle: "_Open", value: bytes) -> None:
        # The second pass frames the records, so that one shard's checksums use every worker.
        file_handle.write(value)

    def write_all(self, file: Digesting, framed: Iterable[bytes]) -> None:
        handle = _Open(file)
        if self.compression_type != CompressionTypes.UNCOMPRESSED:
            handle = CompressedFile(handle, self.compression_type)
        for records in framed:
            self.write_record(handle, records)
        self.close(handle)


class _Open:
    """What CompressedFile asks of a file. Whoever opened the real one closes it."""

    mode = "wb"
    closed = False

    def __init__(self, file: Digesting) -> None:
        self.write = file.write

    def tell(self) -> int:
        return 0

    def close(self) -> None:
        self.closed = True
