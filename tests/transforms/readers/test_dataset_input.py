"""A dataset, or someone's records, as the input of another build."""

import json

import pytest

from corpusmill import Job
from corpusmill.dataset import record_files
from corpusmill.dataset.as_input import decoded
from corpusmill.pipelines import preview
from corpusmill.schemas.errors import DataError
from corpusmill.transforms.exporters import fragments
from corpusmill.transforms.readers import batch
from corpusmill.transforms.recipes.lm import documents
from tests.dataset.decoding.files import DOCUMENTS, example, jsonl, lm, printed
from tests.dataset.every_recipe import TEMPLATED, build_layout
from tests.dataset.shards import framed
from tests.jobs import build, main, outcome, rows, shard_bytes

AGAIN = {"tokenizer": "bytes", "length": 9}


@pytest.mark.parametrize(
    ("old", "part_size"),
    [
        ({"shards": 3}, 700),
        ({"shards": 7, "compression": "gzip"}, 1 << 20),
        ({"packing": "best-fit"}, 3000),
        ({"packing": "none", "length": None}, 1000),
    ],
)
def test_tokenizing_again_gives_the_bytes_of_a_build_from_the_text(
    tmp_path, monkeypatch, old, part_size
):
    monkeypatch.setattr(decoded, "BATCH_BYTES", 50)
    test = f"test={jsonl(tmp_path / 'held.jsonl', [{'text': 'held out'}])}"
    source = lm(tmp_path, split=test, **old)
    texts = [row["text"] for row in rows(source)]
    again = build(tmp_path, "lm", source.folder, **AGAIN, part_size=part_size)
    assert sorted(texts) == sorted(DOCUMENTS)
    assert shard_bytes(again) == shard_bytes(lm(tmp_path, texts, split=test, **AGAIN))
    assert rows(again, "test") == [{"text": "held out"}]


def test_a_long_text_passes_in_fragments(tmp_path, monkeypatch):
    (book := tmp_path / "book.txt").write_text("磨 mill\n race é " * 60)
    old = build(tmp_path, "lm", book, tokenizer="bytes", length=16, shards=9)
    options = {"tokenizer": "whitespace", "length": 9}
    direct = build(tmp_path, "lm", book, **options)
    for module, name in (documents, "_HELD"), (fragments, "_SHORTEST"), (batch, "BATCH_BYTES"):
        monkeypatch.setattr(module, name, 40)
    again = build(tmp_path, "lm", old.folder, **options)
    assert shard_bytes(again) == shard_bytes(direct) and again.manifest.counts.rows_read == 1
    assert printed(build(tmp_path, "lm", old.folder, **AGAIN).folder) == book.read_text()


@pytest.mark.parametrize("packing", ["concat", "best-fit"])
def test_shuffled_windows_come_back_whole_by_the_ledger(tmp_path, packing):
    again = build(tmp_path, "lm", lm(tmp_path, shuffle=True, packing=packing).folder, **AGAIN)
    assert [row["text"] for row in rows(again)] == DOCUMENTS
    bare = lm(tmp_path, shuffle=True, packing=packing, no_ledger=True)
    with pytest.raises(DataError, match="do not come back whole"):
        build(tmp_path, "lm", bare.folder, **AGAIN)


def test_shuffled_whole_documents_are_taken_and_cut_ones_are_noted(tmp_path):
    old = lm(tmp_path, shuffle=True, packing="best-fit", length=128)
    again = build(tmp_path, "lm", old.folder, **AGAIN)
    assert sorted(row["text"] for row in rows(again)) == sorted(DOCUMENTS)
    old = lm(tmp_path, ["a" * 20, "b" * 21], packing="none", shards=2)
    assert build(tmp_path, "lm", old.folder, **AGAIN).manifest.counts.notes[decoded.CUT_OFF] == 9


@pytest.mark.parametrize(
    ("name", "recipe", "options"),
    [
        ("seq2seq", "seq2seq", {"inputs": "inputs", "targets": "targets"}),
        ("chat", "chat", {"chat_template": TEMPLATED["chat_template"]}),
        ("classify", "classify", {"label": "topic"}),
    ],
)
def test_other_recipes_keep_their_rows(tmp_path, name, recipe, options):
    old = build_layout(tmp_path, name)
    assert rows(build(tmp_path, recipe, old.folder, tokenizer="bytes", **options)) == rows(old)


def test_a_dry_run_scales_by_the_records_read_and_a_round_trip_holds(tmp_path, monkeypatch):
    old = lm(tmp_path, ["a" * 999] * 1500, length=1000)
    for name in "_SAMPLE_BYTES", "_COUNTING_SECONDS":
        monkeypatch.setattr(preview, name, 0)
    monkeypatch.setattr(record_files, "_FEATURE_BYTES", 1 << 16)
    monkeypatch.setattr(record_files, "BATCH_BYTES", 0)
    found = preview.preview(Job(recipe="lm", input=old.folder, output="unused", **AGAIN))
    assert found.counts.rows_read < 1500 == round(found.counts.rows_read * found.scale)
    again = build(tmp_path, "lm", lm(tmp_path).folder, **AGAIN)
    assert "Every row comes back" in main("verify", again.folder, "--round-trip").stdout


def test_table_takes_the_features_unless_it_is_told_to_decode(tmp_path):
    old = lm(tmp_path)
    assert shard_bytes(build(tmp_path, "table", old.folder)) == shard_bytes(old)
    assert rows(build(tmp_path, "table", old.folder, format="dataset")) == rows(old)


@pytest.mark.parametrize(
    "record",
    [example({"image": [b"\xff\x00"]}), example({"n": [1]}, {"steps": [[1, 2], [3, 4]]})],
    ids=["bytes", "steps"],
)
def test_rows_that_decode_wrote_get_the_way_to_equal_records(tmp_path, record):
    (theirs := tmp_path / "a.tfrecord").write_bytes(framed(record))
    back = jsonl(tmp_path / "back.jsonl", [json.loads(printed(theirs))])
    assert any("record files themselves" in x for x in outcome(tmp_path, "table", back)[1].notices)
    assert printed(build(tmp_path, "table", theirs).folder, "--recipe", "none") == printed(theirs)
    assert ("plain columns" in main("decode", theirs, "--to", "csv").stderr) == (b"steps" in record)
