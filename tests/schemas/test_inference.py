import json

import pytest
import tensorflow as tf
from google.protobuf.message import DecodeError
from hypothesis import given
from hypothesis import strategies as st

from corpusmill.dataset.record_files import RecordSource
from corpusmill.schemas import wire
from corpusmill.schemas.errors import DataError
from corpusmill.schemas.example.codec import parse_records
from corpusmill.schemas.example.inference import Survey
from corpusmill.schemas.schema import Feature, Schema
from tests.dataset.public_files import REAL
from tests.schemas.plain import plain_records, proto_of
from tests.schemas.strategies import datasets, message_of, plain_of


def serialized(messages):
    return wire.from_bytes([message.SerializeToString() for message in messages])


def surveyed(payloads):
    survey = Survey()
    survey.add(payloads)
    return survey


def example(kind, values):
    return message_of(Schema((Feature("x", kind),)), {"x": values})


@given(datasets(), datasets())
def test_plain_records_equal_protobufs_whatever_is_mixed(one, other):
    messages = [message_of(schema, row) for schema, rows in (one, other) for row in rows]
    assert plain_records(serialized(messages)) == [plain_of(each) for each in messages]


@given(datasets(), datasets())
def test_a_survey_does_not_depend_on_the_batches(one, other):
    payloads = serialized(message_of(schema, row) for schema, rows in (one, other) for row in rows)
    merged = Survey()
    for number in reversed(range(len(payloads))):
        merged += surveyed(payloads[number : number + 1])
    assert merged == surveyed(payloads)


@given(datasets(min_rows=1))
def test_the_inferred_schema_fits_every_record(dataset):
    schema, rows = dataset
    payloads = serialized(message_of(schema, row) for row in rows)
    inferred = surveyed(payloads).schema()
    parsed = parse_records(inferred, payloads)
    for feature in schema.features:
        values = [row.get(feature.key) for row in rows]
        if any(values):
            found = next(each for each in inferred.features if each.key == feature.key)
            assert (found.kind, found.optional) == (feature.kind, None in values)
            assert found.longest == max(len(each or []) for each in values)
            assert feature.length in (None, found.length)
            assert parsed[feature.key].is_null().to_pylist() == [each is None for each in values]


@given(datasets(min_rows=1), st.integers(0, 60), st.integers(0, 2), st.binary(max_size=2))
def test_a_changed_payload_is_read_as_protobuf_reads_it_or_not_at_all(dataset, at, size, junk):
    schema, rows = dataset
    good = message_of(schema, rows[0]).SerializeToString(deterministic=True)
    payload = good[:at] + junk + good[at + size :]
    for batch in ([payload], [good, payload]):
        surveyed(wire.from_bytes(batch))
        found = plain_records(wire.from_bytes(batch), "sequence")[-1]
        try:
            expected = plain_of(tf.train.SequenceExample.FromString(payload))
        except DecodeError:
            expected = None
        assert found is None or repr(in_order(found)) == repr(in_order(expected))


def in_order(record):
    return record and {part: sorted(features.items()) for part, features in record.items()}


def test_a_feature_whose_kind_varies():
    payloads = serialized([example("int64", [1]), example("float", [0.5]), example("int64", [2])])
    assert plain_records(payloads) == [{"x": [1]}, {"x": [0.5]}, {"x": [2]}]
    with pytest.raises(DataError, match="'x' is float in 1 and int64 in 2 records"):
        surveyed(payloads).schema()
    assert surveyed(payloads).schema(skip_mixed=True).features == ()


def test_a_feature_with_no_kind_is_empty_and_not_absent():
    blank = tf.train.Example(features={"feature": {"x": {}}})
    payloads = serialized([example("int64", [1]), blank, tf.train.Example()])
    assert plain_records(payloads) == [{"x": [1]}, {"x": []}, {}]


def test_other_messages_that_protobuf_takes_for_examples():
    event = tf.compat.v1.Event(wall_time=1.5, file_version="v2").SerializeToString()
    inner = example("int64", [1]).SerializeToString()
    ranking_list = wire.opening(1, 0, inner) + wire.opening(2, 0, inner)
    for payload in (event, ranking_list, wire.opening(1, 0, inner)):
        tf.train.Example.FromString(payload)
        assert proto_of(payload) is None
        payloads = wire.from_bytes([inner, payload])
        assert plain_records(payloads) == [{"x": [1]}, None]
        with pytest.raises(DataError, match="1 of 2 records are not Examples"):
            surveyed(payloads).schema()


def test_lists_that_are_not_packed():
    values = wire.opening(3, 0, b"\x08\x01\x08\xac\x02")
    entry = wire.opening(1, 0, b"x") + wire.opening(2, 0, values)
    payload = wire.opening(1, 0, wire.opening(1, 0, entry))
    assert plain_records(wire.from_bytes([payload, b"?"])) == [{"x": [1, 300]}, None]


@pytest.mark.parametrize("name", REAL)
def test_real_files_equal_tensorflows_reading(real, name):
    source = RecordSource.open(str(real / "tfrecords" / name))
    survey, (file,) = source.survey(), source.files
    assert (survey.records, survey.proto) == REAL[name]
    compression = {"none": ""}.get(file.compression, file.compression.upper())
    theirs = list(tf.data.TFRecordDataset(file.path, compression).as_numpy_iterator())
    assert [each for batch in file.read() for each in batch.payloads.to_pylist()] == theirs
    if survey.proto:
        kind = tf.train.Example if survey.proto == "example" else tf.train.SequenceExample
        ours = [each for batch in file.read() for each in plain_records(batch.payloads)]
        expected = [plain_of(kind.FromString(each)) for each in theirs]
        # As text, since NaN equals nothing.
        assert json.dumps(ours, default=repr, sort_keys=True) == json.dumps(
            expected, default=repr, sort_keys=True
        )
