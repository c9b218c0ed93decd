"""An input's digest, whoever computes it."""

import random

import pytest
import xxhash

from corpusmill.schemas.errors import CorpusmillError
from corpusmill.transforms.inputs import digests as input_digests
from corpusmill.transforms.inputs import list_inputs
from corpusmill.transforms.inputs.digests import digest_inputs, partial_digests, with_digests
from tests.jobs import build
from tests.pipelines.samples import texts, write_jsonl


def listed(name):
    return list_inputs([("train", str(name))], "", [])


def as_documented(data, size):
    ranges = [data[at : at + size] for at in range(0, len(data), size)] or [b""]
    total = sum(xxhash.xxh3_128(each, seed=n).intdigest() for n, each in enumerate(ranges))
    return f"{total % 2**128:032x}"


def test_a_small_files_digest_is_plain_xxh3(tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "text").write_bytes(b"rye")
    empty, text = digest_inputs(listed(tmp_path))
    assert empty.digest == "99aa06d3014798d86001c324468d497f"  # xxHash's own test vector
    assert text.digest == xxhash.xxh3_128_hexdigest(b"rye")


def test_a_large_file_is_hashed_in_ranges_of_4_mib(tmp_path):
    data = random.Random(0).randbytes(9 << 20)
    (tmp_path / "a").write_bytes(data)
    assert digest_inputs(listed(tmp_path))[0].digest == as_documented(data, 4 << 20)


@pytest.mark.parametrize("seed", range(20))
def test_parts_and_lanes_do_not_change_it(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(input_digests, "RANGE_BYTES", 16)
    draw = random.Random(seed)
    data = draw.randbytes(draw.choice([15, 16, 17, 64, 301]))
    (tmp_path / "a").write_bytes(data)
    inputs, lanes = listed(tmp_path), draw.randint(1, 5)
    cuts = sorted(draw.sample(range(1, len(data)), 4))
    ranges = zip([0, *cuts], [*cuts, len(data)], strict=True)
    for shares in ranges, [(0, None, lane, lanes) for lane in range(lanes)]:
        partials = [each for share in shares for each in partial_digests(inputs, *share)]
        draw.shuffle(partials)
        assert with_digests(inputs, partials)[0].digest == as_documented(data, 16)


def test_a_range_that_is_missing_or_doubled_is_an_error(tmp_path):
    (tmp_path / "a").write_text("rye")
    inputs = listed(tmp_path)
    for partials in [], partial_digests(inputs) * 2:
        with pytest.raises(CorpusmillError, match="each range"):
            with_digests(inputs, partials)


@pytest.mark.parametrize("part_size", [700, 1 << 20])
def test_a_build_stores_each_files_digest(tmp_path, monkeypatch, part_size):
    monkeypatch.setattr(input_digests, "RANGE_BYTES", 1000)
    paths = [write_jsonl(tmp_path / f"{n}.jsonl", texts(n)) for n in (1, 2, 60)]
    paths.append(tmp_path / "whole.json")
    paths[-1].write_text("[" + ",".join(['{"text": "rye"}'] * 300) + "]")
    options = {"tokenizer": "bytes", "part_size": part_size, "split": f"dev={paths[2]}"}
    stored = build(tmp_path, "lm", paths, **options).manifest.inputs
    wanted = [as_documented(path.read_bytes(), 1000) for path in [*paths[:2], paths[3], paths[2]]]
    assert [each.digest for each in stored] == wanted


def test_aligned_files_each_have_their_own(tmp_path):
    a, b = tmp_path / "a", tmp_path / "b"
    a.write_text("rye\n")
    b.write_text("oats\n")
    stored = build(tmp_path, "seq2seq", [f"{a},{b}", f"{a},{a}"], tokenizer="bytes").manifest.inputs
    wanted = [xxhash.xxh3_128_hexdigest(path.read_bytes()) for path in (a, b, a, a)]
    assert [file.digest for each in stored for file in each.files] == wanted
