"""The types of CSV's cells."""

import pytest

from corpusmill.schemas.errors import DataError
from tests.jobs import build, rows, shard_bytes
from tests.transforms.recipes.tabular import (
    batches_of,
    features,
    jsonl,
    notices,
    payloads,
    rejects,
    write,
)


def column(tmp_path, cells, delimiter=",", **options):
    lines = "".join(f'k{delimiter}"{cell}"\n' for cell in cells)
    path = write(tmp_path, "cells.csv", f"key{delimiter}x\n{lines}")
    dataset = build(tmp_path, "table", path, **options)
    return [row["x"] for row in rows(dataset)], dataset


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["0", "-12", "", " 3 ", "+1"], [0, -12, None, 3, 1]),
        ([str(2**63 - 1), str(-(2**63))], [2**63 - 1, -(2**63)]),
        (["1", "2.5", "-.5", "1e-3", "1E5", "+3."], [1.0, 2.5, -0.5, 0.001, 1e5, 3.0]),
        (["1", "NaN", "-inf"], [1.0, float("nan"), float("-inf")]),
        (["1073741824", "0.5"], [2.0**30, 0.5]),
        (["1,5", "2", "1,234", "-0,125"], [1.5, 2.0, 1.234, -0.125]),
        (["TRUE", "false", ""], [True, False, None]),
        (["", ""], [None, None]),
    ],
)
def test_cells_that_spell_values(tmp_path, cells, expected):
    assert repr(column(tmp_path, cells)[0]) == repr(expected)


@pytest.mark.parametrize(
    "odd",
    [
        ["00501"],
        ["-007"],
        ["01.5"],
        ["+4930123"],
        [str(2**63)],
        ["9" * 40],
        ["12345e12"],
        ["0x1F"],
        ["1_000"],
        ["１２"],
        ["N/A"],
        ["true"],
        ["1,234"],
        ["1,2,3"],
        ["1.234,5"],
        ["1.5", "1,5"],
        ["1234567890123456789", "nan"],
        ["1234567890123456789", "1.23457E+18"],
    ],
)
def test_text_that_a_number_would_change_stays_as_it_is(tmp_path, odd):
    cells = ["10", "20", *odd]
    found, dataset = column(tmp_path, cells)
    assert found == cells
    assert any(f"'x' (with {cell!r})" in notices(dataset) for cell in odd)


def test_a_code_on_the_last_line_keeps_the_whole_column_as_text(tmp_path):
    cells = [*map(str, range(30_000)), "007"]
    with batches_of(1 << 15):
        assert column(tmp_path, cells)[0] == cells


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["1,234"], {"delimiter": ";"}, [1.234]),
        (["1,234", "1,234,567.5"], {"decimal": "point"}, [1234.0, 1234567.5]),
        (["1,234", "1.234", "1.234,5"], {"decimal": "comma"}, [1.234, 1234.0, 1234.5]),
        (["1.234", "7"], {"decimal": "comma"}, [1234, 7]),
        (["1.5"], {"decimal": "comma"}, ["1.5"]),
        (["1", "NA", r"\N"], {"null": ["NA", r"\N"]}, [1, None, None]),
        (["007", "+44", "3.0", "-01"], {"column": "x:int64"}, [7, 44, 3, -1]),
        (["007", "1,5", "2.5"], {"column": "x:float"}, [7.0, 1.5, 2.5]),
        (["1", "2.50"], {"column": "x:string"}, ["1", "2.50"]),
        (["0", "1"], {"column": "x:bool"}, [False, True]),
    ],
)
def test_options_settle_what_is_unclear(tmp_path, cells, options, expected):
    assert repr(column(tmp_path, cells, **options)[0]) == repr(expected)


def test_a_name_in_another_case_takes_the_options_spelling(tmp_path):
    path = write(tmp_path, "cells.csv", "key, ZIP \nk,1\n")
    assert rows(build(tmp_path, "table", path, column="zip:string")) == [{"key": "k", "zip": "1"}]


@pytest.mark.parametrize(
    ("cell", "wanted", "message"),
    [
        ("N/A", "float", "holds 'N/A'"),
        ("0x1F", "int64", "holds '0x1F'"),
        ("1.5", "int64", "holds '1.5'"),
        ("1,234", "float", "--decimal comma"),
        ("1e999", "float", "beyond"),
        (str(2**63), "int64", "beyond int64"),
    ],
)
def test_a_cell_that_is_not_of_the_asked_type_is_a_bad_row(tmp_path, cell, wanted, message):
    with pytest.raises(DataError, match=f"line 3: .*{message}"):
        column(tmp_path, ["1", cell], column=f"x:{wanted}")


