"""Arrow values in JSON and in CSV."""

import csv
import datetime
import decimal
import io
import json

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from corpusmill.transforms.exporters import exporter_class, parquet
from corpusmill.transforms.exporters.exporter import Style
from tests.dataset.decoding.files import lm, printed


def written(to, table, exact=False):
    writer, out = exporter_class(to)(Style(None, exact)), io.BytesIO()
    writer.join(table.schema, map(io.BytesIO, writer.encode([table])), out)
    return out.getvalue().decode()


def nullable(values):
    return st.none() | values


TYPE = pa.struct(
    [("s", pa.string()), ("f", pa.list_(pa.large_list(pa.float64()))), ("b", pa.bool_())]
)
FLOATS = st.lists(nullable(st.floats(allow_nan=False, allow_infinity=False)), max_size=3)
NESTED = st.fixed_dictionaries(
    {
        "s": nullable(st.text()),
        "f": nullable(st.lists(nullable(FLOATS), max_size=3)),
        "b": nullable(st.booleans()),
    }
)


@given(st.lists(nullable(st.lists(nullable(NESTED), max_size=3)), max_size=5), st.integers(0, 2))
def test_pythons_json_reads_nested_values_back(values, start):
    table = pa.table({"v": pa.array(values, pa.list_(TYPE))}).slice(start)
    lines = written("jsonl", table).split("\n")[:-1]
    assert [json.loads(line)["v"] for line in lines] == values[start:]


MOMENT = datetime.datetime(2021, 3, 4, 5, 6, 7, 8000)


@pytest.mark.parametrize(
    ("value", "kind", "in_json", "in_csv"),
    [
        (0.1, pa.float32(), "0.1", "0.1"),
        (2.0, pa.float64(), "2.0", "2.0"),
        (float("nan"), pa.float64(), '"NaN"', "NaN"),
        (2**64 - 1, pa.uint64(), "18446744073709551615", "18446744073709551615"),
        (decimal.Decimal("-1.50"), pa.decimal128(5, 2), "-1.50", "-1.50"),
        (MOMENT, pa.timestamp("ms"), *['"2021-03-04T05:06:07.008"'] * 2),
        (MOMENT, pa.timestamp("ms", "Asia/Tokyo"), *['"2021-03-04T05:06:07.008Z"'] * 2),
        (MOMENT.date(), pa.date32(), *['"2021-03-04"'] * 2),
        (MOMENT.time(), pa.time32("ms"), *['"05:06:07.008"'] * 2),
        (b"{a", pa.binary(2), '"{a"', '"{a"'),
        (b"\xff", pa.binary(), '{"base64":"/w=="}', '"{""base64"":""/w==""}"'),
        ([("k", 1)], pa.map_(pa.string(), pa.int8()), '{"k":1}', '"{""k"":1}"'),
        ([(2, 1)], pa.map_(pa.int8(), pa.int8()), '[{"key":2,"value":1}]', None),
        ([1, 2], pa.list_(pa.int8(), 2), "[1,2]", '"[1,2]"'),
        ("a", pa.dictionary(pa.int8(), pa.string()), '"a"', '"a"'),
        ({}, pa.struct([]), "{}", '"{}"'),
        (None, pa.null(), "null", ""),
    ],
)
def test_the_stated_mapping(value, kind, in_json, in_csv):
    table = pa.table({"v": pa.array([value, None], kind), "n": [1, 2]})
    assert written("jsonl", table) == f'{{"v":{in_json},"n":1}}\n{{"v":null,"n":2}}\n'
    assert in_csv is None or written("csv", table) == f'"v","n"\n{in_csv},1\n,2\n'


@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\0")), max_size=5))
def test_pythons_csv_reads_exact_cells_back(texts):
    data = written("csv", pa.table({"t": pa.array(texts, pa.string())}), exact=True)
    assert list(csv.reader(io.StringIO(data, newline=""))) == [["t"], *([each] for each in texts)]


def test_formulas_are_guarded_and_numbers_are_not():
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\tx", "\rx", " \n=A1"]
    harmless = ["-5", "+1.5e3", "a=b", ""]
    table = pa.table({"=name": formulas + harmless, "n": [-1] * 11})
    rows = list(csv.reader(io.StringIO(written("csv", table), newline="")))
    assert [row[0] for row in rows] == ["'=name", *(f"'{each}" for each in formulas), *harmless]
    assert {row[1] for row in rows[1:]} == {"-1"}


def test_exact_turns_the_guard_off(tmp_path):
    folder = lm(tmp_path, ["=A1"]).folder
    assert printed(folder, "--to", "csv") == '"text"\n"\'=A1"\n'
    assert printed(folder, "--to", "csv", "--exact") == '"text"\n"=A1"\n'


def test_parquet_joins_the_small_tables_of_a_wide_one_and_keeps_their_order(monkeypatch):
    monkeypatch.setattr(parquet, "_MOST_ARRAYS", 5)
    monkeypatch.setattr(parquet, "_GROUP_BYTES", 16 * 7)
    tables = [pa.table({"a": [n], "b": [-n]}) for n in range(16)]
    groups = list(parquet._groups(tables))
    assert [(len(each), each["a"].num_chunks) for each in groups] == [(7, 3), (7, 3), (2, 2)]
    assert pa.concat_tables(groups).equals(pa.concat_tables(tables))
