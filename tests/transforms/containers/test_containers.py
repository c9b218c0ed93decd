"""Every container gives back the records that TFRecord does, to every command."""

import json
import pickle
import subprocess
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import corpusmill
from corpusmill import extend
from corpusmill.dataset.record_files import RecordSource
from corpusmill.schemas.errors import CorpusmillError, DataError, UsageError
from corpusmill.transforms.containers import CONTAINERS, parquet
from tests.dataset.decoding.files import DOCUMENTS, in_parts, jsonl, lm, objects
from tests.dataset.every_recipe import LAYOUTS, build_layout
from tests.engines.servers import engine
from tests.jobs import build, main, rows, shard_bytes

OTHERS = ["arrayrecord", "parquet", "megatron"]
ROWS = [{"text": each} for each in DOCUMENTS]
QUICK = {"lm-best-fit", "classify", "table"}


def payloads(dataset):
    batches = RecordSource.open(dataset.folder).read()
    return [each for batch in batches for each in batch.payloads.to_pylist()]


def ids(folder):
    return [each["text"].tolist() for each in corpusmill.records(folder)]


@pytest.fixture(scope="module", params=OTHERS)
def dataset(request, tmp_path_factory):
    sizes = {"length": None} if request.param == "megatron" else {}
    return lm(tmp_path_factory.mktemp("container"), container=request.param, shards=3, **sizes)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=() if name in QUICK else pytest.mark.slow)
        for name in LAYOUTS
        if name != "lm-gzip"
    ],
)
def test_each_layout_has_the_records_of_tfrecord(name, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "_GROUP_BYTES", 700)
    expected = payloads(build_layout(tmp_path, name))
    for container in "parquet", "arrayrecord":
        other = build_layout(tmp_path, name, container=container, overwrite=True)
        assert payloads(other) == expected and other.manifest.container == container


def test_the_commands_read_it(dataset, tmp_path):
    assert objects(dataset.folder) == ROWS
    in_parts(dataset.folder, tmp_path / "out.jsonl", 300)
    assert list(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())) == ROWS
    assert "Sack 0 of wheat" in main("head", dataset.folder).stdout
    last = dataset.manifest.counts.records - 1
    assert f"record {last} " in main("head", dataset.folder, "--at", -1).stdout
    assert json.loads(main("inspect", dataset.folder, "--json").stdout)["records_read"] == last + 1
    shown = main("inspect", dataset.folder).stdout
    assert ("TensorFlow alone" in shown) != ("corpusmill.load" in shown)
    assert "Every row comes back" in main("verify", dataset.folder, "--round-trip").stdout
    assert rows(build(tmp_path, "lm", dataset.folder, tokenizer="bytes", length=7)) == ROWS


def test_records_and_the_stream_read_it(dataset):
    expected, records = ids(dataset.folder), corpusmill.records(dataset.folder)
    assert records[-1]["text"].tolist() == expected[-1]
    wanted = [30, 2, 3, 39, 2]
    found = pickle.loads(pickle.dumps(records)).__getitems__(wanted)
    assert [each["text"].tolist() for each in found] == [expected[n] for n in wanted]
    stream = corpusmill.stream(dataset.folder, batch_size=5, pad_value=-1)
    for step, batch in enumerate(islice(stream, 3)):
        unpadded = [row[row >= 0].tolist() for row in batch["text"]]
        assert unpadded == [expected[n] for _, n in stream.records_at(step)]


@pytest.mark.slow
def test_load_reads_it(dataset):
    halves = (corpusmill.load(dataset.folder, shard=(rank, 2)) for rank in range(2))
    assert [x["text"].numpy().tolist() for half in halves for x in half] == ids(dataset.folder)


@pytest.mark.parametrize("container", OTHERS)
def test_additions_and_the_same_bytes(container, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "_GROUP_BYTES", 700)
    (raw := tmp_path / "raw").mkdir()
    options = {"tokenizer": "bytes", "packing": "none", "container": container, "shards": 2}
    jsonl(raw / "1.jsonl", ROWS[:-1])
    first = build(tmp_path, "lm", raw, **options)
    assert shard_bytes(build(tmp_path, "lm", raw, **options, part_size=300, block_size=99)) == (
        shard_bytes(first)
    )
    jsonl(raw / "2.jsonl", ROWS[-1:])
    grown = build(tmp_path, "lm", raw, **options, output=first.folder)
    assert [each.records for each in grown.shards()] == [20, 19, 1]
    assert objects(grown.folder) == ROWS and main("verify", grown.folder).returncode == 0
    with pytest.raises(CorpusmillError, match=f"--container was {container}, and is now tfrecord"):
        build(tmp_path, "lm", raw, **options | {"container": "tfrecord"}, output=first.folder)


