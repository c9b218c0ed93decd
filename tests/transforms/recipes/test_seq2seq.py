"""`seq2seq`, against a plain loop and TensorFlow's parser."""

import gzip
import json
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from corpusmill.schemas.errors import DataError, UsageError
from corpusmill.transforms.recipes.helpers.packing import best_fit_pairs
from tests.jobs import build, in_process, main, rows, shard_bytes
from tests.transforms.tokenizers.kinds import T5, hub_file
from tests.transforms.tokenizers.reference import write_model

EOS = 257
PAIRS = [("the mill", "die Mühle"), ("水车", "a water wheel\0"), ("<eos>", "two\nlines")]
PACKED = [f"{s}{end}" for s in ("inputs", "targets") for end in ("", "_segment_ids", "_positions")]


def some_pairs(count):
    draw = random.Random(0).randint
    return [(f"{n}" + "a" * draw(0, 20), "b" * draw(0, 12) + f"{n}") for n in range(count)]


def seq2seq(tmp_path, pairs, name="pairs.jsonl", **options):
    (tmp_path / name).write_text(
        "".join(json.dumps({"inputs": q, "targets": a}) + "\n" for q, a in pairs)
    )
    return build(tmp_path, "seq2seq", tmp_path / name, **{"tokenizer": "bytes"} | options)


def decoded(dataset):
    return [(row["inputs"], row["targets"]) for row in rows(dataset)]


def parsed(dataset, names=("inputs", "targets")):
    import tensorflow as tf

    spec = {name: tf.io.RaggedFeature(tf.int64) for name in names}
    records = tf.data.TFRecordDataset([*map(dataset.path, dataset.shards())])
    columns = tf.io.parse_example(next(iter(records.batch(1 << 20))), spec)
    return list(zip(*(columns[name].to_list() for name in names), strict=True))


def write_foreign(path, *records):
    import tensorflow as tf

    def kind(values):
        return "float_list" if isinstance(values[0], float) else "int64_list"

    with tf.io.TFRecordWriter(str(path)) as writer:
        for record in records:
            features = {name: {kind(each): {"value": each}} for name, each in record.items()}
            writer.write(tf.train.Example(features={"feature": features}).SerializeToString())
    return path


def test_each_side_ends_in_the_end_of_text_id_and_comes_back(tmp_path):
    dataset = seq2seq(tmp_path, PAIRS)
    assert parsed(dataset) == [([*q.encode(), EOS], [*a.encode(), EOS]) for q, a in PAIRS]
    assert decoded(dataset) == PAIRS
    assert main("decode", dataset.folder, "--to", "text").stdout.startswith(
        "the mill\ndie Mühle\n\n"
    )


def test_columns_are_chosen_by_name(tmp_path):
    (tmp_path / "sums.csv").write_text("answer,question\n4,2+2\n")
    options = ("--inputs", "question", "--targets", "answer", "--tokenizer", "bytes")
    with in_process():
        main("build", "seq2seq", tmp_path / "sums.csv", "-o", tmp_path / "out", *options)
    assert json.loads(main("decode", tmp_path / "out").stdout) == {"inputs": "2+2", "targets": "4"}


def test_lines_are_paired_before_one_with_an_empty_side_is_dropped(tmp_path):
    (tmp_path / "en").write_text("one\n\nthree\nfour\nfive\n")
    (tmp_path / "de").write_bytes(b"\xef\xbb\xbfeins\r\nzwei\r\ndrei\r\n \t\r\nf\xc3\xbcnf")
    dataset = build(tmp_path, "seq2seq", f"{tmp_path}/en,{tmp_path}/de", tokenizer="bytes")
    assert decoded(dataset) == [("one", "eins"), ("three", "drei"), ("five", "fünf")]
    assert dataset.manifest.counts.rows_dropped == {"empty": 2}


