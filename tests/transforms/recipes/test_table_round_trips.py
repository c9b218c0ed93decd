"""Any rows come back, in every layout, and the batches that they were read in leave no trace."""

import datetime
import io
from decimal import Decimal
from unittest import mock

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from corpusmill.schemas.errors import CorpusmillError
from corpusmill.transforms.recipes.table import staging
from tests.jobs import build, main, rows, shard_bytes
from tests.transforms.recipes.tabular import batches_of, fewer, jsonl, rejects, write

LAYOUTS = st.fixed_dictionaries(
    {"batch_size": st.sampled_from([1, 1, 3]), "proto": st.sampled_from([None, "sequence"])}
)
KEYS = st.sampled_from(["a", "b", "名 c"])
SINGLES = {
    "int": st.integers(-(2**63), 2**63 - 1),
    "float": st.floats(width=32, allow_nan=False),
    "bool": st.booleans(),
    "string": st.text(max_size=3),
}
TYPES = st.recursive(
    st.sampled_from(list(SINGLES)),
    lambda inner: st.lists(inner, min_size=1, max_size=1) | st.dictionaries(KEYS, inner),
    max_leaves=6,
)


def values(kind):
    if isinstance(kind, dict):
        found = st.fixed_dictionaries({key: values(each) for key, each in kind.items()})
    elif isinstance(kind, list):
        found = st.lists(values(kind[0]), max_size=3)
    else:
        found = SINGLES[kind]
    return st.one_of(found, found.map(lambda each: each), st.none())


def names(value, path=()):
    if isinstance(value, list):
        return {name for each in value for name in names(each, path)}
    inner = value.items() if isinstance(value, dict) else ()
    return {"/".join(path)}.union(*(names(each, (*path, key)) for key, each in inner)) - {""}


@fewer
@given(st.data(), st.dictionaries(KEYS, TYPES, min_size=1), LAYOUTS)
def test_any_json_comes_back(tmp_path, data, kinds, layout):
    row = st.fixed_dictionaries({key: values(each) for key, each in kinds.items()})
    given_rows = data.draw(st.lists(row, min_size=1, max_size=5))
    given_rows = [each | {"n": n} for n, each in enumerate(given_rows)]
    ragged = [f"{name}:ragged" for name in names(given_rows)]
    dataset = build(tmp_path, "table", jsonl(tmp_path, given_rows), column=ragged, **layout)
    assert rows(dataset) == given_rows


@fewer
@given(st.data(), st.integers(0, 3), st.sampled_from(["int16", "float64"]), LAYOUTS)
def test_any_tensors_come_back(tmp_path, data, rank, dtype, layout):
    def tensor(shape):
        if shape:
            return [tensor(shape[1:]) for _ in range(shape[0])]
        return data.draw(st.integers(-9, 9)) * (1 if dtype == "int16" else 0.1)

    shapes = st.none() | st.tuples(*[st.integers(0, 2)] * rank)
    drawn = [(1,) * rank, *data.draw(st.lists(shapes, max_size=4))]
    found = [None if shape is None else tensor(shape) for shape in drawn]
    given_rows = [{"t": each, "in": [{"t": each}] * n} for n, each in enumerate(found, 1)]
    types = [f"t:raw-{dtype}", f"in.t:raw-{dtype}"]
    dataset = build(tmp_path, "table", jsonl(tmp_path, given_rows), column=types, **layout)
    assert rows(dataset) == given_rows


