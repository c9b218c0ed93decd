"""`trace`, `head`'s origins, `decode --whole`, and `verify` of the ledger."""

import hashlib
import json
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from corpusmill.dataset.dataset import Dataset
from corpusmill.dataset.decoding import whole as joining
from corpusmill.dataset.ledger import Ledger
from corpusmill.transforms import ledger
from tests import jobs
from tests.conftest import ROOT
from tests.dataset.ledgers import documents, entries, lm, ran, refused, texts, traced, whole, write

ROWS = [*documents("a", 60), {"id": "again", "text": documents("a", 60)[5]["text"]}, "{broken"]


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("traced")
    options = {"dedup": True, "shuffle": True, "holdout": "dev=0.2", "on_error": "skip"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ledger, "FILE_ROWS", 16)
        return lm(folder, write(folder / "a.jsonl", ROWS), shards=3, **options)


def test_the_four_questions_agree(dataset):
    path = dataset.manifest.inputs[0].path
    every = traced(dataset, "--file", path)
    assert [row["line"] for row in every] == list(range(1, 63))
    assert traced(dataset, "--id", "a7") == traced(dataset, "--file", f"{path}:8") == [every[7]]
    assert traced(dataset, "--file", Path(path).parent) == every
    assert traced(dataset, "--dropped") == every[-2:]
    assert traced(dataset, "--dropped", "duplicate") == [
        {"file": path, "line": 61, "id": "again", "fate": "duplicate", "split": None}
        | {"records": [], "detail": f"{path}:6"}
    ]
    for split, count in dataset.manifest.splits.items():
        for number in 0, count - 1:
            held = [row for row in every if row["split"] == split and number in row["records"]]
            assert traced(dataset, "--record", number, "--split", split) == held != []


def test_a_file_is_found_by_the_linked_path_that_the_build_was_given(tmp_path):
    (tmp_path / "disk").mkdir()
    (link := tmp_path / "raw").symlink_to(tmp_path / "disk")
    dataset = lm(tmp_path, write(link / "a.jsonl", documents("a", 3)))
    assert [row["id"] for row in traced(dataset, "--file", link)] == ["a0", "a1", "a2"]
    ran("remove", dataset.folder, "--file", f"{link}/a.jsonl:2")
    fates = [row["fate"] for row in traced(dataset, "--file", link / "a.jsonl")]
    assert fates == ["written", "removed", "written"]


def test_a_search_reads_whole_entries_only_where_it_has_a_hit(dataset, monkeypatch):
    reads, read = [], Ledger.read
    monkeypatch.setattr(Ledger, "read", lambda *given: reads.append(given[2:]) or read(*given))
    traced(dataset, "--id", "a40")
    assert sorted(reads) == [(), ("id",), *[("id_hash",)] * 4]


def test_a_person_sees_the_source_line_while_the_file_is_as_it_was(tmp_path):
    path = write(tmp_path / "a.jsonl", [*documents("a", 3), {"id": "\x1b[2J", "text": "b"}])
    dataset = lm(tmp_path, path, packing="none")
    assert ran("trace", dataset.folder, "--record", 1).stdout.splitlines() == [
        f"{path}:2  id a1  written to train, record 1",
        '  │ {"id": "a1", "text": "<a1:xyz>"}',
    ]
    assert "\x1b" not in ran("trace", dataset.folder, "--record", 3).stdout
    write(path, documents("b", 9))
    assert "│" not in ran("trace", dataset.folder, "--record", 1).stdout


def test_a_line_within_a_paragraph_finds_it_after_its_file_has_moved(tmp_path):
    (path := tmp_path / "book.txt").write_text("One.\n\nTwo,\nstill two.\n\nThree.\n")
    dataset = lm(tmp_path, path, id=None, document="paragraph")
    moved = path.rename(tmp_path / "moved.txt")
    lm(tmp_path, moved, id=None, document="paragraph", output=dataset.folder)
    [row] = traced(dataset, "--file", f"{moved}:4")
    assert (row["file"], row["line"]) == (str(moved), 3)
    assert "no --id" in refused("trace", dataset.folder, "--id", "x")


