import json
import subprocess
import sys
from pathlib import Path

import pytest
import tensorflow as tf

import corpusmill
from corpusmill.dataset.dataset import Dataset
from corpusmill.schemas.schema import Feature, Raw, Schema
from corpusmill.schemas.tfrecord.tfds import tfds_files
from tests.dataset.every_recipe import build_layout
from tests.dataset.ledgers import write
from tests.dataset.shards import write_dataset
from tests.jobs import build
from tests.schemas.strategies import plain_of

SCRIPT = """
import json, sys
import numpy as np
import tensorflow_datasets as tfds
from tensorflow_datasets.core.utils import gcs_utils

gcs_utils._is_gcs_disabled = True
def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        raise SystemExit(f"TFDS reached for the network: {arguments}")
sys.addaudithook(refuse)

def plain(value):
    return value.decode("latin-1") if isinstance(value, bytes) else value.tolist()

in_order = tfds.ReadConfig(interleave_cycle_length=1)
found = []
for folder, split in json.loads(sys.argv[1]):
    dataset = tfds.builder_from_directory(folder).as_dataset(split=split, read_config=in_order)
    found.append(list(dataset.as_numpy_iterator()))
print(json.dumps(found, default=plain))
"""


def read_with_tfds(*requests):
    """The rows of each (folder, split), in a process that cannot reach the network."""
    command = [sys.executable, "-c", SCRIPT, json.dumps(requests, default=str)]
    return json.loads(subprocess.check_output(command, timeout=300).splitlines()[-1])


def metadata(path):
    manifest = Dataset.find(path).manifest
    return tfds_files(manifest.record_schema, manifest.shards, manifest.compression)


@pytest.mark.slow
def test_tfds_reads_every_form_of_feature_and_slices_splits(tmp_path):
    schema = Schema(
        (
            Feature("n", "int64", 1, scalar=True),
            Feature("pair", "float", 2),
            Feature("a/b", "int64"),
            Feature("words", "bytes", optional=True),
            Feature("a", "int64", 1, scalar=True, optional=True),
            Feature("raw", "bytes", 1, raw=Raw("uint8")),
        )
    )
    rows = [
        {"n": [n], "pair": [n, 0.5], "a/b": [7] * (n % 3), "words": ["w"] * n, "raw": ["r"]}
        for n in range(10)
    ]
    rows[2]["a"] = [0]
    path = write_dataset(tmp_path, schema, rows[:3], rows[3:8], **{"dev-2": rows[8:]})
    for name, data in metadata(path).items():
        (tmp_path / name).write_bytes(data)
    expected = [{"a": []} | row | {"n": row["n"][0], "raw": "r"} for row in rows]
    found = read_with_tfds(*[(path, split) for split in ("train[2:5]", "train[50%:]", "dev-2")])
    assert found == [expected[2:5], expected[4:8], expected[8:]]


@pytest.mark.slow
def test_tfds_opens_real_builds_and_slices_across_their_shards(tmp_path):
    names = ("lm", "lm-best-fit", "seq2seq", "seq2seq-best-fit", "table", "bert")
    folders = [build_layout(tmp_path, name).folder for name in names]
    slices = {"train": slice(None), "train[2:-1]": slice(2, -1)}
    found = iter(read_with_tfds(*[(folder, split) for folder in folders for split in slices]))
    for folder in folders:
        shards = sorted(Path(folder).glob("*.tfrecord"))
        payloads = tf.data.TFRecordDataset(list(map(str, shards))).as_numpy_iterator()
        stored = [plain_of(tf.train.Example.FromString(each)) for each in payloads]
        for wanted in slices.values():
            assert list(map(filled, next(found))) == list(map(filled, stored[wanted]))


def filled(row):
    """The features that have values, each as a list, with bytes as the script prints them."""
    listed = {name: v if isinstance(v, list) else [v] for name, v in row.items() if v != []}
    return json.loads(json.dumps(listed, default=lambda data: data.decode("latin-1")))


@pytest.mark.parametrize(
    ("schema", "options"),
    [
        (Schema((Feature("n", "int64"),)), {"compression": "gzip"}),
        (Schema((Feature("n", "int64"),)), {"ace.test": [{"n": [1]}]}),
        (Schema((Feature("n", "int64"),), "sequence"), {}),
    ],
)
def test_there_is_no_metadata_where_tfds_cannot_read(tmp_path, schema, options):
    assert metadata(write_dataset(tmp_path, schema, [{"n": [1]}], **options)) == {}


SUPERVISED = """
builder = tfds.builder_from_directory(sys.argv[2])
ids, label = next(builder.as_dataset(split="train", as_supervised=True).as_numpy_iterator())
print(json.dumps([ids.tolist(), builder.info.features["label"].int2str(label)]))
"""


def reviews(tmp_path, **options):
    rows = [{"text": "a fine fine mill", "label": "very good"}, {"text": "dull", "label": "poor"}]
    path = write(tmp_path / "a.jsonl", rows)
    return build(tmp_path, "classify", path, tokenizer="whitespace", **options)


@pytest.mark.slow
def test_tfds_has_the_names_of_classes_and_supervised_pairs(tmp_path):
    folder = reviews(tmp_path, proto="example").folder
    printed = subprocess.check_output([sys.executable, "-c", SCRIPT + SUPERVISED, "[]", folder])
    ids = corpusmill.records(folder)[0]["text"].tolist()
    assert json.loads(printed.splitlines()[-1]) == [ids, "very good"]


@pytest.mark.parametrize("proto", ["example", "sequence"])
def test_tfx_bsl_reads_the_records_by_our_schema(tmp_path, proto):
    from google.protobuf import text_format
    from tensorflow_metadata.proto.v0 import schema_pb2
    from tfx_bsl.coders import example_coder, sequence_example_coder

    dataset = reviews(tmp_path, proto=proto)
    text = Path(dataset.folder, "schema.pbtxt").read_text()
    schema = text_format.Parse(text, schema_pb2.Schema()).SerializeToString()
    shard = dataset.path(dataset.shards()[0])
    payloads = list(tf.data.TFRecordDataset(shard).as_numpy_iterator())
    ids = corpusmill.records(dataset.folder)[0]["text"].tolist()
    if proto == "example":
        decoder, wanted = example_coder.ExamplesToRecordBatchDecoder(schema), {"text": ids}
    else:
        decoder = sequence_example_coder.SequenceExamplesToRecordBatchDecoder(
            "##SEQUENCE##", schema
        )
        wanted = {"##SEQUENCE##": {"text": [[each] for each in ids]}}
    assert decoder.DecodeBatch(payloads).to_pylist()[0] == {"label": [1], **wanted}


def test_keras_gives_the_same_ids_with_the_first_two_words_left_off(tmp_path):
    dataset = reviews(tmp_path)
    words = dataset.assets["vocab.txt"].decode().splitlines()[2:]
    layer = tf.keras.layers.TextVectorization(standardize=None, vocabulary=words)
    text = "a fine new mill"
    assert (
        layer(text).numpy().tolist()
        == corpusmill.open(dataset.folder).encode(text)["text"].tolist()
    )
