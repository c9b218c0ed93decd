"""What was removed from a folder stays out of it, by id and by content."""

import csv
import gzip
import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from corpusmill.dataset.dataset import Dataset
from corpusmill.schemas.errors import CorpusmillError
from corpusmill.transforms.readers import batch
from tests import jobs
from tests.dataset.ledgers import documents, lm, ran, refused, texts, traced, verified, whole, write
from tests.pipelines.samples import STORY
from tests.pipelines.test_remove import every_byte

A, B = documents("a", 6), documents("b", 3)


@pytest.fixture
def night(tmp_path):
    """Builds the folder `in`, which starts with a.jsonl and b.jsonl, and gives the texts."""
    (tmp_path / "in").mkdir()
    write(tmp_path / "in" / "a.jsonl", A)
    write(tmp_path / "in" / "b.jsonl", B)

    def run(inputs=tmp_path / "in", output=tmp_path / "out", **options):
        return sorted(texts(whole(verified(lm(tmp_path, inputs, output=output, **options)))))

    return run


def left(*rows):
    return sorted(texts(rows))


@pytest.mark.parametrize(
    "options", [{"length": 9}, {"id": None}, {"id": None, "set": "text=trim(text)"}], ids=str
)
def test_a_rebuild_keeps_a_row_out_until_it_is_forgotten(night, tmp_path, options):
    night()
    ran("remove", tmp_path / "out", "--id", "a0")
    for _ in range(2):
        assert night(overwrite=True, **options) == left(*A[1:], *B)
    assert "nothing is kept out by 'a1'" in refused(
        "remove", tmp_path / "out", "--forget", "--id=a1"
    )
    ran("remove", tmp_path / "out", "--forget", "--id", "a0")
    assert night(overwrite=True, **options) == left(*A, *B)


def test_it_stays_out_with_no_ledger_in_a_mixture_and_in_another_recipe(night, tmp_path):
    night()
    ran("remove", tmp_path / "out", "--id", "a0")
    sources = [{"name": "all", "input": tmp_path / "in", "epochs": 2}]
    options = {"tokenizer": "bytes", "output": tmp_path / "out", "overwrite": True}
    for recipe, more in [
        ("lm", {"source": sources, "no_ledger": True, "inputs": ()}),
        ("table", {"tokenizer": None}),
        ("lm", {}),
    ]:
        dataset = jobs.build(
            tmp_path, recipe, more.pop("inputs", tmp_path / "in"), **options | more
        )
        assert set(texts(jobs.rows(dataset))) == set(texts([*A[1:], *B]))


def test_a_line_stays_out_through_a_refresh_in_any_format(night, tmp_path):
    night(id=None)
    ran("remove", tmp_path / "out", "--file", f"{tmp_path}/in/a.jsonl:1")
    write(tmp_path / "in" / "a.jsonl", [*A, {"text": "more"}])
    with open(tmp_path / "in" / "c.csv", "w") as file:
        csv.writer(file).writerows([["text"], [A[0]["text"]]])
    pq.write_table(pa.Table.from_pylist(A[:1]), tmp_path / "in" / "d.parquet")
    (tmp_path / "in" / "e.txt").write_text(A[0]["text"] + "\n")
    assert night(id=None, refresh=True) == left(*A[1:], *B, {"text": "more"})


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
def test_a_row_with_no_text_is_known_as_it_was_read(tmp_path, suffix):
    rows = [{"x": n, "y": n / 2, "name": f"n{n}", "tags": [n, 1]} for n in (1, 2, 3, 2)]
    path = write(tmp_path / f"a.{suffix}", rows)
    if suffix == "parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    elif suffix == "csv":
        write(path, ["x,y,name", *(f"{x['x']},{x['y']},{x['name']}" for x in rows)])
    dataset = jobs.build(tmp_path, "table", path)
    ran("remove", dataset.folder, "--file", f"{path}:{2 + (suffix == 'csv')}")
    again = jobs.build(tmp_path, "table", path, output=dataset.folder, overwrite=True)
    assert [row["x"] for row in jobs.rows(again)] == [1, 3]


