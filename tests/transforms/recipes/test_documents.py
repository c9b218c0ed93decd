"""documents: curate once, keep every column, and tokenize later."""

import datetime
import decimal
import json
import re
import subprocess

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import corpusmill
from corpusmill.dataset.dataset import Dataset
from corpusmill.schemas.errors import CorpusmillError, UsageError
from corpusmill.transforms.readers import batch
from tests import jobs
from tests.dataset.ledgers import documents, ran, refused, texts, verified, whole, write
from tests.engines.servers import engine
from tests.pipelines.samples import GPT2, STORY
from tests.pipelines.test_remove import every_byte

ROWS = [
    {"text": "The mill turns.", "n": 1, "score": 0.1 + 0.2, "meta": {"tags": ["a"], "w": [[1.5]]}},
    {
        "text": "Rain fell.",
        "n": None,
        "score": 123456789.125,
        "meta": {"tags": [], "w": [[], [2.0]]},
    },
]


def shards(dataset):
    return pq.read_table([dataset.path(each) for each in dataset.shards()])


def test_its_shards_are_the_rows_in_plain_parquet(tmp_path):
    dataset = jobs.build(tmp_path, "documents", write(tmp_path / "a.jsonl", [*ROWS, {"text": ""}]))
    assert shards(dataset).to_pylist() == jobs.rows(dataset) == whole(dataset) == ROWS
    found = duckdb.sql(f"SELECT text, score, meta.tags FROM '{dataset.folder}/*.parquet'")
    assert list(map(str, found.types)) == ["VARCHAR", "DOUBLE", "VARCHAR[]"]
    assert dataset.manifest.counts.rows_dropped == {"empty": 1}
    assert "Every row comes back" in ran("verify", dataset.folder, "--round-trip").stdout
    assert ran("decode", dataset.folder, "--to", "text").stdout == "The mill turns.\nRain fell.\n"
    assert "The mill turns." in ran("head", dataset.folder).stdout
    ran("inspect", dataset.folder, "--html", tmp_path / "page.html")


@pytest.mark.parametrize("container", ["parquet", "tfrecord", "arrayrecord"])
def test_typed_columns_keep_their_types(tmp_path, container):
    table = pa.table(
        {
            "body": ["a", "b"],
            "small": pa.array([1, None], pa.int8()),
            "single": pa.array([0.1, float("inf")], pa.float32()),
            "day": [datetime.date(2024, 2, 29), None],
            "at": pa.array([1, 2], pa.timestamp("us", "UTC")),
            "price": [decimal.Decimal("1.50"), None],
            "raw": [b"\xff", b""],
            "flag": [True, None],
            "counts": pa.array([[("a", 1)], None], pa.map_(pa.string(), pa.int64())),
        }
    )
    pq.write_table(table, path := tmp_path / "a.parquet")
    dataset = jobs.build(tmp_path, "documents", path, text="body", container=container)
    ran("decode", dataset.folder, "-o", tmp_path / "back.parquet")
    for found in [pq.read_table(tmp_path / "back.parquet")] + (
        [shards(dataset)] if container == "parquet" else []
    ):
        assert found.to_pylist() == table.to_pylist()
        assert found.schema.types[1:] == table.schema.types[1:]


def test_head_and_inspect_show_its_floats_as_floats(tmp_path):
    rows = [{"text": "a", "score": 1234567.891}, {"text": "b"}, {"text": "c", "score": 0.5}]
    folder = jobs.build(tmp_path, "documents", write(tmp_path / "a.jsonl", rows)).folder
    assert re.search(r"score +float +1234567.891\n", ran("head", folder).stdout)
    summary = ran("inspect", folder).stdout
    assert re.search(r"score +float .* 0.5 to 1,234,568", summary) and "Example" not in summary


def test_floats_in_lists_records_and_tensors_are_shown_too(tmp_path):
    row = {"list": [1.5], "record": {"x": 0.5}, "raw": 2.5, "gap": [None, 1.5], "deep": [[1.5]]}
    path = write(tmp_path / "a.jsonl", [{"text": "a", "pairs": [{"x": 1.5}, {}], **row}])
    folder = jobs.build(tmp_path, "documents", path, column=["raw:raw-float64"]).folder
    for command in "head", "inspect":
        shown = ran(command, folder).stdout
        assert re.search("list +float.*1.5", shown) and re.search("record/x +float.*0.5", shown)
        assert re.search("raw +raw float64.*2.5", shown)


