"""`bert`, on corpora in which every token tells where it came from."""

import json
import random
from itertools import count, pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corpusmill.schemas.errors import DataError, UsageError
from tests.jobs import build, main, rows, shard_bytes
from tests.transforms.recipes.test_seq2seq import write_foreign

SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
CLS, SEP, MASK = 2, 3, 4


class Corpus:
    """Its ids rise by one from each token to the next. A sentence is a list of word sizes."""

    def __init__(self, folder, documents):
        self.pieces, self.document = list(SPECIAL), [-1] * len(SPECIAL)
        self.sentences, self.words = set(), set()
        numbers, texts = count(), []
        for number, sentences in enumerate(documents):
            lines = []
            for sentence in sentences:
                self.sentences.add(len(self.pieces))
                words = [[f"w{next(numbers):05}" for _ in range(size)] for size in sentence]
                for first, *rest in words:
                    self.words.add(len(self.pieces))
                    self.pieces += [first, *(f"##{each}" for each in rest)]
                lines.append(" ".join(map("".join, words)))
            texts.append("\n".join(lines))
            self.document += [number] * (len(self.pieces) - len(self.document))
        self.folder, self.path = folder, folder / "corpus.txt"
        self.path.write_text("\n\n".join(texts))
        (folder / "vocab.txt").write_text("\n".join(self.pieces))

    def build(self, **options):
        return build(self.folder, "bert", self.path, tokenizer=self.folder / "vocab.txt", **options)


def prose(documents, sentences, seed=0):
    draw = random.Random(seed)
    return [
        [draw.choices([1, 1, 1, 2, 3], k=draw.randint(2, 9)) for _ in range(sentences)]
        for _ in range(documents)
    ]


def parse(paths, length=128, most=20):
    import tensorflow as tf

    spec = {
        **dict.fromkeys(("input_ids", "input_mask", "segment_ids"), ([length], tf.int64)),
        **dict.fromkeys(("masked_lm_positions", "masked_lm_ids"), ([most], tf.int64)),
        "masked_lm_weights": ([most], tf.float32),
        "next_sentence_labels": ([1], tf.int64),
    }
    serialized = next(iter(tf.data.TFRecordDataset([*map(str, paths)]).batch(1 << 20)))
    assert set(tf.train.Example.FromString(serialized[0].numpy()).features.feature) == set(spec)
    spec = {name: tf.io.FixedLenFeature(*each) for name, each in spec.items()}
    return {name: each.numpy() for name, each in tf.io.parse_example(serialized, spec).items()}


def features(dataset):
    job = dataset.manifest.job
    return parse(map(dataset.path, dataset.shards()), job["length"], job["max_predictions"])


def records(dataset):
    """Holds each record to the layout, and gives A, B, the masked positions and the label."""
    job, found = dataset.manifest.job, features(dataset)
    cls, sep = map(dataset.kit.tokenizer.token_id, ("[CLS]", "[SEP]"))
    for row in range(len(found["input_ids"])):
        record = {name: matrix[row].tolist() for name, matrix in found.items()}
        ids, size = record["input_ids"], sum(record["input_mask"])
        middle, padding = ids.index(sep), [0] * (job["length"] - size)
        assert (ids[0], ids[size - 1], ids[size:]) == (cls, sep, padding)
        assert (ids.count(cls), ids.count(sep)) == (1, 2) and 1 < middle < size - 2
        assert record["input_mask"] == [1] * size + padding
        assert record["segment_ids"] == [0] * (middle + 1) + [1] * (size - middle - 1) + padding

        masks = min(job["max_predictions"], max(1, round(job["mask_rate"] * size)), size - 3)
        unused = [0] * (job["max_predictions"] - masks)
        assert record["masked_lm_weights"] == [1] * masks + unused
        assert record["masked_lm_positions"][masks:] == record["masked_lm_ids"][masks:] == unused
        positions = record["masked_lm_positions"][:masks]
        assert positions == sorted(set(positions) & set(range(1, size - 1)) - {middle})
        for position, answer in zip(positions, record["masked_lm_ids"], strict=False):
            ids[position] = answer
        yield ids[: size - 1], middle, set(positions), record["next_sentence_labels"][0]


