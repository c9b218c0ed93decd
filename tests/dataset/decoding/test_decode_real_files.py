"""Public TFRecord files, with TensorFlow as the judge."""

import base64

import pytest

from tests.dataset.decoding.files import objects, printed
from tests.dataset.decoding.test_decode_foreign import stored_value
from tests.jobs import cli, main

T2T = "t2t_ende/translate_ende_wmt32k-train-00000-of-00001"
# Records, compression, and the message that each holds.
FILES = {
    "bert_pretrain/tf_examples.tfrecord": (60, "", "Example"),
    T2T: (10, "", "Example"),
    "tfds_squad/squad-validation.tfrecord-00000-of-00001": (10, "", "Example"),
    "baskerville_zlib.tfr": (4, "ZLIB", "Example"),
    "ydf_toy.tfe-tfrecord-00000-of-00002": (3, "GZIP", "Example"),
    "hadoop_part-m-00000.gz": (5, "GZIP", "Example"),
    "deepconsensus_eval.tfrecord.gz": (65, "GZIP", "Example"),
    "torchdata_sequence_example.tfrecord": (4, "", "SequenceExample"),
    "tfagents_antmaze.tfrecord": (18, "", "Example"),
    "events.out.tfevents": (51, "", None),
    "magenta_iterator_test.tfrecord": (3, "", None),
}


def values(feature):
    kind = feature.WhichOneof("kind")
    return list(getattr(feature, kind).value) if kind else []


def stored(value):
    if isinstance(value, list):
        return list(map(stored, value))
    if isinstance(value, dict) and "base64" not in value:
        return {name: stored(each) for name, each in value.items()}
    return stored_value(value)


@pytest.mark.slow
@pytest.mark.parametrize("name", FILES)
def test_values_equal_tensorflows(name, real):
    import tensorflow as tf

    path, (count, compression, proto) = real / "tfrecords" / name, FILES[name]
    payloads = list(tf.data.TFRecordDataset(str(path), compression).as_numpy_iterator())
    rows = objects(path, "--recipe", "none")
    assert len(rows) == len(payloads) == count
    for row, payload in zip(rows, payloads, strict=True):
        if proto is None:
            assert base64.b64decode(row["base64"]) == payload
            continue
        message = getattr(tf.train, proto).FromString(payload)
        context = message.features if proto == "Example" else message.context
        expected = {key: values(each) for key, each in context.feature.items()}
        if proto == "SequenceExample":
            lists = message.feature_lists.feature_list.items()
            steps = {key: list(map(values, each.feature)) for key, each in lists}
            expected = {"context": expected, "feature_lists": steps}
        assert stored(row) == expected


@pytest.mark.parametrize("name", FILES)
def test_each_verifies_and_suits_every_table_format(name, real):
    path = real / "tfrecords" / name
    assert main("verify", path).stdout.startswith(f"OK: {FILES[name][0]} records in 1 file")
    for to in "csv", "avro", "parquet":
        assert printed(path, "--to", to)


def test_bert_and_tensor2tensor_files_read_as_sentences(real):
    bert, t2t = real / "tfrecords/bert_pretrain", real / "tfrecords/t2t_ende"
    text = printed(bert, "--tokenizer", bert / "vocab.txt")
    assert "for more than a mile up the great main street" in text and "[MASK]" not in text
    assert objects(t2t, "--tokenizer", next(t2t.glob("*.subwords")))[1] == {
        "inputs": "That, too, explains the drawing up of the free trade agreement with "
        "South Korea.",
        "targets": "Das erklärt auch die Erstellung des Freihandelsabkommens mit Südkorea.",
    }


def test_a_raw_tensor_takes_its_stored_shape(real):
    path = real / "tfrecords/deepconsensus_eval.tfrecord.gz"
    row = objects(path, "--raw", "label/encoded:float32")[0]
    assert [len(row["label/encoded"])] == row["label/shape"]


@pytest.mark.slow
def test_the_file_of_make_tf_records_needs_only_its_tokenizer(real, tmp_path):
    tokenizer = ("--tokenizer", f"fastbpe:{real / 'ctrl'}")
    (tmp_path / "alice.txt").write_bytes(book := (real / "english/alice.txt").read_bytes())
    flags = ("--text_file", "alice.txt", "--control_code", "Books", "--sequence_len", "256")
    assert cli("make-tf-records", *flags, *tokenizer, cwd=tmp_path).returncode == 0
    words = printed(tmp_path / "alice.txt.tfrecords", *tokenizer).split()[:-1]
    assert len(words) > 29_000 and words == book.decode().split()[: len(words)]
