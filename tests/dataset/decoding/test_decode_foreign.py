"""Other people's files, with no manifest."""

import base64
import gzip
import io
import json
import os
import struct

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from corpusmill.dataset.decoding import source as sources
from tests.dataset.decoding.files import example, in_parts, objects, printed, streamed
from tests.dataset.shards import framed
from tests.jobs import main


@pytest.fixture
def saved(tmp_path):
    def save(*payloads, name="theirs.tfrecord"):
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        path.write_bytes(framed(*payloads))
        return path

    return save


def test_each_record_shows_what_it_has(saved):
    path = saved(
        example({"b": [1, -(2**63)], "a": [0.1, float("inf")]}),
        example({"b": [b"\xff\x00", "é".encode()], "c": None}),
        b"hello world",
        example({}),
        example({"x": [1]}, {"x": [[2, 3], None], "y": []}),
    )
    assert objects(path)[1:] == [
        {"context": {"b": [{"base64": "/wA="}, "é"], "c": []}, "feature_lists": {}},
        {"base64": "aGVsbG8gd29ybGQ="},
        {"context": {}, "feature_lists": {}},
        {"context": {"x": [1]}, "feature_lists": {"x": [[2, 3], []], "y": []}},
    ]
    assert printed(saved(example({"b": [1, -(2**63)], "a": [0.1, float("inf")]}), b"")) == (
        '{"a":[0.1,"Infinity"],"b":[1,-9223372036854775808]}\n{}\n'
    )


VALUES = st.one_of(
    st.lists(st.integers(-(2**63), 2**63 - 1), max_size=3),
    st.lists(st.floats(width=32, allow_nan=False, allow_infinity=False), max_size=3),
    st.lists(st.binary(max_size=3), max_size=3),
    st.none(),
)


def stored_value(value):
    if isinstance(value, dict):
        return base64.b64decode(value["base64"])
    if isinstance(value, float):
        return float(np.float32(value))
    return value.encode() if isinstance(value, str) else value


@given(
    st.lists(st.dictionaries(st.sampled_from(["a", 'b"', "雪"]), VALUES), min_size=1, max_size=6)
)
def test_any_examples_come_back_in_any_parts(tmp_path_factory, records):
    path = tmp_path_factory.mktemp("any") / "theirs"
    path.write_bytes(framed(*map(example, records)))
    data = streamed(path)[0]
    found = [json.loads(line) for line in data.splitlines()]
    assert [{n: list(map(stored_value, v)) for n, v in row.items()} for row in found] == [
        {name: values or [] for name, values in record.items()} for record in records
    ]
    in_parts(path, path.with_name("out"), 1)
    assert path.with_name("out").read_bytes() == data