def test_a_trailing_separator_adds_no_column_and_loses_no_value(tmp_path, monkeypatch):
    def built(lines):
        (path := tmp_path / "a.csv").write_text("".join(f"{line}\n" for line in lines))
        return jobs.build(tmp_path, "documents", path)

    lines = ["id,text", *(f"{n},Sack {n}" for n in range(2000))]
    saved = [f"{line},,," for line in lines]
    assert jobs.shard_bytes(built(saved)) == jobs.shard_bytes(built(lines))

    saved[1500] = "7,Late,,more,"
    whole = built(saved)
    rows = pq.read_table(whole.path(whole.shards()[0])).to_pylist()
    assert rows[1499] == {"id": 7, "text": "Late", "3": None, "4": "more"}
    monkeypatch.setattr(batch, "BATCH_BYTES", 2000)
    assert jobs.shard_bytes(built(saved)) == jobs.shard_bytes(whole)


def test_an_empty_record_and_json_text_survive(tmp_path):
    rows = [{"text": "a", "meta": {}, "any": [1, "b"]}, {"text": "b", "meta": None, "any": 2}]
    path = write(tmp_path / "a.jsonl", rows)
    assert jobs.rows(jobs.build(tmp_path, "documents", path, column="any:json"))[0]["meta"] == {}


def test_paths_and_languages_are_columns_that_only_some_store(tmp_path):
    (folder := tmp_path / "in" / "books").mkdir(parents=True)
    (folder / "mill.txt").write_text(STORY.read_text())
    (folder / "muehle.txt").write_text("Die Mühle steht am Fluss, und das Rad dreht sich immer.")
    inputs, options = tmp_path / "in", {"language": "any"}
    rows = jobs.rows(jobs.build(tmp_path, "documents", inputs, **options))
    assert [(x["path"], x["language"]) for x in rows] == [
        ("books/mill.txt", "en"),
        ("books/muehle.txt", "de"),
    ]
    assert all(0.9 < row["language_score"] <= 1 for row in rows)
    kept = jobs.rows(jobs.build(tmp_path, "documents", inputs, keep="language", **options))
    assert [list(row) for row in kept] == [["text", "language"]] * 2
    options |= {"where": "language = 'de' AND path LIKE 'books/%'", "tokenizer": "bytes"}
    for recipe, more in ("lm", {"id": "path"}), ("table", {"text": "text"}):
        dataset = jobs.build(tmp_path, recipe, inputs, **options | more)
        assert jobs.rows(dataset) == [{"text": rows[1]["text"]}]


def test_its_bytes_do_not_depend_on_the_parts(tmp_path, monkeypatch):
    rows = [{"text": f"row {n % 70}", "n": n if n % 9 else n / 2} for n in range(99)]
    path = write(tmp_path / "a.jsonl", [*rows, {"text": "late", "new": [1]}])
    options = {"dedup": True, "shuffle": True, "holdout": "dev=0.2", "block_size": 200}
    once = jobs.build(tmp_path, "documents", path, **options)
    monkeypatch.setattr(batch, "BATCH_BYTES", 100)
    parts = jobs.build(tmp_path, "documents", path, part_size=300, **options)
    assert jobs.shard_bytes(parts) == jobs.shard_bytes(once)


def test_sources_with_other_columns_mix(tmp_path):
    (table := tmp_path / "b.csv").write_text("text,n\nOats,7\n")
    sources = [
        {"name": "a", "input": write(tmp_path / "a.jsonl", ROWS)},
        {"name": "b", "input": table, "epochs": 2},
    ]
    rows = jobs.rows(jobs.build(tmp_path, "documents", (), source=sources))
    oats = {"text": "Oats", "n": 7, "score": None, "meta": None}
    assert sorted(rows, key=str) == sorted([*ROWS, oats, oats], key=str)
    with pytest.raises(UsageError, match="text=content"):
        jobs.build(tmp_path, "documents", (), source=[sources[0], sources[1] | {"text": "n"}])


@pytest.mark.parametrize("tokenizer", [GPT2, "whitespace"])
def test_tokenized_later_it_gives_the_shards_of_one_build(tmp_path, tokenizer):
    steps = {"document": "paragraph", "where": "length(text) > 30", "holdout": "dev=0.2"}
    curated = jobs.build(tmp_path, "documents", STORY, shards=2, dedup=True, **steps)
    options = {"tokenizer": tokenizer, "length": 32}
    once = jobs.build(tmp_path, "lm", STORY, dedup=True, **steps | options)
    assert jobs.shard_bytes(jobs.build(tmp_path, "lm", curated.folder, **options)) == (
        jobs.shard_bytes(once)
    )


