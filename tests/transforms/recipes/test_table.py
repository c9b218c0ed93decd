import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import corpusmill
from corpusmill.schemas import limits
from corpusmill.schemas.errors import DataError, UsageError
from tests.jobs import build, main, rows, shard_bytes
from tests.transforms.recipes.tabular import (
    batches_of,
    features,
    jsonl,
    notices,
    payloads,
    rejects,
    write,
)

XY = [{"x": [1, 2, 3], "y": 1}, {"x": [4, 5, 6, 8], "y": 2}]


def table(tmp_path, given, **options):
    return build(tmp_path, "table", jsonl(tmp_path, given), **options)


def listed(feature):
    kind = feature.WhichOneof("kind")
    return kind and list(getattr(feature, kind).value)


def by_protobuf(dataset):
    """Each record's features, with its feature lists as NAME[]."""
    import tensorflow as tf

    found = []
    for record in map(tf.train.SequenceExample.FromString, payloads(dataset)):
        steps = record.feature_lists.feature_list
        found.append(
            {name: listed(each) for name, each in record.context.feature.items()}
            | {f"{name}[]": list(map(listed, each.feature)) for name, each in steps.items()}
        )
    return found


def test_x_and_y_pad_to_6_in_a_batch_of_2(tmp_path):
    import tensorflow as tf

    dataset, padded = table(tmp_path, XY), [[1, 2, 3, 0, 0, 0], [4, 5, 6, 8, 0, 0]]
    spec = {"x": tf.io.VarLenFeature(tf.int64), "y": tf.io.FixedLenFeature([1], tf.int64)}
    plain = tf.io.parse_example(payloads(dataset), spec)
    assert tf.sparse.to_dense(tf.sparse.reset_shape(plain["x"], [2, 6])).numpy().tolist() == padded
    [batch] = corpusmill.load(dataset.folder, batch_size=2, pad_to=6)
    assert batch["x"].numpy().tolist() == padded
    assert batch["y"].numpy().tolist() == plain["y"].numpy().tolist() == [[1], [2]]


def test_null_stays_distinct_from_what_is_empty(tmp_path):
    empty = {"n": 0, "b": False, "s": "", "l": [], "r": {"a": None}}
    given = [empty, dict.fromkeys(empty), {"n": 1, "b": True, "s": "é", "l": [0.5], "r": {"a": 2}}]
    dataset = table(tmp_path, given)
    assert by_protobuf(dataset) == [
        {"n": [0], "b": [0], "s": [b""], "l": [], "r": []},
        {},
        {"n": [1], "b": [1], "s": ["é".encode()], "l": [0.5], "r/a": [2]},
    ]
    assert main("decode", dataset.folder).stdout.splitlines() == [
        json.dumps(row, separators=(",", ":"), ensure_ascii=False) for row in given
    ]


def test_a_null_in_a_list_is_marked(tmp_path):
    dataset = table(tmp_path, [{"x": [5, None], "p": [{"a": 1}, None]}, {"x": [0], "p": []}])
    assert by_protobuf(dataset) == [
        {"x": [5, 0], "x_nulls": [1], "p/a": [1, 0], "p/a_nulls": [1], "p_nulls": [1]},
        {"x": [0], "p/a": []},
    ]
    assert "'x_nulls'" in notices(dataset)


def test_a_tensor_is_raw_bytes_with_its_shape(tmp_path):
    given = [
        {"m": [[1, 2, 3], [4, 5, 6]], "f": [[[0.5]]], "w": 0.1},
        {"m": [[7]], "f": [[[1]]], "w": 2},
    ]
    dataset = table(tmp_path, given, column="w:raw-float64")
    assert by_protobuf(dataset)[0] == {
        "m": [np.arange(1, 7, dtype="<i8").tobytes()],
        "m_shape": [2, 3],
        "f": [np.float32(0.5).tobytes()],
        "f_shape": [1, 1, 1],
        "w": [np.float64(0.1).tobytes()],
        "w_shape": [1],
    }
    first, second = corpusmill.load(dataset.folder)
    assert (first["m"].numpy().tolist(), second["m"].numpy().tolist()) == (given[0]["m"], [[7]])
    assert first["w"].numpy().tolist() == [0.1]


def test_a_batch_of_rows_in_each_record(tmp_path):
    given = [{"x": [n] * n, "y": n or None, "m": [[n], [n]]} for n in range(5)]
    dataset = table(tmp_path, given, batch_size=2, block_size=3)
    first, _, last = by_protobuf(dataset)
    assert first == {
        "x": [1],
        "x_lengths": [0, 1],
        "y": [0, 1],
        "y_nulls": [0],
        "m": [np.array([0, 0, 1, 1], "<i8").tobytes()],
        "m_shape": [2, 1, 2, 1],
    }
    assert last["y"] == [4]
    assert [each["m"].shape for each in corpusmill.load(dataset.folder)] == [(2, 2, 1)] * 2 + [
        (1, 2, 1)
    ]