def test_ids_become_text_by_their_usual_names_or_by_text(saved, tmp_path):
    (vocab := tmp_path / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nmill\n##er\n")
    path = saved(example({"input_ids": [5, 6, 5, 0, 0], "gold": [-100, 5], "mask": [1, 1]}))
    assert objects(path, "--tokenizer", vocab) == [
        {"gold": [-100, 5], "input_ids": "miller mill", "mask": [1, 1]}
    ]
    assert objects(path, "--tokenizer", vocab, "--text", "gold")[0]["gold"] == "mill"
    assert printed(path, "--tokenizer", vocab, "--to", "text") == "miller mill\n"
    assert "Add --tokenizer" in main("decode", path).stderr
    unnamed = main("decode", saved(example({"gold": [5, 6]})), "--tokenizer", vocab)
    assert unnamed.returncode == 2 and "--text" in unnamed.stderr and "gold" in unnamed.stderr
    assert main("decode", path, "--tokenizer", vocab, "-o", vocab).returncode == 2


def test_a_word_splitters_ids_need_its_vocabulary(saved, tmp_path):
    (vocab := tmp_path / "words.txt").write_text("<pad>\n<unk>\nstone\nmill\n")
    path = saved(example({}, {"word_ids": [[2], [3]]}))
    [row] = objects(path, "--tokenizer", "whitespace", "--vocab", vocab)
    assert row["feature_lists"] == {"word_ids": "stone mill"}
    assert "--vocab" in main("decode", path, "--tokenizer", "whitespace").stderr


def test_the_wrong_tokenizer_is_named_as_the_cause(saved):
    result = main("decode", saved(example({"input_ids": [3, 9000]})), "--tokenizer", "bytes")
    assert result.returncode == 1 and not result.stdout
    assert all(each in result.stderr for each in ("theirs.tfrecord", "9000", "another tokenizer"))


def test_raw_tensors(saved):
    pairs = struct.pack("<4q", 1, 2, 3, 4)
    path = saved(example({"p": [pairs]}), example({}), example({"p": [b""]}))
    assert objects(path, "--raw", "p:int64[-1,2]") == [{"p": [[1, 2], [3, 4]]}, {}, {"p": []}]
    wrong = main("decode", path, "--raw", "p:int64[-1,3]")
    assert wrong.returncode == 1 and "record 0 at offset 0" in wrong.stderr

    path = saved(example({"p": [pairs], "p_shape": [4, 1]}))
    assert objects(path, "--raw", "p:int64")[0]["p"] == [[1], [2], [3], [4]]
    assert "the stored shape is [4, 1]" in main("decode", path, "--raw", "p:int64[2,2]").stderr
    assert "do not make int32" in main("decode", path, "--raw", "p:int32").stderr
    for flag in "p", "p:complex", "q:int64", "p:int64[-1,-1]", "p_shape:int64":
        assert main("decode", path, "--raw", flag).returncode == 2


def test_tables_have_the_columns_of_every_record(saved, monkeypatch):
    monkeypatch.setitem(sources.Source.open.__func__.__kwdefaults__, "sample_bytes", 1)
    path = saved(example({"n": [1], "l": [1, 2]}), example({"n": [2], "late": [b"x"], "l": [3]}))
    assert printed(path, "--to", "csv") == '"l","late","n"\n"[1,2]",,1\n"[3]","x",2\n'
    assert pq.read_table(io.BytesIO(streamed(path, to="parquet")[0])).to_pylist() == [
        {"l": [1, 2], "late": None, "n": 1},
        {"l": [3], "late": "x", "n": 2},
    ]
    mixed = main("decode", saved(example({"n": [1]}), example({"n": [b"x"]})), "--to", "csv")
    assert mixed.returncode == 1 and "'n'" in mixed.stderr and "--to jsonl" in mixed.stderr


def test_a_length_that_held_in_the_sample_may_change(saved, monkeypatch):
    monkeypatch.setitem(sources.Source.open.__func__.__kwdefaults__, "sample_bytes", 1)
    pairs = [{"inputs": [7, 8], "targets": [9, 9]}, {"inputs": [7, 8, 9], "targets": [5, 6, 7]}]
    path = saved(*map(example, pairs))
    assert "seq2seq" in main("decode", path).stderr and objects(path) == pairs


def test_features_beyond_the_recipes_are_not_passed_over(saved, monkeypatch):
    monkeypatch.setitem(sources.Source.open.__func__.__kwdefaults__, "sample_bytes", 1)
    pair = {"inputs": [7, 8], "targets": [9, 9]}
    result = main("decode", saved(example(pair), example(pair | {"weight": [1.0]})))
    assert result.returncode == 1
    assert all(each in result.stderr for each in ("record 1", "'weight'", "--recipe none"))


def test_other_payloads_are_base64_in_every_format(saved):
    path = saved(b"hello world", b"\xff")
    assert "neither Examples nor" in main("decode", path).stderr
    assert printed(path, "--to", "text") == "aGVsbG8gd29ybGQ=\n/w==\n"
    assert printed(path, "--to", "csv") == '"base64"\n"aGVsbG8gd29ybGQ="\n"/w=="\n'


def test_files_of_one_name_get_outputs_of_their_own(saved, tmp_path):
    for number, folder in enumerate("ab"):
        saved(example({"n": [number]}), name=f"{folder}/part.tfrecord")
    (tmp_path / "b/more.tfrecord.gz").write_bytes(gzip.compress(framed(example({"n": [2]}))))
    saved(name="b/empty.tfrecord")
    in_parts(tmp_path / "[ab]", f"{tmp_path}/out/", 100)
    found = {str(p.relative_to(tmp_path / "out")): p.read_text() for p in tmp_path.glob("out/*/*")}
    assert found == {
        "a/part.jsonl": '{"n":[0]}\n',
        "b/empty.jsonl": "",
        "b/more.jsonl": '{"n":[2]}\n',
        "b/part.jsonl": '{"n":[1]}\n',
    }


def test_a_named_pipe_is_written_to_and_not_replaced(saved, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    assert main("decode", saved(example({"n": [1]})), "-o", pipe).returncode == 0
    assert os.read(reader, 100) == b'{"n":[1]}\n' and pipe.is_fifo()
    os.close(reader)


def test_beams_own_shard_names_give_their_split(saved, tmp_path):
    for number, stem in enumerate(["test", "sparrows"]):
        saved(example({"n": [number]}), name=f"{stem}-00000-of-00001.tfrecord")
    assert objects(tmp_path, "--split", "test") == [{"n": [0]}]
    assert objects(tmp_path, "--split", "train") == [{"n": [1]}]
    assert "names give test." in main("decode", tmp_path, "--split", "sparrows").stderr
