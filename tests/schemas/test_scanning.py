import gzip
import io
import random
import struct
import tracemalloc
from itertools import accumulate, pairwise

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from corpusmill.schemas.compression import sniff
from corpusmill.schemas.errors import DataError
from corpusmill.schemas.tfrecord import scanning
from corpusmill.schemas.tfrecord.scanning import find_record, read_payloads
from tests.dataset.shards import COMPRESS, framed, masked

NESTED = framed(b"inner", b"records", b"too")
PAYLOADS = [b"first", b"", NESTED, bytes(40), *(b"n%d" % n for n in range(16)), NESTED]
SHARD = framed(*PAYLOADS)
BOUNDS = list(accumulate((len(each) + 16 for each in PAYLOADS), initial=0))


def read(data, **options):
    batches = read_payloads(io.BytesIO(data), "shard", sniff(data[:12]), **options)
    return [payload for batch in batches for payload in batch.payloads.to_pylist()]


def salvaged(data):
    lost = []
    return read(data, on_lost=lost.append), [(each.start, each.end) for each in lost]


def flipped(data, at, bits=1):
    return data[:at] + bytes([data[at] ^ bits]) + data[at + 1 :]


@given(
    st.lists(st.binary(max_size=90), max_size=40),
    st.sampled_from(list(COMPRESS)),
    st.integers(1, 2000),
)
def test_any_file_in_batches_of_any_size(payloads, compression, batch_bytes):
    data = COMPRESS[compression](framed(*payloads))
    assert sniff(data) == compression
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scanning, "BATCH_BYTES", batch_bytes)
        batches = list(read_payloads(io.BytesIO(data), "shard", compression))
    found = [
        (batch.first + n, batch.offset(n), batch.payloads[n].as_py())
        for batch in batches
        for n in range(len(batch))
    ]
    assert found == [(n, len(framed(*payloads[:n])), each) for n, each in enumerate(payloads)]


@pytest.mark.parametrize("length", [0x9C78, 0x0178, 0x088B1F])
def test_a_length_that_spells_a_magic_number(length):
    assert read(framed(bytes(length))) == [bytes(length)]


@pytest.mark.parametrize("compression", list(COMPRESS))
def test_records_longer_than_a_batch(compression):
    payloads = [random.Random(0).randbytes(1_300_000), b"x", bytes(5_000_000)]
    assert read(COMPRESS[compression](framed(*payloads))) == payloads


def test_gzip_members_may_part_anywhere():
    assert read(b"".join(map(gzip.compress, [SHARD[:7], b"", SHARD[7:]]))) == PAYLOADS


@pytest.mark.parametrize("bits", [0x01, 0x80, 0xFF])
def test_damage_at_every_offset_is_named_and_costs_one_record(bits):
    for number, (start, end) in enumerate(pairwise(BOUNDS)):
        for at in range(start, end):
            data = flipped(SHARD, at, bits)
            with pytest.raises(DataError, match=f"^shard: record {number} at offset {start}: "):
                read(data)
            assert salvaged(data) == (PAYLOADS[:number] + PAYLOADS[number + 1 :], [(start, end)])


def test_a_cut_at_every_offset():
    payloads = PAYLOADS[3:9]
    data = framed(*payloads)
    for number in range(len(payloads)):
        start = len(framed(*payloads[:number]))
        for at in range(start + 1, start + 16 + len(payloads[number])):
            with pytest.raises(DataError, match=f"record {number} at offset {start}: .*cut short"):
                read(data[:at])
            assert salvaged(data[:at]) == (payloads[:number], [(start, at)])


@given(st.integers(0, 400), st.integers(0, 80), st.binary(max_size=80))
@example(164, 26, b"\0\0")
def test_bytes_replaced_by_others_cost_only_the_records_they_touch(start, size, junk):
    payloads = [b"record %d" % n * (n % 3 + 1) for n in range(20)]
    data = framed(*payloads)
    damaged = data[:start] + junk + data[start + size :]
    kept, lost = salvaged(damaged)
    assert kept == [each for each in payloads if framed(each) in damaged]
    assert len(framed(*kept)) + sum(end - begin for begin, end in lost) == len(damaged)


def test_salvage_crosses_a_long_hole():
    for size in (65_520, 65_530, 200_000):
        data = framed(b"a") + bytes(size) + framed(b"b")
        assert salvaged(data) == ([b"a", b"b"], [(17, 17 + size)])


@pytest.mark.parametrize("compression", ["gzip", "zlib"])
def test_a_compressed_stream_cut_or_damaged_anywhere(compression):
    data = COMPRESS[compression](SHARD)
    for at in range(1, len(data)):
        with pytest.raises(DataError, match="shard: record"):
            read(data[:at])
    for at in range(10, len(data)):
        with pytest.raises(DataError, match="shard: record"):
            read(flipped(data, at, 0xFF))
    for broken in (data[:-1], flipped(data, len(data) - 1), data + b"junk"):
        assert salvaged(broken) == (PAYLOADS, [(len(SHARD), None)])


@pytest.mark.parametrize(("length", "words"), [(2**60, "the limit is"), (2**30, "cut short")])
def test_a_huge_length_allocates_little(tmp_path, length, words):
    header = struct.pack("<Q", length)
    path = tmp_path / "huge"
    path.write_bytes(framed(b"a") + header + masked(header) + framed(b"b"))
    tracemalloc.start()
    with path.open("rb") as stream, pytest.raises(DataError, match=f"offset 17: .*{words}"):
        list(read_payloads(stream, "huge"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 << 20
    assert salvaged(path.read_bytes()) == ([b"a", b"b"], [(17, 29)])


@pytest.mark.parametrize("data", [b"hi", b"Some plain text, and no records.", b"x^2 + y^2 = r^2"])
def test_a_file_that_is_no_tfrecord(data):
    with pytest.raises(DataError, match="not a TFRecord file"):
        read(data)


def test_two_ranges_share_a_file_wherever_it_is_divided():
    for at in range(len(SHARD) + 2):
        start = find_record(io.BytesIO(SHARD), at)
        assert start == next((each for each in BOUNDS if each >= at), len(SHARD))
        assert read(SHARD, end=at) + read(SHARD, start=start) == PAYLOADS


def test_a_wrong_guess_shows_against_the_range_before():
    data = framed(framed(*[bytes(1000)] * 1500), b"last")
    before = list(read_payloads(io.BytesIO(data), "shard", end=100))
    assert before[-1].end == len(data) - 20
    assert find_record(io.BytesIO(data), 100) < before[-1].end
