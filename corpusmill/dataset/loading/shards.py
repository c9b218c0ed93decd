"""Shards as a tf.data.Dataset of serialized records."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import tensorflow as tf

from corpusmill import storage
from corpusmill.dataset.training_set import FileSlice, TrainingSet
from corpusmill.dataset.watch import REBUILT
from corpusmill.schemas import wire
from corpusmill.schemas.manifest import MANIFEST, PENDING
from corpusmill.schemas.tensorflow_code import COMPRESSION_TYPES

_OPEN_SHARDS = 16  # fixed, so that a seed gives one order on any machine
_READ_BYTES = 1 << 20
_Shard = dict[str, tf.Tensor]
_as_written = tf.autograph.experimental.do_not_convert


def read_payloads(
    source: TrainingSet,
    slices: Sequence[FileSlice],
    shuffle: int | None,
    seed: int | None,
    size: int = 0,
    drop_remainder: bool = False,
) -> tf.data.Dataset:
    """Single records, or batches of `size`."""
    partial = any(each.take is not None for each in slices)

    def batches(number: int) -> Iterator[tuple[bytes, np.ndarray, np.ndarray]]:
        for batch in slices[number].file.read_from(slices[number].skip):
            bounds = wire.bounds(batch.payloads)
            yield bytes(wire.contents(batch.payloads)), bounds[:-1] - bounds[0], np.diff(bounds)

    @_as_written
    def read(shard: _Shard) -> tf.data.Dataset:
        if source.suits_tensorflow:
            records = tf.data.TFRecordDataset(shard["path"], shard["compression"], _READ_BYTES)
            return records.skip(shard["skip"]).take(shard["take"]) if partial else records
        types = (tf.TensorSpec([], tf.string), *[tf.TensorSpec([None], tf.int64)] * 2)
        runs = tf.data.Dataset.from_generator(batches, args=[shard["n"]], output_signature=types)
        records = runs.map(tf.strings.substr).prefetch(1).unbatch()
        return records.take(shard["take"]) if partial else records

    files = [each.file for each in slices]
    shards = tf.data.Dataset.from_tensor_slices(
        {
            "n": np.arange(len(files)),
            "path": [file.path for file in files],
            "compression": [COMPRESSION_TYPES[file.compression] for file in files],
            "sha256": [file.shard.sha256 if file.shard else "" for file in files],
            "skip": np.array([each.skip for each in slices], np.int64),
            "take": np.array([each.take or -1 for each in slices], np.int64),
        }
    )
    shards = shards.shuffle(len(files), seed) if shuffle else shards
    if source.dataset and source.suits_tensorflow:
        folder = source.dataset.folder
        shards = shards.flat_map(_as_written(lambda shard: _unless_rebuilt(shard, folder)))
    if shuffle:
        mixed = shards.interleave(read, min(len(files), _OPEN_SHARDS)).shuffle(shuffle, seed)
        return mixed.batch(size, drop_remainder) if size else mixed
    if not size:
        return shards.flat_map(read)
    # flat_map has a cost for each element, so a shard's records pass it in batches.
    batched = shards.flat_map(_as_written(lambda shard: read(shard).batch(size)))
    return batched.rebatch(int(size), drop_remainder)


def _unless_rebuilt(shard: _Shard, folder: str) -> tf.data.Dataset:
    """`Watch.check`, as each shard is opened. A graph with Python in it could not be saved."""

    @_as_written
    def checked(manifest: tf.Tensor) -> _Shard:
        listed = tf.size(tf.strings.split(manifest, shard["sha256"])) > 1
        with tf.control_dependencies([tf.Assert(listed, [f"{folder}: {REBUILT}"])]):
            return {name: tf.identity(value) for name, value in shard.items()}

    # Made from the shard's path, or else TensorFlow would look once and keep the answer.
    pattern = re.sub(r"[*?\[\\]", r"\\\g<0>", storage.join(folder, PENDING))
    pending = tf.io.matching_files(pattern + tf.strings.substr(shard["path"], 0, 0))
    paths = tf.concat([pending, [storage.join(folder, MANIFEST)]], 0)
    manifests = tf.data.Dataset.from_tensor_slices(paths).map(tf.io.read_file)
    return manifests.ignore_errors().take(1).map(checked)