def test_a_whole_file_stays_out_under_any_name(night, tmp_path):
    night(id=None)
    ran("remove", tmp_path / "out", "--file", tmp_path / "in" / "b.jsonl")
    shutil.copy(tmp_path / "in" / "b.jsonl", tmp_path / "in" / "copy.jsonl")
    write(tmp_path / "in" / "b.jsonl", [*B, *B])
    assert night(id=None) == left(*A)
    moved = (tmp_path / "in").rename(tmp_path / "moved")
    assert night(moved, id=None) == night(moved, id=None, overwrite=True) == left(*A)
    ran("remove", tmp_path / "out", "--forget", "--file", tmp_path / "in" / "b.jsonl")
    assert night(moved, id=None, overwrite=True) == left(*A, *B * 3)


def test_a_book_stays_out_however_it_is_divided(tmp_path, monkeypatch):
    monkeypatch.setattr(batch, "BATCH_BYTES", 1 << 17)
    (tmp_path / "in").mkdir()
    (book := tmp_path / "in" / "book.txt").write_text(STORY.read_text() * 200)
    (tmp_path / "in" / "note.txt").write_text("A note")
    options = {"tokenizer": "bytes", "output": tmp_path / "out", "part_size": 1 << 17}
    ran("remove", jobs.build(tmp_path, "lm", tmp_path / "in", **options).folder, "--file", book)
    rebuilt = jobs.build(
        tmp_path, "lm", tmp_path / "in", document="line", overwrite=True, **options
    )
    assert texts(jobs.rows(rebuilt)) == ["A note"]
    (tmp_path / "in" / "longer.txt").write_text(book.read_text() + "The end.")
    (tmp_path / "in" / "book.txt.gz").write_bytes(gzip.compress(book.read_bytes()))
    rebuilt = verified(jobs.build(tmp_path, "lm", tmp_path / "in", overwrite=True, **options))
    assert texts(jobs.rows(rebuilt)) == ["A note"]
    assert rebuilt.manifest.counts.rows_dropped == {"removed": 2}


@pytest.mark.parametrize(("dedup", "named"), [(False, "a0"), (True, "again")])
def test_exact_copies_go_too_and_are_listed(night, tmp_path, dedup, named):
    write(tmp_path / "in" / "c.jsonl", [A[0] | {"id": "again"}])
    night(dedup=dedup)
    said = ran("remove", tmp_path / "out", "--id", named).stderr
    assert f"With 1 exact copy: {tmp_path}/in/{'a' if dedup else 'c'}.jsonl:1" in said
    assert night(dedup=dedup) == left(*A[1:], *B)


@pytest.mark.parametrize(("copies", "rows"), [("remove", A), ("keep", [*A, *B])])
def test_a_file_that_was_added_twice_needs_a_choice(night, tmp_path, copies, rows):
    twice = shutil.copy(tmp_path / "in" / "b.jsonl", tmp_path / "in" / "twice.jsonl")
    night()
    said = refused("remove", tmp_path / "out", "--file", twice)
    assert "3 rows of other files" in said and f"--copies {copies}" in said
    ran("remove", tmp_path / "out", "--file", twice, "--copies", copies)
    assert night() == night(overwrite=True) == left(*rows)


def test_an_id_that_another_file_uses_too_is_not_kept_out_with_a_file(night, tmp_path):
    write(tmp_path / "in" / "b.jsonl", [{"id": "a0", "text": "Another row"}])
    night()
    ran("remove", tmp_path / "out", "--file", tmp_path / "in" / "b.jsonl")
    assert night(overwrite=True) == left(*A)


def test_a_vocabulary_loses_the_words_that_no_row_uses(tmp_path):
    rows = [
        {"id": n, "text": x} for n, x in enumerate(["my secret sentence", "my own", "a sentence"])
    ]
    options = {
        "tokenizer": "whitespace",
        "packing": "none",
        "shards": 3,
        "output": tmp_path / "out",
    }
    before = lm(tmp_path, path := write(tmp_path / "a.jsonl", rows), **options)
    words = before.kit.tokenizer.pieces()
    ran("remove", before.folder, "--id", "0")
    after = lm(tmp_path, [path, write(tmp_path / "b.jsonl", [{"id": 9, "text": "own"}])], **options)
    assert b"secret" not in every_byte(verified(after))
    changed = [
        old for old, new in zip(words, after.kit.tokenizer.pieces(), strict=True) if old != new
    ]
    assert changed == ["secret"] and texts(whole(after)) == ["my own", "a sentence", "own"]


