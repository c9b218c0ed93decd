import datetime
import gzip
import io
import json
import uuid
from decimal import Decimal

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from corpusmill.schemas import avro, limits
from corpusmill.transforms.readers.avro.avro_blocks import CODECS
from tests.transforms.readers import reading as r

SYNC = bytes(range(16))
NOON = datetime.datetime(2024, 2, 29, 12, 0, 0, 5000)
POINT = {"type": "record", "name": "Point", "fields": [{"name": "x", "type": "float"}]}
SUIT = {"type": "enum", "name": "Suit", "namespace": "cards", "symbols": ["A", "B"]}


def logical(base, name, **more):
    return {"type": base, "logicalType": name, **more}


# Avro's type, a value as fastavro has it, and Arrow's type.
TYPES = [
    ("null", None, pa.null()),
    ("boolean", True, pa.bool_()),
    ("int", -3, pa.int32()),
    ("long", 2**63 - 1, pa.int64()),
    ("double", 0.1, pa.float64()),
    ("bytes", b"\xff", pa.binary()),
    (["string", "null"], "é", pa.string()),
    (SUIT, "B", pa.string()),
    (["null", "cards.Suit"], "A", pa.string()),
    ({"type": "fixed", "name": "Two", "size": 2}, b"ab", pa.binary(2)),
    (POINT, {"x": 0.5}, pa.struct({"x": pa.float32()})),
    ({"type": "array", "items": ["null", "int"]}, [1, None], pa.list_(pa.int32())),
    (
        {"type": "map", "values": logical("int", "date")},
        {"k": NOON.date()},
        pa.map_(pa.string(), pa.date32()),
    ),
    (
        ["int", "null", "long", "Point"],
        2**40,
        pa.struct({"int": pa.int32(), "long": pa.int64(), "Point": pa.struct({"x": pa.float32()})}),
    ),
    (logical("int", "time-millis"), NOON.time(), pa.time32("ms")),
    (logical("long", "time-micros"), NOON.time(), pa.time64("us")),
    (
        logical("long", "timestamp-millis"),
        NOON.replace(tzinfo=datetime.UTC),
        pa.timestamp("ms", "UTC"),
    ),
    (logical("long", "timestamp-nanos"), 123456789, pa.timestamp("ns", "UTC")),
    (logical("long", "local-timestamp-micros"), NOON, pa.timestamp("us")),
    (logical("bytes", "decimal", precision=5, scale=2), Decimal("-1.50"), pa.decimal128(5, 2)),
    (logical("bytes", "decimal", precision=50), Decimal(10**45 + 1), pa.decimal256(50, 0)),
    (logical("string", "uuid"), uuid.UUID(int=7), pa.string()),
    (logical("int", "unheard-of"), 4, pa.int32()),
]


def record(**fields):
    listed = [{"name": name, "type": kind} for name, kind in fields.items()]
    return {"type": "record", "name": "Row", "namespace": "mill", "fields": listed}


TEXTS = record(id="long", text="string")


def written(schema, rows, **options):
    out = io.BytesIO()
    fastavro.writer(out, schema, rows, sync_marker=SYNC, **options)
    return out.getvalue()


def table_of(data):
    return pa.concat_tables(made.table() for made in r.batches(data))


def saved(table):
    schema = avro.from_arrow(table.schema)
    body = avro.encode(table, schema)
    return avro.header(schema, "null", SYNC) + avro.block(len(table), body, SYNC)


def judged(data):
    reader = fastavro.reader(io.BytesIO(data))
    return list(reader), fastavro.schema.to_parsing_canonical_form(reader.writer_schema)


@given(
    st.lists(st.text(max_size=20), max_size=30), st.sampled_from([*CODECS]), r.CUTS, r.BATCH_SIZES
)
def test_any_ranges_give_the_rows_that_fastavro_wrote(texts, codec, cuts, size):
    rows = [{"id": number, "text": text} for number, text in enumerate(texts)]
    data = written(TEXTS, rows, codec=codec, sync_interval=40)
    with r.batch_bytes(max(size, 16)):
        assert r.rows(data, cuts=cuts) == rows
        assert r.lines(data, cuts=cuts) == list(range(1, len(rows) + 1))
        assert r.rows(gzip.compress(data), cuts=cuts, columns=("TEXT",)) == [(x,) for x in texts]


def test_a_cut_at_every_byte_divides_the_blocks():
    rows = [{"id": number, "text": "x"} for number in range(3)]
    data = written(TEXTS, rows, sync_interval=1)
    assert r.splittable(data)
    assert r.rows(data, cuts=[(at + 0.5) / len(data) for at in range(len(data))]) == rows


def test_every_type_has_its_mapping_and_comes_back():
    schema = record(**{f"f{n}": each[0] for n, each in enumerate(TYPES)})
    data = written(schema, [{f"f{n}": each[1] for n, each in enumerate(TYPES)}])
    table = table_of(data)
    assert table.schema.types == [each[2] for each in TYPES]
    assert table["f13"].to_pylist() == [{"int": None, "long": 2**40, "Point": None}]
    assert judged(saved(table)) == judged(data)


