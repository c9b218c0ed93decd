"""The ledger as a build writes it, read by DuckDB."""

from collections import Counter

import pytest

import corpusmill
from corpusmill.schemas.errors import CorpusmillError
from corpusmill.transforms import ledger
from tests import jobs
from tests.dataset.ledgers import documents, entries, lm, texts, traced, verified, whole, write


def test_every_row_is_there_with_its_fate(tmp_path):
    rows = [
        {"id": "kept", "text": "one", "score": 1},
        {"id": "low", "text": "two", "score": 0},
        "{broken",
        {"id": "again", "text": "one", "score": 1},
        {"id": 7, "text": "", "score": 1},
        {"id": "long", "text": "x" * 50, "score": 1},
        {"text": "no id", "score": 1},
        {"id": None, "text": "null id", "score": 1},
    ]
    path = write(tmp_path / "a.jsonl", rows)
    options = {"packing": "none", "too_long": "drop", "on_error": "skip"}
    dataset = verified(lm(tmp_path, path, where="score > 0", dedup=True, **options))
    found = entries(dataset)
    assert [(x["line"], x["id"], x["fate"], x["twin"], x["records"]) for x in found] == [
        (1, "kept", "written", None, [0]),
        (2, "low", "where", None, []),
        (3, None, "bad row", None, []),
        (4, "again", "duplicate", 0, []),
        (5, "7", "empty", None, []),
        (6, "long", "too long", None, []),
        (7, None, "bad row", None, []),
        (8, None, "written", None, [1]),
    ]
    assert {each["file"] for each in found} == {str(path)}
    assert "one" not in str(found).replace("None", "")


def test_it_is_the_same_however_the_work_is_divided(tmp_path, monkeypatch):
    monkeypatch.setattr(ledger, "FILE_ROWS", 50)
    path = write(tmp_path / "a.jsonl", documents("a", 150) + documents("a", 20))
    options = {"dedup": True, "shuffle": True, "holdout": "dev=0.2", "block_size": 320}
    one, many = (lm(tmp_path, path, part_size=size, **options) for size in (1 << 20, 700))
    assert len(one.manifest.ledger) == 4
    assert one.manifest.ledger == verified(many).manifest.ledger
    bare = lm(tmp_path, path, id=None, no_ledger=True, **options)
    assert jobs.shard_bytes(bare) == jobs.shard_bytes(one)
    assert not bare.manifest.ledger

    # Each piece is where the ledger says, in the records that a trainer gets.
    records = {name: list(corpusmill.records(one.folder, name)) for name in ("train", "dev")}
    for entry, text in zip(entries(one), texts(documents("a", 150)), strict=False):
        pieces = zip(entry["records"], entry["starts"], entry["sizes"], strict=True)
        ids = [x for n, at, size in pieces for x in records[entry["split"]][n]["text"][at:][:size]]
        assert len(ids) == len(text) + 1
        assert one.kit.tokenizer.decoder()(ids[:-1], True) == text


def test_a_document_in_fragments_is_one_row(tmp_path, monkeypatch):
    monkeypatch.setattr(ledger, "_FILE_PIECES", 1000)
    books = ["A first book.\n" * 250_000, "A second.\n", "A third book.\n" * 150_000]
    for n, text in enumerate(books):
        (tmp_path / f"{n}.txt").write_text(text)
    options = {"id": None, "length": 2048, "shuffle": True, "part_size": 1 << 20}
    dataset = verified(lm(tmp_path, str(tmp_path / "*.txt"), block_size=1 << 20, **options))
    assert len(dataset.manifest.ledger) > 1
    assert [sum(each["tokens"]) for each in entries(dataset)] == list(map(len, books))
    assert texts(whole(dataset)) == books


def test_an_id_follows_its_row_through_the_steps(tmp_path):
    (tmp_path / "f.py").write_text("def bare(row):\n    return {'text': row['text']}\n")
    path = write(tmp_path / "a.jsonl", documents("a", 3))
    made = lm(tmp_path, path, step=["where=id != 'a0'", "set=id=upper(id)", "where=id != 'A1'"])
    assert [each["id"] for each in entries(made)] == ["a0", "A1", "A2"]
    left_out = lm(tmp_path, path, map=f"{tmp_path}/f.py:bare")
    assert [each["id"] for each in entries(left_out)] == ["a0", "a1", "a2"]
    nested = write(tmp_path / "b.jsonl", [{"id": "page", "parts": documents("b", 2)}])
    parts = lm(tmp_path, nested, rows="parts")
    assert [(each["id"], each["line"]) for each in entries(parts)] == [("b0", 1), ("b1", 1)]


@pytest.mark.parametrize("steps", [[], ["map=f.py:same"]])
def test_a_missing_id_column_is_named(tmp_path, monkeypatch, steps):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "f.py").write_text("def same(row):\n    return row\n")
    with pytest.raises(CorpusmillError, match="there is no column 'url'; the columns are 'id'"):
        lm(tmp_path, write(tmp_path / "a.jsonl", documents("a", 3)), id="url", step=steps)


def test_a_mixture_names_each_rows_source_and_copies(tmp_path):
    sources = [
        {"name": name, "input": write(tmp_path / f"{name}.jsonl", documents(name, n)), "weight": 1}
        for name, n in (("big", 90), ("small", 9))
    ]
    dataset = verified(lm(tmp_path, (), source=sources, tokens=1000, packing="none", length=None))
    found = entries(dataset)
    assert Counter(each["source"] for each in found) == {"big": 90, "small": 9}
    assert {each["fate"] for each in found if each["source"] == "big"} == {"written", "not sampled"}
    assert len(traced(dataset, "--id", "small4")[0]["records"]) > 1
    assert texts(whole(dataset))[-9:] == texts(documents("small", 9))
