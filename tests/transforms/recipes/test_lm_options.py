"""--bos-token, --too-long, and --ids with --mask."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import corpusmill
from corpusmill.schemas.errors import DataError, UsageError
from corpusmill.transforms.recipes.lm import documents
from tests.jobs import build, main, rows, shard_bytes
from tests.transforms.recipes.tabular import batches_of, jsonl, notices, write

BOS, EOS = 256, 257  # the bytes tokenizer's padding token stands in for a start token
TEXTS = [{"text": text} for text in ("abcdefgh", "ij", "k")]


def lm(tmp_path, given, **options):
    path = jsonl(tmp_path, given) if isinstance(given, list) else given
    return build(tmp_path, "lm", path, **{"tokenizer": "bytes"} | options)


def stored(dataset, name="text"):
    return [record[name].tolist() for record in corpusmill.records(dataset.folder)]


def comes_back(dataset):
    checked = main("verify", dataset.folder, "--round-trip")
    return "Every row comes back" in checked.stdout + checked.stderr


@pytest.mark.parametrize("packing", ["concat", "best-fit", "none"])
def test_each_document_opens_with_the_start_token_and_decodes_without_it(tmp_path, packing):
    dataset = lm(tmp_path, TEXTS, bos_token="<pad>", length=17, packing=packing)
    ids = [each for record in stored(dataset) for each in record]
    assert ids == [BOS, *b"abcdefgh", EOS, BOS, *b"ij", EOS, BOS, *b"k", EOS]
    assert rows(dataset) == TEXTS and comes_back(dataset)
    assert dataset.manifest.counts.tokens_written == 11


def test_the_start_token_is_not_trained_on_and_outlasts_truncation(tmp_path):
    options = {"inputs": "p", "targets": "a", "packing": "none", "length": 5}
    dataset = lm(tmp_path, [{"p": "", "a": "abcd"}], bos_token="<pad>", **options)
    assert stored(dataset) == [[BOS, *b"abcd"]]
    assert stored(dataset, "loss_mask") == [[0, 1, 1, 1, 1]]


def test_a_document_in_fragments_has_one_start_token(tmp_path, monkeypatch):
    story = " ".join(f"word{n}" for n in range(2000))
    path, options = write(tmp_path, "a.txt", story), {"bos_token": "<pad>", "block_size": 4096}
    with batches_of(1000):
        dataset = lm(tmp_path, path, **options)
    assert shard_bytes(dataset) == shard_bytes(lm(tmp_path, path, **options))
    assert [record.count(BOS) for record in stored(dataset)][:3] == [1, 0, 0]
    monkeypatch.setattr(documents, "_HELD", 2)
    assert rows(lm(tmp_path, path, tail="drop", **options))[0]["text"].startswith("word0 ")


def test_a_word_vocabulary_gains_the_start_token(tmp_path):
    dataset = lm(tmp_path, TEXTS, tokenizer="whitespace", bos_token="<s>", packing="none")
    assert dataset.assets["vocab.txt"].split()[3] == b"<s>" and stored(dataset)[0] == [3, 4, 2]


@pytest.mark.parametrize("packing", ["best-fit", "none"])
def test_a_document_that_is_too_long_is_dropped_or_cut(tmp_path, packing):
    dropped = lm(tmp_path, TEXTS, length=4, packing=packing, too_long="drop")
    assert rows(dropped) == TEXTS[1:] and "1 of 3 documents was dropped" in notices(dropped)
    cut = lm(tmp_path, TEXTS, length=4, packing=packing, too_long="truncate")
    assert rows(cut) == [{"text": "abcd"}, *TEXTS[1:]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"too_long": "drop"}, "--packing best-fit or none"),
        ({"too_long": "drop", "packing": "none"}, "Add --length"),
        ({"bos_token": "<nope>"}, "--bos-token '<nope>' is not in the vocabulary"),
        ({"bos_token": "<pad>", "packing": "none", "length": 2}, "no room"),
        ({"mask": "m"}, "--mask goes with --ids"),
        ({"ids": "i", "text": "body"}, "take the place of --text"),
        ({"ids": "i", "tokenizer": "whitespace"}, "ids are fixed"),
    ],
)
def test_options_that_clash_are_refused(tmp_path, options, message):
    with pytest.raises(UsageError, match=message):
        lm(tmp_path, TEXTS, **options)


@pytest.mark.parametrize("packing", ["concat", "best-fit", "none"])
def test_ids_give_the_shards_that_their_text_does(tmp_path, packing):
    options = {"packing": packing, "length": 12, "bos_token": "<pad>"}
    pairs = [{"p": "ab", "a": "cd"}, {"p": "e", "a": "f"}, {"p": "", "a": "g"}]
    given = [
        {"ids": [*b"abcd"], "mask": [0, 0, 1, 1]},
        {"ids": [BOS, *b"ef", EOS], "mask": [0, 0, 1, 1]},
        {"ids": [*b"g", EOS], "mask": [1, 1]},
    ]
    pq.write_table(pa.Table.from_pylist(given), tmp_path / "a.parquet")
    wanted = shard_bytes(lm(tmp_path, pairs, inputs="p", targets="a", **options))
    for source in given, tmp_path / "a.parquet":
        dataset = lm(tmp_path, source, ids="ids", mask="mask", **options)
        assert shard_bytes(dataset) == wanted
    assert [row["text"] for row in rows(dataset)] == ["abcd", "ef", "g"] and comes_back(dataset)


def test_a_mask_is_kept_as_it_came_and_is_part_of_the_row(tmp_path):
    masks = [[1, 0, 1], [True, True, False], [1, 1, 0], [0, 0, 1], [0, 0, 0]]
    given = [{"ids": [*b"ab", EOS], "mask": mask} for mask in masks] + [{"ids": [], "mask": None}]
    dataset = lm(tmp_path, given, ids="ids", mask="mask", packing="none", dedup=True)
    assert stored(dataset, "loss_mask") == [[1, 0, 1], [1, 1, 0]]
    assert dataset.manifest.counts.rows_dropped == {
        "duplicate": 1,
        "no trained token": 2,
        "empty": 1,
    }


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"ids": [1, 258], "mask": [1, 1]}, "'ids' holds 258, outside 0 to 257"),
        ({"ids": [1, 2**70], "mask": [1, 1]}, "outside 0 to"),
        ({"ids": [1, 2], "mask": [-100, 2]}, "'mask' holds -100, outside 0 to 1"),
        ({"ids": [1, 2], "mask": [1]}, "a length of 2, and 'mask' of 1"),
        ({"ids": [1.5], "mask": [1]}, "not a list of integers"),
        ({"ids": [1, None], "mask": [1, 1]}, "not a list of integers"),
        ({"ids": "[1]", "mask": [1]}, "not a list of integers"),
        ({"input_ids": [1], "mask": [1]}, "no column 'ids'.*'input_ids'"),
    ],
)
def test_a_row_that_is_not_ids_and_a_mask_is_bad(tmp_path, row, message):
    given, options = [{"ids": [7], "mask": [1]}, row], {"ids": "ids", "mask": "mask"}
    with pytest.raises(DataError, match=message) as caught:
        lm(tmp_path, given, **options)
    assert caught.value.line == 2
    assert rows(lm(tmp_path, given, on_error="skip", dedup=True, **options)) == [{"text": "\x07"}]