def test_ids_that_were_never_read_are_counted_and_kept_out(night, tmp_path):
    night()
    assert "no row has the id 'c1'" in refused("remove", tmp_path / "out", "--id", "c1")
    assert "1 id was never read" in ran("remove", tmp_path / "out", "--id=a0", "--id=c0").stderr
    write(tmp_path / "in" / "c.jsonl", later := documents("c", 2))
    assert night() == left(*A[1:], *B, later[1])


def test_only_a_rows_final_id_counts(night, tmp_path):
    def post(number, *comments):
        return {"id": number, "comments": [{"id": n, "text": f"comment {n}"} for n in comments]}

    write(first := tmp_path / "1.jsonl", [post(1, 2, 3)])
    night(first, rows="comments")
    ran("remove", tmp_path / "out", "--id", "2")
    inputs = [first, write(tmp_path / "2.jsonl", [post(2, 4, 5)])]
    for again in False, True:
        assert night(inputs, rows="comments", overwrite=again) == [
            f"comment {n}" for n in (3, 4, 5)
        ]


def test_each_item_of_an_array_on_one_line_has_its_own_number(night, tmp_path):
    (path := tmp_path / "a.json").write_text(json.dumps(A))
    night(path)
    assert [row["line"] for row in traced(Dataset.find(str(tmp_path / "out")), "--id", "a4")] == [5]
    assert A[4]["text"] in ran("trace", tmp_path / "out", "--id", "a4").stdout
    ran("remove", tmp_path / "out", "--file", f"{path}:1")
    assert night(path) == left(*A[1:])


def test_without_carries_a_takedown_to_another_folder_and_follows_it(night, tmp_path):
    night()
    ran("remove", tmp_path / "out", "--id", "a0")
    options = {"output": tmp_path / "new", "without": tmp_path / "out", "id": None}
    assert night(**options) == left(*A[1:], *B)
    ran("remove", tmp_path / "out", "--file", tmp_path / "in" / "b.jsonl")
    assert night(**options) == left(*A[1:])
    assert night(output=tmp_path / "new", overwrite=True) == left(*A[1:])
    with pytest.raises(CorpusmillError, match="not a dataset"):
        night(without=tmp_path / "in")


def test_a_damaged_list_of_removals_stops_a_rebuild(night, tmp_path):
    night()
    ran("remove", tmp_path / "out", "--id", "a0")
    next((tmp_path / "out" / "state" / "removed").iterdir()).unlink()
    with pytest.raises(CorpusmillError, match="says what was removed"):
        night(overwrite=True)


def test_a_rotated_log_keeps_its_own_reject(night, tmp_path):
    log = write(tmp_path / "in" / "log.jsonl", [{"id": "x", "text": "x"}, "{old"])
    night(on_error="skip")
    log.rename(tmp_path / "in" / "log.1.jsonl")
    write(log, [{"id": "y", "text": "y"}, "{newer"])
    night(on_error="skip")
    ran("remove", tmp_path / "out", "--file", f"{log}:2")
    rejects = (tmp_path / "out" / "rejects.jsonl").read_text().splitlines()
    assert [json.loads(line)["row"] for line in rejects] == ["{old"]


def test_a_round_trip_needs_no_file_that_was_removed(night, tmp_path):
    night()
    ran("remove", tmp_path / "out", "--file", tmp_path / "in" / "b.jsonl")
    (tmp_path / "in" / "b.jsonl").unlink()
    assert "6 of 6" in "".join(
        vars(ran("verify", tmp_path / "out", "--round-trip"))[x] for x in ("stdout", "stderr")
    )


def test_a_near_duplicate_comes_back_when_its_only_link_is_replaced(tmp_path):
    words = [f"w{a}{b}" for a in "abcdefghijklmnopqrst" for b in "abcdefghijklmnopqrst"]
    chain = [{"id": n, "text": " ".join(words[5 * n : 5 * n + 200])} for n in range(41)]
    held = {"a": chain[:1], "b": chain[1:-1], "c": chain[-1:]}
    paths = [write(tmp_path / f"{name}.jsonl", rows) for name, rows in held.items()]
    options = {"near_dedup": True, "output": tmp_path / "out"}
    assert len(whole(lm(tmp_path, paths, **options))) == 1
    write(paths[1], B)
    found = texts(whole(lm(tmp_path, paths, refresh=True, **options)))
    assert found == texts([chain[0], *B, chain[-1]])
