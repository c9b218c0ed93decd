import gzip
import subprocess
import sys
import tarfile

import pytest

import corpusmill
from corpusmill.dataset import record_file
from corpusmill.dataset.record_files import RecordSource
from corpusmill.schemas.errors import DataError, UsageError
from corpusmill.schemas.schema import Feature, Schema
from tests.dataset.shards import file_bytes, framed, write_dataset
from tests.schemas.plain import plain_records

SCHEMA = Schema((Feature("n", "int64"),))
ROWS = [{"n": [n] * (n % 5 + 1)} for n in range(30)]


def numbers(batches):
    return [row["n"][0] for batch in batches for row in plain_records(batch.payloads)]


def names(source):
    return [file.path.rpartition("/")[2] for file in source.files]


@pytest.fixture
def folder(tmp_path):
    write_dataset(tmp_path / "set", SCHEMA, ROWS[:12], [], ROWS[12:25], test=ROWS[25:])
    return tmp_path / "set"


def test_a_dataset_and_its_shards_named_directly(folder):
    source = RecordSource.open(str(folder))
    assert [file.records for file in source.files] == [12, 0, 13, 5]
    assert source.dataset.manifest.record_schema == SCHEMA
    assert numbers(RecordSource.open(str(folder), "test").read()) == list(range(25, 30))
    direct = RecordSource.open([str(folder / "test-00000.tfrecord"), f"{folder}/train-*"])
    assert direct.dataset is None and direct.splits == ["test", "train"]
    assert numbers(direct.read()) == [*range(25, 30), *range(25)]
    with pytest.raises(UsageError, match="cannot be read with other sources"):
        RecordSource.open([str(folder), f"{folder}/train-*"])


@pytest.mark.parametrize("form", ["indexed", "foreign", "gzip"])
def test_reading_from_any_record(tmp_path, monkeypatch, form):
    monkeypatch.setattr(record_file, "BATCH_BYTES", 30)
    compression = "gzip" if form == "gzip" else "none"
    path = write_dataset(tmp_path, SCHEMA, ROWS[:12], [], ROWS[12:], compression=compression)
    source = RecordSource.open(f"{path}/train*" if form == "foreign" else path)
    for at in range(33):
        assert numbers(source.read(at)) == list(range(at, 30))


def test_the_index_spares_reading_what_comes_before(folder):
    with open(folder / "train-00000.tfrecord", "r+b") as shard:
        shard.write(bytes(20))
    assert numbers(RecordSource.open(str(folder)).read(3)) == list(range(3, 30))


@pytest.mark.parametrize("size", [1, 100, 10_000])
@pytest.mark.parametrize("name", ["", "train-00000.tfrecord"])
def test_ranges_cover_a_file_and_know_their_record_numbers(folder, name, size):
    file = RecordSource.open(str(folder / name)).files[0]
    ranges = file.ranges(size)
    parts = [numbers(file.read(each)) for each in ranges]
    assert [n for part in parts for n in part] == list(range(12))
    assert [part[0] for part in parts] == [each.first for each in ranges]
    assert len(ranges) == {1: 12, 100: 3, 10_000: 1}[size]


def test_a_shard_cut_between_records(folder):
    shard = folder / "train-00000.tfrecord"
    whole, kept = shard.read_bytes(), file_bytes(SCHEMA, ROWS[:7])
    shard.write_bytes(kept)
    file, lost = RecordSource.open(str(folder)).files[0], []
    with pytest.raises(DataError, match="after 7 records, and the manifest says that it has 12"):
        list(file.read())
    assert numbers(file.read(on_lost=lost.append)) == list(range(7))
    assert [(each.start, each.end) for each in lost] == [(len(kept), len(whole))]


@pytest.mark.parametrize("index", [b"", b"0 31\n", b"0 31\n31", b"0 x\n", b"5 31\n", b"0 -1\n"])
def test_a_damaged_index(folder, index):
    (folder / "train-00000.tfindex").write_bytes(index)
    with pytest.raises(DataError, match=r"train-00000\.tfindex: the index is damaged"):
        list(RecordSource.open(str(folder)).files[0].bounds())
    with pytest.raises(DataError, match=r"train-00000\.tfindex: the index is damaged"):
        corpusmill.records(folder)[0]


def test_a_folder_passes_over_other_files_and_never_a_damaged_shard(tmp_path):
    good = framed(b"one record")
    shards = {f"flipped{at:02}": good[:at] + b"\x55" + good[at + 1 :] for at in range(len(good))}
    shards |= {"part-0": good, "part-1": gzip.compress(good), "zeroed": bytes(30) + good}
    shards |= {"a.tfrecord": b"all garbage", "empty.tfrecord": b"", "cut": gzip.compress(good)[:-9]}
    others = {"README": b"Some words. " * 9, "_SUCCESS": b"", "a.tfindex": b"0 26\n"}
    others |= {"notes.gz": gzip.compress(b"Some words. " * 9), "zeros": bytes(999)}
    (tmp_path / "_work").mkdir()
    for name, data in (shards | others | {".hidden": good, "_work/staged": good}).items():
        (tmp_path / name).write_bytes(data)
    with tarfile.open(tmp_path / "all.tar", "w") as archive:
        archive.add(tmp_path / "part-0", "part-0")
    source = RecordSource.open(str(tmp_path))
    assert names(source) == sorted(shards)
    assert len(source.passed_over) == len(others) + 1


def test_splits_by_file_name(tmp_path):
    files = {
        "my_test_set-train.tfrecord-00000-of-00001": "train",
        "squad-test_hard.tfrecord-00000-of-00001": "test_hard",
        "ende-dev-00000-of-00001": "dev",
        "train03.tfrec": "train",
        "pretrain_latest.tfrecord": None,
    }
    for name in files:
        (tmp_path / name).write_bytes(framed(b""))
    source = RecordSource.open(str(tmp_path))
    assert dict(zip(names(source), (file.split for file in source.files), strict=True)) == files
    assert names(RecordSource.open(str(tmp_path), "dev")) == ["ende-dev-00000-of-00001"]
    with pytest.raises(UsageError, match="Did you mean train"):
        RecordSource.open(str(tmp_path), "trian")


@pytest.mark.parametrize(
    ("name", "words"), [("gone", "no such file"), ("*.tfr", "no file matches"), ("", "is empty")]
)
def test_a_source_that_names_nothing(tmp_path, name, words):
    with pytest.raises(UsageError, match=words):
        RecordSource.open(str(tmp_path / name))


def test_reading_imports_nothing_heavy(folder):
    code = f"""
import sys, corpusmill
from tests.schemas.plain import plain_records
from corpusmill.dataset.record_files import RecordSource
for path in {[str(folder), f"{folder}/*"]!r}:
    plain_records(next(RecordSource.open(path).read(3)).payloads)
    corpusmill.records(path)[-1]
print([name for name in ("apache_beam", "tensorflow", "pandas") if name in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_records_of_many_features_come_in_larger_batches(tmp_path):
    wide = Schema(tuple(Feature(f"f{n}", "bytes") for n in range(2000)))
    rows = [{"f0": [bytes(100_000)]}] * 19
    file = RecordSource.open(write_dataset(tmp_path, wide, rows)).files[0]
    assert list(map(len, file.read())) == [19]
