import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from tfx_bsl.coders.example_coder import RecordBatchToExamplesEncoder

from corpusmill.schemas import limits, lists, wire
from corpusmill.schemas.errors import DataError
from corpusmill.schemas.example.codec import (
    BadRecord,
    encode_records,
    parse_good_records,
    parse_records,
)
from corpusmill.schemas.schema import Feature, Schema
from corpusmill.schemas.tfrecord import framing
from tests.dataset.shards import TYPES, columns
from tests.schemas.strategies import ITEMS, datasets, message_of

IDS = Schema((Feature("x", "int64"),))


def encoded(schema, rows):
    return encode_records(schema, columns(schema, rows))


@given(datasets())
def test_protobuf_reads_what_was_encoded_and_so_do_we(dataset):
    schema, rows = dataset
    payloads = encoded(schema, rows)
    for payload, row in zip(payloads.to_pylist(), rows, strict=True):
        expected = message_of(schema, row)
        assert type(expected).FromString(payload) == expected
        assert len(payload) == expected.ByteSize()
    assert parse_records(schema, payloads) == columns(schema, rows)


@given(datasets(min_rows=1))
def test_a_record_has_the_same_bytes_in_any_batch(dataset):
    schema, rows = dataset
    whole = columns(schema, rows)
    for number, payload in enumerate(encoded(schema, rows)):
        sliced = {key: column[number : number + 1] for key, column in whole.items()}
        assert encode_records(schema, sliced)[0] == payload


@given(st.data(), st.sampled_from(list(ITEMS)), st.sampled_from([1, 100]))
def test_the_bytes_are_those_of_tfx_bsl(data, kind, repeats):
    item = data.draw(st.sampled_from(ITEMS[kind]))
    rows = [each * repeats for each in data.draw(st.lists(st.lists(item, max_size=5), min_size=1))]
    column = pa.array(rows, pa.large_list(TYPES[kind]))
    theirs = RecordBatchToExamplesEncoder().encode(pa.record_batch({"x": column}))
    assert encode_records(Schema((Feature("x", kind),)), {"x": column}).to_pylist() == theirs


@pytest.mark.parametrize("width", [1, 1024])
def test_every_id_in_the_lookup_tables(width):
    column = lists.from_matrix(np.arange(2**18).reshape(-1, width)[:: 1 if width > 1 else 61])
    theirs = RecordBatchToExamplesEncoder().encode(pa.record_batch({"x": column}))
    assert encode_records(IDS, {"x": column}).to_pylist() == theirs


def test_every_size_around_a_longer_length_prefix():
    schema = Schema((Feature("x", "bytes"), Feature("y", "int64")))
    sizes = [*range(16220, 16270), *range(2**21 - 165, 2**21 - 135, 3)]
    for size in sizes:
        row = {"x": [b""] * 64 + [bytes(size)], "y": [1]}
        payload = encoded(schema, [row])[0].as_py()
        assert tf.train.Example.FromString(payload) == message_of(schema, row)


def test_features_stand_in_the_order_of_the_schema():
    names = ["zeta", "alpha", "mid"]
    schema = Schema(tuple(Feature(name, "int64") for name in names))
    for payload in encoded(schema, [{name: [1] for name in names}] * 50).to_pylist():
        assert sorted(names, key=lambda name: payload.index(name.encode())) == names


@pytest.mark.parametrize("item", ["int8", "uint8", "int16", "uint16", "int32", "uint32", "uint64"])
@pytest.mark.parametrize("repeats", [1, 50])
def test_integers_of_any_width_and_lists_of_any_form(item, repeats):
    values = [int(np.iinfo(item).min), min(int(np.iinfo(item).max), 2**63 - 1)] * repeats
    expected, item = encoded(IDS, [{"x": values}]), pa.type_for_alias(item)
    for form in (pa.list_(item), pa.large_list(item), pa.list_(item, len(values))):
        column = pa.chunked_array([pa.array([values[::-1], values], form)[1:]])
        assert encode_records(IDS, {"x": column}) == expected


