"""Every recipe, with its default options, makes the same records of the same rows in any format."""

import csv
import gzip
import io
import json

import pyarrow as pa
import pytest

from corpusmill.schemas import avro
from corpusmill.schemas.errors import CorpusmillError
from corpusmill.transforms.recipes import RECIPES
from tests import jobs
from tests.transforms.readers import test_avro_files, test_parquet_files, test_workbooks
from tests.transforms.readers.test_archives import tarred, zipped
from tests.transforms.recipes.conversations import small_model

WORDS = ["the", "mill", "wheel", "turns", "when", "rain", "fills", "its", "pond"]
FLAT = [
    {
        "id": f"n{n}",
        "text": " ".join(WORDS[n:]) + ', "café"\n' + " ".join(WORDS[: n + 2]),
        "label": n % 2,
        "inputs": WORDS[n],
        "targets": WORDS[n + 1],
    }
    for n in range(4)
]
PAIRS = [
    {"token": WORDS, "relation": f"r{n}", "subj_start": 0, "subj_end": n, "subj_type": "THING"}
    | {"obj_start": 5, "obj_end": 5, "obj_type": "WATER"}
    for n in range(2)
]
TALKS = [
    {"system": "the pond", "messages": [{"role": "user", "content": "the mill"}, answer]}
    for answer in ({"role": "assistant", "content": word} for word in WORDS[:2])
]
CHOICES = [{"prompt": "the mill", "chosen": word, "rejected": "rain"} for word in WORDS[:2]]
TAGGED = [{"tokens": WORDS[:n], "ner_tags": ["O", "B-LOC"][:n]} for n in (1, 2)]
BYTES = {"tokenizer": "bytes"}
# Each recipe's rows, and only the options that it cannot do without.
CASES = {
    "lm": (FLAT, BYTES | {"length": 16}),
    "ctrl": (FLAT, {"tokenizer": "chars", "control_code": "Books", "length": 16}),
    "classify": (FLAT, BYTES),
    "table": (FLAT, {}),
    "documents": (FLAT, {}),
    "seq2seq": (FLAT, BYTES),
    "bert": (FLAT, {"length": 16}),
    "relations": (PAIRS, {}),
    "chat": (TALKS, {}),
    "preference": (CHOICES, {}),
    "tag": (TAGGED, BYTES),
}
LINES_ONLY = {"sparse"}


def as_jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def as_csv(rows, delimiter=","):
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter).writerows([rows[0], *(row.values() for row in rows)])
    return out.getvalue().encode()


def as_parquet(rows):
    return test_parquet_files.written(pa.Table.from_pylist(rows))


def as_avro(rows):
    return test_avro_files.written(avro.from_arrow(pa.Table.from_pylist(rows).schema), rows)


NESTING = {
    "a.jsonl": as_jsonl,
    "a.json": lambda rows: json.dumps(rows, indent=1).encode(),
    "a.parquet": as_parquet,
    "a.avro": as_avro,
    "a.zip": lambda rows: zipped({"data/a.parquet": as_parquet(rows)}),
}
CELLS = {
    "a.csv": as_csv,
    "a.tsv.gz": lambda rows: gzip.compress(as_csv(rows, "\t")),
    "a.xlsx": lambda rows: test_workbooks.written(s=[[*rows[0]], *([*x.values()] for x in rows)]),
    "a.tar": lambda rows: tarred({"a.csv": as_csv(rows)}),
}


def saved(folder, name, data):
    (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def test_every_recipe_has_a_case():
    assert {name for name in RECIPES if RECIPES[name][0][0] == "."} == CASES.keys() | LINES_ONLY


def in_every_format(folder, recipe):
    """An INPUT for each format, and the recipe's options."""
    rows, options = CASES[recipe]
    if recipe in ("chat", "preference"):
        options = {"tokenizer": small_model(folder)}
    if recipe == "bert":
        words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
        options = options | {"tokenizer": saved(folder, "vocab.txt", "\n".join(words).encode())}
    formats = NESTING | CELLS if rows in (FLAT, CHOICES) else NESTING
    for name, write in formats.items():
        # In a subfolder, whose name must not stand in for a column that the rows have.
        saved(folder / name, f"data/{name}", write(rows))
    return {name: folder / name for name in formats}, options


@pytest.mark.parametrize("recipe", sorted(CASES.keys() - {"bert"}))
def test_the_same_rows_give_the_same_records(tmp_path, recipe):
    inputs, options = in_every_format(tmp_path, recipe)
    # For relations, what stands before a dot would name a task.
    splits = {name.replace(".", "_"): folder for name, folder in inputs.items()}
    dataset = jobs.build(tmp_path, recipe, splits.pop("a_jsonl"), split=splits, **options)
    shards = jobs.shard_bytes(dataset)
    found = {shard.split: shards[shard.name] for shard in dataset.shards()}
    assert found["train"]
    assert [name for name in splits if found[name] != found["train"]] == []


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["bert", "table"])
def test_the_same_rows_give_the_same_dataset(tmp_path, recipe):
    """The splits of one build differ in bert's seeds, and share table's types."""
    inputs, options = in_every_format(tmp_path, recipe)
    built = {name: jobs.build(tmp_path, recipe, inputs[name], **options) for name in inputs}
    found = {name: jobs.shard_bytes(dataset) for name, dataset in built.items()}
    assert any(found["a.jsonl"].values())
    assert [name for name in found if found[name] != found["a.jsonl"]] == []


def test_a_column_that_no_row_has_gets_no_advice_to_skip(tmp_path):
    file = saved(tmp_path, "a.jsonl", as_jsonl([{"body": "a"}, {"text": "b", "body": "c"}]))
    for column, advised in [("text", True), ("title", False)]:
        with pytest.raises(CorpusmillError, match=f"no column '{column}'") as caught:
            jobs.build(tmp_path, "lm", file, text=column, **BYTES)
        assert ("--on-error skip" in caught.value.fix) == advised
