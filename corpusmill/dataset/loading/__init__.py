"""`corpusmill.load`: records as a tf.data.Dataset, from their schema alone."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import tensorflow as tf

from corpusmill.dataset.loading.parser import Parser
from corpusmill.dataset.loading.shards import read_payloads
from corpusmill.dataset.record_file import Range
from corpusmill.dataset.training_set import Paths, TrainingSet, check_numbers
from corpusmill.schemas import tensors
from corpusmill.schemas.errors import UsageError
from corpusmill.schemas.example.parsing import parse_records
from corpusmill.schemas.tensors import Selection

_PARSED_TOGETHER = 64
_SHUFFLE = 10_000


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
    pad_value: float | Mapping[str, float] | None = None,
    shard: tuple[int, int] | None = None,
    build: int | None = None,
) -> tf.data.Dataset:
    """A dataset's records, or anyone's TFRecord files, as a tf.data.Dataset of dicts.

    Args:
        path: A dataset's folder, or files, folders and globs; local, s3:// or gs://.
        split: None reads every split.
        batch_size: Records in a batch. Lists are padded to the longest, and ids get NAME_mask.
        shuffle: Records in the shuffle buffer. Shards are then read side by side.
        seed: Fixes the shuffled order, which still differs from epoch to epoch.
        epochs: None repeats forever.
        pad_to: One length for the lists, or a length by feature. It never cuts a list.
        drop_remainder: Leaves out each epoch's short last batch.
        ragged: Gives lists as RaggedTensors, in place of padding them.
        features: The features to give, in place of all.
        scan_all: Infers the features of large foreign files from every record, not a sample.
        pad_value: What pads the lists of ids, or a value by feature (default: each one's own).
        shard: (rank, world_size): this host's own share of the records.
        build: Pins a dataset as it stood after this build, from 1.
    """
    shuffle = _SHUFFLE if shuffle is True else shuffle or None
    numbers = {"batch_size": batch_size, "shuffle": shuffle, "epochs": epochs}
    check_numbers(1, **{name: each for name, each in numbers.items() if each is not None})
    for name, value in ("pad_to", pad_to), ("pad_value", pad_value):
        if ragged and value is not None:
            raise UsageError(f"ragged and {name} exclude each other", "Leave one out.")
    if shard is not None and not (isinstance(shard, Sequence) and len(shard) == 2):
        raise UsageError(f"shard cannot be {shard!r}", "Give (rank, world_size).")
    source = TrainingSet.open(path, split, scan_all=scan_all, build=build)
    selection = tensors.select(source.schema, features, join_sparse=True)
    selection = tensors.padded(selection, pad_to, pad_value)
    parse = Parser(selection, ragged, _widths(source, selection))
    slices, count = source.share(*shard or (0, 1))
    payloads = partial(read_payloads, source, slices, shuffle, seed)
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


def _widths(source: TrainingSet, selection: Selection) -> dict[str, int]:
    """Each sparse tensor's columns, which a model must know before it sees a batch."""
    widths: dict[str, int] = {}
    filled = [file for file in source.files if file.records] if selection.sparse else []
    for file in filled[:1] + filled[-1:]:
        for batch in file.read(Range(0, 1)):
            first = parse_records(selection.schema, batch.payloads)
            for each in selection.sparse:
                widths[each.name] = max(first[each.shape][0].as_py()[1], widths.get(each.name, 0))
    return widths