def test_lists_as_feature_lists(tmp_path):
    import tensorflow as tf

    dataset = table(tmp_path, [{"x": [1, 2], "r": [[1.5], [], [2, 3]], "y": "a"}], proto="sequence")
    context, lists = tf.io.parse_single_sequence_example(
        payloads(dataset)[0],
        {"y": tf.io.FixedLenFeature([1], tf.string)},
        {"x": tf.io.FixedLenSequenceFeature([], tf.int64), "r": tf.io.RaggedFeature(tf.float32)},
    )
    assert (context["y"].numpy().tolist(), lists["x"].numpy().tolist()) == ([b"a"], [1, 2])
    assert lists["r"].to_list() == [[1.5], [], [2, 3]]


@pytest.mark.parametrize("layout", [{}, {"batch_size": 2}, {"proto": "sequence"}])
def test_texts_become_ids_and_come_back(tmp_path, layout):
    given = [{"q": "b a a", "m": {"t": "a"}}, {"q": None, "m": None}, {"q": "", "m": {"t": "c"}}]
    dataset = table(tmp_path, given, text=["q", "m.t"], tokenizer="whitespace", **layout)
    assert rows(dataset) == given
    assert dataset.manifest.counts.tokens_written == 5
    assert main("verify", dataset.folder, "--round-trip").returncode == 0
    if not layout:
        assert by_protobuf(dataset) == [{"q": [3, 2, 2], "m/t": [2]}, {}, {"q": [], "m/t": [4]}]
        assert features(dataset)["q"].tokens


