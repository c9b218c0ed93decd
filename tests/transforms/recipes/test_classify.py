import json
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

import corpusmill
from corpusmill.schemas.errors import DataError, UsageError
from tests.jobs import build, main, rows, shard_bytes
from tests.transforms.recipes.labelled import asset, jsonl, notices, rejects

NEWS = (
    "text,topic,tone\nthe mill turns,work,glad\nthe river is low,weather,sad\nrain,weather,glad\n"
)


def classify(tmp_path, inputs, **options):
    return build(tmp_path, "classify", inputs, **{"tokenizer": "whitespace", **options})


def stored(dataset, name, split="train"):
    return [record[name].tolist() for record in corpusmill.records(dataset.folder, split)]


@pytest.fixture
def news(tmp_path):
    (tmp_path / "news.csv").write_text(NEWS)
    return tmp_path / "news.csv"


@pytest.fixture
def reviews(tmp_path):
    for name, text in {"good/1.txt": "fine, fine\nflour", "poor/old/2.txt": "damp"}.items():
        (tmp_path / "reviews" / name).parent.mkdir(parents=True)
        (tmp_path / "reviews" / name).write_text(text)
    return tmp_path / "reviews"


@pytest.mark.parametrize("proto", ["sequence", "example"])
def test_several_labels_are_numbered_and_come_back(tmp_path, news, proto):
    dataset = classify(tmp_path, news, label=["topic", "mood=tone"], proto=proto)
    assert dataset.manifest.record_schema.proto == proto
    assert stored(dataset, "text") == [[2, 3, 4], [2, 5, 6, 7], [8]]
    assert (stored(dataset, "topic"), stored(dataset, "mood")) == ([1, 0, 0], [0, 1, 0])
    assert asset(dataset, "topic.labels.txt") == ["weather", "work"]
    assert rows(dataset)[0] == {"text": "the mill turns", "topic": "work", "mood": "glad"}
    assert notices(dataset) == ""


def test_columns_by_number(tmp_path):
    (tmp_path / "a.txt").write_text("a b\t1\tx\nb\t0\ty\n")
    assert rows(classify(tmp_path, tmp_path / "a.txt", text=1, label=2))[1] == {
        "text": "b",
        "label": 0,
    }
    both = classify(tmp_path, tmp_path / "a.txt", text=1, label=[2, 3])
    assert rows(both)[0] == {"text": "a b", "label_2": 1, "label_3": "x"}


def test_only_train_feeds_the_vocabulary_and_every_split_the_labels(tmp_path):
    train = jsonl(tmp_path / "a", [{"text": "mill mill wheel", "label": "b"}])
    test = jsonl(tmp_path / "b", [{"text": "wheel sack sack sack", "label": "a"}])
    dataset = classify(tmp_path, train, split={"test": test})
    assert asset(dataset, "vocab.txt") == ["<pad>", "<unk>", "mill", "wheel"]
    assert stored(dataset, "text", "test") == [[3, 1, 1, 1]]
    assert stored(dataset, "label") == [1]
    assert dataset.manifest.counts.notes == {"unknown tokens": 3}
    assert "no training row: 'a'" in notices(dataset)


def test_words_beyond_the_vocabulary_size_are_unknown_and_counted(tmp_path):
    path = jsonl(tmp_path / "a", [{"text": "a b c d e f g h i j", "label": 0}])
    dataset = classify(tmp_path, path, vocab_size=5)
    assert stored(dataset, "text") == [[2, 3, 4, 1, 1, 1, 1, 1, 1, 1]]
    assert dataset.manifest.counts.notes["unknown tokens"] == 7


def test_truncated_and_emptied_rows_are_counted(tmp_path, news):
    (tmp_path / "stop").write_text("rain\n")
    dataset = classify(tmp_path, news, label="topic", length=3, stop_words=tmp_path / "stop")
    assert [row["text"] for row in rows(dataset)] == ["the mill turns", "the river is"]
    counts = dataset.manifest.counts
    assert (counts.rows_dropped, counts.tokens_dropped) == ({"empty": 1}, {"truncated": 1})
    assert counts.notes["truncated rows"] == 1


def test_a_subword_tokenizer_gives_the_text_back_exactly(tmp_path):
    given_rows = [{"text": " Mühle\n磨坊 ", "label": "a"}, {"text": "<eos>", "label": "b"}]
    assert (
        rows(classify(tmp_path, jsonl(tmp_path / "a", given_rows), tokenizer="bytes")) == given_rows
    )


def test_a_folder_for_each_label(tmp_path, reviews):
    expected = [{"text": "fine, fine flour", "label": "good"}, {"text": "damp", "label": "poor"}]
    assert rows(classify(tmp_path, reviews)) == expected
    assert len(rows(classify(tmp_path, reviews, document="line"))) == 3
    with zipfile.ZipFile(tmp_path / "reviews.zip", "w") as archive:
        archive.writestr("good/1.txt", "fine, fine flour")
        archive.writestr("poor/2.txt", "damp")
    assert rows(classify(tmp_path, tmp_path / "reviews.zip")) == expected


def test_a_file_beside_the_folders_has_no_label(tmp_path, reviews):
    (reviews / "about.txt").write_text("Reviews of flour")
    with pytest.raises(DataError, match=r"about.txt, line 1: .* in no subfolder"):
        classify(tmp_path, reviews)