def test_a_spreadsheets_forms_give_the_same_shards_as_json(tmp_path):
    given = [{"name": "a", "w": 1.5, "zip": "01", "n": 1}, {"name": "b", "w": 2.125, "zip": "12"}]
    clean = shard_bytes(build(tmp_path, "table", jsonl(tmp_path, given)))
    for text in (
        "name,w,zip,n\na,1.5,01,1\nb,2.125,12,\n",
        "\ufeffsep=;\r\nname;w;zip;n\r\na;1,5;01;1\r\nb;2,125;12;",
        "name\tw\tzip\tn\na\t1,5\t01\t1\nb\t2,125\t12\n",
        'name,w,zip,n\na,"1,5",01,1\nb,"2,125",12,\n',
    ):
        assert shard_bytes(build(tmp_path, "table", write(tmp_path, "a.csv", text))) == clean


def test_missing_cells_are_null_and_extra_cells_are_bad(tmp_path):
    path = write(tmp_path, "a.csv", "a,b\n1,2\n3\nx,5,6\n7,8\n")
    dataset = build(tmp_path, "table", path, on_error="skip")
    assert rows(dataset) == [{"a": 1, "b": 2}, {"a": 3, "b": None}, {"a": 7, "b": 8}]
    assert dataset.manifest.counts.notes == {"rows with missing trailing cells": 1}
    assert [each["line"] for each in rejects(dataset)] == [4]


def test_a_number_for_the_text_means_no_header(tmp_path):
    path = write(tmp_path, "a.txt", "a title\t3\nmore\t4\n")
    dataset = build(tmp_path, "table", path, text="1", tokenizer="bytes")
    assert rows(dataset) == [{"1": "a title", "2": 3}, {"1": "more", "2": 4}]


def test_an_addition_does_not_turn_a_code_into_a_number(tmp_path):
    paths = [
        write(tmp_path, "a.csv", f"k,n,s\nx,{n},{s}\n") for n, s in [(1, "a"), ("007", 1), (2, 2)]
    ]
    options = {"output": tmp_path / "out", "on_error": "skip"}
    build(tmp_path, "table", paths[0], **options)
    dataset = build(tmp_path, "table", paths, **options)
    assert [(row["n"], row["s"]) for row in rows(dataset)] == [(1, "a"), (2, "2")]
    assert "'007'" in rejects(dataset)[0]["reason"]


def test_tensorflow_reads_criteo_as_a_plain_loop_does(tmp_path, real):
    import tensorflow as tf

    path = real / "sparse" / "criteo_sample.tsv"
    lines = [line.split("\t") for line in path.read_text().split("\n")]
    lines = [cells + [""] * (40 - len(cells)) for cells in lines]
    # Its last row has lost its empty cells and its line end, as a file that was cut would.
    with pytest.raises(DataError, match="end it with a line break"):
        build(tmp_path, "table", path, format="tsv-noheader")
    whole = write(tmp_path, "criteo.tsv", path.read_text() + "\n")
    dataset = build(tmp_path, "table", whole, format="tsv-noheader")
    spec = {str(n): tf.io.RaggedFeature(tf.int64 if n < 15 else tf.string) for n in range(1, 41)}
    parsed = tf.io.parse_example(payloads(dataset), spec)
    assert (len(lines), features(dataset).keys()) == (1000, spec.keys())
    for number, cells in enumerate(zip(*lines, strict=True), 1):
        read = int if number < 15 else str.encode
        assert parsed[str(number)].to_list() == [[read(x)] if x else [] for x in cells]
    decoded = [["" if x is None else str(x) for x in row.values()] for row in rows(dataset)]
    assert decoded == lines


def test_amounts_stay_text_and_get_the_notice(tmp_path):
    amounts = ["1,200.5", "1.200,5", "$1200.5", "-€3", "12 €", "1 200,50", "1'200", "12,34,567"]
    amounts += ["45%", "(1,200.00)", "\u22125", "USD 12", "R$ 1.200,00", "1\xa0200"]
    others = ["2026.12.26", "10.0.0.1", "12 Mill Lane", "A12", "2026-12-26", "3/4"]
    for cell in amounts + others:
        dataset = build(tmp_path, "table", write(tmp_path, "a.tsv", f"id\tprice\n1\t{cell}\n"))
        assert rows(dataset) == [{"id": 1, "price": cell}]
        noticed = f"look like numbers: 'price' (with {cell!r})" in notices(dataset)
        assert noticed == (cell in amounts), cell
