"""How labels get their ids, with and without a file, and what is said of them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import corpusmill
from corpusmill.schemas import limits
from corpusmill.schemas.errors import DataError
from corpusmill.transforms.recipes.labels.files import LabelFiles
from corpusmill.transforms.recipes.labels.numbering import Labels
from tests.jobs import build, main, rows
from tests.transforms.recipes.labelled import asset, jsonl, notices, rejects
from tests.transforms.recipes.test_classify import classify, stored


def labelled(tmp_path, labels, file=None, **options):
    if file is not None:
        options["labels"] = tmp_path / "names"
        options["labels"].write_bytes(file if isinstance(file, bytes) else file.encode())
    path = jsonl(tmp_path / "a.jsonl", [{"text": "mill", "label": each} for each in labels])
    return classify(tmp_path, path, **options)


def decoded(dataset):
    return [row["label"] for row in rows(dataset)]


def names_in(data):
    return LabelFiles(["file"], "label").names("label", {"label.given.txt": data})


@pytest.mark.parametrize("labels", [[10, 2, 0], [2**63 - 1, 1234567890123456789]])
def test_integers_keep_their_values(tmp_path, labels):
    dataset = labelled(tmp_path, labels)
    assert stored(dataset, "label") == decoded(dataset) == labels


@pytest.mark.parametrize("odd", ["007", "-1", "+7", "８", str(2**63), "9" * 40])
def test_codes_and_long_ids_stay_as_they_are(tmp_path, odd):
    labels = ["7", odd, "10"]
    dataset = labelled(tmp_path, labels)
    assert decoded(dataset) == labels
    assert asset(dataset, "label.labels.txt") == sorted(labels)
    assert f"not plain integers from 0 up ({odd!r})" in notices(dataset)


@pytest.mark.parametrize(
    ("labels", "is_sorted"),
    [("aaabbb", True), ("a" * 50 + "b" * 50 + "a", True), ("abab", False), ("abc", False)],
    ids=["sorted", "nearly", "mixed", "one each"],
)
def test_sorted_input_gets_a_notice_unless_it_is_shuffled(tmp_path, labels, is_sorted):
    assert ("--shuffle" in notices(labelled(tmp_path, labels, part_size=100))) == is_sorted
    assert notices(labelled(tmp_path, labels, shuffle=True)) == ""


def test_one_class_gets_a_notice(tmp_path):
    assert notices(labelled(tmp_path, "aaa")) == "'label' has the one value 'a' in every row."


def test_too_many_labels_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "LABELS", 3)
    assert decoded(labelled(tmp_path, "abc")) == list("abc")
    with pytest.raises(DataError, match="more than 3 distinct values"):
        labelled(tmp_path, "abcd")
    with pytest.raises(DataError, match="from 0 to 2"):
        labelled(tmp_path, "a", "a\nb\nc\nd\n")


@pytest.mark.parametrize(
    ("labels", "file", "ids", "names"),
    [
        (["a", "z"], "z\nm\na\n", [2, 0], ["a", "z"]),
        ([2, 0], "z\nm\na\n", [2, 0], ["a", "z"]),
        ([1, 2], "1,World\n2,Sports\n", [1, 2], ["World", "Sports"]),
        ([1, 2], "3\n2\n1\n", [2, 1], ["1", "2"]),
        ([0, 1, 2], "car\n1\nbus\n", [0, 1, 2], ["car", "1", "bus"]),
    ],
)
def test_a_file_gives_the_order_or_the_names(tmp_path, labels, file, ids, names):
    dataset = labelled(tmp_path, labels, file)
    assert (stored(dataset, "label"), decoded(dataset)) == (ids, names)


@pytest.mark.parametrize(
    ("labels", "message"),
    [(["sport", "sports"], "no label 'sports'\nDid you mean sport"), ([1, 2], "count from 1")],
)
def test_a_label_that_the_file_lacks_is_a_bad_row(tmp_path, labels, message):
    with pytest.raises(DataError, match=f"(?s)line 2: .*{message}"):
        labelled(tmp_path, labels, "news\nsport\n")


def test_a_stray_integer_among_names_is_not_taken_for_an_id(tmp_path):
    dataset = labelled(tmp_path, ["b", 0, "a"], "a\nb\n", on_error="skip")
    assert decoded(dataset) == ["b", "a"]
    assert [each["line"] for each in rejects(dataset)] == [2]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("财经\r\nreal estate", "utf-8-sig"),
        ("财经\r\nreal estate\r\n", "utf-16"),
        ("财经\rreal estate\r", "utf-8"),
        ("财经\nreal estate\n", "gbk"),
    ],
)
def test_a_file_in_any_encoding_and_with_any_line_ends(tmp_path, text, encoding):
    options = {"encoding": "gbk"} if encoding == "gbk" else {}
    dataset = labelled(tmp_path, [1, 0], text.encode(encoding), **options)
    assert decoded(dataset) == ["real estate", "财经"]


@pytest.mark.parametrize(
    "text",
    [
        "\n news \n\n\treal estate\n\n",
        'Label\n"news"\n"real estate"\n',
        "sep=;\nnews;\nreal estate;\n;\n",
        "1\treal estate\n0\tnews\n",
        "id;name\n0;news\n1;real estate\n",
        'name,id\nnews,0\n"real estate",1\n',
        "0 news\n1 real estate\n",
        "0: news\n1: real estate\n",
        "news 0\nreal estate 1\n",
        '[\n "news",\n "real estate"\n]',
        '{"real estate": 1, "news": 0}',
        '{"1": "real estate", "0": "news"}',
    ],
)
def test_a_file_in_any_form(text):
    assert names_in(text.encode()) == ["news", "real estate"]


@pytest.mark.parametrize(
    "names",
    [
        ["1 star", "2 stars"],
        ["class 0", "class 1"],
        ["[none]", "a, b"],
        ["0-5", "6-9"],
        ["1,5", "2,5"],
    ],
)
def test_names_that_only_look_like_another_form(names):
    assert names_in("\n".join(names).encode()) == names


@pytest.mark.parametrize(
    "text", ["\n", "a\nb\na\n", "0,a\n0,b\n", '["a", ["b"]]', '{"a": -1}', '["a"']
)
def test_a_bad_file_is_refused(text):
    with pytest.raises(DataError, match="file: the label file cannot be used"):
        names_in(text.encode())


@given(
    st.lists(
        st.text('ab01 ,;"\\\n[', min_size=1, max_size=4) | st.just("label"), min_size=1, unique=True
    )
)
def test_our_own_list_serves_as_a_file(names):
    assert names_in(Labels.named(names).as_file()) == names


@pytest.mark.parametrize(
    ("train", "none", "decoded"),
    [([0, 1, 2], -1, -1), (["good", "poor", "so-so"], "?", "?"), (["a", "b", "c"], -1, "-1")],
)
def test_a_value_that_means_no_label_moves_no_id(tmp_path, train, none, decoded):
    known = jsonl(tmp_path / "train.jsonl", [{"text": "t", "label": label} for label in train])
    unknown = jsonl(tmp_path / "test.jsonl", [{"text": "u", "label": none}])
    options = {"tokenizer": "bytes", "split": f"test={unknown}"}
    advice = notices(build(tmp_path, "classify", known, **options)).replace("'", "")
    assert (f"--unlabelled {none} " in advice) == (none != -1)  # -1 needs no flag
    dataset = build(tmp_path, "classify", known, unlabelled=none, **options)
    found = [corpusmill.records(dataset.folder, split) for split in ("train", "test")]
    assert [[int(record["label"]) for record in each] for each in found] == [[0, 1, 2], [-1]]
    assert rows(dataset, "test") == [{"text": "u", "label": decoded}] and not notices(dataset)
    assert asset(dataset, "label.labels.txt") == list(map(str, train))
    assert dataset.manifest.counts.notes["rows with no label"] == 1
    assert main("verify", dataset.folder, "--round-trip").returncode == 0


def test_no_label_beside_a_label_file_and_as_an_empty_cell(tmp_path):
    (tmp_path / "names.txt").write_text("poor\ngood\n")
    options = {"tokenizer": "bytes", "labels": tmp_path / "names.txt"}
    path = jsonl(tmp_path / "a.jsonl", [{"text": "t", "label": label} for label in (1, -1)])
    with pytest.raises(DataError, match="--unlabelled -1"):
        build(tmp_path, "classify", path, **options)
    dataset = build(tmp_path, "classify", path, unlabelled=-1, **options)
    assert [row["label"] for row in rows(dataset)] == ["good", "-1"]
    path = jsonl(tmp_path / "b.jsonl", [{"text": "t", "label": label} for label in (1, None)])
    dataset = build(tmp_path, "classify", path, unlabelled="", **options)
    assert [row["label"] for row in rows(dataset)] == ["good", ""]
