import json
import re
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from corpusmill.cli.commands import inspect as command
from corpusmill.dataset.inspecting.distributions import BINS, PERCENTILES, Lengths, Numbers
from corpusmill.schemas import limits
from corpusmill.schemas.counts import PADDING, UNKNOWN
from corpusmill.schemas.tfrecord import scanning
from tests.dataset.every_recipe import LAYOUTS, cases
from tests.dataset.inspecting.foreign import example, inspected, shown, squeezed, write
from tests.dataset.public_files import REAL
from tests.jobs import build, main


@pytest.fixture
def tiny_batches(monkeypatch):
    monkeypatch.setattr(scanning, "BATCH_BYTES", 64)
    monkeypatch.setattr(command, "_SAMPLE_BYTES", 64)


@given(st.lists(st.integers(0, 40) | st.integers(0, 10**6), min_size=1), st.integers(10, BINS))
def test_percentiles_are_numpys_and_bins_hold_what_they_span(values, most_bins):
    lengths = Lengths(Counter(values))
    expected = np.percentile(values, list(PERCENTILES.values()), method="inverted_cdf")
    assert list(lengths.percentiles().values()) == expected.tolist()
    assert_bins(lengths.bins(most_bins), values, most_bins)


@given(
    st.sampled_from(["int64", "uint64", "int8", "float32", "float64"]).flatmap(
        lambda dtype: st.tuples(st.just(dtype), st.lists(arrays.from_dtype(np.dtype(dtype))))
    ),
    st.integers(1, 4),
)
def test_a_histogram_of_numbers_holds_what_it_spans_for_any_batches(drawn, batches):
    values, numbers = np.array(drawn[1], drawn[0]), Numbers()
    for batch in np.array_split(values, batches):
        numbers.add(batch, binned=True)
    finite = values[np.isfinite(values)].tolist()
    assert (numbers.count, numbers.not_finite) == (len(finite), len(values) - len(finite))
    assert_bins(numbers.bins(), finite, BINS)


def assert_bins(bins, values, most):
    assert len(bins) <= most and sum(each.size for each in bins) == len(values)
    assert [each.size for each in bins] == [sum(a <= v < b for v in values) for a, b, _ in bins]


@pytest.mark.parametrize("name", cases())
def test_the_figures_agree_with_what_the_build_counted(layout, name, tmp_path):
    manifest, found = layout(name).manifest, inspected(layout(name).folder)
    assert found["records"] == found["records_read"] == manifest.counts.records
    assert (found["recipe"], found["bytes"]) == (
        manifest.recipe,
        sum(s.bytes for s in manifest.shards),
    )
    assert list(found["features"]) == [each.key for each in manifest.record_schema.features]
    tokens = [
        f["tokens"] for n, f in found["features"].items() if "tokens" in f and n != "masked_lm_ids"
    ]
    notes = manifest.counts.notes
    assert sum(each["padding"] for each in tokens) == notes.get(PADDING, 0)
    if name != "bert":  # whose passes repeat the text
        assert sum(each["unknown"] for each in tokens) == notes.get(UNKNOWN, 0)
    for feature in manifest.record_schema.features:
        facts = found["features"][feature.key]
        assert facts["items" if feature.raw else "length"]["max"] == feature.longest
    assert f"They make {manifest.counts.records} records." in shown("inspect", layout(name).folder)
    shown("inspect", layout(name).folder, "--html", tmp_path / "page.html")


def test_the_summary_of_a_labelled_dataset(tmp_path):
    (tmp_path / "a.csv").write_text("text,label\n磨 坊,农业\n磨 坊,农业\n水 轮 转,农业\n雨,天气\n")
    (tmp_path / "b.csv").write_text("text,label\n雨 雪,天气\n")
    options = {"tokenizer": "whitespace", "label": "label", "split": {"test": tmp_path / "b.csv"}}
    folder = build(tmp_path, "classify", tmp_path / "a.csv", dedup=True, **options).folder
    lines = [line.rstrip(" ▁▂▃▄▅▆▇█▏▎▍▌▋▊▉") for line in squeezed(shown("inspect", folder))]
    for line in (
        "records 4, SequenceExample",
        "text[] int64 100% 1 to 3 ids 1 to 7",
        "text[] tokens 1 2 3 3 3",
        "text[] 8 0% 12.5%",
        "label count train test",
        "农业 2 66.7% 0%",
        "天气 2 33.3% 100%",
        "read 5 10",
        "dropped: duplicate 1 2",
        "written 4 8",
    ):
        assert line in lines
    found = inspected(folder)
    assert {name: each["records"] for name, each in found["splits"].items()} == {
        "train": 3,
        "test": 1,
    }
    assert found["labels"]["label"]["splits"] == {
        "train": {"农业": 2, "天气": 1},
        "test": {"天气": 1},
    }
    assert "/train-0" in found["code"] and "/test-0" not in found["code"]
    assert inspected(folder, "--split", "test")["records"] == 1