ANYTHING = st.recursive(
    st.sampled_from([None, True, 1, 1.0, 0.1, 2**53 + 1, 2**64, 1e39, "1", ""]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=4,
)
SIFTING = st.sampled_from(
    [{}, {"dedup": True}, {"holdout": "test=0.4"}, {"column": "a:string"}, {"column": "a:int64"}]
)
CELLS = st.sampled_from(["", "1", "-2", "07", "1.5", "1,5", "1,234", "nan", "true", "x", "9" * 19])


def outcome(tmp_path, path, **options):
    try:
        dataset = build(tmp_path, "table", path, on_error="skip", **{"block_size": 40} | options)
    except CorpusmillError as error:
        return type(error)
    lines = sorted(each["line"] for each in rejects(dataset))
    return shard_bytes(dataset), dataset.manifest.counts, dataset.manifest.record_schema, lines


def assert_no_trace(tmp_path, path, options):
    whole = outcome(tmp_path, path, **options)
    with batches_of(8):
        assert outcome(tmp_path, path, part_size=50, **options) == whole


@fewer
@given(st.lists(st.dictionaries(KEYS, ANYTHING), min_size=2, max_size=6), LAYOUTS, SIFTING)
def test_batches_of_mixed_json_leave_no_trace(tmp_path, given_rows, layout, sifting):
    assert_no_trace(tmp_path, jsonl(tmp_path, given_rows), layout | sifting)


@fewer
@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=5), LAYOUTS, SIFTING)
def test_the_files_that_cells_stand_in_leave_no_trace(tmp_path, lines, layout, sifting):
    lines = [f"{a};{b};{n % 2}\n" for n, (a, b) in enumerate(lines)]
    whole = write(tmp_path, "all.csv", "a;b;c\n" + "".join(lines))
    apart = [write(tmp_path, "one.csv", "a;b;c\n" + line) for line in lines]
    one, other = (outcome(tmp_path, x, part_size=9, **layout | sifting) for x in (whole, apart))
    assert one == other if isinstance(one, type) else one[:3] == other[:3]


@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        ("0.5", ["-0", "-0.0", "1", "NaN", "Inf", "1e999", str(2**64), '"a"', "null", "1e-400"]),
        ("1", ["1.0", "-0", str(2**63), "true", "01", '1, "x": 2', '1, "new": 2', '1} {"x": 2']),
        ('"2020-01-01"', [r'"\udc00"', r'"\ud83d\ude00\u0000"', '"\t"', "1"]),
        ('[{"a": [1]}]', ["[]", "[null, {}]", '[{"a": [null]}]', '[{"b": null}]', "{}"]),
        ("null", ["[]", "1", "{}"]),
    ],
)
def test_arrows_json_parser_reads_as_pythons_does(tmp_path, usual, odd):
    def path(last):
        return write(
            tmp_path, "a.jsonl", "".join(f'{{"x": {x}}}\n' for x in [usual] * 200 + [last])
        )

    with mock.patch.object(staging, "_parse_like", wraps=staging._parse_like) as parse:
        outcome(tmp_path, path(usual), block_size=None)
    assert staging._parse_like(*parse.call_args.args) is not None
    for each in map(path, odd):
        with mock.patch.object(staging, "_parse_like", return_value=None):
            expected = outcome(tmp_path, each, block_size=None)
        assert outcome(tmp_path, each, block_size=None) == expected


def every_type():
    day, moment = datetime.date(2024, 2, 29), datetime.datetime(1960, 1, 2, 3, 4, 5)
    required = pa.struct(
        [pa.field("n", pa.int8(), False), pa.field("s", pa.list_(pa.string()), False)]
    )
    columns = {
        "int8": (pa.int8(), -128),
        "uint64": (pa.uint64(), 2**63 - 1),
        "half": (pa.float16(), 0.5),
        "float": (pa.float32(), 0.1),
        "double": (pa.float64(), 10.1),
        "text": (pa.string(), "é"),
        "fixed": (pa.binary(2), b"\xff\0"),
        "decimal": (pa.decimal128(38, 10), Decimal("-1234567890123456789.0123456789")),
        "tiny": (pa.decimal256(50, 20), Decimal("1e-20")),
        "date": (pa.date32(), day),
        "time": (pa.time32("ms"), datetime.time(1, 2, 3)),
        "moment": (pa.timestamp("ns", "Asia/Tokyo"), moment),
        "duration": (pa.duration("us"), datetime.timedelta(3)),
        "nothing": (pa.null(), None),
        "map": (pa.map_(pa.string(), pa.list_(pa.int32())), [("k", [1, None]), ("j", None)]),
        "vector": (pa.list_(pa.float32(), 2), [1, 2]),
        "matrix": (pa.list_(pa.list_(pa.int16())), [[1, 2], [3, 4]]),
        "days": (pa.large_list(pa.list_(pa.date32())), [[day], [], None]),
        "required": (required, {"n": 1, "s": ["a"]}),
    }
    return pa.table(
        {name: pa.array([value, None, value], t) for name, (t, value) in columns.items()}
    )


