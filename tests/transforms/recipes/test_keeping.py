"""--keep stores input columns beside the ids, and decode gives them back."""

import pyarrow.parquet as pq
import pytest

import corpusmill
from corpusmill.schemas.errors import CorpusmillError, UsageError
from tests import jobs
from tests.dataset.ledgers import ran, verified, whole, write
from tests.transforms.recipes.test_provenance import CASES

ONE_A_RECORD = {
    name: (recipe, make, options)
    for name, (recipe, make, options) in CASES.items()
    if recipe in ("classify", "tag", "preference", "relations")
    or name in ("lm dropping", "seq2seq", "chat")
}
ROWS = [{"text": "rye", "url": "u1", "w": 0.5}, {"text": "oats", "url": "u2", "w": 2}]
LM = {"tokenizer": "bytes", "packing": "none", "keep": ["url", "w"]}


@pytest.mark.parametrize("container", ["tfrecord", "parquet"])
@pytest.mark.parametrize("case", ONE_A_RECORD)
def test_each_record_has_its_own_rows_columns(tmp_path, case, container):
    recipe, make, options = ONE_A_RECORD[case]
    rows = [make(n, size) | {"n": n, "url": f"u{n}"} for n, size in enumerate([1, 40, 2, 3, 39, 1])]
    path, options = write(tmp_path / "a.jsonl", rows), options | {"container": container}
    plain = jobs.build(tmp_path, recipe, path, shuffle=True, **options)
    kept = jobs.build(tmp_path, recipe, path, keep=["n", "url"], shuffle=True, **options)
    found = jobs.rows(kept)
    assert [{k: row[k] for k in row if k not in ("n", "url")} for row in found] == jobs.rows(plain)
    assert all(row | rows[row["n"]] == row for row in found) or recipe == "relations"
    assert [int(each["n"]) for each in corpusmill.records(kept.folder)] == [x["n"] for x in found]
    ran("remove", kept.folder, "--file", f"{path}:1")
    assert [x["n"] for x in whole(verified(kept))] == sorted(x["n"] for x in found if x["n"])


def test_on_the_command_line_with_workers_and_in_parquet(tmp_path):
    flags = ["--tokenizer=bytes", "--packing=none", "--keep=url", "--keep=w", "--container=parquet"]
    path = write(tmp_path / "a.jsonl", ROWS)
    assert (
        jobs.cli("build", "lm", path, "-o", tmp_path / "o", *flags, "--workers=2").returncode == 0
    )
    first = pq.read_table(tmp_path / "o" / "train-00000.parquet").to_pylist()[0]
    assert first == {"input_ids": [*b"rye", 257], "url": "u1", "w": 0.5}
    assert "Every row comes back" in ran("verify", tmp_path / "o", "--round-trip").stdout


def test_what_cannot_be_kept_is_refused(tmp_path):
    path, out = write(tmp_path / "a.jsonl", ROWS), {"output": tmp_path / "out"}
    with pytest.raises(UsageError, match="Add --packing none"):
        jobs.build(tmp_path, "lm", path, **LM | {"packing": "concat"})
    with pytest.raises(CorpusmillError, match="no column 'uri'"):
        jobs.build(tmp_path, "lm", path, **LM | {"keep": "uri"})
    with pytest.raises(CorpusmillError, match="feature 'text'"):
        jobs.build(tmp_path, "lm", path, **LM | {"keep": "text"})
    jobs.build(tmp_path, "lm", path, **LM | out)
    with pytest.raises(CorpusmillError, match="--keep was url w, and is now not given"):
        jobs.build(tmp_path, "lm", path, tokenizer="bytes", packing="none", **out)
