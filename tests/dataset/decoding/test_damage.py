"""Damage: `verify` misses none, and salvage returns every record that it left whole."""

import gzip
import json
import struct
from itertools import accumulate, pairwise
from pathlib import Path

import pytest

from corpusmill.dataset.record_files import RecordSource
from corpusmill.dataset.verify import check_source
from corpusmill.schemas.errors import DataError
from tests.dataset.decoding.files import example, in_parts, lm, objects, streamed
from tests.dataset.shards import framed, masked
from tests.jobs import main

ROWS = [{"n": list(range(size + 1))} for size in range(4)]
RECORDS = [framed(example(row)) for row in ROWS]
SHARD = b"".join(RECORDS)
SPANS = list(pairwise(accumulate(map(len, RECORDS), initial=0)))


def faults(path):
    return [each.fault for each in check_source(RecordSource.open(str(path))) if each.fault]


def salvaged(path):
    data, lost = streamed(path, on_error="skip")
    return [json.loads(line) for line in data.splitlines()], [(x.start, x.end) for x in lost]


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :]


@pytest.mark.parametrize("shift", [0, -1], ids=["a flipped bit", "a byte cut out"])
def test_damage_at_every_offset(shift, tmp_path):
    path = tmp_path / "shard"
    for number, (start, end) in enumerate(SPANS):
        for at in range(start, end):
            path.write_bytes(SHARD[:at] + SHARD[at + 1 :] if shift else flipped(SHARD, at))
            [fault] = faults(path)
            assert f"{path}: record {number} at offset {start}:" in str(fault)
            assert salvaged(path) == (ROWS[:number] + ROWS[number + 1 :], [(start, end + shift)])


def test_a_cut_at_every_offset(tmp_path):
    path = tmp_path / "shard"
    for number, (start, end) in enumerate(SPANS):
        for at in range(start + 1, end):
            path.write_bytes(SHARD[:at])
            assert f"record {number} at offset {start}:" in str(faults(path)[0])
            assert salvaged(path) == (ROWS[:number], [(start, at)])


def test_a_gzip_stream_cut_at_every_offset(tmp_path):
    path, data = tmp_path / "shard", gzip.compress(SHARD)
    for at in range(1, len(data)):
        path.write_bytes(data[:at])
        rows, lost = salvaged(path)
        assert faults(path) and lost and rows == ROWS[: len(rows)]
    assert rows == ROWS


@pytest.mark.parametrize(
    "compression", ["none", pytest.param("gzip", marks=pytest.mark.slow), "zlib"]
)
def test_verify_misses_no_change_to_a_datasets_shard(compression, tmp_path):
    dataset = lm(tmp_path, ["wheat", "rye"], length=4, compression=compression)
    for stored in filter(None, (dataset.shards()[0], dataset.shards()[0].index)):
        data = (path := Path(dataset.path(stored))).read_bytes()
        for at in range(len(data)):
            for damaged in flipped(data, at), data[:at]:
                path.write_bytes(damaged)
                assert [each.file for each in faults(dataset.folder)] == [str(path)]
        path.write_bytes(data)
    assert not faults(dataset.folder)


HUGE = struct.pack("<Q", 2**60)


@pytest.mark.parametrize("command", ["decode", "verify"])
@pytest.mark.parametrize(
    ("data", "said"),
    [
        (SHARD[:-2], f"record 3 at offset {SPANS[3][0]}: the file is cut short"),
        (RECORDS[0] + HUGE + masked(HUGE) + b"x", f"record 1 at offset {SPANS[1][0]}: its length"),
        (b"These are words, and no records.", "record 0 at offset 0: this is not a TFRecord file"),
        (gzip.compress(SHARD)[:-3], f"record 4 at offset {len(SHARD)}: the gzip stream is cut"),
    ],
)
def test_the_error_names_the_file_the_record_and_the_offset(command, data, said, tmp_path):
    (path := tmp_path / "shard").write_bytes(data)
    result = main(command, path)
    assert result.returncode == 1 and f"{path}: {said}" in result.stderr


def test_salvage_says_what_it_lost(tmp_path):
    (path := tmp_path / "shard").write_bytes(flipped(SHARD, SPANS[1][0] + 14))
    result = main("decode", path, "--on-error", "skip")
    assert result.returncode == 0 and len(result.stdout.splitlines()) == 3
    assert "lost the bytes from {} up to {}".format(*SPANS[1]) in result.stderr
    assert "Salvaged 3 records" in result.stderr
    path.write_bytes(b"These are words, and no records.")
    assert main("decode", path, "--on-error", "skip").returncode == 1


def test_a_record_that_does_not_fit_the_recipe_is_lost_alone(tmp_path):
    dataset = lm(tmp_path, ["abc", "def", "ghi"], length=4)
    shard = Path(dataset.path(dataset.shards()[0]))
    data, size = shard.read_bytes(), shard.stat().st_size // 3
    shard.write_bytes(data[:size] + framed(b"x" * (size - 16)) + data[2 * size :])
    assert f"record 1 at offset {size}" in main("decode", dataset.folder).stderr
    assert objects(dataset.folder, "--on-error", "skip") == [{"text": "abc"}, {"text": "ghi"}]


def test_salvage_glues_no_two_documents(tmp_path):
    texts = [letter * 9 for letter in "abcd"]
    dataset = lm(tmp_path, texts, length=4, shards=3)
    for shard in dataset.shards():
        data = (path := Path(dataset.path(shard))).read_bytes()
        index = Path(dataset.path(shard.index)).read_text()
        for start in map(int, index.split()[::2]):
            path.write_bytes(flipped(data, start + 13))
            whole, lost = streamed(dataset.folder, on_error="skip")
            lines = whole.decode().splitlines()
            assert all(len(set(line)) == 1 for line in lines) and len(lost) == 1
            assert 32 <= sum(map(len, lines)) <= 33
            assert in_parts(dataset.folder, tmp_path / "out", 1, on_error="skip").lost == lost
            assert (tmp_path / "out").read_bytes() == whole
        path.write_bytes(data)


def test_a_missing_shard_stops_decoding_unless_it_salvages(tmp_path):
    dataset = lm(tmp_path, ["abc", "def", "ghi"], length=4, shards=3)
    Path(dataset.path(dataset.shards()[1])).unlink()
    result = main("decode", dataset.folder)
    assert (result.returncode, result.stdout) == (1, "") and "missing" in result.stderr
    assert objects(dataset.folder, "--on-error", "skip") == [{"text": "abc"}, {"text": "ghi"}]


def test_a_failed_job_leaves_the_old_output(tmp_path):
    (path := tmp_path / "shard").write_bytes(SHARD[:-1])
    (out := tmp_path / "out.jsonl").write_text("old")
    with pytest.raises(DataError, match="record 3"):
        in_parts(path, out, 40)
    assert out.read_text() == "old" and sorted(tmp_path.iterdir()) == [out, path]
