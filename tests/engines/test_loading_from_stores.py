"""`load`, `records` and `stream` on a real S3 server and on a Cloud Storage emulator."""

import pickle

import pytest

import corpusmill
from corpusmill.schemas.errors import DataError
from corpusmill.schemas.schema import Feature, Schema
from tests.dataset.decoding.files import lm, objects
from tests.dataset.shards import write_dataset

pytestmark = pytest.mark.slow
SCHEMA = Schema((Feature("n", "int64", 1, scalar=True),))
ROWS = [{"n": [n]} for n in range(30)]


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_a_dataset_and_a_glob(bucket, tmp_path, compression):
    write_dataset(tmp_path, SCHEMA, ROWS[:20], ROWS[20:], compression=compression)
    for file in tmp_path.iterdir():
        bucket.put(f"set/{file.name}", file.read_bytes())
    for path in (f"{bucket.url}/set", f"{bucket.url}/set/train-*"):
        assert [int(row["n"]) for row in corpusmill.load(path)] == [*range(30)]
        (batch,) = corpusmill.load(path, shuffle=5, batch_size=99)
        assert sorted(batch["n"].numpy()) == [*range(30)]
        records = pickle.loads(pickle.dumps(corpusmill.records(path)))
        assert [records[n]["n"] for n in (-1, 0, 20)] == [29, 0, 20]
    shard = next(tmp_path.glob("train-00001.tfrecord*"))
    bucket.put(f"set/{shard.name}", shard.read_bytes()[:-1])
    with pytest.raises(DataError, match="the manifest says"):
        corpusmill.load(f"{bucket.url}/set")


@pytest.mark.parametrize("container", ["tfrecord", "arrayrecord", "parquet", "megatron"])
def test_each_container_is_built_streamed_and_decoded_on_a_store(s3, tmp_path, container):
    options = {"container": container, "packing": "none", "length": None, "shards": 3}
    local, remote = lm(tmp_path, **options), lm(tmp_path, **options, output=f"{s3.url}/set")
    assert remote.manifest.shards == local.manifest.shards
    here, there = (corpusmill.stream(x.folder, batch_size=8, epochs=1) for x in (local, remote))
    assert [each["text"].tolist() for each in there] == [each["text"].tolist() for each in here]
    assert objects(remote.folder) == objects(local.folder)
    stale = corpusmill.records(remote.folder)
    lm(tmp_path, ["other"] * 40, **options, output=remote.folder, overwrite=True)
    with pytest.raises(DataError, match="was rebuilt"):
        stale[20]