def test_a_label_column_goes_before_the_folder_and_the_two_never_mix(tmp_path):
    jsonl(tmp_path / "in/monday/a.jsonl", [{"text": "a", "label": "x"}])
    assert rows(classify(tmp_path, tmp_path / "in")) == [{"text": "a", "label": "x"}]
    both = classify(tmp_path, tmp_path / "in", label=["label", "day=@folder"])
    assert rows(both) == [{"text": "a", "label": "x", "day": "monday"}]
    jsonl(tmp_path / "in/monday/a.jsonl", [{"text": "a", "label": "x"}, {"text": "b"}])
    with pytest.raises(DataError, match="others have only their folder's name"):
        classify(tmp_path, tmp_path / "in")


def test_a_missing_column_names_those_that_exist(tmp_path, news):
    with pytest.raises(DataError, match="no column 'label'; the columns are 'text', 'topic'"):
        classify(tmp_path, news)


@pytest.mark.parametrize(
    ("label", "message"),
    [("", "empty"), (" ", "empty"), (None, "empty"), ({"a": 1}, "a record"), ("x" * 1001, "1,000")],
    ids=["empty", "space", "null", "record", "long"],
)
def test_a_bad_label_names_its_line_or_is_set_aside(tmp_path, label, message):
    path = jsonl(tmp_path / "a.jsonl", [{"text": "a", "label": 1}, {"text": "b", "label": label}])
    with pytest.raises(DataError, match=f"a.jsonl, line 2: .*{message}"):
        classify(tmp_path, path)
    dataset = classify(tmp_path, path, on_error="skip")
    assert rows(dataset) == [{"text": "a", "label": 1}]
    assert [each["line"] for each in rejects(dataset)] == [2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tokenizer": None}, "--tokenizer is needed"),
        ({"label": "text=topic"}, "name is taken"),
        ({"label": ["topic", "topic=tone"]}, "name is taken"),
        ({"label": "a="}, "NAME=COLUMN"),
        ({"label": ["topic", "tone"], "labels": "names.txt"}, "which label"),
        ({"label": "topic", "labels": "topics=names.txt"}, "Did you mean topic"),
    ],
)
def test_wrong_calls(tmp_path, news, options, message):
    with pytest.raises(UsageError, match=message):
        classify(tmp_path, news, **options)


def test_a_label_name_cannot_lead_out_of_the_folder(tmp_path, news):
    dataset = classify(tmp_path, news, label="../../up=topic")
    assert asset(dataset, "%2E.%2F..%2Fup.labels.txt") == ["weather", "work"]
    assert rows(dataset)[0]["../../up"] == "work"


def test_an_addition_keeps_the_vocabulary_and_the_labels(tmp_path):
    folder, options = tmp_path / "in", {"output": tmp_path / "out", "label": ["name", "stars"]}
    jsonl(folder / "1", [{"text": "mill", "name": name, "stars": 1} for name in "db"])
    first = shard_bytes(classify(tmp_path, folder, **options))
    jsonl(folder / "2", [{"text": "sack mill", "name": "d", "stars": 3}])
    dataset = classify(tmp_path, folder, **options)
    assert first.items() < shard_bytes(dataset).items()
    assert rows(dataset)[2] == {"text": "<unk> mill", "name": "d", "stars": 3}
    assert asset(dataset, "stars.labels.txt") == ["0", "1", "2", "3"]
    jsonl(folder / "3", [{"text": "mill", "name": "a", "stars": 1}])
    with pytest.raises(DataError, match="3, line 1: the label 'a' is new"):
        classify(tmp_path, folder, **options)
    assert main("verify", dataset.folder).returncode == 0


def test_dedup_keeps_one_text_under_two_labels(tmp_path):
    path = jsonl(tmp_path / "a", [{"text": "a", "label": label} for label in "xyx"])
    assert [row["label"] for row in rows(classify(tmp_path, path, dedup=True))] == ["x", "y"]


@given(
    st.lists(st.tuples(st.text("ab 磨", max_size=9), st.sampled_from("012x")), max_size=20),
    st.integers(20, 200),
    st.integers(1, 30),
)
def test_the_same_bytes_for_any_part_size(tmp_path_factory, pairs, part_size, block_size):
    folder = tmp_path_factory.mktemp("classify")
    pairs = [("a", "0"), *pairs]
    path = jsonl(folder / "a.jsonl", [{"text": text, "label": label} for text, label in pairs])
    whole = classify(folder, path)
    parted = classify(folder, path, part_size=part_size, block_size=block_size)
    assert shard_bytes(parted) == shard_bytes(whole)
    assert parted.manifest.facts == whole.manifest.facts
    expected = [(" ".join(text.split()), label) for text, label in pairs if text.strip()]
    assert [(row["text"], str(row["label"])) for row in rows(parted)] == expected


def test_the_commands_read_it(tmp_path, news):
    folder = classify(tmp_path, news, label="topic").folder
    first = main("decode", folder).stdout.splitlines()[0]
    assert json.loads(first) == {"text": "the mill turns", "topic": "work"}
    assert "work" in main("head", folder, "-n", 1).stdout
    checked = main("verify", folder, "--round-trip")
    assert "Every row comes back" in checked.stdout + checked.stderr
