"""ReadDataset, in a pipeline of the user's own."""

import apache_beam as beam
import pytest
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.testing.util import assert_that, equal_to

from corpusmill.schemas.errors import UsageError
from corpusmill.transforms import ReadDataset
from tests.dataset.decoding.files import DOCUMENTS, jsonl, lm


def test_each_split_gives_its_rows(tmp_path):
    test = jsonl(tmp_path / "test.jsonl", [{"text": "held out"}])
    folder = lm(tmp_path, shards=3, split=f"test={test}").folder
    with beam.Pipeline(FnApiRunner()) as pipeline:
        train = pipeline | "Train" >> ReadDataset(folder)
        assert_that(train, equal_to([{"text": each} for each in DOCUMENTS]), "train")
        held = pipeline | "Test" >> ReadDataset(folder, split="test")
        assert_that(held, equal_to([{"text": "held out"}]), "test")


def test_the_ledger_mends_shuffled_windows(tmp_path):
    with beam.Pipeline(FnApiRunner()) as pipeline:
        rows = pipeline | ReadDataset(lm(tmp_path, shuffle=True).folder)
        assert_that(rows, equal_to([{"text": each} for each in DOCUMENTS]))


def test_pieces_are_said_to_be_pieces_and_plain_files_are_refused(tmp_path):
    folder = lm(tmp_path, shuffle=True, no_ledger=True).folder
    with pytest.warns(UserWarning, match="not whole texts"):
        ReadDataset(folder)
    with pytest.raises(UsageError, match="not a dataset"):
        ReadDataset(f"{folder}/*.tfrecord")
