"""WriteDataset, at the end of a user's own pipeline."""

import random
import subprocess
import sys

import apache_beam as beam
import pytest

from corpusmill import CorpusmillError
from corpusmill.dataset.dataset import Dataset
from corpusmill.transforms import WriteDataset
from tests.jobs import build, main, shard_bytes
from tests.pipelines.samples import STORY, texts, write_jsonl

ROWS = [{"n": n, "text": text} for n, text in enumerate(texts(60) * 2)]
OPTIONS = {"tokenizer": "whitespace", "length": 16, "dedup": True, "holdout": "dev=0.2"}


def write(folder, rows, seed=0, **options):
    with beam.Pipeline("FnApiRunner") as pipeline:
        mixed = beam.Create(random.Random(seed).sample(rows, len(rows)))
        _ = pipeline | mixed | WriteDataset(folder, "lm", **OPTIONS, **options)
    return Dataset.find(str(folder))


def test_ordered_rows_give_the_bytes_of_a_build(tmp_path):
    built = build(tmp_path, "lm", write_jsonl(tmp_path / "in.jsonl", ROWS), **OPTIONS)
    written = write(tmp_path / "out", ROWS, order_by="n", part_size=2000)
    assert shard_bytes(written) == shard_bytes(built)
    assert written.manifest.counts == built.manifest.counts
    assert main("verify", written.folder).returncode == 0
    assert not (tmp_path / "out" / "_work").exists()


def test_the_bytes_are_fixed_with_no_order(tmp_path):
    first = shard_bytes(write(tmp_path / "out", ROWS, seed=1))
    with pytest.raises(CorpusmillError, match="overwrite=True"):
        write(tmp_path / "out", ROWS)
    assert first == shard_bytes(write(tmp_path / "out", ROWS, 2, part_size=900, overwrite=True))


@pytest.mark.parametrize(
    ("rows", "words"), [([], "gave no rows"), ([{"text": "a"}], "None in 'n'")]
)
def test_rows_that_make_no_dataset_fail_the_pipeline(tmp_path, rows, words):
    with pytest.raises(Exception, match=words):
        write(tmp_path / "out", rows, order_by="n")
    assert Dataset.find(str(tmp_path / "out")) is None


def test_it_logs_no_warning(tmp_path):
    code = f"""
import apache_beam as beam
from corpusmill.transforms import ReadRows, WriteDataset
with beam.Pipeline("FnApiRunner") as pipeline:
    pipeline | ReadRows({str(STORY)!r}) | WriteDataset("out", "documents", dedup=True)
"""
    ran = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (0, "")
