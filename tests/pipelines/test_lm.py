"""The lm recipe, against a plain loop and TensorFlow's parser."""

import hashlib
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from corpusmill.schemas.counts import PADDING
from corpusmill.schemas.errors import DataError
from tests.jobs import build, main, rows
from tests.pipelines.samples import GPT2, STORY, parsed, texts, write_jsonl

DOCUMENTS = st.lists(st.text(st.characters(codec="utf-8"), min_size=1), min_size=1, max_size=12)
REAL = {
    "alice": (48978, "7484e68c0a76afe41ad7d31ef19287dfe54b53d7b7c3de8d788399cfdc67db66"),
    "tinyshakespeare": (338026, "bb79f99b5a1ed7f9e58217457c24e0942f64dc5eaaff98dcb2b9ae3023747fc7"),
    "moby_dick": (331659, "cdd04189504a49829ea036a6bf2cd1edf2a4eaeea8f30065b2d8746727e939ab"),
}


def stream_of(dataset):
    ids = [each for record in parsed(dataset) for each in record["text"]]
    return ids[: len(ids) - dataset.manifest.counts.notes.get(PADDING, 0)]


@pytest.mark.parametrize("compression", ["none", "gzip", "zlib"])
def test_records_are_those_of_one_loop(tmp_path, compression):
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    judge = Tokenizer.from_file(hf_hub_download(GPT2, "tokenizer.json")).compile()
    documents = texts(200)
    options = {"part_size": 900, "block_size": 300, "shards": 3, "compression": compression}
    path = write_jsonl(tmp_path / "in.jsonl", documents)
    dataset = build(tmp_path, "lm", path, tokenizer=GPT2, length=50, **options)
    ids = [n for text in documents for n in [*judge.encode(text).ids, 50256]]
    ids += [50256] * (-len(ids) % 50)
    assert parsed(dataset) == [{"text": ids[n : n + 50]} for n in range(0, len(ids), 50)]
    sizes = [shard.records for shard in dataset.shards()]
    assert len(sizes) == 3 and max(sizes) - min(sizes) <= 1


@pytest.mark.parametrize("book", REAL)
@pytest.mark.parametrize("tokenizer", [GPT2, "bytes"])
def test_a_real_book_gives_its_ids_and_comes_back(tmp_path, real, book, tokenizer):
    path = real / "english" / f"{book}.txt"
    dataset = build(tmp_path, "lm", path, tokenizer=tokenizer, shards=7, part_size=100_000)
    if tokenizer == GPT2:
        ids = np.array(stream_of(dataset), "<i8")
        assert (len(ids), hashlib.sha256(ids).hexdigest()) == REAL[book]
    assert main("decode", dataset.folder).stdout == path.read_text("utf-8-sig")


@given(DOCUMENTS, st.integers(1, 9), st.sampled_from(["concat", "best-fit", "none"]))
def test_documents_come_back_whatever_a_window_cuts(tmp_path, documents, length, packing):
    path = write_jsonl(tmp_path / "in.jsonl", documents)
    options = {} if packing == "none" else {"length": length}
    dataset = build(
        tmp_path, "lm", path, tokenizer="bytes", packing=packing, block_size=20, shards=3, **options
    )
    back = [row["text"] for row in rows(dataset)]
    assert sorted(back) == sorted(documents) if packing == "best-fit" else back == documents


def test_short_files_are_kept_apart_and_whole(tmp_path):
    for name, text in ("a", "one"), ("b", "two"), ("c", "three"):
        (tmp_path / "in").mkdir(exist_ok=True)
        (tmp_path / "in" / f"{name}.txt").write_text(text)
    dataset = build(tmp_path, "lm", tmp_path / "in", tokenizer=GPT2, length=64)
    assert stream_of(dataset) == [505, 50256, 11545, 50256, 15542, 50256]


def test_a_spelt_end_of_text_token_stays_text(tmp_path):
    path = write_jsonl(tmp_path / "in.jsonl", ["before <|endoftext|> after"])
    dataset = build(tmp_path, "lm", path, tokenizer=GPT2, length=8)
    assert stream_of(dataset).count(50256) == 1
    assert rows(dataset) == [{"text": "before <|endoftext|> after"}]


def test_a_dropped_tail_is_counted(tmp_path):
    dataset = build(tmp_path, "lm", STORY, tokenizer="bytes", length=1000, tail="drop")
    assert dataset.manifest.counts.tokens_dropped == {"short tail": STORY.stat().st_size - 2000}
    with pytest.raises(DataError, match="too short for one record"):
        build(tmp_path, "lm", STORY, tokenizer="bytes", length=5000, tail="drop")


def test_the_loss_mask_covers_the_answer_and_its_end(tmp_path):
    pairs = [{"q": "ab", "a": "c"}, {"q": "d", "a": "ef"}]
    path = write_jsonl(tmp_path / "in.jsonl", pairs)
    dataset = build(tmp_path, "lm", path, tokenizer="bytes", length=10, inputs="q", targets="a")
    assert parsed(dataset)[0]["loss_mask"] == [0, 0, 1, 1, 0, 1, 1, 1, 0, 0]
    assert rows(dataset) == [{"inputs": each["q"], "targets": each["a"]} for each in pairs]


def test_best_fit_numbers_its_segments(tmp_path):
    path = write_jsonl(tmp_path / "in.jsonl", ["a", "bcd", "efghi"])
    dataset = build(tmp_path, "lm", path, tokenizer="bytes", length=7, packing="best-fit")
    assert [(each["text_segment_ids"], each["text_positions"]) for each in parsed(dataset)] == [
        ([1, 1, 1, 1, 1, 1, 0], [0, 1, 2, 3, 4, 5, 0]),
        ([1, 1, 1, 1, 2, 2, 0], [0, 1, 2, 3, 0, 1, 0]),
    ]


def test_best_fit_pads_little_on_gsm8k(tmp_path, real):
    path = real / "tables" / "jsonl" / "gsm8k_test.jsonl"
    options = {"packing": "best-fit", "inputs": "question", "targets": "answer"}
    dataset = build(tmp_path, "lm", path, tokenizer=GPT2, length=1024, **options)
    records = parsed(dataset)
    assert sum(each["text_segment_ids"].count(0) for each in records) < 0.02 * 1024 * len(records)
    assert sum(max(each["text_segment_ids"]) for each in records) == 1319  # none is split
    wanted = [tuple(json.loads(line).values()) for line in path.read_text().splitlines()]
    assert sorted(tuple(row.values()) for row in rows(dataset)) == sorted(wanted)
