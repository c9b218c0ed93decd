"""classify, judged by TensorFlow, Keras and plain loops, and on real Chinese news."""

from collections import Counter

import pytest
import rjieba

import corpusmill
from corpusmill.schemas.errors import DataError
from tests.conftest import ROOT
from tests.jobs import build, rows, shard_bytes
from tests.transforms.recipes.labelled import asset, notices, payloads, tensorflow_rows

COLUMNS = {"tokenizer": "jieba", "text": 1, "label": 2}


def words(text):
    return [word for word in rjieba.cut(text) if word.strip()]


def titles(path):
    lines = (line.split("\t") for line in path.read_text("utf-8-sig").split("\n") if line)
    return [(words(title), int(label)) for title, label in lines]


@pytest.mark.parametrize("proto", ["sequence", "example"])
def test_tensorflow_reads_what_a_plain_loop_computes(tmp_path, proto):
    import tensorflow as tf

    path, labels = ROOT / "examples/data/news.csv", ["industry_label", "use_label"]
    table = [line.split(",") for line in path.read_text().splitlines()[1:]]
    counts = Counter(word for row in table for word in words(row[0]))
    ids = {word: number for number, (word, _) in enumerate(counts.most_common(48), 2)}
    expected = [
        {"text": [ids.get(word, 1) for word in words(row[0])]}
        | {name: sorted({r[n] for r in table}).index(row[n]) for n, name in enumerate(labels, 1)}
        for row in table
    ]
    options = {"text": "content with title", "label": labels, "vocab_size": 50, "proto": proto}
    dataset = build(tmp_path, "classify", path, tokenizer="jieba", **options)
    context = {name: tf.io.FixedLenFeature([], tf.int64) for name in labels}
    if proto == "example":
        found = tensorflow_rows(dataset, context | {"text": tf.io.VarLenFeature(tf.int64)})
    else:
        steps = {"text": tf.io.FixedLenSequenceFeature([], tf.int64)}
        found = tensorflow_rows(dataset, context, steps)
    assert found == expected


@pytest.mark.parametrize("name", ["thucnews_dev.txt", "thucnews_test.txt"])
def test_thucnews_decodes_to_what_went_in(tmp_path, real, name):
    path, classes = real / "chinese" / name, real / "chinese/thucnews_class.txt"
    dataset = build(tmp_path, "classify", path, labels=classes, **COLUMNS)
    names = classes.read_text().split()
    expected = [{"text": " ".join(text), "label": names[label]} for text, label in titles(path)]
    assert len(expected) == 10_000
    assert rows(dataset) == expected
    assert ("--shuffle" in notices(dataset)) == (name == "thucnews_test.txt")


@pytest.mark.parametrize(
    ("name", "encoding"), [("cn_stopwords.txt", "utf-8"), ("stopwords_gbk.txt", "gbk")]
)
def test_real_stop_words(tmp_path, real, name, encoding):
    stop_file, path = real / "chinese" / name, tmp_path / "titles.txt"
    lines = (real / "chinese/thucnews_dev.txt").read_text().split("\n")[:500]
    path.write_text("\n".join(lines), "utf-8-sig")  # the mark outranks --encoding
    options = {"stop_words": stop_file, **COLUMNS}
    if encoding == "gbk":
        with pytest.raises(DataError, match="--encoding"):
            build(tmp_path, "classify", path, **options)
    stop = set(stop_file.read_text(encoding).split())
    expected = [" ".join(word for word in text if word not in stop) for text, _ in titles(path)]
    dataset = build(tmp_path, "classify", path, encoding=encoding, **options)
    assert [row["text"] for row in rows(dataset)] == expected


@pytest.mark.slow
def test_sorted_thucnews_is_mixed_by_shuffle(tmp_path, real):
    def built(**options):
        path = real / "chinese/thucnews_test.txt"
        return build(tmp_path, "classify", path, shards=4, **COLUMNS, **options)

    plain, mixed, other = built(), built(shuffle=True), built(shuffle=True, seed=1)
    records = [[r for shard in payloads(each) for r in shard] for each in (plain, mixed, other)]
    assert sorted(records[0]) == sorted(records[1]) == sorted(records[2])
    assert records[1] != records[2]
    labels = [row["label"] for row in rows(mixed)]
    assert all(set(labels[at : at + 200]) == set(range(10)) for at in range(0, 10_000, 2500))
    assert shard_bytes(built(shuffle=True, part_size=50_000)) == shard_bytes(mixed)


@pytest.mark.slow
def test_keras_gives_thucnews_the_same_vocabulary_and_ids(tmp_path, real):
    from keras.src.legacy.preprocessing.text import Tokenizer

    path = real / "chinese/thucnews_dev.txt"
    texts = [text for text, _ in titles(path)]
    judge = Tokenizer(num_words=5000, oov_token="<unk>")
    judge.fit_on_texts(texts)
    dataset = build(tmp_path, "classify", path, vocab_size=5000, lowercase=True, **COLUMNS)
    assert asset(dataset, "vocab.txt")[1:] == list(judge.word_index)[:4999]
    found = [record["text"].tolist() for record in corpusmill.records(dataset.folder)]
    assert found == judge.texts_to_sequences(texts)
    (tmp_path / "keras.json").write_text(judge.to_json())
    same = build(tmp_path, "classify", path, vocab=tmp_path / "keras.json", **COLUMNS)
    assert shard_bytes(same) == shard_bytes(dataset)


@pytest.mark.slow
def test_a_classifier_learns_thucnews(tmp_path, real):
    import keras

    files = real / "chinese"
    split = {"test": files / "thucnews_test.txt"}
    dataset = build(tmp_path, "classify", files / "thucnews_dev.txt", split=split, **COLUMNS)

    def batches(split):
        found = corpusmill.load(dataset.folder, split, batch_size=256, shuffle=1280, pad_to=110)
        return found.map(lambda batch: (batch["text"], batch["label"]))

    keras.utils.set_random_seed(0)
    embedding = keras.layers.Embedding(len(asset(dataset, "vocab.txt")), 16, mask_zero=True)
    layers = [embedding, keras.layers.GlobalAveragePooling1D(), keras.layers.Dense(10, "softmax")]
    model = keras.Sequential(layers)
    model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy", metrics=["acc"])
    model.fit(batches("train"), epochs=4, shuffle=False, verbose=0)
    _, accuracy = model.evaluate(batches("test"), verbose=0)
    print(f"accuracy: {accuracy:.3f}")
    assert accuracy >= 0.7
