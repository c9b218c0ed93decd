"""`build ctrl` and `make-tf-records`, from files to shards and back."""

import hashlib
import json
import random

import numpy as np
import pytest

from corpusmill.schemas.errors import DataError, UsageError
from corpusmill.transforms.recipes.ctrl.windows import SHORT_TAIL
from tests.jobs import build, cli, in_process, main
from tests.transforms.tokenizers.kinds import prose
from tests.transforms.tokenizers.reference import (
    TEXT,
    PlainFastBpe,
    ctrl_windows,
    learn,
    write_model,
)

PLAIN = PlainFastBpe(*learn())
# From CTRL's own script, with the real fastBPE: records, N and M, and the digest.
REAL = {
    "english/alice.txt": (
        148,
        0,
        149,
        "4de5a6e66d1ef3fb3f139301f11b80110220cbe5a156d980e56a00c144790d61",
    ),
    "english/tinyshakespeare.txt": (
        1162,
        0,
        1163,
        "f8c62686265fc6fe7014d5b9cfbd1c894767f6556a38a774f721d6818491c31d",
    ),
    "english/moby_dick.txt": (
        1056,
        0,
        1057,
        "ab294b2cc8da905222afc03eb36ea278ed18e8ec6713c312db525ec52fe52924",
    ),
    "english/wikitext2_valid.txt": (
        968,
        0,
        969,
        "d82549f69af28276a4a2bb0ce73e293157519200e623c3b8ff0f4f84c61f6551",
    ),
    "ctrl/unknowns.txt": (
        11,
        1,
        13,
        "6d8cfbde265cbed04bdc1203c3f142f073c191da1dc1932b6281c045e4a6fa7f",
    ),
}


def records_in(*paths):
    import tensorflow as tf

    serialized = [each.numpy() for each in tf.data.TFRecordDataset([*map(str, paths)])]
    length = len(
        tf.train.Example.FromString(serialized[0]).features.feature["input"].int64_list.value
    )
    spec = {name: tf.io.FixedLenFeature([length], tf.int64) for name in ("input", "output")}
    parsed = tf.io.parse_example(serialized, spec)
    return np.stack([parsed["input"], parsed["output"]], axis=1).astype("<i8")


def records_of(dataset):
    return records_in(*map(dataset.path, dataset.shards()))


def by_the_script(*texts, length=8):
    records = []
    for ids in map(PLAIN.encode, texts):
        windows = (ids[start : start + length] for start in ctrl_windows(ids, length, PLAIN.unk)[0])
        records += [[[PLAIN.ids["Books"], *window[:-1]], window] for window in windows]
    return records


