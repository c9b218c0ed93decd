"""classify for encoders: pairs, targets and several classes a row; and --like and `encode`."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import corpusmill
from corpusmill.dataset.dataset import Dataset
from corpusmill.schemas.errors import CorpusmillError, DataError, UsageError
from tests import jobs
from tests.dataset.ledgers import ran, verified, write
from tests.jobs import build, rows

BERT = "google-bert/bert-base-uncased"
WORDS = {"tokenizer": "whitespace"}
ROWS = [
    {"text": "the mill turns", "b": "it moves", "label": "yes", "score": 4.5, "tags": ["x", "y"]},
    {"text": "the river runs", "b": "it is dry now", "label": "no", "score": 0.25, "tags": []},
    {"text": "flour", "b": "bread", "label": "no", "score": -1, "tags": ["z"]},
]


def stored(dataset):
    return [plain(record) for record in corpusmill.records(dataset.folder)]


def plain(record):
    return {name: np.asarray(value).tolist() for name, value in record.items()}


@pytest.mark.parametrize("container", ["tfrecord", "arrayrecord", "parquet"])
@pytest.mark.parametrize("tokenizer", [BERT, "whitespace"])
def test_a_pair_with_each_kind_of_answer_comes_back(tmp_path, container, tokenizer):
    options = {"pair": "b", "label": ["label", "tags"], "target": "score", "container": container}
    dataset = build(
        tmp_path, "classify", write(tmp_path / "a.jsonl", ROWS), tokenizer=tokenizer, **options
    )
    assert rows(dataset) == [{"pair" if k == "b" else k: v for k, v in x.items()} for x in ROWS]
    records = stored(verified(dataset))
    assert [x["tags"] for x in records] == [[1, 1, 0], [0, 0, 0], [0, 0, 1]]
    assert [x["score"] for x in records] == [4.5, 0.25, -1]
    if tokenizer == BERT:
        assert records[0]["token_type_ids"] == [0] * 5 + [1] * 3
    else:
        assert [x["pair_start"] for x in records] == [3, 3, 1]
    assert [plain(corpusmill.open(dataset.folder).encode(row)) for row in ROWS] == records
    assert jobs.main("verify", dataset.folder, "--round-trip").returncode == 0
    assert "x, y" in ran("head", dataset.folder).stdout
    ran("remove", dataset.folder, "--file", f"{tmp_path}/a.jsonl:2")
    assert stored(dataset) == records[::2]


def test_lists_come_from_parquet_and_from_a_csv_cell_that_a_step_splits(tmp_path):
    pq.write_table(pa.Table.from_pylist(ROWS[::2]), tmp_path / "a.parquet")
    (tmp_path / "a.csv").write_text("text,tags\nthe mill turns,x;y\nflour,z\n")
    typed = build(tmp_path, "classify", tmp_path / "a.parquet", label="tags", **WORDS)
    step = {"set": "tags=string_split(tags, ';')"}
    split = build(tmp_path, "classify", tmp_path / "a.csv", label="tags", **WORDS, **step)
    assert [x["tags"] for x in stored(typed)] == [[1, 1, 0], [0, 0, 1]]
    assert stored(split) == stored(typed)


def test_fractions_are_no_classes_and_words_are_no_targets(tmp_path):
    path = write(tmp_path / "a.jsonl", ROWS)
    with pytest.raises(DataError, match="use --target score"):
        build(tmp_path, "classify", path, label="score", **WORDS)
    with pytest.raises(DataError, match=r"line 1: the target 'label' is 'yes'"):
        build(tmp_path, "classify", path, target="label", **WORDS)
    assert stored(build(tmp_path, "classify", path, target="score", **WORDS))[0].keys() == {
        "score",
        "text",
    }


@pytest.mark.parametrize(
    ("labels", "words"),
    [
        ([[0, 1, 0], [1, 0, 0]], "names no class"),
        ([[1], [2, 10_000]], "the limit for a list"),
        (["a", ["b"]], "a list in some rows"),
    ],
)
def test_lists_that_name_no_class_or_too_many_are_refused(tmp_path, labels, words):
    path = write(tmp_path / "a.jsonl", [{"text": "a", "label": each} for each in labels])
    with pytest.raises(DataError, match=words):
        build(tmp_path, "classify", path, **WORDS)


@pytest.mark.parametrize("tokenizer", ["whitespace", "jieba", BERT])
def test_a_later_set_and_a_served_text_get_the_ids_of_training(tmp_path, tokenizer):
    first = [*ROWS, {"text": "今天天气很好", "label": "-1"}]
    options = {"tokenizer": tokenizer, "length": 4, "where": "text <> 'flour'"}
    trained = build(tmp_path, "classify", write(tmp_path / "a.jsonl", first), **options)
    later = [{"text": "flour"}, first[3], {"text": "the mill turns"}, ROWS[0]]
    new = build(tmp_path, "classify", write(tmp_path / "b.jsonl", later), like=trained.folder)
    old, records = stored(trained), stored(verified(new))
    assert records[1:] == [old[2], old[0] | {"label": -1}, old[0]]
    assert [plain(corpusmill.open(trained.folder).encode(row)) for row in later] == records
    assert plain(corpusmill.open(trained.folder).encode("the mill turns")) == records[2]

    (tmp_path / "c.csv").write_text("body\nthe mill turns\n")
    bare = build(tmp_path, "classify", tmp_path / "c.csv", like=trained.folder, text="body")
    assert stored(bare) == [records[2]]
    both = [tmp_path / "b.jsonl", write(tmp_path / "d.jsonl", [{"text": "the river runs"}])]
    grown = build(tmp_path, "classify", both, like=trained.folder, output=new.folder)
    assert stored(grown) == [*records, old[1] | {"label": -1}]


def test_like_refuses_what_would_give_other_ids(tmp_path):
    path = write(tmp_path / "a.jsonl", ROWS)
    like = build(tmp_path, "classify", path, **WORDS).folder
    with pytest.raises(UsageError, match="takes --tokenizer from its dataset"):
        build(tmp_path, "classify", path, like=like, tokenizer="bytes")
    with pytest.raises(UsageError, match="Use the recipe classify"):
        build(tmp_path, "lm", path, like=like)
    with pytest.raises(DataError, match="'maybe' is new"):
        build(
            tmp_path,
            "classify",
            write(tmp_path / "b.jsonl", [{"text": "a", "label": "maybe"}]),
            like=like,
        )
    with pytest.raises(CorpusmillError, match="--like was not given"):
        build(
            tmp_path,
            "classify",
            path,
            like=like,
            output=build(tmp_path, "classify", path, **WORDS).folder,
        )


@pytest.mark.parametrize(
    ("recipe", "row", "options", "answer"),
    [
        ("lm", {"text": "the mill"}, {"packing": "none"}, None),
        ("seq2seq", {"inputs": "the mill", "targets": "die Mühle"}, {}, "targets"),
        ("tag", {"words": ["the", "mill"], "tags": ["O", "B"]}, {}, "tags"),
        ("table", {"text": "the mill", "n": 2}, {"tokenizer": None}, None),
    ],
)
def test_other_recipes_encode_as_they_build(tmp_path, recipe, row, options, answer):
    path = write(tmp_path / "a.jsonl", [row])
    dataset = build(tmp_path, recipe, path, **WORDS | options)
    data, [record] = corpusmill.open(dataset.folder), stored(dataset)
    assert plain(data.encode(row)) == record
    assert stored(build(tmp_path, recipe, path, like=dataset.folder)) == [record]
    if answer:
        asked = plain(data.encode({name: row[name] for name in row if name != answer}))
        assert list(asked.items()) == list(record.items())[:1]


def test_parquet_has_the_names_that_transformers_takes_and_a_card(tmp_path):
    path = write(tmp_path / "a.jsonl", ROWS)
    split = {"my-test": write(tmp_path / "b.jsonl", ROWS[:1])}
    options = {"tokenizer": BERT, "container": "parquet", "split": split, "pair": "b"}
    dataset = build(tmp_path, "classify", path, **options)
    schema = pq.read_schema(dataset.path(dataset.shards()[0]))
    assert schema.names == ["label", "input_ids", "token_type_ids"]
    features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
    assert features == {"label": {"names": ["no", "yes"], "_type": "ClassLabel"}}
    card = (tmp_path / dataset.folder / "README.md").read_text()
    assert '"split": "my_test", "path": ["my-test-?????.parquet"]' in card
    assert BERT in card and str(tmp_path) not in card

    ran("decode", dataset.folder, "-o", f"{tmp_path}/rows/", "--to", "parquet")
    assert (tmp_path / "rows" / "train-00000.parquet").exists()

    (own := tmp_path / "own").mkdir()
    (own / "README.md").write_text("mine")
    verified(build(tmp_path, "classify", path, output=own, **options))
    assert (own / "README.md").read_text() == "mine"


@pytest.mark.parametrize("then", ["add", "remove", "overwrite"])
def test_a_card_that_was_edited_blocks_nothing_and_is_kept(tmp_path, then):
    paths, out = [write(tmp_path / "a.jsonl", ROWS)], tmp_path / "out"
    options = {"tokenizer": BERT, "container": "parquet", "output": out}
    dataset = build(tmp_path, "classify", paths, **options)
    (card := out / "README.md").write_text(mine := card.read_text() + "Licence: CC BY 4.0\n")
    verified(dataset)

    if then == "remove":
        ran("remove", out, "--file", f"{paths[0]}:1")
    else:
        paths.append(write(tmp_path / "b.jsonl", ROWS[:1]))
        build(tmp_path, "classify", paths, overwrite=then == "overwrite", **options)
    verified(after := Dataset.find(str(out)))
    assert after.manifest.counts.records == len(ROWS) + (-1 if then == "remove" else 1)
    assert card.read_text() == mine


def test_a_card_that_was_deleted_is_written_again(tmp_path):
    paths, out = [write(tmp_path / "a.jsonl", ROWS)], tmp_path / "out"
    options = {"tokenizer": BERT, "container": "parquet", "output": out}
    build(tmp_path, "classify", paths, **options)
    (out / "README.md").unlink()
    build(tmp_path, "classify", [*paths, write(tmp_path / "b.jsonl", ROWS[:1])], **options)
    assert f"Of {len(ROWS) + 1} rows read" in (out / "README.md").read_text()