def test_aligned_files_of_unequal_length_are_refused(tmp_path):
    (tmp_path / "en").write_text("one\ntwo\nthree\n")
    (tmp_path / "de").write_text("eins\nzwei\n")
    with pytest.raises(DataError, match=r"en: it has 3 lines, and .*de has 2"):
        build(tmp_path, "seq2seq", f"{tmp_path}/en,{tmp_path}/de", tokenizer="bytes")


def test_a_long_pair_is_cut_or_dropped_and_counted(tmp_path):
    pairs = [("abc", "xy"), ("abcde", "x"), ("a", "wxyz")]
    cut = seq2seq(tmp_path, pairs, length="4,3")
    assert decoded(cut) == [("abc", "xy"), ("abc", "x"), ("a", "wxy")]
    ended = [[side[-1] == EOS for side in record] for record in parsed(cut)]
    assert ended == [[True, True], [True, True], [True, False]]
    assert cut.manifest.counts.tokens_dropped == {"truncated": 3}
    assert "2 of 3 pairs were cut" in cut.manifest.builds[0].notices[0]

    dropped = seq2seq(tmp_path, pairs, length=[4, 3], too_long="drop")
    assert decoded(dropped) == pairs[:1]
    counts = dropped.manifest.counts
    assert (counts.rows_dropped, counts.tokens_dropped) == ({"too long": 2}, {"too long": 11})
    with pytest.raises(DataError, match="too long"):
        seq2seq(tmp_path, pairs, length=2, too_long="drop")


@pytest.mark.parametrize("length", ["1", "8,0", "8,", "a,b", "1,2,3", "-4", "8.5"])
def test_a_wrong_length_is_refused(tmp_path, length):
    with pytest.raises(UsageError, match=r"(?s)--length cannot be.*IN,OUT"):
        seq2seq(tmp_path, PAIRS, length=length)


def test_a_tokenizer_with_no_end_of_text_token_is_refused(tmp_path):
    with pytest.raises(UsageError, match=r"(?s)no end-of-text token.*--eos-token"):
        seq2seq(tmp_path, PAIRS, tokenizer=write_model(tmp_path / "model"))


def test_packed_pairs_have_matching_segments_on_both_sides(tmp_path, monkeypatch):
    monkeypatch.setattr("corpusmill.transforms.recipes.helpers.packing.BATCH_TOKENS", 1000)
    pairs = some_pairs(300)
    dataset = seq2seq(tmp_path, pairs, length="64,48", packing="best-fit")
    found, padding = [], 0
    for record in parsed(dataset, PACKED):
        sides = []
        for (ids, segments, positions), length in (record[:3], 64), (record[3:], 48):
            ids, segments, positions = np.array([ids, segments, positions])
            assert len(ids) == length
            assert (ids[segments == 0] == 256).all() and not positions[segments == 0].any()
            padding += np.sum(segments == 0)
            sides.append([])
            for own in (segments == n for n in range(1, segments.max() + 1)):
                assert positions[own].tolist() == list(range(own.sum())) and ids[own][-1] == EOS
                sides[-1].append(bytes(ids[own][:-1].tolist()).decode())
        found += zip(*sides, strict=True)
    assert decoded(dataset) == found and sorted(found) == sorted(pairs)
    assert dataset.manifest.counts.notes["padding tokens"] == padding
    least = sum(len(q) + 1 for q, _ in pairs) / 64
    assert dataset.manifest.counts.records < 1.1 * least


@given(st.lists(st.tuples(st.integers(1, 9), st.integers(1, 5)), min_size=1, max_size=60))
def test_best_fit_overfills_no_window_and_leaves_no_two_that_could_be_one(pairs):
    sizes, lengths = np.array(pairs).T, np.array([9, 5])
    windows = best_fit_pairs(sizes, lengths)
    assert list(dict.fromkeys(windows.tolist())) == list(range(windows.max() + 1))
    filled = np.stack([np.bincount(windows, side) for side in sizes], axis=1)
    assert (filled <= lengths).all()
    joined = (filled[:, None] + filled <= lengths).all(axis=2)
    assert not np.triu(joined, 1).any()