def write(folder, *texts, suffix="txt"):
    paths = [folder / f"{number}.{suffix}" for number in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_bytes(text.encode())
    return paths


def ctrl(tmp_path, inputs, **options):
    usual = {"tokenizer": write_model(tmp_path / "model"), "control_code": "Books", "length": 8}
    return build(tmp_path, "ctrl", inputs, **usual | options)


@pytest.mark.parametrize("division", [{}, {"block_size": 5}, {"block_size": 90, "part_size": 300}])
def test_each_file_is_a_stream_of_its_own_with_its_mark_and_line_ends(tmp_path, division):
    texts = [f"\ufeff{TEXT}\r\n", "the mill", "", prose(random.Random(0), 150).replace("\0", "")]
    dataset = ctrl(tmp_path, write(tmp_path, *texts), **division)
    assert records_of(dataset).tolist() == by_the_script(*texts)
    counts = dataset.manifest.counts
    assert counts.tokens_read == sum(len(PLAIN.encode(text)) for text in texts)
    assert (counts.rows_written, counts.rows_dropped) == (2, {SHORT_TAIL: 1, "empty": 1})
    lost = sum(text.count("\t") + text.count("\r") for text in texts)
    assert f"{lost} tabs and CRs are lost" in " ".join(dataset.manifest.builds[0].notices)


def test_a_long_file_in_fragments_gives_the_same_records(tmp_path, monkeypatch):
    monkeypatch.setattr("corpusmill.transforms.readers.batch.BATCH_BYTES", 2048)
    text = prose(random.Random(1), 6000).replace("\0", "")
    dataset = ctrl(tmp_path, write(tmp_path, text), part_size=3000, block_size=700, format="text")
    assert records_of(dataset).tolist() == by_the_script(text)
    assert dataset.manifest.counts.rows_read == 1


def test_rows_run_on_with_a_newline_after_each(tmp_path):
    rows = [TEXT[n : n + 40] for n in range(0, 160, 40)]
    expected = by_the_script("\n".join([*rows, ""]))
    jsonl = "".join(json.dumps({"body": row}) + "\n" for row in ["", *rows])
    for name, text, options in (
        ("jsonl", jsonl, {"text": "body"}),
        ("txt", "\r\n".join(rows), {"document": "line"}),
    ):
        (folder := tmp_path / name).mkdir()
        dataset = ctrl(folder, write(folder, text, suffix=name), **options)
        assert records_of(dataset).tolist() == expected


def test_a_built_vocabulary_holds_the_control_code(tmp_path):
    dataset = ctrl(tmp_path, write(tmp_path, "a b a c"), tokenizer="whitespace", length=3)
    assert records_of(dataset).tolist() == [[[2, 3, 4], [3, 4, 3]]]


def test_a_control_code_that_is_not_in_the_vocabulary_is_refused(tmp_path):
    with pytest.raises(UsageError, match=r"(?s)'Bookz' is not in the vocabulary.*mean Books"):
        ctrl(tmp_path, write(tmp_path, TEXT), control_code="Bookz")


def test_files_that_are_each_too_short_are_not_joined(tmp_path):
    with pytest.raises(DataError, match=r"too short for one record.*short tail"):
        ctrl(tmp_path, write(tmp_path, *["the mill and the"] * 4))


@pytest.mark.parametrize("name", REAL)
def test_real_books_give_the_scripts_records(tmp_path, real, name):
    options = {"tokenizer": f"fastbpe:{real / 'ctrl'}", "length": 256, "block_size": 50_000}
    records = records_of(ctrl(tmp_path, [real / name], **options))
    assert (len(records), hashlib.sha256(records.tobytes()).hexdigest()) == REAL[name][::3]


def make_tf_records(folder, name, *more):
    return cli("make-tf-records", "--text_file", name, "--control_code", "Books", *more, cwd=folder)


def by_main(path, *more):
    with in_process():
        return main("make-tf-records", "--text_file", path, "--control_code", "Books", *more)


def test_make_tf_records_stands_in_for_the_script(tmp_path):
    write_model(tmp_path)
    (folder := tmp_path / "training_utils").mkdir()
    # It looks like JSON, and its name like a glob and a pair. Its tail has unknown tokens.
    text = f'{{"text": "{TEXT}"}}\r\n北京 {TEXT} 北京北'
    (folder / "My,Book[1].JSONL").write_bytes(text.encode())
    done = make_tf_records(folder, "My,Book[1].JSONL", "--sequence_len", "8")
    _, skipped, total = ctrl_windows(PLAIN.encode(text), 8, PLAIN.unk)
    assert done.stdout.splitlines()[-1] == f"Skipped {skipped} of {total}"
    made = folder / "my,book[1].jsonl.tfrecords"
    assert set(folder.iterdir()) == {folder / "My,Book[1].JSONL", made}
    assert records_in(made).tolist() == by_the_script(text)


def test_make_tf_records_leaves_the_old_file_where_it_fails(tmp_path):
    (path,) = write(tmp_path, "the mill")
    (old := tmp_path / "0.txt.tfrecords").write_bytes(b"old")
    model = write_model(tmp_path / "model")
    done = by_main(path, "--sequence_len", "8", "--tokenizer", model)
    assert (done.returncode, old.read_bytes()) == (1, b"old")
    assert "too short" in done.stderr
    assert set(tmp_path.iterdir()) == {path, old, tmp_path / "model"}


def test_the_one_file_decodes_with_only_its_tokenizer(tmp_path):
    text = "the miller and the mill\ngrind the grain and the river turns " * 9
    (path,), model = write(tmp_path, text), write_model(tmp_path / "model")
    by_main(path, "--sequence_len", "8", "--tokenizer", model)
    back = main("decode", f"{path}.tfrecords", "--tokenizer", model).stdout.rstrip()
    assert text.startswith(back) and len(back) > len(text) - 40


def test_make_tf_records_says_where_it_looked_for_codes(tmp_path, monkeypatch):
    (folder := tmp_path / "training_utils").mkdir()
    monkeypatch.chdir(folder)
    done = by_main(*write(folder, TEXT), "--sequence_len", "8")
    assert done.returncode == 2 and "../codes" in done.stderr and "fastbpe:DIR" in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("name", REAL)
def test_make_tf_records_on_real_books(tmp_path, real, name):
    (tmp_path / "book").write_bytes((real / name).read_bytes())
    model = f"fastbpe:{real / 'ctrl'}"
    done = make_tf_records(tmp_path, "book", "--sequence_len", "256", "--tokenizer", model)
    _, skipped, total, digest = REAL[name]
    assert done.stdout.splitlines()[-1] == f"Skipped {skipped} of {total}"
    assert hashlib.sha256(records_in(tmp_path / "book.tfrecords").tobytes()).hexdigest() == digest
