import gzip
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tensorflow.core.example import example_pb2 as pb

from corpusmill.schemas.errors import DataError
from corpusmill.schemas.tfrecord import framing
from tests import jobs
from tests.transforms.readers import reading as r

KINDS = {bytes: "bytes_list", int: "int64_list", float: "float_list"}


def feature(values):
    return {KINDS[type(values[0]) if values else int]: {"value": values}}


def example(**features):
    found = {name: feature(values) for name, values in features.items()}
    return pb.Example(features={"feature": found}).SerializeToString()


def framed(payloads):
    checked = (part for each in payloads for part in (len(each).to_bytes(8, "little"), each))
    return b"".join(part + framing.checksum(part).to_bytes(4, "little") for part in checked)


FEATURES = st.fixed_dictionaries(
    {"text": st.lists(st.binary(max_size=30), min_size=1, max_size=2)},
    optional={"n": st.lists(st.integers(-(2**63), 2**63 - 1), max_size=3) | st.just([0.5])},
)


@given(st.lists(FEATURES, max_size=12), r.CUTS, st.sampled_from([bytes, gzip.compress]))
def test_any_ranges_give_the_features_that_protobuf_wrote(rows, cuts, pack):
    data = pack(framed([example(**row) for row in rows]))
    found = r.rows(data, "a.tfrecord", cuts)
    assert [{name: x for name, x in row.items() if x is not None} for row in found] == rows
    assert r.lines(data, "a.tfrecord", cuts) == list(range(1, len(rows) + 1))


def test_a_feature_list_stands_beside_the_context_feature_of_its_name():
    steps = {"x": {"feature": [feature([1, 2**40]), feature([3])]}}
    message = pb.SequenceExample(
        context={"feature": {"x": feature([0.5])}}, feature_lists={"feature_list": steps}
    )
    data = zlib.compress(framed([message.SerializeToString()]))
    assert r.rows(data) == [{"x": [0.5], "x[]": [[1, 2**40], [3]]}]


def test_text_is_a_features_one_value():
    payloads = [example(text=["é".encode()]), example(text=[7]), example(text=[b"a", b"b"])]
    payloads += [example(body=[b"a"]), b"\x08\x01"]
    assert r.rows(framed(payloads), columns=("text",)) == [
        ("é",),
        ("7",),
        (3, "'text' holds a list, not text"),
        (4, "there is no column 'text'; the columns are 'body'"),
        (5, "the record is neither an Example nor a SequenceExample"),
    ]


def test_a_length_that_spells_gzips_magic_number_is_a_length():
    text = b"x" * (2 * 35_000 + (0x8B1F - 35_000) - len(example(text=[b"x" * 35_000])))
    data = framed([example(text=[text])])
    assert data.startswith(b"\x1f\x8b")
    assert r.rows(data) == [{"text": [text]}]


@given(st.integers(12, 5 * 39 - 1), r.CUTS)
def test_damage_is_named_by_its_record_in_any_range(offset, cuts):
    data = bytearray(framed([example(text=[b"words!!"])] * 5))
    size = len(data) // 5
    data[offset] ^= 1
    place = f"record {offset // size} at offset {offset - offset % size}"
    assert place in r.refusal(bytes(data), cuts=cuts)


def test_a_text_dataset_is_tokenized(tmp_path):
    texts = [f"Story {number} é" for number in range(50)]
    path = tmp_path / "stories.tfrecord"
    path.write_bytes(framed([example(text=[text.encode()], id=[1]) for text in texts]))
    dataset = jobs.build(tmp_path, "lm", path, tokenizer="bytes", part_size=500)
    assert jobs.rows(dataset) == [{"text": text} for text in texts]
    path.write_bytes(path.read_bytes()[:-3])
    with pytest.raises(DataError, match="record 49 at offset"):
        jobs.build(tmp_path, "lm", path, tokenizer="bytes", part_size=500)
