"""What a failed job left is reused only where it is sound, and of the same input."""

import os
from unittest import mock

import pytest

from corpusmill import CorpusmillError
from tests.jobs import build, rows, shard_bytes
from tests.pipelines.samples import texts, write_jsonl

OPTIONS = {"tokenizer": "bytes", "part_size": 20_000, "block_size": 20_000, "dedup": True}


def stopped(tmp_path, path, **options):
    stop = mock.patch(
        "corpusmill.transforms.publish._manifest", side_effect=CorpusmillError("stop")
    )
    with stop, pytest.raises(CorpusmillError, match="stop"):
        build(tmp_path, "lm", path, **options)


@pytest.mark.parametrize("suffix", ["rows", "records", "json"])
def test_zeros_after_a_power_cut_are_not_published(tmp_path, suffix):
    path, out = write_jsonl(tmp_path / "in.jsonl", texts(60, longest=2000)), tmp_path / "out"
    stopped(tmp_path, path, output=out, **OPTIONS)
    staged = list(out.glob(f"_work/**/*.{suffix}"))
    for file in staged:
        with open(file, "r+b") as stream:
            size = file.stat().st_size
            stream.seek(size // 3)
            stream.write(bytes(min(size // 3, 4096)))
    again, clean = (build(tmp_path, "lm", path, **OPTIONS, **o) for o in ({"output": out}, {}))
    assert len(staged) > 2 and shard_bytes(again) == shard_bytes(clean)


def test_an_input_replaced_by_one_of_equal_size_and_time_is_read_again(tmp_path):
    options = OPTIONS | {"output": tmp_path / "out", "overwrite": True, "part_size": 100}
    path = write_jsonl(tmp_path / "in.jsonl", [f"old {n}" for n in range(20)])
    before = path.stat()
    stopped(tmp_path, path, **options)
    write_jsonl(path, [f"new {n}" for n in range(20)])
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    dataset = build(tmp_path, "lm", path, **options)
    assert [row["text"] for row in rows(dataset)] == [f"new {n}" for n in range(20)]
    assert sum(f.bytes for f in dataset.manifest.files if f.name.startswith("keys/")) == 20 * 16
