"""What a build makes of its inputs, and what bad input gets."""

import gzip
import json

import pytest

import corpusmill
from corpusmill.schemas.errors import UsageError
from corpusmill.transforms import read
from tests import jobs
from tests.jobs import build, in_process, main, rows
from tests.pipelines.samples import STORY, texts, write_jsonl


def test_a_vocabulary_needs_a_train_split(tmp_path):
    with pytest.raises(UsageError, match="built from train, and the splits are training"):
        build(tmp_path, "lm", [], split=f"training={STORY}", tokenizer="whitespace")


def test_a_dataset_as_input_keeps_its_splits(tmp_path):
    path = write_jsonl(tmp_path / "in.jsonl", texts(30))
    first = build(tmp_path, "table", path, holdout="dev=0.3", shards=2)
    second = build(tmp_path, "lm", first.folder, tokenizer="bytes")
    assert all(rows(second, split) == rows(first, split) for split in ("train", "dev"))


def failing(tmp_path, *arguments):
    with in_process():
        ran = main("build", "lm", *arguments, "-o", tmp_path / "out", "--tokenizer", "bytes")
    assert ran.returncode == 1 and not ran.stdout
    assert "Traceback" not in ran.stderr and len(ran.stderr.splitlines()) <= 4
    assert not (tmp_path / "out" / "manifest.json").exists()
    return ran.stderr


GOOD = b'{"text": "a good row"}\n'


@pytest.mark.parametrize(
    ("name", "data", "words"),
    [
        ("a.jsonl", GOOD * 40 + b'{"text": "cut\n' + GOOD, ["a.jsonl, line 41", "--on-error skip"]),
        ("a.jsonl", b'{"body": "x", "id": 1}\n', ["a.jsonl, line 1", "body", "id"]),
        ("a.txt", "one\ntwo\ncafé crème\n".encode("cp1252"), ["a.txt, line 3", "--encoding"]),
        ("a.jsonl.gz", gzip.compress(GOOD * 500)[:-9], ["a.jsonl.gz", "cut short"]),
        ("a.txt", b"", ["a.txt", "too short for one record"]),
    ],
)
def test_bad_input_gets_the_place_and_the_fix(tmp_path, name, data, words):
    (tmp_path / name).write_bytes(data)
    said = failing(tmp_path, tmp_path / name)
    assert all(word in said for word in words), said
    assert not (tmp_path / "out").exists()


def test_a_glob_that_matches_nothing_is_named(tmp_path):
    assert "*.jsonl: no file matches" in failing(tmp_path, STORY, tmp_path / "*.jsonl")


def test_a_line_is_counted_from_the_start_of_the_file_in_any_part(tmp_path):
    long = json.dumps({"text": "x" * 3000}).encode() + b"\n"
    (tmp_path / "a.jsonl").write_bytes(long * 800 + b"{broken\n" + long * 3)
    assert "line 801" in failing(tmp_path, tmp_path / "a.jsonl", "--part-size", "300KB")
    options = {"tokenizer": "bytes", "part_size": 300_000, "on_error": "skip"}
    dataset = build(tmp_path, "lm", tmp_path / "a.jsonl", **options)
    with open(f"{dataset.folder}/rejects.jsonl") as stream:
        reject = json.load(stream)
    assert (reject["line"], reject["row"].strip()) == (801, "{broken")
    assert dataset.manifest.counts.rows_dropped == {"bad row": 1}


@pytest.mark.parametrize(
    ("most", "fails"), [("1", True), ("2", False), ("19%", True), ("20%", False)]
)
def test_max_rejects(tmp_path, most, fails):
    (tmp_path / "a.jsonl").write_bytes(GOOD * 8 + b"{\n" * 2)
    if fails:
        flags = ["--on-error", "skip", "--max-rejects", most]
        assert "2 of 10 rows are bad" in failing(tmp_path, tmp_path / "a.jsonl", *flags)
    else:
        options = {"tokenizer": "bytes", "on_error": "skip", "max_rejects": most}
        assert len(rows(build(tmp_path, "lm", tmp_path / "a.jsonl", **options))) == 8


def test_an_input_that_changes_during_the_run_fails_it(tmp_path, monkeypatch):
    path, divide = write_jsonl(tmp_path / "a.jsonl", texts(5)), read.divide
    monkeypatch.setattr(read, "divide", lambda *a: write_jsonl(path, texts(6)) and divide(*a))
    assert "a.jsonl: the file changed while the build ran" in failing(tmp_path, path)


def test_a_files_name_cannot_steer_the_terminal(tmp_path):
    assert "\\x1b[2J" in failing(tmp_path, tmp_path / "\x1b[2J.txt")


def test_an_empty_step_and_too_many_shards_are_refused_and_no_shard_is_empty(tmp_path):
    (path := tmp_path / "a.jsonl").write_text('{"text": "rye"}\n{"text": "oats"}\n')
    options = {"tokenizer": "bytes", "container": "megatron"}
    for wrong, why in ({"step": [{}]}, "is empty"), ({"shards": 10**9}, "limit of 100,000"):
        with pytest.raises(corpusmill.CorpusmillError, match=why):
            jobs.build(tmp_path, "lm", path, **options | wrong)
    dataset = jobs.build(tmp_path, "lm", path, shards=5, **options)
    assert [shard.records for shard in dataset.shards()] == [1, 1]
