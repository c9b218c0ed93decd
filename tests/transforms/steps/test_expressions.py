"""--where and --set."""

import csv
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from corpusmill import CorpusmillError, Job
from tests.jobs import build, in_process, main, rows, shard_bytes
from tests.pipelines.samples import write_jsonl

LM = {"tokenizer": "bytes", "packing": "none"}
ROWS = [
    {"title": "one", "body": "1.50", "score": 10, "least": 9},
    {"title": "two", "body": "", "score": 1, "least": 2},
    {"title": "3", "body": "third", "score": 9, "least": 10},
]


def saved(folder, kind):
    path = folder / f"in.{kind}"
    if kind == "jsonl":
        write_jsonl(path, ROWS)
    elif kind == "parquet":
        pq.write_table(pa.Table.from_pylist(ROWS), path)
    else:
        with open(path, "w", newline="") as file:
            csv.writer(file).writerows([ROWS[0], *(row.values() for row in ROWS)])
    return path


def texts(dataset):
    return [row["text"] for row in rows(dataset)]


@pytest.mark.parametrize("kind", ["jsonl", "csv", "parquet"])
@pytest.mark.parametrize(
    ("steps", "wanted"),
    [
        ({"where": "score > 2", "set": "text=title || ':' || body"}, ["one:1.50", "3:third"]),
        ({"set": "text=title || body", "where": "length(TEXT) = 3"}, ["two"]),
        ({"set": "text=score * 2 + length(title)"}, ["23", "5", "19"]),
        ({"where": "score::INT > least", "set": ["a=upper(title)", "text=a || a"]}, ["ONEONE"]),
    ],
)
def test_every_format_gives_the_same_rows(tmp_path, kind, steps, wanted):
    dataset = build(tmp_path, "lm", saved(tmp_path, kind), **LM, **steps)
    assert texts(dataset) == wanted
    counts = dataset.manifest.counts
    assert (counts.rows_read, counts.rows_dropped.get("where", 0)) == (3, 3 - len(wanted))
    assert counts.tokens_read == sum(map(len, wanted))


def test_a_value_does_not_depend_on_its_neighbours(tmp_path):
    values = [1, 2.5, 3, None, "4", 1.4] * 5
    path = write_jsonl(tmp_path / "in.jsonl", [{"n": n} for n in values])
    steps = {"where": "NOT n = 3", "set": "text=n * 2"}
    built = [build(tmp_path, "lm", path, part_size=size, **LM, **steps) for size in (40, 4000)]
    assert texts(built[0]) == ["2", "5.0", "8", "2.8"] * 5
    assert shard_bytes(built[0]) == shard_bytes(built[1])


def test_nested_values_and_lambdas(tmp_path):
    data = [{"meta": {"score": n}, "tags": ["a", "bb"][:n]} for n in range(3)]
    path = write_jsonl(tmp_path / "in.jsonl", data)
    text = "text=array_to_string(list_transform(tags, lambda x: upper(x)), '+')"
    assert texts(build(tmp_path, "lm", path, where="meta.score > 0", set=text, **LM)) == [
        "A",
        "A+BB",
    ]


def test_a_row_on_which_it_fails_is_a_bad_row(tmp_path):
    path = write_jsonl(tmp_path / "in.jsonl", [{"text": t} for t in ("1", "x", "3")])
    for where in "text::INT > 0", "text > 0":
        with pytest.raises(CorpusmillError, match="--where") as raised:
            build(tmp_path, "lm", path, where=where, **LM)
        assert raised.value.line == 2
        dataset = build(tmp_path, "lm", path, where=where, on_error="skip", **LM)
        assert texts(dataset) == ["1", "3"]
        assert dataset.manifest.counts.rows_dropped == {"bad row": 1}


@pytest.mark.parametrize(
    ("where", "words"),
    [
        ("random() < 0.5", "not repeatable"),
        ("now() > d", "not repeatable"),
        ("d < current_date", "not repeatable"),
        ("d > ago(INTERVAL 1 DAY)", "not repeatable"),
        ("score > avg(score)", "several rows"),
        ("row_number() OVER () < 5", "window"),
        ("text IN (SELECT * FROM 'secrets.csv')", "subquery"),
        ("true) FROM read_text('secrets.csv') WHERE (true", "more than one"),
        ("true); SELECT (1", "more than one"),
        ("lenght(text) > 1", "Did you mean length"),
        ("score >", "cannot be"),
    ],
)
def test_a_wrong_expression_is_refused_with_the_job(where, words):
    with pytest.raises(CorpusmillError, match=words) as raised:
        Job(recipe="lm", input="in", output="out", where=where, **LM)
    assert raised.value.status == 2


@pytest.mark.parametrize("kind", ["jsonl", "csv", "parquet"])
def test_an_unknown_column_is_named_with_those_that_exist(tmp_path, kind):
    with pytest.raises(CorpusmillError, match=r"no column 'scor'.*'title', 'body', 'score'"):
        build(tmp_path, "lm", saved(tmp_path, kind), text="title", where="scor > 1", **LM)


def test_two_columns_of_text_are_not_ordered_by_a_guess(tmp_path):
    with pytest.raises(CorpusmillError, match="least::DOUBLE"):
        build(tmp_path, "lm", saved(tmp_path, "csv"), text="title", where="score > least", **LM)


def test_flags_and_a_job_file_give_the_steps_in_order(tmp_path):
    path = saved(tmp_path, "jsonl")
    (tmp_path / "job.toml").write_text(
        'recipe = "lm"\ninput = "in.jsonl"\noutput = "filed"\ntokenizer = "bytes"\n'
        '[[step]]\nset = "text=body"\n'
        '[[step]]\nwhere = "text <> \'\'"\n[[step]]\nset = "text=title"\n'
    )
    flags = ["--set", "text=body", "--where", "text <> ''", "--set", "text=title", "--json"]
    flags = ["build", "lm", path, "--tokenizer", "bytes", "-o", tmp_path / "out", *flags]
    with in_process():
        assert main(*flags).returncode == main("run", tmp_path / "job.toml").returncode == 0
        assert main("decode", tmp_path / "out").stdout == "one\n3\n"
        assert main("decode", tmp_path / "filed").stdout == "one\n3\n"
        assert json.loads(main(*flags, "--dry-run").stdout)["sample"]["rows_dropped"] == {
            "where": 1
        }
        changed = main(*flags, "--where", "true")
    assert "the steps were --set text=body" in changed.stderr and "--overwrite" in changed.stderr


def test_a_table_keeps_its_types(tmp_path):
    for kind in "csv", "jsonl", "parquet":
        dataset = build(
            tmp_path, "table", saved(tmp_path, kind), where="score > 5", set="n=score+1"
        )
        assert [(row["score"], row["n"]) for row in rows(dataset)] == [(10, 11), (9, 10)]