def split_words(dataset, continues):
    """How many times a mask's edge falls within a word."""
    return sum(
        continues(ids, place) and (place in masked) != (place - 1 in masked)
        for ids, middle, masked, _ in records(dataset)
        for place in range(2, len(ids))
        if place != middle + 1
    )


def near(flags, rate):
    return abs(np.mean(flags) - rate) < 4 * (rate * (1 - rate) / len(flags)) ** 0.5


def check_rates(dataset):
    found, mask = features(dataset), dataset.kit.tokenizer.token_id("[MASK]")
    used = found["masked_lm_weights"] > 0
    shown = np.take_along_axis(found["input_ids"], found["masked_lm_positions"], axis=1)[used]
    answers = found["masked_lm_ids"][used]
    assert abs(used.sum() / found["input_mask"].sum() - 0.15) < 0.003
    assert near(shown == mask, 0.8) and near(shown == answers, 0.1)
    assert near((shown != mask) & (shown != answers), 0.1)
    assert near(found["next_sentence_labels"], 0.5)
    assert np.sum(found["input_ids"] == mask) == np.sum(shown == mask)
    return found


_SENTENCE = st.lists(st.integers(1, 4), min_size=1, max_size=12)
_DOCUMENT = st.lists(_SENTENCE, min_size=1, max_size=8)


