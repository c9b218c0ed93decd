"""Every recipe, with its default options, makes the same records of the same rows in any format."""

import csv
import gzip
import io
import json

import pyarrow as pa
import pytest

from corpusmill.schemas import avro
from corpusmill.transforms.recipes import RECIPES
from tests import jobs
from tests.transforms.readers import test_avro_files, test_parquet_files, test_workbooks
from tests.transforms.readers.test_archives import tarred, zipped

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
BYTES = {"tokenizer": "bytes"}
# Each recipe's rows, and only the options that it cannot do without.
CASES = {
    "lm": (FLAT, BYTES | {"length": 16}),
    "ctrl": (FLAT, {"tokenizer": "chars", "control_code": "Books", "length": 16}),
    "classify": (FLAT, BYTES),
    "table": (FLAT, {}),
    "seq2seq": (FLAT, BYTES),
    "bert": (FLAT, {"tokenizer": "vocab.txt", "length": 16}),
    "relations": (PAIRS, {}),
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


@pytest.mark.parametrize("recipe", CASES)
def test_the_same_rows_give_the_same_records(tmp_path, monkeypatch, recipe):
    rows, options = CASES[recipe]
    monkeypatch.chdir(tmp_path)
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    saved(tmp_path, "vocab.txt", "\n".join(special + WORDS).encode())
    found = {}
    for name, write in (NESTING | CELLS if rows is FLAT else NESTING).items():
        # In a subfolder, whose name must not stand in for a column that the rows have.
        saved(tmp_path / name, f"data/{name}", write(rows))
        found[name] = jobs.shard_bytes(jobs.build(tmp_path, recipe, tmp_path / name, **options))
    assert any(found["a.jsonl"].values())
    assert [name for name in found if found[name] != found["a.jsonl"]] == []
