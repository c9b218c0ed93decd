import gzip
import zlib

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import Phase, given, settings

import corpusmill
from corpusmill.dataset import training_set
from corpusmill.schemas.errors import DataError, UsageError
from corpusmill.schemas.schema import Feature, Raw, Schema, Sparse
from corpusmill.schemas.tensorflow_code import parsing_code
from tests.dataset.shards import file_bytes, framed, write_dataset
from tests.schemas.strategies import datasets

NUMBERS = Schema((Feature("n", "int64", 1, scalar=True),))
XY = Schema((Feature("x", "int64", longest=4), Feature("y", "int64", 1)))
XY_ROWS = [{"x": [1, 2, 3], "y": [1]}, {"x": [4, 5, 6, 8], "y": [2]}]
MATRIX = Schema(
    (
        Feature("indices", "bytes", 1, raw=Raw("int64", (-1, 2))),
        Feature("values", "float"),
        Feature("shape", "int64", 2),
        Feature("labels", "bytes", 1, raw=Raw("float32", (-1, 1))),
    ),
    sparse=(Sparse("matrix", "indices", "values", "shape"),),
)
# Each example traces several graphs, so shrinking one would take minutes.
FEWER = settings(max_examples=settings().max_examples // 3, phases=[Phase.generate])


def numbered(start, stop):
    return [{"n": [n]} for n in range(start, stop)]


def listed(value):
    return value.to_list() if isinstance(value, tf.RaggedTensor) else np.asarray(value).tolist()


def loaded(path, **options):
    dataset = corpusmill.load(path, **options)
    return [{name: listed(value) for name, value in each.items()} for each in dataset]


def order(path, **options):
    return [each["n"] for each in loaded(path, **options)]


def pad(values, blank):
    """Nested lists to one box, by a plain recursion."""

    def grow(value, shape):
        if not shape:
            return blank if value is None else value
        return [grow(each, shape[1:]) for each in [*(value or []), *[None] * shape[0]][: shape[0]]]

    shape, level = [], [values]
    while level and isinstance(level[0], list):
        shape.append(max(map(len, level)))
        level = [item for each in level for item in each]
    return grow(values, shape)


def as_lists(value):
    return [each.tolist() for each in value] if isinstance(value, list) else listed_item(value)


def listed_item(value):
    return value if isinstance(value, bytes) else value.tolist()


@pytest.mark.slow
@FEWER
@given(dataset=datasets(min_rows=1))
def test_load_and_records_give_the_rows_of_any_schema(tmp_path_factory, dataset):
    schema, rows = dataset
    path = write_dataset(tmp_path_factory.mktemp("any"), schema, rows)
    (batch,) = corpusmill.load(path, batch_size=9)
    (ragged,) = corpusmill.load(path, batch_size=9, ragged=True)
    singles, records = list(corpusmill.load(path)), list(corpusmill.records(path))
    assert batch.keys() == records[0].keys() == singles[0].keys()
    context = [each.name for each in schema.features if not each.sequence]
    for feature in schema.features:
        name = feature.key if feature.name in context else feature.name
        blank = b"" if feature.kind == "bytes" else 0
        absent = [] if feature.sequence else [blank] * (feature.length or 0)
        values = [row.get(feature.key, absent) for row in rows]
        if feature.scalar and not feature.sequence:
            values = [each[0] for each in values]
        assert [as_lists(each[name]) for each in records] == values
        assert plain(ragged[name]) == values
        assert plain(batch[name]) == pad(values, blank)
        assert [plain(each[name]) for each in singles] == [pad(each, blank) for each in values]
    scope = {"print": lambda row: None}
    exec(parsing_code(schema, [f"{path}/train-00000.tfrecord"]), scope)
    assert len(list(scope["dataset"])) == len(rows)


def plain(value):
    return value.to_list() if isinstance(value, tf.RaggedTensor) else listed_item(value.numpy())


def test_lists_pad_to_the_batch_or_to_a_length(tmp_path):
    path = write_dataset(tmp_path, XY, XY_ROWS)
    assert loaded(path) == XY_ROWS
    assert loaded(path, batch_size=2) == [{"x": [[1, 2, 3, 0], [4, 5, 6, 8]], "y": [[1], [2]]}]
    six = [[1, 2, 3, 0, 0, 0], [4, 5, 6, 8, 0, 0]]
    assert loaded(path, batch_size=2, pad_to=6) == [{"x": six, "y": [[1], [2]]}]
    assert loaded(path, pad_to={"x": 6}, features=["x"]) == [{"x": each} for each in six]
    spec = corpusmill.load(path, batch_size=2, pad_to=6, drop_remainder=True).element_spec
    assert spec["x"].shape == [2, 6]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"pad_to": 3}, "pad_to is 3, and the longest 'x' has 4"),
        ({"pad_to": {"z": 9}}, "no list 'z'"),
        ({"pad_to": 9, "features": ["y"]}, "no list that pad_to can pad"),
        ({"pad_to": 9, "ragged": True}, "exclude each other"),
        ({"features": ["xx"]}, "Did you mean x"),
        ({"split": "test"}, "Its splits are train"),
        ({"batch_size": 0}, "batch_size cannot be 0"),
        ({"epochs": -1}, "epochs cannot be -1"),
    ],
)
def test_a_wrong_call_fails_at_once(tmp_path, options, words):
    with pytest.raises(UsageError, match=words):
        corpusmill.load(write_dataset(tmp_path, XY, XY_ROWS), **options)