def test_damage_is_found(dataset):
    for stored in filter(None, (dataset.shards()[1], dataset.shards()[1].index)):
        data = (path := Path(dataset.path(stored))).read_bytes()
        path.write_bytes(data[:9] + b"\xfe" * 300 + data[309:] if len(data) > 309 else data[::-1])
        result = main("verify", dataset.folder)
        assert result.returncode == 1 and str(path) in result.stderr
        if not stored.name.endswith(".bin"):  # which has no checksum of its own
            with pytest.raises(DataError, match=stored.name):
                ids(dataset.folder)
        path.write_bytes(data)


@pytest.mark.parametrize(
    ("recipe", "options", "said"),
    [
        ("lm", {"container": "parquet", "compression": "gzip"}, "--compression is for TFRecord"),
        ("lm", {"container": "megatron", "packing": "concat"}, "one sequence a document"),
        ("lm", {"container": "megatron", "length": 8}, "would cut each one"),
        ("lm", {"container": "megatron", "inputs": "a", "targets": "b"}, "no mask"),
        ("classify", {"container": "megatron"}, "only the ids of lm"),
        ("lm", {"container": "parquets"}, "Did you mean parquet"),
    ],
)
def test_what_a_container_cannot_hold_is_refused_with_the_job(recipe, options, said):
    with pytest.raises(UsageError, match=said):
        corpusmill.Job(recipe=recipe, input="a", output="b", tokenizer="bytes", **options)


class HexLines(extend.Container):
    suffix = ".hex"

    def write(self, batches, shard, index):
        for batch in batches:
            shard.write("".join(f"{each.hex()}\n" for each in batch.to_pylist()).encode())

    @classmethod
    def open(cls, file):
        return OpenLines(Path(file.path).read_text().splitlines())


class OpenLines(list, extend.OpenShard):
    def take(self, numbers):
        return [bytes.fromhex(self[n]) for n in numbers]


def test_a_container_from_outside(tmp_path, monkeypatch):
    monkeypatch.setitem(CONTAINERS, "hex", (f"{__name__}:HexLines", ""))
    folder = lm(tmp_path, container="hex", shards=2, shuffle=True, packing="none", length=99).folder
    assert sorted(row["text"] for row in objects(folder)) == sorted(DOCUMENTS)
    assert Path(folder, "train-00001.hex").exists() and main("verify", folder).returncode == 0


def pairs(folder):
    source = jsonl(folder / "in.jsonl", [{"q": "ab", "a": "c"}, {"q": "d", "a": "e"}])
    options = {"inputs": "q", "targets": "a", "packing": "best-fit", "length": 9}
    return build(folder, "lm", source, tokenizer="bytes", container="parquet", **options)


TRAINERS_ROW = {
    "input_ids": [97, 98, 99, 257, 100, 101, 257],
    "labels": [-100, -100, 99, 257, -100, 101, 257],
    "seq_lengths": [4, 3],
}


def test_parquet_has_the_columns_that_trainers_take(tmp_path):
    path = f"{pairs(tmp_path).folder}/train-00000.parquet"
    assert pq.read_table(path).to_pylist() == [TRAINERS_ROW]


def test_megatron_takes_wide_ids_for_a_large_vocabulary(tmp_path):
    words = [f"w{n}" for n in range(70_000)]
    (vocab := tmp_path / "vocab.txt").write_text("\n".join(["<pad>", "<unk>", "<eos>", *words]))
    options = {"tokenizer": "whitespace", "vocab": vocab, "length": None}
    folder = lm(tmp_path, ["w0 w69999"], container="megatron", **options).folder
    assert np.fromfile(f"{folder}/train-00000.bin", "<i4").tolist() == [3, 70_002, 2]
    assert ids(folder) == [[3, 70_002, 2]]


@pytest.mark.slow
def test_grain_reads_every_id_of_arrayrecord(tmp_path):
    import grain
    from tensorflow.core.example.example_pb2 import Example

    folder = lm(tmp_path, container="arrayrecord", shards=3).folder
    source = grain.sources.ArrayRecordDataSource(sorted(Path(folder).glob("*.array_record")))
    found = (Example.FromString(each) for each in grain.MapDataset.source(source))
    theirs = [list(each.features.feature["text"].int64_list.value) for each in found]
    assert theirs == ids(lm(tmp_path).folder)


@pytest.mark.slow
def test_datasets_reads_every_id_of_parquet(tmp_path):
    folders = lm(tmp_path, container="parquet", shards=3).folder, pairs(tmp_path).folder
    code = """
import json, sys, datasets
for folder in sys.argv[1:]:
    rows = datasets.load_dataset("parquet", data_files=f"{folder}/train-*.parquet")["train"]
    print(json.dumps(list(rows)))
"""
    variables = {"HF_HOME": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}
    ran = subprocess.check_output(
        [engine("datasets/bin/python"), "-c", code, *folders], env=variables
    )
    plain, packed = map(json.loads, ran.splitlines())
    records = corpusmill.records(lm(tmp_path).folder)
    assert plain == [{"input_ids": x["text"][x["text_mask"] > 0].tolist()} for x in records]
    assert packed == [TRAINERS_ROW]