@pytest.mark.parametrize(
    ("question", "said"),
    [
        ([], "takes one question"),
        (["--id", "a1", "--record", "1"], "takes one question"),
        (["--id", "a"], "no row has the id 'a'"),
        (["--record", "9999"], "there is no record 9,999"),
        (["--record", "0", "--split", "deb"], "Did you mean"),
        (["--file", "a.jsonl"], "Did you mean /"),
        (["--dropped", "duplicates"], "The reasons here are"),
    ],
)
def test_a_question_with_no_answer_is_an_error(dataset, question, said):
    assert said in refused("trace", dataset.folder, *question)


def test_head_shows_each_records_rows(dataset):
    first_of_dev = dataset.manifest.splits["train"]
    shown = ran("head", dataset.folder, "--at", first_of_dev - 1, "-n", 2, "--full").stdout
    wanted = traced(dataset, "--record", first_of_dev - 1)
    wanted += traced(dataset, "--record", 0, "--split", "dev")
    assert [line.strip() for line in shown.splitlines() if line.startswith("  from ")] == [
        f"from {row['file']}:{row['line']}  id {row['id']}" for row in wanted
    ]


def test_whole_gives_the_input(dataset, tmp_path, monkeypatch):
    monkeypatch.setattr(joining, "_BATCH_BYTES", 200)
    assert texts(whole(dataset)) == texts(ROWS[:60])
    dev = [row["line"] for row in entries(dataset) if row["split"] == "dev"]
    assert texts(whole(dataset, "--split", "dev")) == [ROWS[line - 1]["text"] for line in dev]
    ran("decode", dataset.folder, "--whole", "-o", tmp_path / "rows.parquet")
    assert pq.read_table(tmp_path / "rows.parquet")["text"].to_pylist() == texts(ROWS[:60])
    assert "--whole joins them" in ran("decode", dataset.folder).stderr
    assert "--whole" in refused("decode", dataset.folder, "--whole", "--recipe", "none")


def test_builds_with_no_ledger_are_named(tmp_path):
    fixtures = ROOT / "tests" / "fixtures"
    old = fixtures / "format-1" / "lm"
    assert "no ledger, since format 1" in refused("trace", old, "--record", 0)
    folder = shutil.copytree(fixtures / "format-2" / "grown", tmp_path / "out")
    grown = Dataset.find(str(folder))
    last = ran("trace", folder, "--record", grown.manifest.splits["train"] - 1, "--json")
    assert "build 1 has no ledger" in last.stderr
    assert json.loads(last.stdout.splitlines()[0])["file"] == grown.manifest.inputs[-1].path
    for command in ["trace", "--record", 0], ["decode", "--whole"]:
        assert "build 1 has no ledger" in refused(command[0], folder, *command[1:])
    old = grown.manifest.inputs[0].path
    assert "build 1 has no ledger" in refused("remove", folder, "--file", old)


@pytest.mark.parametrize(
    ("column", "change", "said"),
    [
        ("fate", lambda x: ["where", *x[1:]], "as 'written', and the counts say"),
        ("row", lambda x: x[::-1], "does not number its rows in order"),
        ("records", lambda x: [[n + 999 for n in each] for each in x], "names records"),
        ("tokens", lambda x: [[n + 1 for n in each] for each in x], "tokens, and the counts say"),
    ],
)
def test_verify_holds_the_ledger_to_the_counts(dataset, tmp_path, column, change, said):
    folder = shutil.copytree(dataset.folder, tmp_path / "copy")
    manifest = json.loads((folder / "manifest.json").read_text())
    listed = manifest["builds"][0]["ledger"][0]
    table = pq.read_table(path := folder / listed["name"])
    changed = pa.array(change(table[column].to_pylist()), table[column].type)
    pq.write_table(table.set_column(table.column_names.index(column), column, changed), path)
    assert listed["name"] in refused("verify", folder)
    listed.update(bytes=path.stat().st_size, sha256=hashlib.sha256(path.read_bytes()).hexdigest())
    (folder / "manifest.json").write_text(json.dumps(manifest))
    assert said in refused("verify", folder)


def test_a_damaged_ledger_is_named_and_does_not_stop_head(dataset, tmp_path):
    folder = shutil.copytree(dataset.folder, tmp_path / "copy")
    for file in dataset.manifest.ledger:
        (folder / file.name).write_bytes((folder / file.name).read_bytes()[:-20])
    assert "ledger is damaged" in refused("trace", folder, "--id", "a1")
    shown = jobs.main("head", folder)
    assert (shown.returncode, "record 2" in shown.stdout) == (0, True)