@pytest.mark.parametrize(
    "first",
    [
        {"recipe": "documents"},
        {"recipe": "documents", "shuffle": True, "container": "tfrecord"},
        {"recipe": "lm", "tokenizer": "bytes", "length": 8},
        {"recipe": "lm", "tokenizer": "bytes", "length": 8, "shuffle": True, "holdout": "dev=0.3"},
    ],
    ids=str,
)
def test_a_build_from_a_dataset_follows_it_and_traces_through_it(tmp_path, first):
    (tmp_path / "in").mkdir()
    options = {key: value for key, value in first.items() if key != "recipe"}
    nights = documents("a", 9), documents("b", 4)

    def night():
        jobs.build(
            tmp_path, first["recipe"], tmp_path / "in", output=tmp_path / "one", id="id", **options
        )
        two = jobs.build(
            tmp_path, "lm", tmp_path / "one", output=tmp_path / "two", tokenizer="bytes", length=16
        )
        return sorted(texts(whole(verified(two))))

    write(tmp_path / "in" / "a.jsonl", nights[0])
    assert night() == sorted(texts(nights[0]))
    write(tmp_path / "in" / "b.jsonl", [row | {"new": 1} for row in nights[1]])
    ran("remove", tmp_path / "one", "--id", "a3")
    left = [row for row in [*nights[0], *nights[1]] if row["id"] != "a3"]
    assert night() == sorted(texts(left))
    assert b"<a3:" not in every_byte(Dataset.find(str(tmp_path / "two")))

    rows = whole(Dataset.find(str(tmp_path / "two")))
    traced = ran("trace", tmp_path / "two", "--file", tmp_path / "one", "--json").stdout
    origins = [json.loads(line)["from"][0] for line in traced.splitlines()]
    assert [each["id"] for each in origins] == [row["text"][1:3] for row in rows]
    assert f"from {tmp_path}/in/" in ran("trace", tmp_path / "two", "--record", 0).stdout


def test_a_rebuilt_input_that_lost_a_shard_is_refused(tmp_path):
    path, options = write(tmp_path / "a.jsonl", ROWS), {"output": tmp_path / "one"}
    again = ["build", "lm", tmp_path / "one", "-o", tmp_path / "two", "--tokenizer=bytes"]
    jobs.build(tmp_path, "documents", path, shards=2, **options)
    ran(*again)
    jobs.build(tmp_path, "documents", path, overwrite=True, **options)
    assert "no longer has" in refused(*again)


def test_table_sends_curation_to_documents(tmp_path):
    path = write(tmp_path / "a.jsonl", ROWS)
    for more in {}, {"text": "text"}:
        with pytest.raises(CorpusmillError, match="the recipe documents"):
            corpusmill.build(recipe="table", input=path, output=tmp_path, language="en", **more)


def test_table_in_parquet_has_text_and_scalars(tmp_path):
    (tmp_path / "in").mkdir()
    options = {"container": "parquet", "output": tmp_path / "out"}
    write(tmp_path / "in" / "1.jsonl", rows := [{"name": "rye", "n": 1, "tags": ["a"]}])
    dataset = jobs.build(tmp_path, "table", tmp_path / "in", **options)
    assert shards(dataset).to_pylist() == rows
    write(tmp_path / "in" / "2.jsonl", [{"late": 2}])
    dataset = jobs.build(tmp_path, "table", tmp_path / "in", **options)
    assert [(row["name"], row["late"]) for row in jobs.rows(dataset)] == [("rye", None), (None, 2)]


@pytest.mark.slow
def test_a_real_crawl_is_read_by_datasets_and_tokenized_as_one_build_would(tmp_path, real):
    crawl, steps = (
        real / "web" / "*.warc.gz",
        {"language": "en", "filter": "web", "near_dedup": True},
    )
    curated = jobs.build(tmp_path, "documents", crawl, **steps)
    code = "import datasets, json, sys\n"
    code += "print(json.dumps(list(datasets.load_dataset(sys.argv[1])['train'])))"
    variables = {"HF_HOME": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}
    judge = [engine("datasets/bin/python"), "-c", code, curated.folder]
    assert json.loads(subprocess.check_output(judge, env=variables)) == jobs.rows(curated) != []
    for tokenizer in GPT2, "google-t5/t5-small":
        later = jobs.build(tmp_path, "lm", curated.folder, tokenizer=tokenizer)
        once = jobs.build(tmp_path, "lm", crawl, tokenizer=tokenizer, **steps)
        assert jobs.shard_bytes(later) == jobs.shard_bytes(once)
