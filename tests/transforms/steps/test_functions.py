"""--map and --rows."""

import json
import threading
from functools import partial
from pathlib import Path

import pytest

from corpusmill import CorpusmillError
from tests.jobs import build, outcome, rows, shard_bytes
from tests.pipelines.samples import write_jsonl

LM = {"tokenizer": "bytes", "packing": "none"}
SCRIPT = """
from shouting import shout

def fix(row):
    if row["text"] == "boom":
        raise ValueError("no")
    words = row["text"].split()
    return [{"text": shout(word)} for word in words] if words[0] != "drop" else None
"""


@pytest.fixture
def script(tmp_path):
    (tmp_path / "shouting.py").write_text("shout = str.upper\n")
    (tmp_path / "clean.py").write_text(SCRIPT)
    return f"{tmp_path}/clean.py:fix"


def corpus(folder, *texts, name="in.jsonl"):
    return write_jsonl(folder / name, [{"text": text} for text in texts])


def twice(row):
    return {"text": row["text"] * 2}


def test_a_function_drops_rewrites_and_fans_out(tmp_path, script):
    path = corpus(tmp_path, *["a b", "drop it", "boom", "c"] * 5)
    options = {"map": script, "where": "text <> 'B'", "on_error": "skip", **LM}
    whole, parted = (build(tmp_path, "lm", path, part_size=n, **options) for n in (5000, 50))
    assert [row["text"] for row in rows(whole)] == ["A", "C"] * 5
    assert shard_bytes(whole) == shard_bytes(parted)
    counts = parted.manifest.counts
    assert (counts.rows_read, counts.rows_dropped) == (25, {"fix": 5, "bad row": 5, "where": 5})
    rejects = list(map(json.loads, Path(parted.folder, "rejects.jsonl").read_text().splitlines()))
    assert [each["line"] for each in rejects] == [3, 7, 11, 15, 19]
    assert rejects[0]["reason"] == "fix raised ValueError at clean.py, line 6: no"


def test_a_function_of_a_module(tmp_path):
    for given in twice, f"{__name__}:twice":
        assert rows(build(tmp_path, "lm", corpus(tmp_path, "a"), map=given, **LM)) == [
            {"text": "aa"}
        ]


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ("clean.py:fixx", "Did you mean fix"),
        ("absent.py:fix", "no such file"),
        ("absent:fix", "cannot load absent"),
        ("clean.py", "Name a function"),
        (partial(print, threading.Lock()), "cannot be sent to the workers"),
    ],
)
def test_a_missing_function_fails_before_launch(tmp_path, script, monkeypatch, given, words):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(CorpusmillError, match=words):
        build(tmp_path, "lm", corpus(tmp_path, "a"), map=given, output="out", **LM)
    assert not (tmp_path / "out").exists()


def test_an_edit_is_never_served_stale_work_and_stops_an_addition(tmp_path, script):
    """The edit is to a module that the function imports."""
    path, out = corpus(tmp_path, *["aB"] * 20, "boom"), tmp_path / "out"
    options = {"map": script, "output": out, "part_size": 50, "on_error": "skip", **LM}
    with pytest.raises(CorpusmillError, match="--max-rejects"):
        build(tmp_path, "lm", path, max_rejects="0", **options)
    assert list(out.glob("_work/**/*.rows"))
    (tmp_path / "shouting.py").write_text("shout = str.lower\n")
    assert {row["text"] for row in rows(build(tmp_path, "lm", path, **options))} == {"ab"}

    both = [path, corpus(tmp_path, "c", name="new.jsonl")]
    (tmp_path / "shouting.py").write_text("shout = str.title\n")
    with pytest.raises(CorpusmillError, match=r"(?s)code of clean.py has changed.*--overwrite"):
        build(tmp_path, "lm", both, **options)
    (tmp_path / "shouting.py").write_text("shout = str.lower\n")
    assert outcome(tmp_path, "lm", both, **options)[1].status == "added"


def test_nested_rows_keep_their_parents_fields_and_the_nearest_wins(tmp_path):
    parts = [{"who": "part", "qas": [{"q": "1"}, {"q": "2", "who": "own"}]}, {"qas": [{"q": "3"}]}]
    path = write_jsonl(tmp_path / "in.jsonl", [{"who": "book", "parts": parts}, {"parts": []}])
    dataset = build(tmp_path, "lm", path, rows="parts.qas", set="text=q || who", **LM)
    assert [row["text"] for row in rows(dataset)] == ["1part", "2own", "3book"]
    assert dataset.manifest.counts.rows_dropped == {"empty": 1}
    with pytest.raises(CorpusmillError, match="no column 'qa'; the columns are 'who', 'qas'"):
        build(tmp_path, "lm", path, rows="parts.qa", **LM)


def test_xquad_makes_its_pairs(tmp_path, real):
    [path] = real.glob("**/xquad.en.json")
    columns = {"inputs": "question", "targets": "answers.1.text", "tokenizer": "bytes"}
    dataset = build(tmp_path, "seq2seq", path, rows="data.paragraphs.qas", **columns)
    articles = json.loads(path.read_text())["data"]
    asked = [qa for each in articles for part in each["paragraphs"] for qa in part["qas"]]
    wanted = [{"inputs": qa["question"], "targets": qa["answers"][0]["text"]} for qa in asked]
    assert len(wanted) == 1190 and rows(dataset) == wanted