def test_the_schema_covers_all_records(tmp_path, tiny_batches):
    rows = [{"n": [n], "both": [1], "x": [0.5] * 2} for n in range(50)]
    last = {
        "n": [50, 51],
        "both": ["a"],
        "x": [float("nan")] * 2,
        "never": None,
        "input_ids": [65, 256],
    }
    found = inspected(write(tmp_path / "a", [*rows, last, b"not an Example"]))
    features = found["features"]
    assert (found["records"], found["other_payloads"]) == (52, 1)
    assert features["n"]["length"]["max"] == 2
    assert features["n"]["values"] == {"min": 0, "max": 51, "mean": 25.5}
    assert (features["both"]["kind"], features["both"]["kinds"]) == (
        None,
        {"bytes": 1, "int64": 50},
    )
    assert (features["x"]["not_finite"], features["x"]["values"]["mean"]) == (2, 0.5)
    assert (features["never"]["present"], features["input_ids"]["present"]) == (0, 1)
    assert features["input_ids"]["tokens"]["ids"] == 2
    assert "both mixed 100% 1 bytes in 1, int64 in 50" in squeezed(shown("inspect", tmp_path / "a"))


VALUES = st.one_of(
    st.none(),
    st.lists(st.integers(0, 257), max_size=3),
    st.lists(st.integers(-(2**63), 2**63 - 1), max_size=2),
    st.lists(st.floats(width=32), max_size=2),
    st.lists(st.binary(max_size=3) | st.text(max_size=3), max_size=2),
)
NAMES = st.sampled_from(["input", "output", "input_ids", "input_mask", "label", "", "x"])
LISTS = st.none() | st.dictionaries(NAMES, st.lists(VALUES, max_size=2), max_size=2)


@given(st.lists(st.tuples(st.dictionaries(NAMES, VALUES, max_size=3), LISTS), max_size=4))
def test_any_records_are_counted_and_shown(tmp_path, rows):
    path = write(tmp_path / "a.tfrecord", [example(*row) for row in rows])
    found = inspected(path, "--html", tmp_path / "page.html")
    assert found["records"] == len(rows)
    for facts in found["features"].values():
        groups = [row[facts["feature_list"]] or {} for row in rows]
        assert facts["present"] == sum(each.get(facts["name"]) is not None for each in groups)
    assert f"records {len(rows)}" in " ".join(squeezed(shown("inspect", path)))
    assert ("\n" + shown("head", path, "-n", 9)).count("\nrecord ") == len(rows)
    for name in ("head", "inspect"):
        result = main(name, path, "--tokenizer", "bytes")
        assert not result.returncode or re.search("another tokenizer|usual name", result.stderr)


def test_a_recipe_is_judged_by_all_records(tmp_path, tiny_batches):
    rows = [{"input": [7, 1], "output": [1, 2]}] * 20
    assert inspected(write(tmp_path / "a", rows))["labels"]["control code"]["counts"] == {
        "id 7": 20
    }
    found = inspected(write(tmp_path / "b", [*rows, {"input": []}]))
    assert (found["recipe"], found["labels"]) == (None, {})


@pytest.mark.parametrize(
    ("rows", "options", "padding"),
    [
        ([{"ids": [5, 6, 0]}, {"ids": [0, 0, 0]}], [], 4),
        ([{"ids": [5, 6, 0]}, {"ids": [0, 5, 0]}], [], 0),
        ([{"ids": [5, 256, 256]}, {"ids": [257, 257, 257]}, {}], ["--tokenizer", "bytes"], 4),
        ([{"ids": [5, 0, 0]}], ["--tokenizer", "bytes"], 0),
        ([{"input_ids": [9, 9, 5], "attention_mask": [0, 0, 1]}], [], 2),
    ],
)
def test_what_counts_as_padding(tmp_path, tiny_batches, rows, options, padding):
    features = inspected(write(tmp_path / "a", rows), *options)["features"]
    assert features[next(iter(rows[0]))]["tokens"]["padding"] == padding


