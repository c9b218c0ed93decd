"""Every command, `load` and `records`, with inputs, work and output on an object store."""

import json
import pickle

import numpy as np
import pytest

import corpusmill
from corpusmill import storage
from tests.engines.corpora import contents, job, upload

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("corpora")]


@pytest.fixture(autouse=True)
def _cached_models(monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")


def test_a_dataset_in_a_bucket_is_the_local_one(bucket, installed, corpora, tmp_path):
    upload(corpora, bucket.url)
    remote, local = f"{bucket.url}/out", str(tmp_path / "out")
    assert installed.run(*job("shuffled", bucket.url), "-o", remote, "--dry-run").stdout
    assert storage.list_files(remote) == []
    installed.run(*job("shuffled", bucket.url), "-o", remote, "--workers", "2")
    installed.run(*job("shuffled", corpora), "-o", local)
    assert contents(remote) == contents(local)

    for command in (
        ["decode"],
        ["head", "-n", "2"],
        ["head", "--at", "40"],
        ["decode", "--whole"],
        ["trace", "--id", "300", "--json"],
    ):
        shown = installed.run(*command, remote).stdout.replace(remote, local)
        assert (
            shown.replace(bucket.url, str(corpora)) == installed.run(*command, local).stdout != ""
        )
    assert json.loads(installed.run("inspect", remote, "--json").stdout)
    installed.run("inspect", f"{remote}/train-*.tfrecord", "--html", f"{bucket.url}/page.html")
    assert b"<html" in bucket.get("page.html")
    installed.run("verify", remote, "--round-trip")
    installed.run("decode", remote, "-o", f"{bucket.url}/back.jsonl")
    installed.run("decode", local, "-o", tmp_path / "back.jsonl")
    assert bucket.get("back.jsonl") == (tmp_path / "back.jsonl").read_bytes()

    expected = np.stack([record["text"] for record in corpusmill.records(local)])
    records = pickle.loads(pickle.dumps(corpusmill.records(remote)))
    assert len(records) == len(expected)
    assert all((records[index]["text"] == expected[index]).all() for index in (-1, 0, 40))
    loaded = [record["text"] for record in corpusmill.load(remote).as_numpy_iterator()]
    assert np.array_equal(np.stack(loaded), expected)

    for folder in remote, local:
        installed.run("remove", folder, "--id", "300")
    assert contents(remote) == contents(local)

    shard = "out/train-00001.tfrecord"
    bucket.put(shard, bucket.get(shard)[:-3])
    broken = installed.run("verify", remote, status=1)
    assert "train-00001.tfrecord" in broken.stdout + broken.stderr


def test_nights_in_a_bucket(bucket, installed):
    def night():
        installed.run("run", f"{bucket.url}/job.toml")
        return storage.list_files(f"{bucket.url}/out")

    options = 'recipe = "lm"\ninput = "raw"\noutput = "out"\ntokenizer = "bytes"\nlength = 8\n'
    bucket.put("job.toml", options.encode())
    bucket.put("raw/_SUCCESS", b"")
    bucket.put("raw/1.jsonl", b'{"text": "wheat"}\n')
    first = night()
    assert night() == first
    bucket.put("raw/2.jsonl", b'{"text": "barley"}\n')
    assert {info for info in first if info.path.endswith(".tfrecord")} < set(night())
    back = installed.run("decode", f"{bucket.url}/out", "--to", "jsonl").stdout
    assert [json.loads(line)["text"] for line in back.splitlines()] == ["wheat", "barley"]
    bucket.put("raw/1.jsonl", b'{"text": "rye"}\n')
    installed.run("run", f"{bucket.url}/job.toml", "--refresh")
    assert installed.run("decode", f"{bucket.url}/out", "--whole").stdout == "barley\nrye\n"


def test_make_tf_records_in_a_bucket(bucket, installed, tmp_path):
    files = {"codes": b"a b</w> 1\n", "vocab": b"ab 1\nLinks 1\n", "text/a.txt": b"ab " * 50}
    for folder in (bucket.url, tmp_path):
        for name, data in files.items():
            storage.write_bytes(f"{folder}/{name}", data)
        flags = [
            "--control_code",
            "Links",
            "--sequence_len",
            "8",
            "--tokenizer",
            f"fastbpe:{folder}",
        ]
        installed.run("make-tf-records", "--text_file", f"{folder}/text/a.txt", *flags)
    written = (tmp_path / "text/a.txt.tfrecords").read_bytes()
    assert bucket.get("text/a.txt.tfrecords") == written != b""


def test_a_missing_bucket_is_refused_before_any_work(bucket, installed, corpora, tmp_path):
    absent = f"{bucket.url}-typo"
    for command in (
        [*job("table", corpora), "-o", f"{absent}/out"],
        [*job("table", absent), "-o", tmp_path / "out"],
        ["head", f"{absent}/out"],
    ):
        said = installed.run(*command, status=2).stderr
        assert "there is no bucket" in said and len(said.splitlines()) <= 3
    assert not (tmp_path / "out").exists()