def test_absent_is_not_zero(tmp_path):
    schema = Schema((Feature("n", "int64", 1, scalar=True, optional=True),))
    path = write_dataset(tmp_path, schema, [{"n": [0]}, {}])
    expected = [{"n": 0, "n_present": True}, {"n": 0, "n_present": False}]
    assert loaded(path) == list(corpusmill.records(path)) == expected


@pytest.mark.parametrize("compression", ["none", "gzip", "zlib"])
def test_record_order_splits_and_epochs(tmp_path, compression):
    shards = numbered(0, 70), [], numbered(70, 75)
    path = write_dataset(tmp_path, NUMBERS, *shards, compression=compression, test=numbered(75, 77))
    assert order(path, epochs=2) == [*range(75)] * 2
    assert order(tmp_path, split=None) == [*range(77)]
    endless = corpusmill.load(path, "test", batch_size=5, epochs=None)
    assert [listed(each["n"]) for each in endless.take(9)] == [[75, 76]] * 9
    assert len(corpusmill.load(path, batch_size=10)) == 8


def test_shuffling_mixes_shards_and_follows_its_seed(tmp_path):
    path = write_dataset(tmp_path, NUMBERS, *(numbered(n, n + 50) for n in range(0, 200, 50)))
    both = order(path, shuffle=4, seed=0, epochs=2)
    first, second = both[:200], both[200:]
    assert sorted(first) == sorted(second) == [*range(200)] and first != second
    assert {n // 50 for n in first[:20]} == {0, 1, 2, 3}
    assert both == order(path, shuffle=4, seed=0, epochs=2)
    assert first != order(path, shuffle=4, seed=1)


@pytest.mark.parametrize(
    ("raw", "shapes"),
    [
        (Raw("int16", (2, 3)), [(2, 3), (2, 3)]),
        (Raw("int64", (-1,)), [(2,), (0,), (3,)]),
        (Raw("float32", (-1, 2)), [(1, 2), (3, 2)]),
        (Raw("uint8", (2, -1)), [(2, 1), (2, 3)]),
        (Raw("float64", shape_feature="shape"), [(1, 3, 2), (2, 1, 1), (0, 2, 2)]),
        (Raw("int64", shape_feature="shape"), [(2, 2), (2, 2)]),
    ],
)
@pytest.mark.parametrize("optional", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_raw_tensors(tmp_path, raw, shapes, optional):
    arrays = [np.arange(1, np.prod(shape) + 1, dtype=raw.dtype).reshape(shape) for shape in shapes]
    rows = [{"t": [each.tobytes()], "shape": each.shape} for each in arrays] + [{}] * optional
    features = (
        Feature("t", "bytes", 1, optional=optional, raw=raw),
        Feature("shape", "int64", len(shapes[0]), optional=optional),
    )
    path = write_dataset(tmp_path, Schema(features), rows)
    scope = {"print": lambda row: None}
    exec(parsing_code(Schema(features), [f"{path}/train-00000.tfrecord"]), scope)
    for source in (corpusmill.load(path), corpusmill.records(path), scope["dataset"]):
        found = [np.asarray(each["t"]) for each in source]
        assert len(found) == len(rows)
        for ours, array in zip(found, arrays, strict=False):
            np.testing.assert_array_equal(ours, array, strict=True)
    expected = np.zeros((len(rows), *np.max(shapes, 0)), raw.dtype)
    for box, array in zip(expected, arrays, strict=False):
        box[tuple(map(slice, array.shape))] = array
    (batch,) = corpusmill.load(path, batch_size=9, features=["t"])
    np.testing.assert_array_equal(batch["t"], expected, strict=True)


def test_raw_tensors_pad_along_their_first_axis(tmp_path):
    schema = Schema((Feature("t", "bytes", 1, raw=Raw("uint8", (-1, 2)), longest=4),))
    path = write_dataset(tmp_path, schema, [{"t": [b"\1\2\3\4"]}])
    assert loaded(path, pad_to=3) == [{"t": [[1, 2], [3, 4], [0, 0]]}]
    with pytest.raises(UsageError, match="the longest 't' has 2"):
        corpusmill.load(path, pad_to=1)


def test_sparse_rows_are_joined_sorted_and_summed(tmp_path):
    def record(entries, labels):
        return {
            "indices": [np.array([each[:2] for each in entries], "<i8").tobytes()],
            "values": [each[2] for each in entries],
            "shape": [len(labels), 3],
            "labels": [np.array(labels, "<f4").tobytes()],
        }

    rows = [record([(0, 2, 1), (0, 0, 2), (0, 2, 4), (1, 1, 0)], [7, 8]), record([], [9])]
    path = write_dataset(tmp_path, MATRIX, [*rows, record([(0, 1, 3)], [6])])
    dataset = corpusmill.load(path, batch_size=3)
    (batch,) = dataset
    assert dataset.element_spec["matrix"].shape.as_list() == [None, 3]
    assert sorted(batch) == ["labels", "matrix"]
    assert listed(batch["matrix"].indices) == [[0, 0], [0, 2], [1, 1], [3, 1]]
    assert listed(batch["matrix"].values) == [2, 5, 0, 3]
    assert listed(batch["labels"]) == [[7], [8], [9], [6]]
    dense = [listed(tf.sparse.to_dense(each["matrix"])) for each in corpusmill.load(path)]
    assert dense == [[[2, 0, 5], [0, 0, 0]], [[0, 0, 0]], [[0, 3, 0]]]
    (entries,) = loaded(path, batch_size=3, features=["indices"])
    assert entries == {"indices": [[0, 2], [0, 0], [0, 2], [1, 1], [3, 1]]}
    scope = {"print": lambda row: None}
    exec(parsing_code(MATRIX, [f"{path}/train-00000.tfrecord"]), scope)
    assert [listed(each["matrix"].dense_shape) for each in scope["dataset"]][:2] == [[2, 3], [1, 3]]


def test_a_cut_or_missing_shard_fails_at_once(tmp_path):
    path = write_dataset(tmp_path, NUMBERS, numbered(0, 3))
    shard = tmp_path / "train-00000.tfrecord"
    shard.write_bytes(file_bytes(NUMBERS, numbered(0, 2)) + b"\0")
    with pytest.raises(DataError, match="the manifest says"):
        corpusmill.load(path)
    with pytest.raises(DataError, match=r"record 2 .* cut short"):
        corpusmill.load(shard)
    shard.unlink()
    with pytest.raises(DataError, match="the shard is missing"):
        corpusmill.load(path)


def test_foreign_files_of_mixed_compression(tmp_path):
    paths = [tmp_path / name for name in ("a", 'it\'s "b"\n', "c-test")]
    for n, (path, compress) in enumerate(
        zip(paths, (bytes, gzip.compress, zlib.compress), strict=True)
    ):
        path.write_bytes(compress(file_bytes(NUMBERS, numbered(n, n + 1))))
    assert order(paths) == [0, 1] and order(paths, split=None) == [0, 1, 2]
    assert order(tmp_path, split="test") == order(paths[2]) == [2]
    scope = {"print": lambda row: None}
    exec(parsing_code(NUMBERS, list(map(str, paths)), ["none", "gzip", "zlib"]), scope)
    assert [listed(each["n"]) for each in scope["dataset"]] == [0, 1, 2]
    paths[0].write_bytes(framed(b"not an Example"))
    with pytest.raises(DataError, match="not Examples"):
        corpusmill.load(paths[0])


def test_large_foreign_files_are_sampled_with_a_warning_and_still_checked(tmp_path, monkeypatch):
    monkeypatch.setattr(training_set, "SAMPLE_BYTES", 100)
    path, data = tmp_path / "big", file_bytes(NUMBERS, numbered(0, 20))
    path.write_bytes(data)
    assert order(path, scan_all=True) == [*range(20)]
    with pytest.warns(UserWarning, match="from a sample"):
        assert order(path) == [*range(20)]
    path.write_bytes(data + data[:5])
    with pytest.warns(UserWarning), pytest.raises(tf.errors.OpError, match="record 20 at offset"):
        order(path)


@pytest.mark.parametrize("form", ["dataset", "gzip files"])
def test_hosts_get_disjoint_records_whatever_their_seeds(tmp_path, form):
    compression = "none" if form == "dataset" else "gzip"
    shards = numbered(0, 3), [], numbered(3, 20)
    path = write_dataset(tmp_path, NUMBERS, *shards, compression=compression)
    path = path if form == "dataset" else f"{path}/*.gz"
    hosts = [sorted(order(path, shard=(rank, 3), shuffle=4, seed=rank)) for rank in range(3)]
    assert hosts == [list(range(6)), list(range(6, 13)), list(range(13, 20))]
    for wrong in (3, 3), (0, 21), 1:
        with pytest.raises(UsageError, match="world_size"):
            corpusmill.load(path, shard=wrong)


def test_pad_value_pads_the_ids_and_not_their_mask(tmp_path):
    steps = Feature("steps", "int64", 1, sequence=True)
    flat = (Feature("ids", "int64", tokens=True), Feature("mask", "int64"))
    rows = [{"ids": [0] * n, "mask": [1] * n, "steps[]": [0] * n} for n in (1, 2)]
    path = write_dataset(tmp_path / "flat", Schema(flat), rows)
    assert loaded(path, batch_size=2, pad_value=9, pad_to=3) == [
        {"ids": [[0, 9, 9], [0, 0, 9]], "mask": [[1, 0, 0], [1, 1, 0]]}
    ]
    path = write_dataset(tmp_path / "steps", Schema((*flat, steps), "sequence"), rows)
    assert loaded(path, batch_size=2, pad_value={"mask": -100, "steps": 5}) == [
        {"ids": [[0, 0], [0, 0]], "mask": [[1, -100], [1, 1]], "steps": [[0, 5], [0, 0]]}
    ]


def test_an_iterator_can_be_checkpointed(tmp_path):
    path = write_dataset(tmp_path / "set", NUMBERS, numbered(0, 4), numbered(4, 8))
    dataset = corpusmill.load(path, batch_size=2)
    next(before := iter(dataset))
    saved = tf.train.Checkpoint(iterator=before).save(str(tmp_path / "saved"))
    tf.train.Checkpoint(iterator=(after := iter(dataset))).restore(saved)
    assert [n for each in after for n in each["n"].numpy()] == list(range(2, 8))