@pytest.mark.slow
@pytest.mark.parametrize("proto", [None, "sequence"])
@pytest.mark.parametrize("batch_size", [1, 2])
def test_load_and_records_take_every_layout(tmp_path, proto, batch_size):
    full = {"n": 7, "l": [1, None], "m": [[1], [2]], "w": 0.1, "p": [{"s": [["a"], None]}], "r": {}}
    given = [full, dict.fromkeys(full), full]
    dataset = table(tmp_path, given, proto=proto, batch_size=batch_size, column="w:raw-float64")
    [batch] = corpusmill.load(dataset.folder, batch_size=3)
    assert batch["n"].numpy().sum() == 14
    assert len(list(corpusmill.records(dataset.folder))) == -(-3 // batch_size)


def test_a_float_on_the_last_line_makes_the_column_float(tmp_path):
    with batches_of(64):
        dataset = table(tmp_path, [{"x": n} for n in [*range(50), 0.1, 1 / 3]], part_size=128)
    assert features(dataset)["x"].kind == "float"
    assert [row["x"] for row in rows(dataset)] == [*range(50), 0.1, 0.33333334]
    assert notices(dataset).count("2 numbers were rounded") == 1


BAD = [
    (1, "1", "holds '1', but its other values are integers"),
    (1, True, "holds True"),
    ("a", 1.5, "holds 1.5, but its other values are strings"),
    ([1], 1, "other values are lists"),
    (1, [1], "holds a list"),
    ({"a": 1}, {"a": {"b": 1}}, "'x.a' holds a record"),
    ([1], [1, "a"], "holds 'a'"),
    (1, 2**63, "beyond int64\n.*--column x:string"),
    (0.5, 1e39, "beyond float32"),
    ([[1]], [[1], [2, 3]], "ragged.*\n.*--proto sequence"),
    ([[[1]]], [[[1]], [[2, 3]]], "ragged"),
    ([[1]], [[None]], "holds a null"),
]


@pytest.mark.parametrize(("good", "bad", "message"), BAD)
def test_a_value_that_does_not_fit_is_named_or_set_aside(tmp_path, good, bad, message):
    given = [{"x": good}, {"x": good}, {"x": bad}]
    with pytest.raises(DataError, match=rf"rows\.jsonl, line 3: .*{message}"):
        table(tmp_path, given)
    dataset = table(tmp_path, given, on_error="skip")
    assert rows(dataset) == given[:2]
    assert [each["line"] for each in rejects(dataset)] == [3]
    assert "x" in rejects(dataset)[0]["row"]


def test_the_rarer_kind_is_the_bad_one_and_of_two_the_later(tmp_path):
    for given, line in ((["?", 1, 2], 1), (["?", 1], 2), ([1, "?"], 2)):
        with pytest.raises(DataError, match=f"line {line}:"):
            table(tmp_path, [{"x": each} for each in given])


@pytest.mark.parametrize(
    ("wanted", "given", "expected"),
    [
        ("string", [1, 1.0, True, 2**64, "a"], ["1", "1.0", "true", str(2**64), "a"]),
        ("string", [[1, "a"]], [["1", "a"]]),
        ("int64", ["007", 2.0, True, 2**53 + 1], [7, 2, 1, 2**53 + 1]),
        ("float", [1, "2.5", 2**64], [1.0, 2.5, 2.0**64]),
        ("bool", [0, "TRUE", True], [False, True, True]),
        ("bytes", ["é"], ["é".encode()]),
        ("json", [{"a": [1, "b"]}, "c"], ['{"a":[1,"b"]}', '"c"']),
        ("ragged", [[[1], [2, 3]]], [[[1], [2, 3]]]),
        ("raw-uint8", [[0, 255]], [[0, 255]]),
    ],
)
def test_column_sets_a_type(tmp_path, wanted, given, expected):
    dataset = table(tmp_path, [{"x": each} for each in given], column=f"x:{wanted}")
    assert repr([row["x"] for row in rows(dataset)]) == repr(expected)


@pytest.mark.parametrize(("wanted", "value"), [("int64", 1.5), ("raw-uint8", 256), ("bool", 2)])
def test_column_changes_no_value(tmp_path, wanted, value):
    with pytest.raises(DataError, match="line 1: the column 'x' holds"):
        table(tmp_path, [{"x": value}], column=f"x:{wanted}")


def test_an_unsigned_integer_beyond_int64_can_be_kept_as_text(tmp_path):
    pq.write_table(pa.table({"id": pa.array([1, 2**63], pa.uint64())}), tmp_path / "a.parquet")
    with pytest.raises(DataError, match="--column id:string"):
        build(tmp_path, "table", tmp_path / "a.parquet")
    assert rows(build(tmp_path, "table", tmp_path / "a.parquet", column="id:string"))[1] == {
        "id": str(2**63)
    }


def test_keep_and_drop(tmp_path):
    given = [{"a": 1, "a.b": 2, "r": {"p": 3, "q": [1, "mixed"]}, "l": [{"p": 4, "q": 5}]}]
    assert rows(table(tmp_path, given, keep=["r/p", "l.q"])) == [{"r": {"p": 3}, "l": [{"q": 5}]}]
    assert rows(table(tmp_path, given, drop=["a", "r", "l"])) == [{"a.b": 2}]
    assert rows(table(tmp_path, given, keep="a.b")) == [{"a.b": 2}]


def test_dedup_sees_only_the_kept_columns_in_any_order(tmp_path):
    given = [{"a": 1, "b": 2, "c": 1}, {"b": 2, "a": 1, "c": 2}, {"a": 2, "b": 1}]
    assert len(rows(table(tmp_path, given, drop="c", dedup=True))) == 2


@pytest.mark.parametrize(
    "options",
    [{"keep": "xx"}, {"drop": "xx"}, {"column": "xx:float"}, {"text": "xx", "tokenizer": "bytes"}],
)
def test_a_missing_column_names_those_that_exist(tmp_path, options):
    pq.write_table(pa.Table.from_pylist(XY), tmp_path / "a.parquet")
    for path in jsonl(tmp_path, XY), write(tmp_path, "a.csv", "x,y\n1,2\n"), tmp_path / "a.parquet":
        with pytest.raises(DataError, match="no column 'xx'; the columns are 'x', 'y'"):
            build(tmp_path, "table", path, **options)


@pytest.mark.parametrize(
    "options",
    [
        {"column": "x"},
        {"column": "x:flaot"},
        {"column": ["x:int64", "x:float"]},
        {"keep": "x", "drop": "x"},
        {"text": "x"},
        {"tokenizer": "bytes"},
    ],
)
def test_wrong_options(tmp_path, options):
    with pytest.raises(UsageError):
        table(tmp_path, XY, **options)


@pytest.mark.parametrize("row", [{"a/b": 1, "a": {"b": 2}}, {"m": [[1]], "m_shape": 1}])
def test_two_columns_never_share_a_feature(tmp_path, row):
    with pytest.raises(DataError, match="two columns would both make the feature"):
        table(tmp_path, [row])


def test_the_limit_on_columns(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "COLUMNS", 10)
    given = [{"words": {f"w{n}": 1}} for n in range(11)]
    with pytest.raises(DataError, match="11 different keys"):
        table(tmp_path, given)
    with batches_of(32), pytest.raises(DataError, match="11 columns in all, and the limit is 10"):
        table(tmp_path, given)
    dataset = table(tmp_path, given, column="words:json")
    assert list(map(json.loads, main("decode", dataset.folder).stdout.splitlines())) == given


def test_the_limit_on_keys_that_few_rows_have(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "SPARSE_CELLS", 1 << 40)
    with pytest.raises(DataError, match="8,000 different keys"):
        table(tmp_path, [{f"w{n}": 1} for n in range(8000)])


def test_the_limit_on_depth(tmp_path):
    def nested(depth):
        return {"a": nested(depth - 1)} if depth else 1

    deepest = [nested(depth) for depth in range(limits.TABLE_DEPTH + 1, 0, -1)]
    assert rows(table(tmp_path, deepest[:1])) == deepest[:1]
    assert rows(table(tmp_path, deepest, on_error="skip"))
    with pytest.raises(DataError, match=r"line 1: .* nested deeper than the limit of 24"):
        table(tmp_path, [nested(90)])


@pytest.mark.parametrize("layout", [{}, {"proto": "sequence"}, {"batch_size": 2}])
def test_an_addition_keeps_the_types(tmp_path, layout):
    options = {"output": tmp_path / "out", "on_error": "skip", **layout}
    old = [{"n": 1, "f": 0.5, "l": [{"a": 1}]}]
    first = jsonl(tmp_path, old)
    before = shard_bytes(build(tmp_path, "table", first, **options))
    fitting = [{"n": None, "f": 2, "l": [None, {"a": None}]}]
    more = jsonl(tmp_path, [*fitting, {"n": 1.5}, {"n": "a"}, {"l": [{"b": 1}]}])
    dataset = build(tmp_path, "table", [first, more], **options)
    assert shard_bytes(dataset).items() > before.items()
    assert rows(dataset) == old + fitting
    assert [each["line"] for each in rejects(dataset)] == [2, 3, 4]


def test_an_addition_may_bring_a_new_column(tmp_path):
    paths = [jsonl(tmp_path, [{"a": 1, "b": None}]), jsonl(tmp_path, [{"b": 2, "c": [[3]]}])]
    build(tmp_path, "table", paths[0], output=tmp_path / "out")
    assert rows(build(tmp_path, "table", paths, output=tmp_path / "out")) == [
        {"a": 1, "b": None, "c": None},
        {"a": None, "b": 2, "c": [[3]]},
    ]


@pytest.mark.parametrize("proto", [None, "sequence"])
def test_tfrecords_are_resharded_as_they_are(tmp_path, proto):
    given = [
        {"x": [[n], [2**40]], "s": ["é"] * n, "f": n / 3, "r": {"a": n or None}} for n in range(6)
    ]
    first = table(tmp_path, given, proto=proto)
    files = [first.path(shard) for shard in first.shards()]
    again = build(tmp_path, "table", files, shards=3, part_size=100)
    assert (payloads(again), len(again.shards())) == (payloads(first), 3)
    assert by_protobuf(build(tmp_path, "table", files, keep=["r/a", "s"]))[1] == (
        {"r/a": [1], "s[]": [["é".encode()]]} if proto else {"r/a": [1], "s": ["é".encode()]}
    )


def test_a_tfrecords_text_is_tokenized(tmp_path):
    first = table(tmp_path, [{"t": "hi", "n": 1}, {"n": 2}])
    again = build(tmp_path, "table", first.path(first.shards()[0]), text="t", tokenizer="bytes")
    assert rows(again) == [{"t": "hi", "n": [1]}, {"t": None, "n": [2]}]


@pytest.mark.parametrize(
    "name",
    [
        "torchdata_sequence_example.tfrecord",
        "tfagents_antmaze.tfrecord",
        "hadoop_part-m-00000.gz",
        "ydf_toy.tfe-tfrecord-00000-of-00002",
    ],
)
def test_real_tfrecords_keep_their_values(tmp_path, real, name):
    dataset = build(tmp_path, "table", real / "tfrecords" / name)
    ours, theirs = (
        [json.loads(line) for line in main("decode", each, "--recipe", "none").stdout.splitlines()]
        for each in (dataset.folder, real / "tfrecords" / name)
    )
    # A feature that sets no list has no kind, and is absent to TensorFlow too.
    assert ours == [{k: v for k, v in row.items() if v != []} for row in theirs] != []


def test_real_jsonl_comes_back(tmp_path, real):
    path = real / "tables" / "jsonl" / "gsm8k_test.jsonl"
    given = list(map(json.loads, path.read_bytes().splitlines()))
    assert rows(build(tmp_path, "table", path)) == given and len(given) == 1319
    assert rows(build(tmp_path, "table", path, text="answer", tokenizer="bytes")) == given


def test_rows_with_a_key_each_are_refused_at_once(tmp_path):
    own = [{f"k{n}": n} for n in range(2001)]
    with pytest.raises(DataError, match=r"(?s)2,001 different keys.*each name as a value"):
        build(tmp_path, "table", jsonl(tmp_path, own))
    assert rows(build(tmp_path, "table", jsonl(tmp_path, own), keep="k7"))[7] == {"k7": 7}
    nested = jsonl(tmp_path, [{"seen": each} for each in own])
    with pytest.raises(DataError, match="--column seen:json"):
        build(tmp_path, "table", nested)