@pytest.mark.parametrize("packing", ["none", "best-fit"])
def test_the_same_bytes_for_any_part_size(tmp_path, packing):
    options = {"packing": packing, "length": "20,40", "block_size": 900, "shards": 3}
    built = [seq2seq(tmp_path, some_pairs(200), part_size=n, **options) for n in (97, 1000, 10**6)]
    assert shard_bytes(built[0]) == shard_bytes(built[1]) == shard_bytes(built[2])


def test_an_addition_keeps_the_built_vocabulary(tmp_path):
    options = {"tokenizer": "whitespace", "output": tmp_path / "out"}
    seq2seq(tmp_path, [("b a", "a")], **options)
    dataset = seq2seq(tmp_path, [("a", "c b")], "more.jsonl", **options)
    assert parsed(dataset) == [([4, 3, 2], [3, 2]), ([3, 2], [1, 4, 2])]


def test_the_round_trip_holds(tmp_path):
    dataset = seq2seq(tmp_path, [*some_pairs(20), ("", "lost")], packing="best-fit", length=512)
    done = main("verify", dataset.folder, "--round-trip")
    assert done.returncode == 0, done.stderr


def test_other_peoples_pairs_lose_their_padding_and_no_more(tmp_path):
    padded = {"inputs": [*b"hi", EOS, 0, 0], "targets": [*b"a\0", EOS, 256]}
    path = write_foreign(tmp_path / "theirs", padded, {"inputs": [*b"open\0"], "targets": [EOS]})
    done = main("decode", path, "--tokenizer", "bytes")
    assert [*map(json.loads, done.stdout.splitlines())] == [
        {"inputs": "hi", "targets": "a\0"},
        {"inputs": "open\0", "targets": ""},
    ]
    assert json.loads(main("decode", path).stdout.splitlines()[0]) == padded
    assert main("decode", path, "--to", "text").stdout.startswith(
        "104 105 257 0 0\n97 0 257 256\n\n"
    )


def test_segments_that_do_not_pair_up_are_refused(tmp_path):
    record = dict.fromkeys(PACKED, (1, 2)) | {"targets_segment_ids": [1, 1]}
    done = main("decode", write_foreign(tmp_path / "theirs", record))
    assert done.returncode == 1 and "different segments" in done.stderr


@pytest.mark.parametrize("packing", ["none", "best-fit"])
def test_multi30k_decodes_to_its_pairs(tmp_path, real, packing):
    paths = [real / f"tables/parallel/multi30k_val.{side}.gz" for side in ("en", "de")]
    sides = (gzip.decompress(path.read_bytes()).decode().splitlines() for path in paths)
    pairs = list(zip(*sides, strict=True))
    inputs = ",".join(map(str, paths))
    options = {"packing": packing, "length": 512}
    found = decoded(build(tmp_path, "seq2seq", inputs, tokenizer="bytes", **options))
    assert len(found) == 1014
    assert found == pairs if packing == "none" else sorted(found) == sorted(pairs)


@pytest.mark.slow
def test_t5_gets_the_ids_that_its_own_tokenizer_gives(tmp_path):
    from tokenizers import Tokenizer

    theirs = Tokenizer.from_file(str(hub_file(T5))).compile()
    pair = ("The miller weighs the grain.", "Der Müller wiegt das Korn.")
    assert parsed(seq2seq(tmp_path, [pair], tokenizer=T5)) == [
        tuple(list(theirs.encode(side).ids) for side in pair)
    ]


def test_tensor2tensors_file_decodes_to_sentences(real):
    [records], [vocabulary] = (real.glob(f"tfrecords/t2t_ende/{n}*") for n in ("trans", "vocab"))
    done = main("decode", records, "--tokenizer", vocabulary)
    pairs = [*map(json.loads, done.stdout.splitlines())]
    assert len(pairs) == 10 and "seq2seq" in done.stderr
    assert " the " in pairs[0]["inputs"] and " die " in pairs[0]["targets"]
    assert not any(mark in done.stdout for mark in ("<EOS>", "_"))
