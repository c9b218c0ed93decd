"""The public PTransforms, in a pipeline that is not ours."""

import runpy

import pytest

import corpusmill
from corpusmill import transforms
from corpusmill.dataset.record_files import RecordSource
from tests.conftest import ROOT
from tests.jobs import build
from tests.pipelines.samples import STORY


def test_the_example_filters_rows_and_ends_in_the_stock_writer(tmp_path):
    runpy.run_path(str(ROOT / "examples" / "own_pipeline.py"))["run"](str(tmp_path))
    eos = 257
    ids = [n for record in corpusmill.records(tmp_path) for n in record["text"].tolist()]
    text = bytes(0 if n == eos else n for n in ids).decode()
    wanted = [each.strip() for each in STORY.read_text().split("\n\n") if "sparrows" in each]
    assert sorted(filter(None, text.split("\0"))) == sorted(wanted) and len(ids) % 64 == 0


def test_labels_and_a_vocabulary_are_settled_over_all_rows(tmp_path):
    import apache_beam as beam

    options = {"tokenizer": "whitespace", "label": "kind", "proto": "example"}
    with pytest.raises(corpusmill.CorpusmillError, match="vocabulary would be lost"):
        transforms.Layout("classify", **options)
    layout = transforms.Layout("classify", assets=tmp_path / "assets", **options)
    pipeline = beam.Pipeline("FnApiRunner")
    _ = (
        pipeline
        | beam.Create([{"text": "oats rye rye", "kind": "grain"}, {"text": "rye", "kind": "bread"}])
        | transforms.TokenizeRows(layout)
        | transforms.ShapeRecords(layout)
        | transforms.EncodeRecords()
        | beam.io.WriteToTFRecord(f"{tmp_path}/out/train", file_name_suffix=".tfrecord")
    )
    counters = pipeline.run().metrics().query()["counters"]
    found = [(r["text"].tolist(), r["kind"].item()) for r in corpusmill.records(tmp_path / "out")]
    assert sorted(found) == [([2], 0), ([3, 2, 2], 1)]
    assert (tmp_path / "assets" / "vocab.txt").read_text().split()[2:] == ["rye", "oats"]
    assert {each.key.metric.name: each.result for each in counters}["rows_written"] == 2


@pytest.mark.parametrize(
    ("recipe", "name", "options"),
    [("sparse", "clicks.libsvm", {}), ("table", "orders.jsonl", {"keep": "items"})],
)
def test_records_equal_those_of_a_build(tmp_path, recipe, name, options):
    import apache_beam as beam
    from apache_beam.testing.util import assert_that, equal_to

    path = ROOT / "examples" / "data" / name
    built = RecordSource.open(build(tmp_path, recipe, path, **options).folder)
    wanted = [each for batch in built.read() for each in batch.payloads.to_pylist()]
    layout = transforms.Layout(recipe, **options)
    with beam.Pipeline("FnApiRunner") as pipeline:
        rows = pipeline | transforms.ReadRows(path) | transforms.TokenizeRows(layout)
        records = rows | transforms.ShapeRecords(layout) | transforms.EncodeRecords()
        assert_that(records, equal_to(wanted))


def test_the_public_names_are_these():
    """A program written against a release keeps working, so each name here is for good."""
    assert corpusmill.__all__ == [
        "CorpusmillError",
        "Job",
        "Manifest",
        "build",
        "load",
        "records",
        "stream",
    ]
    assert transforms.__all__ == [
        "EncodeRecords",
        "Layout",
        "ReadDataset",
        "ReadRows",
        "ShapeRecords",
        "TokenizeRows",
        "WriteDataset",
    ]
    assert all(getattr(m, name) for m in (corpusmill, transforms) for name in m.__all__)


def test_a_bad_row_is_not_answered_with_a_flag_that_the_transforms_lack(tmp_path):
    import apache_beam as beam

    (tmp_path / "a.jsonl").write_text('{"text": "rye"}\n{"text": \n')
    tokenize = transforms.TokenizeRows(transforms.Layout("lm", tokenizer="bytes"))
    for steps in transforms.ReadRows(tmp_path / "a.jsonl"), beam.Create([{"text": [1]}]) | tokenize:
        pipeline = beam.Pipeline("FnApiRunner")
        _ = pipeline | steps
        with pytest.raises(Exception, match=r"JSON is broken|holds a list") as failed:
            pipeline.run()
        assert "--on-error" not in str(failed.value)
