"""Holdouts, dedup and shuffling, and the same bytes from any parts."""

import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from corpusmill.schemas.errors import UsageError
from tests.jobs import build, outcome, rows, shard_bytes
from tests.pipelines.samples import texts, write_jsonl

WHOLE = {"tokenizer": "bytes", "packing": "none"}


def documents(dataset, split="train"):
    return [row["text"] for row in rows(dataset, split)]


@pytest.mark.slow
@given(
    part_size=st.integers(40, 3000),
    workers=st.integers(1, 4),
    options=st.fixed_dictionaries(
        {},
        optional={
            "shuffle": st.just(True),
            "dedup": st.just(True),
            "holdout": st.just("dev=0.3"),
            "packing": st.sampled_from(["best-fit", "none"]),
            "document": st.sampled_from(["line", "paragraph"]),
            "shards": st.integers(1, 4),
        },
    ),
    tokenizer=st.sampled_from(["bytes", "whitespace"]),
)
def test_parts_leave_no_trace(tmp_path, part_size, workers, options, tokenizer):
    folder = tmp_path / "in"
    if not folder.exists():
        lines = write_jsonl(folder / "a.jsonl", texts(25, longest=8) * 2).read_bytes()
        (folder / "b.jsonl.gz").write_bytes(gzip.compress(lines))
        (folder / "c.txt").write_text("\n\n".join(texts(20, 1)))
    options |= {"tokenizer": tokenizer, "length": 16, "block_size": 500}
    whole = build(tmp_path, "lm", folder, **options)
    parted = build(tmp_path, "lm", folder, part_size=part_size, workers=workers, **options)
    assert shard_bytes(parted) == shard_bytes(whole)
    assert parted.manifest.counts == whole.manifest.counts
    assert parted.manifest.files == whole.manifest.files or "dedup" in options


def test_lanes_share_a_large_gzip_file_and_keep_its_order(tmp_path):
    written = texts(120, longest=30_000)
    path = tmp_path / "in.jsonl.gz"
    path.write_bytes(gzip.compress(write_jsonl(tmp_path / "in", written).read_bytes(), 1))
    assert documents(build(tmp_path, "lm", path, workers=3, part_size=1000, **WHOLE)) == written


def test_a_row_keeps_its_split_whatever_stands_beside_it(tmp_path):
    written = texts(1000)
    options = {"holdout": ["dev=0.1", "test=20%"], **WHOLE}
    full = build(tmp_path, "lm", write_jsonl(tmp_path / "a.jsonl", written * 2), **options)
    some = build(tmp_path, "lm", write_jsonl(tmp_path / "b.jsonl", written[::-3]), **options)
    sets = {name: set(documents(full, name)) for name in ("train", "dev", "test")}
    assert sum(map(len, sets.values())) == 1000  # so equal rows never straddle
    assert 70 < len(sets["dev"]) < 130 and 160 < len(sets["test"]) < 240
    assert all(set(documents(some, name)) <= sets[name] for name in sets)


def test_a_holdout_key_keeps_its_rows_together(tmp_path):
    written = [{"text": f"{n % 20} {n}", "book": n % 20} for n in range(200)]
    path = write_jsonl(tmp_path / "in.jsonl", written)
    dataset = build(tmp_path, "lm", path, holdout="dev=0.5", holdout_key="book", **WHOLE)
    train, dev = ({t.split()[0] for t in documents(dataset, name)} for name in ("train", "dev"))
    assert train and dev and not train & dev


@pytest.mark.parametrize(
    "holdout", [["a=0.5", "b=0.5"], "a=1", "a=0", "a=x", "train=0.1", "../a=0.1"]
)
def test_a_wrong_holdout_is_refused(tmp_path, holdout):
    with pytest.raises(UsageError, match=r"holdout|split"):
        build(tmp_path, "lm", "unread", holdout=holdout, **WHOLE)


def test_an_empty_split_gets_a_notice(tmp_path):
    path = write_jsonl(tmp_path / "in.jsonl", texts(3))
    _, result = outcome(tmp_path, "lm", path, holdout="dev=0.000001", **WHOLE)
    assert result.notices == ["The split dev is empty."]


def test_of_equal_rows_the_held_out_one_stays_and_else_the_earliest(tmp_path):
    write_jsonl(tmp_path / "in" / "1.jsonl", ["b", "a", "b"])
    write_jsonl(tmp_path / "in" / "2.jsonl", ["a", "c"])
    dev = write_jsonl(tmp_path / "dev.jsonl", ["c", "d"])
    options = {"dedup": True, "split": f"dev={dev}", "output": tmp_path / "out", **WHOLE}
    build(tmp_path, "lm", tmp_path / "in", part_size=20, **options)
    write_jsonl(tmp_path / "in" / "3.jsonl", ["d", "e", "a"])
    dataset = build(tmp_path, "lm", tmp_path / "in", **options)
    assert (documents(dataset), documents(dataset, "dev")) == (list("bae"), ["c", "d"])
    assert dataset.manifest.counts.rows_dropped == {"duplicate": 5}


def test_repeats_are_dropped_before_words_are_counted(tmp_path):
    path = write_jsonl(tmp_path / "in.jsonl", ["rye"] * 5 + ["oats oats"])
    dataset = build(tmp_path, "lm", path, tokenizer="whitespace", dedup=True)
    assert dataset.assets["vocab.txt"].split()[-2:] == [b"oats", b"rye"]


def test_a_shuffle_crosses_every_shard_and_follows_its_seed(tmp_path):
    written = [str(n) for n in range(2000)]
    path = write_jsonl(tmp_path / "in.jsonl", written)
    options = {"shuffle": True, "shards": 4, "block_size": 500, **WHOLE}
    first, again, other = (
        documents(build(tmp_path, "lm", path, seed=n, **options)) for n in (1, 1, 2)
    )
    assert first == again != other and sorted(first) == sorted(other) == sorted(written)
    for start in range(0, 2000, 500):
        assert {int(text) // 200 for text in first[start : start + 100]} == set(range(10))