def test_feature_lists_keep_all_64_bits():
    schema = Schema((Feature("x", "int64", 1, sequence=True, optional=True),), "sequence")
    rows = [{"x[]": [2**31, -(2**31) - 1, 2**32 + 5]}, {}, {"x[]": [-1, 7]}]
    assert parse_records(schema, encoded(schema, rows)) == columns(schema, rows)


def test_strings_are_stored_as_utf8():
    schema = Schema((Feature("x", "bytes"),))
    expected = encoded(schema, [{"x": ["词".encode()]}])
    assert encode_records(schema, {"x": pa.array([["a"], ["词"]])[1:]}) == expected


def test_a_null_list_that_hides_items_is_absent():
    column = pa.LargeListArray.from_arrays([0, 2, 3], [7, 8, 9], mask=pa.array([True, False]))
    assert encode_records(IDS, {"x": column}) == encoded(IDS, [{}, {"x": [9]}])


@pytest.mark.parametrize(
    ("feature", "column", "words"),
    [
        (Feature("x", "int64"), pa.array([[1, None]]), "holds a null"),
        (Feature("x", "bytes"), pa.array([[b"a", None] * 99]), "holds a null"),
        (Feature("x", "int64", 1, True), pa.array([[1, None]]), "holds a null"),
        (Feature("x", "int64"), pa.array([[2**63]], pa.list_(pa.uint64())), "cannot be stored"),
        (Feature("x", "int64"), pa.array([[1.5]]), "cannot be stored"),
        (Feature("x", "int64", 3), pa.array([[1, 2]]), "schema says 3"),
    ],
)
def test_values_that_would_change_are_refused(feature, column, words):
    schema = Schema((feature,), "sequence" if feature.sequence else "example")
    with pytest.raises(DataError, match=words):
        encode_records(schema, {feature.key: column})


def test_the_limit_on_a_record(monkeypatch):
    monkeypatch.setattr(limits, "RECORD_BYTES", 100)
    assert len(encoded(IDS, [{"x": [1] * 80}])) == 1
    with pytest.raises(DataError, match="the limit is 100"):
        encoded(IDS, [{"x": [1]}, {"x": [1] * 100}])


def test_a_bad_record_is_named_and_the_others_are_kept():
    schema = Schema((Feature("x", "int64", 1),))
    floats = encoded(Schema((Feature("x", "float"),)), [{"x": [1.0]}]).to_pylist()
    one, longer, absent, two = encoded(IDS, [{"x": [1]}, {"x": [1, 2]}, {}, {"x": [2]}]).to_pylist()
    payloads = wire.from_bytes([one, longer, b"\xff\xff", *floats, absent, two])
    with pytest.raises(BadRecord, match=r"record 1 .* has 2 values of 'x'"):
        parse_records(schema, payloads)
    good, bad = parse_good_records(schema, payloads)
    assert good["x"].to_pylist() == [[1], [2]]
    assert list(bad) == [1, 2, 3, 4]


@given(payloads=st.lists(st.binary(max_size=200), max_size=20), skip=st.integers(0, 2))
def test_framing_and_index_match_tensorflow(tmp_path_factory, payloads, skip):
    path = tmp_path_factory.getbasetemp() / "framed"
    with tf.io.TFRecordWriter(str(path)) as writer:
        for payload in payloads[skip:]:
            writer.write(payload)
    records = framing.frame(pa.array(payloads, pa.large_binary())[skip:])
    assert wire.contents(records) == path.read_bytes()
    sizes = [len(each) + 16 for each in payloads[skip:]]
    lines = [f"{2**40 + sum(sizes[:n])} {size}\n" for n, size in enumerate(sizes)]
    assert framing.index_lines(wire.sizes(records), 2**40).decode() == "".join(lines)


def test_checksums_in_pure_python_are_refused():
    code = "import google_crc32c as g; g.implementation = 'python'\n"
    code += "import corpusmill.schemas.tfrecord.framing"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode and "without its C extension" in done.stderr
