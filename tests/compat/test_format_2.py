"""Datasets stored in format version 2 open, whole, and grow, in every later release.

The fixtures are never rebuilt. A change that they fail needs a migration, or another design.
inputs/NAME.toml made each of them, in /corpora. `ledger` was then refreshed, and lost the id g.
`grown` is a dataset of format 1 that took an addition.
"""

import json
import re
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import corpusmill
from corpusmill.dataset.dataset import Dataset
from tests.conftest import ROOT
from tests.jobs import in_process, main, shard_bytes

FIXTURES = ROOT / "tests" / "fixtures" / "format-2"
# What an addition of inputs/later writes, and what it drops.
ADDED = {
    "sources": (4, {}),
    "ledger": (2, {"duplicate": 1, "removed": 1}),
    "arrayrecord": (4, {}),
    "parquet": (4, {}),
    "megatron": (4, {}),
}
# Those whose rules have changed since, and a word of the refusal.
CLOSED = {"steps": "--decontaminate", "near-dedup": "--near-dedup", "chat": "conversations"}
NAMES = [*ADDED, *CLOSED, "weights"]


def lines(text):
    return list(map(json.loads, text.splitlines()))


def decoded(folder):
    ran = main("decode", folder, "--to", "jsonl", "--whole")
    assert ran.returncode == 0, ran.stderr
    return lines(ran.stdout)


def add(name, tmp_path):
    for folder in name, "inputs":
        shutil.copytree(FIXTURES / folder, tmp_path / folder)
    for file in (tmp_path / "inputs" / "later").iterdir():
        file.rename(tmp_path / "inputs" / file.stem / "2.jsonl")
    with in_process():
        return main("run", tmp_path / "inputs" / f"{name}.toml")


@pytest.mark.parametrize("name", NAMES)
def test_it_verifies_decodes_and_streams(name):
    folder = FIXTURES / name
    for command in "verify", "head", "inspect":
        ran = main(command, folder)
        assert ran.returncode == 0, ran.stderr
    assert decoded(folder) == lines((FIXTURES / f"{name}.jsonl").read_text("utf-8"))
    count = sum(shard["records"] for shard in json.loads(manifest(name))["shards"])
    assert len(list(corpusmill.records(folder))) == count > 0
    assert len(list(corpusmill.stream(folder, batch_size=1, epochs=1))) == count
    assert lines(main("trace", folder, "--record", 0, "--json").stdout)[0]["fate"] == "written"


@pytest.mark.parametrize("name", ADDED)
def test_it_takes_an_addition(name, tmp_path):
    ran = add(name, tmp_path)
    assert ran.returncode == 0, ran.stderr
    before, after = (Dataset.find(str(folder / name)) for folder in (FIXTURES, tmp_path))
    counts = after.manifest.builds[-1].counts
    assert (counts.rows_written, counts.rows_dropped) == ADDED[name]
    assert shard_bytes(before).items() < shard_bytes(after).items()
    assert decoded(after.folder)[: -counts.rows_written] == decoded(before.folder)
    assert main("verify", after.folder).returncode == 0


@pytest.mark.parametrize("name", CLOSED)
def test_one_of_other_rules_takes_none_and_the_advice_works(name, tmp_path):
    refusal = add(name, tmp_path).stderr
    assert CLOSED[name] in refusal and "Add --overwrite" in refusal
    assert decoded(tmp_path / name) == decoded(FIXTURES / name)
    with in_process():
        assert main("run", tmp_path / "inputs" / f"{name}.toml", "--overwrite").returncode == 0
    assert len(decoded(tmp_path / name)) > len(decoded(FIXTURES / name))


def test_one_that_grew_from_format_1_opens():
    assert main("verify", FIXTURES / "grown").returncode == 0
    rows = main("decode", FIXTURES / "grown", "--to", "jsonl", "--split", "train").stdout
    assert lines(rows) == lines((FIXTURES / "grown.jsonl").read_text("utf-8"))


@pytest.mark.parametrize("name", ["ledger", "parquet", "megatron", "arrayrecord"])
def test_a_removal_from_it_holds_by_text_through_a_rebuild_from_other_files(name, tmp_path):
    folder = shutil.copytree(FIXTURES / name, tmp_path / name)
    before = [row["text"] for row in decoded(folder)]
    first = lines(main("trace", folder, "--record", 0, "--json").stdout)[0]
    with in_process():
        removal = main("remove", folder, "--file", f"{first['file']}:{first['line']}")
        assert removal.returncode == 0, removal.stderr
        left = [row["text"] for row in decoded(folder)]
        (again := tmp_path / "again.jsonl").write_text(
            "".join(json.dumps({"text": text, "new": 1}) + "\n" for text in before)
        )
        flags = ["--tokenizer", "bytes", "--packing", "none", "--overwrite"]
        assert main("build", "lm", again, "-o", folder, *flags).returncode == 0
    assert [row["text"] for row in decoded(folder)] == left
    assert 0 < len(left) == len([text for text in before if text in left]) < len(before)


def test_a_weighted_mixture_refuses_one(tmp_path):
    assert "is a weighted mixture" in add("weights", tmp_path).stderr


def manifest(name):
    return (FIXTURES / name / "manifest.json").read_text()


@pytest.mark.parametrize("name", NAMES)
def test_its_paths_are_those_of_no_machine(name):
    text = manifest(name) + str(pq.read_table(FIXTURES / name / "ledger").to_pylist())
    assert set(re.findall(r"""["' ](/\w+)/""", text)) == {"/corpora"}


def test_the_docs_name_every_key_and_folder():
    page = "".join((ROOT / "docs" / name).read_text() for name in ("format.md", "ledger.md"))
    names = set(pq.read_table(FIXTURES / "ledger" / "ledger").column_names)
    for stored in map(json.loads, map(manifest, NAMES)):
        sources = stored["counts"].get("sources", {}).values()
        for entry in stored, *stored["builds"], *stored["inputs"], *stored["shards"], *sources:
            names |= entry.keys()
        names |= {f"{Path(file['name']).parent}/" for file in stored["files"]} - {"./"}
    assert {name for name in names if not re.search(f"[`.]{name}`", page)} == set()


@pytest.mark.parametrize("name", ["classify", "preference", "seq2seq", "table"])
def test_parquet_with_a_column_for_each_feature_opens_and_keeps_its_columns(name, tmp_path):
    home = FIXTURES / "parquet-features"
    stored = lines((home / f"{name}.jsonl").read_text())
    folder = shutil.copytree(home / name, tmp_path / name)
    assert decoded(folder) == stored
    with in_process():
        assert main("remove", folder, "--id", "k7").returncode == 0
    assert decoded(folder) == stored[:-1] and main("verify", folder).returncode == 0
    before, after = (pq.read_schema(next(x.glob("*.parquet"))) for x in (home / name, folder))
    assert after == before