def test_a_union_keeps_its_branch():
    kinds = ["null", "int", "long", "float", "double", "string", SUIT]
    values = [None, ("int", 1), ("long", 1), ("float", 1), ("double", 1), ("string", "A")]
    data = written(record(u=kinds), [{"u": each} for each in [*values, ("cards.Suit", "A")]])
    assert saved(table_of(data)).split(SYNC)[1] == data.split(SYNC)[1]


def test_a_changed_column_gets_a_new_type_and_the_others_keep_theirs():
    table = table_of(written(record(a=SUIT, b="cards.Suit"), [{"a": "A", "b": "B"}]))
    fields = avro.from_arrow(table.set_column(0, "a", [[1]]).schema)["fields"]
    assert [each["type"] for each in fields] == [["null", "long"], SUIT]


def test_arrow_types_and_names_that_avro_lacks_keep_their_values():
    columns = {
        "a/b": pa.array([2**64 - 1, None], pa.uint64()),
        "a_b": pa.array([1, -1], pa.int8()),
        "标题": pa.array(["x", "x"]).dictionary_encode(),
        "1": pa.array([[{"a b": "x"}], []], pa.large_list(pa.struct({"a b": pa.large_string()}))),
        "when": pa.array([NOON.replace(microsecond=0), None], pa.timestamp("s")),
        "pair": pa.array([[1, 2], None], pa.list_(pa.int64(), 2)),
    }
    data = saved(pa.table(columns))
    assert table_of(data).to_pylist() == pa.table(columns).to_pylist()
    assert all(name.isascii() and name.isidentifier() for name in judged(data)[0][0])
    keyed = pa.table({"m": pa.array([[(1, "x")]], pa.map_(pa.int64(), pa.string()))})
    assert judged(saved(keyed))[0] == [{"m": [{"key": 1, "value": "x"}]}]


def test_values_that_are_not_records_make_one_column():
    assert r.rows(written("string", ["a", "b"])) == [{"value": "a"}, {"value": "b"}]


def test_a_file_cut_within_a_block_or_damaged_is_refused():
    data = written(TEXTS, [{"id": 1, "text": "some words"}], codec="snappy")
    for size in set(range(4, len(data))) - {data.index(SYNC) + 16}:
        assert "cut short" in r.refusal(data[:size])
    assert "checksum is wrong" in r.refusal(data.replace(b"some", b"same"))
    assert "does not end where it says" in r.refusal(data[:-1] + b"!")
    assert "codec 'snippy'" in r.refusal(data.replace(b"snappy", b"snippy"))
    short = avro.header(TEXTS, "null", SYNC) + avro.block(1, b"\2\2a\2\2b", SYNC)
    assert "damaged" in r.refusal(short)


def test_a_type_that_holds_itself_is_refused():
    assert "mill.Row holds itself" in r.refusal(written(record(next=["null", "Row"]), []))


@pytest.mark.parametrize("codec", CODECS)
def test_a_block_past_the_limit_is_refused(monkeypatch, codec):
    monkeypatch.setattr(limits, "AVRO_BLOCK_BYTES", 1000)
    data = written(TEXTS, [{"id": 1, "text": "x" * 2000}], codec=codec)
    assert "block is larger than the limit" in r.refusal(data)


def test_real_files_come_back_as_they_went_in(real):
    files = sorted((real / "tables" / "avro").iterdir())
    for data in (path.read_bytes() for path in files):
        assert judged(saved(table_of(data))) == judged(data)
    assert len(files) == 8
    for path in (real / "tables" / "parquet").iterdir():
        rows = table_of(saved(table_of(path.read_bytes()))).to_pylist()
        assert rows == pq.read_table(path).to_pylist()


def test_the_schema_travels_with_the_table():
    table = table_of(written(TEXTS, [{"id": 1, "text": "a"}]))
    assert json.loads(table.schema.metadata[avro.KEY])["fields"] == TEXTS["fields"]


def test_a_wide_decimal_and_a_binary_uuid_are_text_and_come_back():
    wide = {"logicalType": "decimal", "precision": 77, "scale": 38}
    schema = record(
        amount=["null", {"type": "bytes", **wide}],
        amounts={"type": "array", "items": {"type": "fixed", "name": "F", "size": 33, **wide}},
        id={"type": "fixed", "name": "Id", "size": 16, "logicalType": "uuid"},
    )
    text, key = f"-{'9' * 39}.{'1' * 38}", uuid.UUID(int=7)
    data = written(schema, [{"amount": Decimal(text), "amounts": [Decimal(2)], "id": key.bytes}])
    assert r.rows(data) == [{"amount": text, "amounts": ["2." + "0" * 38], "id": str(key)}]
    assert judged(saved(table_of(data))) == judged(data)