@pytest.mark.parametrize("layout", [{}, {"batch_size": 2}, {"proto": "sequence"}])
def test_parquet_comes_back_with_its_types(tmp_path, layout):
    table = every_type().drop_columns("vector")  # pyarrow cannot read a null one back
    table = table.append_column("vector", every_type()["vector"].take([0, 0, 2]))
    pq.write_table(table, tmp_path / "in.parquet")
    dataset = build(tmp_path, "table", tmp_path / "in.parquet", **layout)
    assert rows(dataset) == table.to_pylist()
    if not layout:
        assert main("decode", dataset.folder, "-o", tmp_path / "out.parquet").returncode == 0
        assert pq.read_table(tmp_path / "out.parquet").equals(
            pq.read_table(tmp_path / "in.parquet")
        )
        assert main("verify", dataset.folder, "--round-trip").returncode == 0


def test_files_of_different_widths_share_the_wider_type(tmp_path):
    moment = datetime.datetime(2020, 1, 1, 0, 0, 0, 1000)
    for name, width, unit in (("a", pa.int8(), "ms"), ("b", pa.int64(), "us")):
        table = pa.table({"n": pa.array([7], width), "t": pa.array([moment], pa.timestamp(unit))})
        pq.write_table(table, tmp_path / f"{name}.parquet")
    assert rows(build(tmp_path, "table", f"{tmp_path}/*.parquet")) == [{"n": 7, "t": moment}] * 2


def test_avros_unions_and_logical_types_come_back(tmp_path):
    types = {
        "either": ["null", "int", "string"],
        "suit": {"type": "enum", "name": "Suit", "symbols": ["A", "B"]},
        "day": {"type": "int", "logicalType": "date"},
        "price": {"type": "bytes", "logicalType": "decimal", "precision": 20, "scale": 2},
        "tags": {"type": "map", "values": "long"},
    }
    fields = [{"name": name, "type": kind} for name, kind in types.items()]
    rest = {
        "suit": "B",
        "day": datetime.date(1969, 1, 1),
        "price": Decimal("123456789012345678.90"),
    }
    given_rows = [{"either": x, "tags": {"k": 1} if x else {}, **rest} for x in (None, 0, "0")]
    with open(tmp_path / "in.avro", "wb") as stream:
        fastavro.writer(stream, {"type": "record", "name": "Row", "fields": fields}, given_rows)
    dataset = build(tmp_path, "table", tmp_path / "in.avro")
    assert main("decode", dataset.folder, "-o", tmp_path / "out.avro").returncode == 0
    assert list(fastavro.reader(io.BytesIO((tmp_path / "out.avro").read_bytes()))) == given_rows


AVRO = {
    "alltypes_nulls_plain": 1,
    "alltypes_plain.xz": 8,
    "int64_decimal": 24,
    "nested_records": 2,
    "timestamp_logical_types": 2,
    "weather-snappy": 5,
    "weather-zstd": 5,
    "withUnion": 3,
}
PARQUET = {
    "alltypes_plain": 8,
    "binary": 12,
    "list_columns": 3,
    "nested_lists.snappy": 3,
    "nulls.snappy": 8,
}


@pytest.mark.slow
@pytest.mark.parametrize("name", AVRO)
def test_real_avro_comes_back(tmp_path, real, name):
    path = real / "tables" / "avro" / f"{name}.avro"
    dataset = build(tmp_path, "table", path)
    assert dataset.manifest.counts.records == AVRO[name]
    assert main("decode", dataset.folder, "-o", tmp_path / "out.avro").returncode == 0
    ours, theirs = (
        fastavro.reader(io.BytesIO(x.read_bytes())) for x in (tmp_path / "out.avro", path)
    )
    assert ours.writer_schema == theirs.writer_schema
    assert list(ours) == list(theirs)


@pytest.mark.slow
@pytest.mark.parametrize("name", PARQUET)
def test_real_parquet_comes_back(tmp_path, real, name):
    path = real / "tables" / "parquet" / f"{name}.parquet"
    dataset = build(tmp_path, "table", path)
    assert dataset.manifest.counts.records == PARQUET[name]
    assert main("decode", dataset.folder, "-o", tmp_path / "out.parquet").returncode == 0
    given_table = pq.read_table(path, coerce_int96_timestamp_unit="us")
    ours = pq.read_table(tmp_path / "out.parquet")
    assert (ours.schema.types, ours.to_pylist()) == (
        given_table.schema.types,
        given_table.to_pylist(),
    )
