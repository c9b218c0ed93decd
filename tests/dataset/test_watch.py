"""A reader at work while the dataset is built again gets the old data, or is told."""

import io
import json
from pathlib import Path
from unittest import mock

import pytest

import corpusmill
from corpusmill.dataset import commit
from corpusmill.dataset.decoding.options import DecodeOptions
from corpusmill.dataset.pending import Pending
from corpusmill.dataset.record_files import RecordSource
from corpusmill.dataset.verify import check_source
from corpusmill.pipelines import decode
from corpusmill.runners.launch import Launch
from corpusmill.schemas.errors import DataError
from corpusmill.transforms import publish
from tests.dataset.decoding.files import jsonl
from tests.jobs import build

REBUILT = "the dataset was rebuilt"


@pytest.fixture
def make(tmp_path):
    def make(letter, count=6, shards=3, **options):
        (tmp_path / "in").mkdir(exist_ok=True)
        jsonl(tmp_path / "in" / f"{letter}.jsonl", [{"text": letter * 3}] * count)
        source = tmp_path / "in" / (f"{letter}.jsonl" if options.get("overwrite") else "")
        given = {"tokenizer": "bytes", "length": 4, "shards": shards, "output": tmp_path / "d[1]"}
        return build(tmp_path, "lm", source, **given, **options).folder

    return make


def decoding(folder):
    prepared = decode.prepare([folder], DecodeOptions())
    return lambda: decode.decode_to_stream(prepared, io.BytesIO()).records


def by_number(folder):
    records = corpusmill.records(folder)
    records[0]
    return lambda: len(records[:])


def in_order(folder):
    records = iter(corpusmill.records(folder))
    next(records)
    return lambda: len(list(records)) + 1


def streaming(folder):
    batches = corpusmill.stream(folder, batch_size=1, epochs=1)
    return lambda: len(list(batches))


def verifying(folder):
    source = RecordSource.open(folder)
    return lambda: sum(each.records for each in check_source(source))


READERS = [decoding, by_number, in_order, streaming, verifying]


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("new", [{}, {"count": 9}, {"shards": 1}], ids=["alike", "more", "fewer"])
def test_a_rebuild_is_named(make, reader, new):
    finish = reader(make("a"))
    make("b", overwrite=True, **new)
    with pytest.raises(DataError, match=REBUILT):
        finish()


@pytest.mark.parametrize("reader", READERS[:-1])
def test_an_addition_leaves_a_reader_its_records(make, reader):
    finish = reader(make("a"))
    make("b")
    assert finish() == 6


def test_verify_does_not_call_an_addition_damage(make):
    finish = verifying(make("a"))
    make("b")
    with pytest.raises(DataError, match="changed while it was being checked"):
        finish()


def test_workers_name_a_rebuild(make, tmp_path):
    prepared = decode.prepare([make("a")], DecodeOptions())
    make("b", overwrite=True)
    with pytest.raises(DataError, match=REBUILT):
        decode.decode_to_files(prepared, str(tmp_path / "out.txt"), Launch())
    assert not (tmp_path / "out.txt").exists()


@pytest.mark.parametrize("reader", [decoding, by_number, verifying])
def test_a_reader_of_staged_files_is_told_when_they_move(make, reader):
    folder = make("a")
    with mock.patch.object(publish, "move_in", side_effect=KeyError), pytest.raises(KeyError):
        make("b", overwrite=True)
    finish = reader(folder)
    pending = Pending.read(folder)[0]
    commit.move_in(folder, pending.staged(folder), pending.to_move(), pending.after)
    with pytest.raises(DataError, match=REBUILT):
        finish()


def stop_midway(folder, rebuild):
    """As a publish that has moved its shards in, and not yet its manifest."""
    old = (manifest := Path(folder, "manifest.json")).read_bytes()
    rebuild()
    pending = {"run": "r", "moves": [], "stale": [], "manifest": json.loads(manifest.read_bytes())}
    Path(folder, "manifest.pending.json").write_text(json.dumps(pending))
    manifest.write_bytes(old)


@pytest.mark.parametrize("reader", READERS)
def test_a_rebuild_is_named_before_its_manifest_is_in_place(make, reader):
    finish = reader(folder := make("a"))
    stop_midway(folder, lambda: make("b", overwrite=True))
    with pytest.raises(DataError, match=REBUILT):
        finish()


@pytest.mark.parametrize("midway", [False, True])
def test_load_goes_through_an_addition_and_names_a_rebuild(make, midway):
    import tensorflow as tf

    dataset = corpusmill.load(folder := make("a"), batch_size=6)
    change = stop_midway if midway else lambda _, rebuild: rebuild()
    change(folder, lambda: make("b"))
    assert [each["text"].numpy()[:, 0].tolist() for each in dataset] == [[ord("a")] * 6]
    Path(folder, "manifest.pending.json").unlink(missing_ok=True)
    if midway:
        for added in Path(folder).glob("train-0000[3-9].*"):
            added.unlink()
    change(folder, lambda: make("c", overwrite=True))
    with pytest.raises(tf.errors.InvalidArgumentError, match=REBUILT):
        list(dataset)
