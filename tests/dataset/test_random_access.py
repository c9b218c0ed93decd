import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import corpusmill
from corpusmill.dataset import random_access
from corpusmill.schemas.errors import DataError, UsageError
from corpusmill.schemas.schema import Feature, Schema
from tests.dataset.every_recipe import build_layout
from tests.dataset.shards import write_dataset

SCHEMA = Schema((Feature("n", "int64", 1, scalar=True), Feature("x", "float")))
ROWS = [{"n": [n], "x": [0.5] * (n % 4)} for n in range(40)]


@pytest.fixture
def path(tmp_path):
    return write_dataset(tmp_path / "set", SCHEMA, ROWS[:15], [], ROWS[15:])


@pytest.mark.parametrize("compression", ["none", "gzip"])
@pytest.mark.parametrize("glob", ["", "/train-*"])
def test_any_record_by_its_number(tmp_path, compression, glob):
    path = write_dataset(tmp_path, SCHEMA, ROWS[:15], [], ROWS[15:], compression=compression)
    records = pickle.loads(pickle.dumps(corpusmill.records(path + glob)))
    assert len(records) == 40
    assert [records[n]["n"] for n in np.arange(-40, 40)] == [*range(40)] * 2
    assert [each["n"] for each in records[13:19:2]] == [13, 15, 17]
    assert records[3]["x"].dtype == records[0]["x"].dtype == np.float32
    assert records[3]["x"].tolist() == [0.5] * 3 and records[3]["x"].flags.writeable
    assert records[5:5] == []
    for index in (40, -41):
        with pytest.raises(IndexError):
            records[index]


def test_large_compressed_shards_say_why_not(tmp_path, monkeypatch):
    monkeypatch.setattr(random_access, "_INFLATED_BYTES", 100)
    with pytest.raises(UsageError, match="--compression none"):
        corpusmill.records(write_dataset(tmp_path, SCHEMA, ROWS, compression="gzip"))


def test_a_damaged_record_is_named(path):
    with open(f"{path}/train-00002.tfrecord", "r+b") as shard:
        shard.seek(-6, 2)
        shard.write(b"!")
    records = corpusmill.records(path)
    assert records[38]["n"] == 38
    with pytest.raises(DataError, match=r"train-00002\.tfrecord: record 24 at offset"):
        records[39]


def test_the_repr_follows_the_content(path, tmp_path):
    moved = shutil.copytree(path, tmp_path / "moved")
    other = write_dataset(tmp_path / "other", SCHEMA, ROWS[::-1])
    assert repr(corpusmill.records(path)) == repr(corpusmill.records(moved))
    assert repr(corpusmill.records(path)) != repr(corpusmill.records(other))


def test_threads(path):
    with ThreadPoolExecutor(8) as pool:
        found = pool.map(corpusmill.records(path).__getitem__, [*range(40)] * 10)
    assert [each["n"] for each in found] == [*range(40)] * 10


def run(tmp_path, code):
    """In a process of its own, as TensorFlow survives neither a fork nor tfrecord's protos."""
    (tmp_path / "script.py").write_text(code)
    return subprocess.check_output([sys.executable, tmp_path / "script.py"], text=True, timeout=120)


@pytest.mark.parametrize("method", ["fork", pytest.param("spawn", marks=pytest.mark.slow)])
def test_worker_processes(path, tmp_path, method):
    code = f"""
import corpusmill, multiprocessing
records = corpusmill.records({path!r})
records[0]
def inherited(index):
    return records[index]
if __name__ == "__main__":
    with multiprocessing.get_context({method!r}).Pool(2) as pool:
        found = pool.map(inherited, range(40)) + pool.map(records.__getitem__, range(40))
    print([int(each["n"]) for each in found])
"""
    assert run(tmp_path, code) == f"{[*range(40)] * 2}\n"


@pytest.mark.slow
def test_grain_with_two_workers(tmp_path):
    path = build_layout(tmp_path, "table").folder
    code = f"""
import corpusmill, grain
from absl import app
def main(_):
    records = corpusmill.records({path!r})
    sampler = grain.samplers.IndexSampler(len(records), shuffle=True, num_epochs=1, seed=0)
    loader = grain.DataLoader(data_source=records, sampler=sampler, worker_count=2)
    print(sorted((each["score"].item(), each["grid"].tolist()) for each in loader))
if __name__ == "__main__":
    app.run(main)
"""
    assert run(tmp_path, code) == f"{[(n / 4, [[n, 1]] * (1 + n % 3)) for n in range(30)]}\n"


def test_the_tfrecord_package_reads_by_our_index(tmp_path):
    path = build_layout(tmp_path, "table").folder
    code = f"""
import tfrecord
files = [{path!r} + "/train-00001" + suffix for suffix in (".tfrecord", ".tfindex")]
parts = [tfrecord.example_loader(*files, shard=(number, 5)) for number in range(5)]
print([[int(4 * row["score"][0]) for row in part] for part in parts])
"""
    assert run(tmp_path, code) == f"{np.arange(15, 30).reshape(5, 3).tolist()}\n"
