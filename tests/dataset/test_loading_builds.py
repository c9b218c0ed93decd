"""`load`, `records` and the printed code on real builds and real files. TensorFlow judges."""

import numpy as np
import pytest
import tensorflow as tf

import corpusmill
from corpusmill.schemas.errors import DataError
from tests.dataset.every_recipe import build_layout, cases
from tests.jobs import main
from tests.schemas.strategies import plain_of

QUICK = ("lm", "classify", "table", "sparse-fields")
FOREIGN = {
    "bert_pretrain": ("", 60),
    "t2t_ende": ("", 10),
    "tfds_squad": ("", 10),
    "baskerville_zlib.tfr": ("ZLIB", 4),
    "ydf_toy.tfe-tfrecord-00000-of-00002": ("GZIP", 3),
    "hadoop_part-m-00000.gz": ("GZIP", 5),
    "deepconsensus_eval.tfrecord.gz": ("GZIP", 65),
    "torchdata_sequence_example.tfrecord": ("", 4),
    "tfagents_antmaze.tfrecord": ("", 18),
}


def stored(paths, compression):
    """Each record's flat values by key, as protobuf reads them."""
    for payload in tf.data.TFRecordDataset(paths, compression).as_numpy_iterator():
        both = plain_of(tf.train.SequenceExample.FromString(payload))
        lists = both["feature_lists"].items()
        yield both["context"] | {name: [v for step in steps for v in step] for name, steps in lists}


def flat(value):
    if isinstance(value, tf.RaggedTensor):
        value = value.flat_values
    if isinstance(value, list):
        return [item for step in value for item in flat(step)]
    value = value.numpy() if isinstance(value, tf.Tensor) else value
    return [value] if isinstance(value, bytes) else value.reshape(-1).tolist()


def printed(path):
    scope = {"print": lambda row: None}
    exec(main("inspect", path, "--code").stdout, scope)
    return scope["dataset"]


def check(found, expected, raw=()):
    rows = list(found)
    assert len(rows) == len(expected)
    for row, wanted in zip(rows, expected, strict=True):
        for name in (name for name in wanted if wanted[name]):
            value = np.asarray(row[name]).tobytes() if name in raw else row[name]
            assert flat(value) == wanted[name], name


@pytest.mark.parametrize("name", cases(QUICK))
def test_every_layout_comes_back_as_it_was_stored(tmp_path, name):
    dataset = build_layout(tmp_path, name)
    path, manifest = dataset.folder, dataset.manifest
    compression = manifest.compression.upper().replace("NONE", "")
    expected = list(stored([dataset.path(shard) for shard in dataset.shards()], compression))
    raw = [each.name for each in manifest.record_schema.features if each.raw]
    records = corpusmill.records(path)
    check(records, expected, raw)
    check([records[n] for n in reversed(range(len(records)))], expected[::-1], raw)
    check(
        corpusmill.load(path, features=list(records[0].keys() & set().union(*expected))),
        expected,
        raw,
    )
    batches = list(corpusmill.load(path, batch_size=4, shuffle=8))
    assert len(batches) == -(-len(expected) // 4)
    for sparse in manifest.record_schema.sparse:
        total = sum(sum(row[sparse.values]) for row in expected)
        for rows in (batches, printed(path)):
            assert sum(sum(flat(each[sparse.name].values)) for each in rows) == total
        parts = (sparse.indices, sparse.values, sparse.shape)
        expected = [{key: row[key] for key in row if key not in parts} for row in expected]
    check(printed(path), expected, raw)


def test_the_length_comes_from_the_dataset(tmp_path):
    path = build_layout(tmp_path, "lm").folder
    assert corpusmill.load(path, batch_size=2).element_spec["text"].shape.as_list() == [None, 48]
    path = build_layout(tmp_path, "classify").folder
    (batch,) = corpusmill.load(path, batch_size=256, shuffle=1280, pad_to=110)
    assert (batch["text"].shape, batch["topic"].shape) == ([30, 110], [30])
    with pytest.raises(corpusmill.CorpusmillError, match="the longest 'text' has 12"):
        corpusmill.load(path, pad_to=11)


@pytest.mark.slow
@pytest.mark.parametrize("name", FOREIGN)
def test_other_peoples_files(real, name):
    path, (compression, count) = real / "tfrecords" / name, FOREIGN[name]
    files = (
        [path]
        if path.is_file()
        else [f for f in path.iterdir() if "record" in f.name or "-of-" in f.name]
    )
    expected = list(stored(list(map(str, files)), compression))
    assert len(expected) == count
    check(corpusmill.load(path, None), expected)
    check(corpusmill.records(path, None), expected)
    check(printed(path), expected)
    assert len(list(corpusmill.load(path, None, batch_size=2))) == -(-count // 2)


@pytest.mark.parametrize("name", ["events.out.tfevents", "magenta_iterator_test.tfrecord"])
def test_other_payloads_are_refused_and_the_printed_code_gives_their_bytes(real, name):
    path = real / "tfrecords" / name
    for opener in (corpusmill.load, corpusmill.records):
        with pytest.raises(DataError, match="not Examples"):
            opener(path)
    assert list(printed(path)) == list(tf.data.TFRecordDataset(str(path)))
