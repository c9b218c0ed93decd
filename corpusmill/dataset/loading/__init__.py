"""`corpusmill.load`: records as a tf.data.Dataset, from their schema alone."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import tensorflow as tf

from corpusmill.dataset.loading.parser import Parser
from corpusmill.dataset.training_set import Paths, TrainingSet
from corpusmill.schemas import tensors
from corpusmill.schemas.errors import UsageError
from corpusmill.schemas.example.parsing import parse_records
from corpusmill.schemas.tensorflow_code import COMPRESSION_TYPES
from corpusmill.schemas.tensors import Selection
from corpusmill.schemas.tfrecord import framing

_OPEN_SHARDS = 16  # fixed, so that a seed gives one order on any machine
_PARSED_TOGETHER = 64
_SHUFFLE = 10_000
_READ_BYTES = 1 << 20


def load(
    path: Paths,
    split: str | None = "train",
    *,
    batch_size: int | None = None,
    shuffle: int | None = None,
    seed: int | None = None,
    epochs: int | None = 1,
    pad_to: int | Mapping[str, int] | None = None,
    drop_remainder: bool = False,
    ragged: bool = False,
    features: Sequence[str] | None = None,
    scan_all: bool = False,
) -> tf.data.Dataset:
    """A dataset's records, or anyone's TFRecord files, as a tf.data.Dataset of dicts.

    Args:
        path: A dataset's folder, or files, folders and globs; local, s3:// or gs://.
        split: None reads every split.
        batch_size: Records in a batch. Lists are padded with 0 to the longest in the batch.
        shuffle: Records in the shuffle buffer. Shards are then read side by side.
        seed: Fixes the shuffled order, which still differs from epoch to epoch.
        epochs: None repeats forever.
        pad_to: One length for the lists, or a length by feature. It never cuts a list.
        drop_remainder: Leaves out each epoch's short last batch.
        ragged: Gives lists as RaggedTensors, in place of padding them.
        features: The features to give, in place of all.
        scan_all: Infers the features of large foreign files from every record, not a sample.
    """
    shuffle = _SHUFFLE if shuffle is True else shuffle or None
    lengths = pad_to.values() if isinstance(pad_to, Mapping) else [pad_to]
    numbers = {"batch_size": [batch_size], "shuffle": [shuffle], "epochs": [epochs]}
    for name, values in (numbers | {"pad_to": list(lengths)}).items():
        if wrong := [
            n for n in values if n is not None and not (isinstance(n, Integral) and n > 0)
        ]:
            raise UsageError(
                f"{name} cannot be {wrong[0]!r}", "Give a whole number from 1, or None."
            )
    if ragged and pad_to is not None:
        raise UsageError("ragged and pad_to exclude each other", "Leave one out.")
    source = TrainingSet.open(path, split, scan_all=scan_all)
    selection = tensors.select(source.schema, features, join_sparse=True)
    if pad_to is not None:
        selection = tensors.padded(selection, pad_to)
    parse = Parser(selection, ragged, _widths(source, selection))
    payloads = partial(_payloads, source, shuffle, seed)
    count = source.records
    if batch_size:
        dataset = _map(payloads(batch_size, drop_remainder), parse.batch)
        count = count and (count // batch_size if drop_remainder else -(-count // batch_size))
    elif selection.schema.sparse or any(each.varies for each in selection.outputs):
        dataset = _map(payloads(), parse.one)
    else:
        dataset = _map(payloads(_PARSED_TOGETHER), parse.batch).unbatch()
    if count is not None:
        dataset = dataset.apply(tf.data.experimental.assert_cardinality(count))
    return (dataset if epochs == 1 else dataset.repeat(epochs)).prefetch(tf.data.AUTOTUNE)


def _map(dataset: tf.data.Dataset, function: Any) -> tf.data.Dataset:
    plain = tf.autograph.experimental.do_not_convert(lambda payloads: function(payloads))
    return dataset.map(plain, num_parallel_calls=tf.data.AUTOTUNE)


def _payloads(
    source: TrainingSet,
    shuffle: int | None,
    seed: int | None,
    size: int = 0,
    drop_remainder: bool = False,
) -> tf.data.Dataset:
    files = source.files

    def batches(number: int) -> Iterator[tuple[bytes, np.ndarray, np.ndarray]]:
        for batch in files[number].read():
            starts = batch.offsets - batch.offsets[0] + framing.HEADER
            yield bytes(batch.framed), starts, np.diff(batch.bounds) - framing.OVERHEAD

    @tf.autograph.experimental.do_not_convert
    def read(number: tf.Tensor, path: tf.Tensor, compression: tf.Tensor) -> tf.data.Dataset:
        if source.suits_tensorflow:
            return tf.data.TFRecordDataset(path, compression, _READ_BYTES)
        types = (tf.TensorSpec([], tf.string), *[tf.TensorSpec([None], tf.int64)] * 2)
        runs = tf.data.Dataset.from_generator(batches, args=[number], output_signature=types)
        return runs.map(tf.strings.substr).prefetch(1).unbatch()

    paths = [file.path for file in files]
    compressions = [COMPRESSION_TYPES[file.compression] for file in files]
    shards = tf.data.Dataset.from_tensor_slices((np.arange(len(files)), paths, compressions))
    if shuffle:
        mixed = shards.shuffle(len(files), seed).interleave(read, min(len(files), _OPEN_SHARDS))
        mixed = mixed.shuffle(shuffle, seed)
        return mixed.batch(size, drop_remainder) if size else mixed
    if not size:
        return shards.flat_map(read)
    # flat_map has a cost for each element, so a shard's records pass it in batches.
    batched = tf.autograph.experimental.do_not_convert(lambda *shard: read(*shard).batch(size))
    return shards.flat_map(batched).rebatch(int(size), drop_remainder)


def _widths(source: TrainingSet, selection: Selection) -> dict[str, int]:
    """Each sparse tensor's columns, which a model must know before it sees a batch."""
    widths: dict[str, int] = {}
    filled = [file for file in source.files if file.records] if selection.sparse else []
    for file in filled[:1] + filled[-1:]:
        for batch in file.read(end=1):
            first = parse_records(selection.schema, batch.payloads)
            for each in selection.sparse:
                widths[each.name] = max(first[each.shape][0].as_py()[1], widths.get(each.name, 0))
    return widths
