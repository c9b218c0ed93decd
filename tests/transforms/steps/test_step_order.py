"""In `step`, any step may follow one that compares rows."""

import pytest

from corpusmill import Job
from corpusmill.schemas.errors import DataError, UsageError
from corpusmill.transforms.readers import batch
from tests import jobs
from tests.dataset.ledgers import entries, ran, texts, verified, write
from tests.transforms.readers.test_every_format import CASES, in_every_format

LM = {"tokenizer": "bytes", "packing": "none"}
LOWER = {"set": "text=lower(text)"}


def test_steps_run_as_written_and_flags_and_keys_put_dedup_last(tmp_path):
    path = write(tmp_path / "a.jsonl", [{"text": text} for text in ("Rye", "rye", "Rye", "Oat")])

    def built(**options):
        return texts(jobs.rows(jobs.build(tmp_path, "lm", path, **LM | options)))

    assert built(step=[{"dedup": True}, LOWER]) == ["rye", "rye", "oat"]
    assert built(step=[LOWER, {"dedup": True}]) == built(dedup=True, **LOWER) == ["rye", "oat"]
    assert built(step=[{"dedup": True}, LOWER, {"near_dedup": True}]) == ["rye", "oat"]
    job = Job(recipe="lm", input=path, output="o", near_dedup=True, dedup=True, **LM | LOWER)
    assert [step.name for step in job.steps] == ["set", "dedup", "near_dedup"]
    flags = ["--tokenizer=bytes", "--near-dedup", "--set=text=lower(text)", "--json"]
    assert '"near duplicate": 2' in ran("build", "lm", path, "-o", tmp_path / "o", *flags).stdout


@pytest.mark.parametrize("recipe", sorted(CASES.keys() - {"relations"}))
def test_carrying_rows_past_dedup_changes_no_byte(tmp_path, recipe):
    inputs, options = in_every_format(tmp_path, recipe)
    for folder in [inputs[name] for name in ("a.jsonl", "a.parquet", "a.csv") if name in inputs]:
        carried = jobs.build(tmp_path, recipe, folder, step=["dedup", "where=true"], **options)
        direct = jobs.build(tmp_path, recipe, folder, dedup=True, **options)
        assert jobs.shard_bytes(carried) == jobs.shard_bytes(direct)


@pytest.mark.parametrize("part_size", [300, 1 << 20])
def test_later_drops_and_bad_rows_keep_their_places(tmp_path, monkeypatch, part_size):
    monkeypatch.setattr(batch, "BATCH_BYTES", 100)
    monkeypatch.setattr("corpusmill.transforms.engine.plan.LARGE_BYTES", 0)
    monkeypatch.setattr("corpusmill.transforms.engine.plan.LARGE_PARTS", 2)
    rows = [{"text": f"row {n // 2}", "n": "x" if n == 40 else str(n)} for n in range(60)]
    path = write(tmp_path / "a.jsonl", rows)
    steps = ["dedup", "where=n::INT % 3 > 0", "set=key='k' || n"]
    options = LM | {"step": steps, "id": "key", "holdout": "dev=0.3", "part_size": part_size}
    with pytest.raises(DataError, match=r"a\.jsonl, line 41"):
        jobs.build(tmp_path, "lm", path, **options)
    dataset = verified(jobs.build(tmp_path, "lm", path, on_error="skip", **options))
    fates = ["duplicate" if n % 2 else "written" if n % 3 else "where" for n in range(60)]
    fates[40] = "bad row"
    assert [(x["line"], x["fate"]) for x in entries(dataset)] == list(enumerate(fates, 1))

    ran("remove", dataset.folder, "--id", "k2")
    again = options | {"on_error": "skip", "output": dataset.folder, "overwrite": True}
    assert entries(jobs.build(tmp_path, "lm", path, **again))[2]["fate"] == "removed"


def test_a_row_cannot_become_several_after_dedup(tmp_path):
    path = write(tmp_path / "a.jsonl", [{"text": "a", "parts": [{"text": "b"}, {"text": "c"}]}])
    with pytest.raises(UsageError, match="becomes several"):
        jobs.build(tmp_path, "lm", path, step=["dedup", "rows=parts"], **LM)
