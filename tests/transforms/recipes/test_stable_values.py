"""A label's id depends on no accident of the input, and no number moves by a whole unit."""

import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import corpusmill
from corpusmill.schemas.errors import DataError, UsageError
from tests import jobs
from tests.dataset.ledgers import ran, write
from tests.pipelines.samples import STORY


def labelled(path, *labels):
    return write(path, [{"text": f"Row {n}", "label": label} for n, label in enumerate(labels)])


def classify(tmp_path, inputs, **options):
    return jobs.build(tmp_path, "classify", inputs, **{"tokenizer": "whitespace"} | options)


def ids(dataset, split="train"):
    return [int(record["label"]) for record in corpusmill.records(dataset.folder, split)]


@pytest.mark.parametrize("nights", [1, 2])
@pytest.mark.parametrize("labels", [(0, 1), ("neg", "pos")])
def test_minus_one_in_a_test_set_is_no_label(tmp_path, labels, nights):
    train, test = labelled(tmp_path / "train.jsonl", *labels), labelled(tmp_path / "test.jsonl", -1)
    for inputs in [[train], [train, test]][-nights:]:
        dataset = classify(tmp_path, inputs, output=tmp_path / "out")
    assert (ids(dataset), ids(dataset, "test")) == ([0, 1], [-1])


def test_minus_one_is_a_class_where_train_has_it(tmp_path):
    inputs = [labelled(tmp_path / "train.jsonl", -1, 1), labelled(tmp_path / "test.jsonl", -1)]
    assert ids(classify(tmp_path, inputs), "test") == [0]


def test_spellings_of_one_label_are_one_class(tmp_path):
    assert ids(classify(tmp_path, labelled(tmp_path / "a.jsonl", 1, 0, 1.0, "0.0", " 1"))) == [
        1,
        0,
        1,
        0,
        1,
    ]
    assert ids(classify(tmp_path, labelled(tmp_path / "a.jsonl", "pos", "neg", "pos "))) == [
        1,
        0,
        1,
    ]


def test_labels_that_differ_in_case_are_refused_and_both_ways_on_work(tmp_path):
    path = labelled(tmp_path / "a.jsonl", "neg", "pos", "Neg")
    with pytest.raises(DataError, match=r"(?s)'Neg' and 'neg'.*lower\(label\).*--labels"):
        classify(tmp_path, path)
    assert ids(classify(tmp_path, path, set="label=lower(label)")) == [0, 1, 0]
    names = write(tmp_path / "names.txt", ["pos", "neg", "Neg"])
    assert ids(classify(tmp_path, path, labels=names)) == [1, 0, 2]


def test_a_borrowed_vocabulary_needs_its_datasets_options_and_labels(tmp_path):
    first = classify(tmp_path, labelled(tmp_path / "a.jsonl", "a", "b", "c"), lowercase=True)
    later, options = (
        labelled(tmp_path / "b.jsonl", "c", "b"),
        {"vocab": f"{first.folder}/assets/vocab.txt"},
    )
    with pytest.raises(UsageError, match=r"(?s)Give --lowercase.*--labels"):
        classify(tmp_path, later, **options)
    with pytest.raises(UsageError, match="Add --labels") as refused:
        classify(tmp_path, later, lowercase=True, **options)
    labels = refused.value.fix.removeprefix("Add --labels ").removesuffix(".")
    assert ids(classify(tmp_path, later, lowercase=True, labels=labels, **options)) == [2, 1]
    assert ids(classify(tmp_path, tmp_path / "a.jsonl", lowercase=True, **options)) == [0, 1, 2]


@pytest.mark.parametrize("suffix", ["parquet", "jsonl", "csv"])
def test_large_floats_become_integers_or_are_refused(tmp_path, suffix):
    rows = [
        {"id": 123456789.0, "time": 1700000001.5, "small": 2.0},
        {"id": 123456790.0, "time": 1700000060.0, "small": 3.0},
    ]
    path = write(tmp_path / f"a.{suffix}", rows)
    if suffix == "parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    elif suffix == "csv":
        write(path, ["id,time,small", *(",".join(map(str, row.values())) for row in rows)])
    with pytest.raises(
        DataError, match=r"(?s)'time' holds 1700000001\.5.*time:raw-float64.*time:float"
    ):
        jobs.build(tmp_path, "table", path)
    dataset = jobs.build(tmp_path, "table", path, column="time:raw-float64")
    assert jobs.rows(dataset) == rows
    assert [dataset.manifest.schema.find(name).kind for name in ("id", "small")] == [
        "int64",
        "float",
    ]
    assert jobs.rows(jobs.build(tmp_path, "table", path, column="time:float"))[0]["time"] == 1.7e9


def test_a_feature_of_one_value_is_that_value_and_utf8_is_text(tmp_path, real):
    folder = real / "tfrecords" / "tfds_squad"
    dataset = jobs.build(
        tmp_path, "table", [], split=f"train={folder}", where="length(context) < 700"
    )
    assert dataset.manifest.counts.rows_written == 3
    ran("decode", folder, "-o", tmp_path / "x.parquet")
    assert isinstance(pq.read_table(tmp_path / "x.parquet")["context"][0].as_py(), str)


@pytest.mark.parametrize(
    ("where", "kept"),
    [("length(name) = 3", 1), ("n > 1", 2), ("list_contains(ids, 5)", 2), ("n[1] = 1", 1)],
)
def test_an_expression_takes_a_records_features_as_values_or_as_lists(tmp_path, where, kept):
    rows = [{"name": "x" * n, "n": n, "ids": [5, 6, 7][n % 2 * n // 3 : n]} for n in (1, 2, 3)]
    shard = jobs.build(tmp_path, "table", write(tmp_path / "a.jsonl", rows))
    path = shutil.copy(shard.path(shard.shards()[0]), tmp_path / "a.tfrecord")
    assert jobs.build(tmp_path, "table", path, where=where).manifest.counts.rows_written == kept


def test_given_and_computed_ids_are_not_mixed(tmp_path):
    pair = {"token": ["A", "likes", "B"], "subj_type": "P", "obj_type": "P", "relation": "likes"}
    pair |= {"subj_start": 0, "subj_end": 0, "obj_start": 2, "obj_end": 2}
    path = write(tmp_path / "a.jsonl", [pair | {"chunk_tags": ["B-NP", "B-VP", "B-NP"]}, pair])
    with pytest.raises(DataError, match="only 1 of 2 pairs come with chunk tags"):
        jobs.build(tmp_path, "relations", path, tokenizer="whitespace")


@pytest.mark.parametrize("line", ["1 1:nan", "1 1:inf", "nan 1:1"])
def test_a_value_that_is_not_finite_is_a_bad_row(tmp_path, line):
    with pytest.raises(DataError, match="line 2"):
        jobs.build(tmp_path, "sparse", write(tmp_path / "a.libsvm", ["0 1:1", line]))


def test_bert_masks_at_its_rate_at_any_length(tmp_path):
    (path := tmp_path / "a.txt").write_text(STORY.read_text().replace("\n\n", "\n") * 2)
    path.write_text("\n\n".join([path.read_text()] * 2))
    options = {"tokenizer": "whitespace", "length": 512, "passes": 1, "short_rate": 0}
    records = list(corpusmill.records(jobs.build(tmp_path, "bert", path, **options).folder))
    masked, real = (
        sum(each[name].sum() for each in records) for name in ("masked_lm_weights", "input_mask")
    )
    assert masked / real == pytest.approx(0.15, abs=0.005)