@settings(max_examples=settings().max_examples // 2)
@given(
    st.lists(_DOCUMENT, max_size=4),
    st.fixed_dictionaries(
        {
            "length": st.sampled_from([5, 6, 16, 64]),
            "max_predictions": st.sampled_from([1, 20]),
            "mask_rate": st.sampled_from([0.15, 1]),
            "masking": st.sampled_from(["word", "token"]),
            "passes": st.integers(1, 2),
        }
    ),
)
def test_b_follows_a_or_is_another_documents_and_the_counts_are_true(
    tmp_path_factory, documents, options
):
    corpus = Corpus(tmp_path_factory.mktemp("bert"), [[[2]], *documents, [[1], [1]]])
    dataset, seen = corpus.build(**options), set()
    for ids, middle, _, label in records(dataset):
        a, b = ids[1:middle], ids[middle + 1 :]
        for run in (a, b) if label else (a + b,):
            assert run == list(range(run[0], run[-1] + 1))
            assert corpus.document[run[0]] == corpus.document[run[-1]]
        assert label == (corpus.document[a[0]] != corpus.document[b[0]])
        seen.update(a + b)
    counts = dataset.manifest.counts
    assert (counts.tokens_read, counts.tokens_written) == (len(corpus.pieces) - 5, len(seen))
    missing = set(range(5, len(corpus.pieces))) - seen
    assert all(
        corpus.document[n + 1] != corpus.document[n] for n in missing - {len(corpus.pieces) - 1}
    )


def test_long_documents_fill_records_with_sentences_at_the_stated_rates(tmp_path):
    corpus = Corpus(tmp_path, prose(3, 1500))
    dataset = corpus.build()
    assert near(check_rates(dataset)["input_mask"][:, -1] == 0, 0.1)
    full = [(ids[1], ids[middle + 1]) for ids, middle, *_ in records(dataset) if len(ids) == 127]
    assert np.isin(full, list(corpus.sentences)).mean() > 0.98
    assert dataset.manifest.counts.tokens_dropped == {}


@pytest.mark.parametrize("sentences", [1, 2])
def test_b_is_random_half_of_the_time_in_short_documents_too(tmp_path, sentences):
    corpus = Corpus(tmp_path, prose(300, sentences))
    found = [(ids[middle + 1], label) for ids, middle, _, label in records(corpus.build())]
    assert near([label for _, label in found], 0.5)
    assert all(first in corpus.words for first, label in found if label)


def test_a_word_is_masked_whole_unless_tokens_are_asked_for(tmp_path):
    corpus = Corpus(tmp_path, prose(4, 100))

    def continues(ids, place):
        return corpus.pieces[ids[place]].startswith("##")

    whole = corpus.build(short_rate=0)
    assert (
        split_words(whole, continues)
        == whole.manifest.counts.notes.get("words masked in part", 0)
        < 3
    )
    assert split_words(corpus.build(masking="token"), continues) > 1000
    masked = [ids[place] for ids, _, places, _ in records(whole) for place in places]
    share = np.isin(masked, list(corpus.words)).mean()
    assert abs(share - len(corpus.words) / len(corpus.pieces)) < 0.04


def test_the_count_of_masks_holds_where_no_whole_word_fits(tmp_path):
    dataset = Corpus(tmp_path, [[[4], [4]], [[4], [4]]]).build(short_rate=0)
    assert 0 < dataset.manifest.counts.notes["words masked in part"] <= len([*records(dataset)])


@pytest.mark.parametrize("tokenizer", ["vocab.txt", "chars"])
def test_chinese_is_masked_by_jiebas_words(tmp_path, tokenizer):
    # 磨坊 is one word, though the vocabulary lacks 坊. The space keeps 研究 and 生 apart.
    words = ["我们", "在", "图书馆", "研究", " ", "生", "，", "x", "磨坊", "很", "安静", "。"]
    known = sorted({*"".join(words)} - {" ", "坊"})
    (tmp_path / "vocab.txt").write_text("\n".join(SPECIAL + known))
    (tmp_path / "zh.txt").write_text("\n\n".join(["\n".join(["".join(words)] * 40)] * 2))
    name = tmp_path / tokenizer if "." in tokenizer else tokenizer
    dataset = build(tmp_path, "bert", tmp_path / "zh.txt", tokenizer=name, length=64, short_rate=0)
    pieces = dataset.kit.tokenizer.pieces()
    within = {char for word in words for char in word[1:]} | {"[UNK]"}
    assert split_words(dataset, lambda ids, place: pieces[ids[place]] in within) == 0
    assert split_words(dataset, lambda ids, place: pieces[ids[place]] == "生") > 0


@pytest.mark.slow
@pytest.mark.parametrize("name", ["FacebookAI/roberta-base", "albert/albert-base-v2"])
def test_vocabularies_that_mark_the_starts_of_words(tmp_path, name):
    from corpusmill.transforms.recipes.bert.vocabulary import continuing
    from tests.transforms.tokenizers.kinds import ready

    tokenizer = ready(name)
    ids = tokenizer.encode([" the unmillable, ## wheel"]).to_pylist()[0]
    opens = [n for n, each in enumerate(ids) if not continuing(tokenizer)[each]]
    words = [tokenizer.decoder()(np.array(ids[a:b]), True) for a, b in pairwise([*opens, None])]
    assert [word.strip() for word in words][:3] == ["the", "unmillable", ","]
    (tmp_path / "text").write_text("the mill\nturns\n\nthe river\nruns")
    dataset = build(tmp_path, "bert", tmp_path / "text", tokenizer=name)
    assert {"a": "the mill", "b": "turns", "is_random_next": False} in rows(dataset)


def test_the_same_bytes_for_any_part_size_and_others_for_another_seed(tmp_path):
    corpus = Corpus(tmp_path, prose(40, 5))
    options = {"length": 32, "passes": 2, "block_size": 500, "shards": 2}
    first, *others = (shard_bytes(corpus.build(part_size=n, **options)) for n in (150, 999, 10**6))
    assert others == [first, first] and shard_bytes(corpus.build(seed=1, **options)) != first


def test_decoding_undoes_the_masks(tmp_path):
    corpus = Corpus(tmp_path, prose(5, 4))
    dataset = corpus.build(length=24, passes=2)

    def text(ids):
        spelt = " " + " ".join(corpus.pieces[each] for each in ids)
        return spelt.replace(" ##", "").strip()

    assert rows(dataset) == [
        {"a": text(ids[1:middle]), "b": text(ids[middle + 1 :]), "is_random_next": bool(label)}
        for ids, middle, _, label in records(dataset)
    ]


def test_a_row_is_a_document_and_spelt_special_tokens_stay_text(tmp_path):
    texts = ["a [SEP]\n\nb [MASK]", "", "c", "d\r\ne"]
    (tmp_path / "rows.jsonl").write_text("".join(json.dumps({"body": t}) + "\n" for t in texts))
    dataset = build(tmp_path, "bert", tmp_path / "rows.jsonl", tokenizer="whitespace", text="body")
    true = {(row["a"], row["b"]) for row in rows(dataset) if not row["is_random_next"]}
    assert {("a [SEP]", "b [MASK]"), ("d", "e")} <= true and len([*records(dataset)]) >= 20
    assert dataset.manifest.counts.rows_dropped == {"empty": 1, "lone token": 1}


def test_a_tokenizer_with_no_mask_token_is_refused(tmp_path):
    corpus = Corpus(tmp_path, prose(2, 2))
    (tmp_path / "vocab.txt").write_text("\n".join(p for p in corpus.pieces if p != "[MASK]"))
    with pytest.raises(UsageError, match=r"no mask token: bert needs \[MASK\]"):
        corpus.build()


def test_a_corpus_of_one_document_is_refused(tmp_path):
    with pytest.raises(DataError, match=r"(?s)only one document.*blank line"):
        Corpus(tmp_path, prose(1, 50)).build(output=tmp_path / "out")
    assert not (tmp_path / "out" / "manifest.json").exists()


def test_a_night_of_one_document_is_added_with_a_notice(tmp_path):
    (tmp_path / "in").mkdir()
    for day, text in enumerate(["One. Two.\nThree.\n\nFour.\nFive.", "Six.\nSeven."]):
        (tmp_path / "in" / f"{day}.txt").write_text(text)
        options = {"tokenizer": "google-bert/bert-base-uncased", "output": tmp_path / "out"}
        dataset = build(tmp_path, "bert", tmp_path / "in", **options)
    assert (
        dataset.manifest.builds[1].counts.rows_written == 1 and dataset.manifest.builds[1].notices
    )


def test_a_document_alone_in_its_block_gets_a_notice(tmp_path):
    dataset = Corpus(tmp_path, prose(2, 50)).build(block_size=100, length=256)
    [same] = dataset.manifest.builds[0].notices
    assert f"In {features(dataset)['next_sentence_labels'].sum()} records" in same


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"masked_lm_positions": [6]}, "outside its record"),
        ({"input_mask": [1] * 5}, "differ in length"),
        ({"input_ids": [CLS, MASK, SEP, 8, 9, 0]}, "is not [CLS] A [SEP] B [SEP]"),
    ],
)
def test_other_peoples_records_that_break_the_layout_are_refused(tmp_path, change, message):
    record = {
        "input_ids": [CLS, MASK, SEP, 8, SEP, 0],
        "input_mask": [1, 1, 1, 1, 1, 0],
        "segment_ids": [0, 0, 0, 1, 1, 0],
        "masked_lm_positions": [1],
        "masked_lm_ids": [7],
        "masked_lm_weights": [1.0],
        "next_sentence_labels": [1],
    }
    sound = main("decode", write_foreign(tmp_path / "sound", record))
    assert json.loads(sound.stdout) == {"a": [7], "b": [8], "is_random_next": True}
    broken = main("decode", write_foreign(tmp_path / "broken", record | change))
    assert broken.returncode == 1 and message in broken.stderr


def test_a_real_book_has_the_rates_and_the_features_of_berts_own_file(tmp_path, real):
    theirs = real / "tfrecords/bert_pretrain"
    dataset = build(tmp_path, "bert", real / "english/alice.txt", tokenizer=theirs / "vocab.txt")
    assert check_rates(dataset).keys() == parse([theirs / "tf_examples.tfrecord"]).keys()


def test_berts_own_file_decodes_to_sentences(real):
    folder = real / "tfrecords/bert_pretrain"
    done = main("decode", folder / "tf_examples.tfrecord", "--tokenizer", folder / "vocab.txt")
    pairs = [*map(json.loads, done.stdout.splitlines())]
    assert len(pairs) == 60 and "bert" in done.stderr
    assert pairs[0]["a"].startswith("for more than a mile up the great main street, crossed in")
    assert not any(mark in done.stdout for mark in ("##", *SPECIAL[2:]))