def test_labels_of_other_peoples_files(tmp_path):
    rows = [{"image/class/label": [n % 2], "label/shape": [1], "target": [n / 3]} for n in range(5)]
    labels = inspected(write(tmp_path / "a", rows))["labels"]
    assert labels == {"image/class/label": {"counts": {"0": 3, "1": 2}, "splits": {}}}


def test_tags_are_balanced_by_name_and_rows_that_were_never_tokenized_show_no_tokens(tmp_path):
    rows = [{"words": ["Ann", "Lee", "won"], "tags": ["B-PER", "I-PER", "O"]}] * 2
    rows += [{"words": ["so"], "tags": ["O"]}, {"words": ["no", "no"], "tags": ["O", "O"]}]
    (source := tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    folder = build(tmp_path, "tag", source, tokenizer="bytes", where="len(words) <> 2").folder
    assert inspected(folder)["labels"]["labels"]["counts"] == {"O": 3, "B-PER": 2, "I-PER": 2}
    lines = [line.rstrip(" ▁▂▃▄▅▆▇█▏▎▍▌▋▊▉") for line in squeezed(shown("inspect", folder))]
    assert "dropped: where 1" in lines


def test_too_many_labels_get_a_notice_and_no_balance(layout, monkeypatch):
    monkeypatch.setattr(limits, "BALANCED_LABELS", 1)
    result = main("inspect", layout("classify").folder)
    assert "topic has more than 1 values" in result.stderr and "water" not in result.stdout


def test_feature_lists(tmp_path):
    rows = [example({"a": [1]}, {"a": [[1, 2]] * n}) for n in (1, 3)]
    assert "a[] int64 100% 1 to 3 × 2 1 to 2, mean 1.5" in squeezed(
        shown("inspect", write(tmp_path / "a", rows))
    )


def test_a_sample_says_that_it_is_one(tmp_path, layout):
    path = write(tmp_path / "a", [{"n": [n]} for n in range(50)])
    found = inspected(path, "--sample", 10)
    assert (found["records"], found["records_read"]) == (None, 10)
    assert "records 10 or more, Example" in squeezed(shown("inspect", path, "--sample", 10))
    assert inspected(path, "--sample", 50) == inspected(path)
    found = inspected(layout("lm").folder, "--sample", 6)
    assert (found["records"], found["records_read"]) == (layout("lm").manifest.counts.records, 6)


def test_an_empty_file(tmp_path):
    path = write(tmp_path / "a.tfrecord", [])
    found = inspected(path, "--html", tmp_path / "page.html")
    assert (found["records"], found["features"], found["proto"]) == (0, {}, None)
    assert "records 0" in squeezed(shown("inspect", path))


@pytest.mark.parametrize("name", REAL)
def test_real_files(real, tmp_path, name):
    path = real / "tfrecords" / name
    found = inspected(path, "--html", tmp_path / "page.html")
    assert (found["records"], found["proto"]) == REAL[name]
    assert f"records {found['records']}," in " ".join(squeezed(shown("inspect", path)))
    assert shown("head", path, "-n", 99).count("\nrecord ") == found["records"] - 1


@pytest.mark.slow
def test_neither_command_imports_beam_tensorflow_or_pandas(layout, tmp_path):
    folders = [layout(name).folder for name in LAYOUTS]
    odd = write(
        tmp_path / "a", [{"a": [1], "b": None}, {"a": ["x"]}, example({}, {"c": [[2**40]]})]
    )
    code = f"""
import sys
from corpusmill.cli import main
for folder in sys.argv[1:]:
    for source in (folder, folder + "/train-*") if folder != {str(odd)!r} else [folder]:
        assert main(["head", source]) == main(["inspect", source]) == 0
        assert main(["inspect", source, "--json", "--html", {str(tmp_path / "page.html")!r}]) == 0
        assert not {{"apache_beam", "tensorflow", "pandas"}} & set(sys.modules), source
"""
    result = subprocess.run(
        [sys.executable, "-c", code, *folders, odd], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
