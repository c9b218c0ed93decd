import csv
import io

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from corpusmill.schemas import limits
from corpusmill.transforms.readers.helpers import grid, header
from corpusmill.transforms.readers.helpers.cells import Syntax
from tests.transforms.readers import reading as r

CLEAN = 'text,label,zip\n"Warm bread, early",food,02100\nRain; a coat,sky,90210\nSoup,food,00501\n'
ROWS = [
    {"text": "Warm bread, early", "label": "food", "zip": "02100"},
    {"text": "Rain; a coat", "label": "sky", "zip": "90210"},
    {"text": "Soup", "label": "food", "zip": "00501"},
]
CELLS = st.text('aé1 ,;\t|"\n', max_size=6)


def written(rows, **options):
    out = io.StringIO()
    csv.writer(out, **options).writerows(rows)
    return out.getvalue()


def resaved(**options):
    return written(csv.reader(io.StringIO(CLEAN)), **options)


@given(
    st.lists(st.tuples(CELLS, CELLS.map("x{}".format), CELLS), max_size=12),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["\n", "\r\n"]),
    r.BATCH_SIZES,
)
def test_rows_come_back_as_pythons_csv_wrote_them(rows, delimiter, quoting, end, size):
    # In TSV, a quoted cell that looks like whole rows is taken for them.
    assume(delimiter != "\t" or not any({"\t", "\n"} <= set("".join(row)) for row in rows))
    options = {"delimiter": delimiter, "quoting": quoting, "lineterminator": end}
    data = written([("a", "b", "c"), *rows], **options).encode()
    with r.batch_bytes(size):
        assert r.rows(data, "a.csv", [0.5], columns=("a", "b", "c")) == rows
        lines = r.lines(data, "a.csv", columns=("a",))
    assert lines == [2 + n + "".join(map("".join, rows[:n])).count("\n") for n in range(len(rows))]


FORMS = {
    "semicolons": resaved(delimiter=";"),
    "tabs": resaved(delimiter="\t"),
    "all quoted": resaved(quoting=csv.QUOTE_ALL),
    "CR": resaved(lineterminator="\r"),
    "sep line": "sep=|\r\n" + resaved(delimiter="|"),
    "no last newline": CLEAN[:-1],
    "blank rows": "\n" + CLEAN.replace("\nSoup", "\n\n,,\n \nSoup") + "\n\n",
    "title": "Menu of the week,,\n,,\n" + CLEAN,
    "remarks": "# Exported today\n# By the till\n" + CLEAN,
    "last delimiter": CLEAN.replace("\n", ",\n"),
    "spaces in names": CLEAN.replace("text,label", "text ,label "),
    "space after commas": CLEAN.replace(",", ", ").replace(",  ", ", "),
    "space but before quotes": 'zip, text, label\n02100,"Warm bread, early", food\n'
    "90210, Rain; a coat, sky\n00501, Soup, food\n",
    "fence": f"```csv\n{CLEAN}```\n",
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_table_reads_the_same_however_it_was_saved(form, codec):
    data = FORMS[form].encode(codec)
    assert r.rows(data, "A.CSV") == ROWS
    assert r.rows(data, "export", columns=("LABEL", "text")) == [
        (row["label"], row["text"]) for row in ROWS
    ]


def test_what_stands_around_the_rows_is_noted():
    data = f"Menu\n\n{CLEAN},,\nTea\n".encode()
    expected = [header.ABOVE_HEADER, grid.BLANK_ROWS, grid.SHORT_ROWS]
    assert r.notes(data, "a.csv", columns=("text",)) == dict.fromkeys(expected, 1)
    assert r.notes(CLEAN.encode(), "a.csv") == {}


def test_a_number_means_that_there_is_no_header():
    data = b"Rain, and wind\t1,5\nSun, and heat\t2,5\n"
    assert r.rows(data, "a.txt", columns=("2", "1"))[0] == ("1,5", "Rain, and wind")
    assert r.rows(data, format="tsv-noheader")[1] == {"1": "Sun, and heat", "2": "2,5"}
    assert "--format tsv-noheader" in r.refusal(data, "a.tsv")


def test_quotes_in_unquoted_tsv_join_no_rows():
    rows = [('"Stop, she said', "a"), ('a 5" nail"', "b"), ('"Go" he said', "c")]
    data = "".join(f"{text}\t{label}\n" for text, label in rows).encode()
    assert r.rows(data, "a.tsv", columns=("1", "2")) == rows


def test_prose_is_not_taken_for_a_table():
    prose = "Text, they say, is cheap.\nBread, alas, is not.\n"
    assert r.rows(prose.encode(), "a.txt", columns=("text",)) == [(prose,)]


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (b"a,b,c,d", "the row has 4 cells, and the table has 3 columns"),
        (b'"a"b,c,d', "text follows its closing quote"),
        (b'"a,b,c', "not closed"),
        (b"a\xff,b,c", "byte 0xff is not UTF-8"),
    ],
)
def test_a_bad_row_gets_its_line_and_the_rest_is_read(line, reason):
    *before, (number, what), last = r.rows(CLEAN.encode() + line + b"\nx,y,z\n", "a.csv")
    assert (before, number, last["zip"]) == (ROWS, 5, "z")
    assert reason in what


def test_a_header_that_cannot_be_used_says_why(monkeypatch):
    assert "the columns are 'text', 'label', 'zip'\nDid you mean label?" in r.refusal(
        CLEAN.encode(), "a.csv", columns=("lable",)
    )
    assert "several columns are named 'a'" in r.refusal(b"a,a\nx,y\n", "a.csv")
    assert "no name for column 2" in r.refusal(b"a,,c\nx,y,z\n", "a.csv")
    monkeypatch.setattr(limits, "COLUMNS", 2)
    assert "line 1: there are 3 columns, and the limit is 2" in r.refusal(CLEAN.encode(), "a.csv")


def test_a_delimiter_that_would_break_the_quotes_is_not_chosen():
    data = b'"a";"b"\n"\n1";","\n"\n2";""\n'
    assert r.rows(data, "a.csv") == [{"a": "\n1", "b": ","}, {"a": "\n2", "b": None}]


def test_a_delimiter_that_would_make_the_header_a_title_is_not_chosen():
    assert r.rows(b"a;b\n" + b"x, y;z\n" * 4, "a.csv") == [{"a": "x, y", "b": "z"}] * 4


def test_tsv_whose_every_text_spans_two_lines_keeps_its_rows():
    data = b"id\ttext\tlabel\n" + b'1\t"one\ntwo"\tx\n' * 3
    assert r.rows(data, "a.tsv") == [{"id": "1", "text": "one\ntwo", "label": "x"}] * 3


@pytest.mark.parametrize("delimiter", "\t;")
@pytest.mark.parametrize("title", ["", "Weights, March\n"])
def test_decimal_commas_do_not_divide_cells(delimiter, title):
    data = f"{title}name|w|n\na|1,5|1\nb|2,125\n".replace("|", delimiter).encode()
    assert [row["w"] for row in r.rows(data, "a.csv")] == ["1,5", "2,125"]


@pytest.mark.parametrize("place", [0, 250])
def test_columns_with_no_name_count_wherever_their_first_value_stands(place):
    lines = ["ham,See you,,,\n"] * 250
    lines.insert(place, "spam,Win,now,and,more\n")
    data = "".join(["v1,v2,,,\n", *lines]).encode()
    found = r.rows(data, "a.csv", columns=("v2", "5"))
    assert (len(found), found[place]) == (251, ("Win", "more"))
    assert r.notes(data, "a.csv", columns=("v2",)) == {grid.UNNAMED: 3}
    whole = r.rows(data, "a.csv")
    line, what = whole.pop(place)
    assert (line, whole) == (place + 2, [{"v1": "ham", "v2": "See you"}] * 250)
    assert "column 3, which has no name" in what


def test_a_first_row_that_may_be_data_is_not_taken_for_a_header_in_silence():
    data = b"ham\tSee you\nspam\tWin\nham\tLate\nham\tFine\n"
    assert "holds 'ham', as a row below it does" in r.refusal(data, "a.tsv")
    assert len(r.rows(data, "a.tsv", format="tsv-noheader")) == 4
    assert len(r.rows(data, "a.tsv", format="tsv")) == 3
    for first in ("ham,Hi", "spam,See you at noon by the mill", "2024-02-29,Hi"):
        assert "may be data" in r.refusal(f"{first}\nham,Late\n".encode(), "a.csv")


def test_an_explicit_format_is_obeyed():
    data, numbers = CLEAN.encode(), {"columns": ("2",), "format": "csv"}
    assert r.rows(data, **numbers) == [("food",), ("sky",), ("food",)]
    assert r.notes(data, **numbers) == {header.BY_NUMBER: 1}
    assert r.rows(b"a, b\nc, d\n", format="tsv-noheader") == [{"1": "a, b"}, {"1": "c, d"}]


@given(st.lists(st.tuples(*[st.text('a,"\\\n', min_size=1, max_size=6).map("x{}".format)] * 2)))
def test_rows_come_back_as_spark_writes_them(rows):
    def cell(text):
        escaped = text.replace("\\", "\\\\").replace('"', '\\"')
        return f'"{escaped}"' if set(text) & set(',"\n') else text

    data = "".join(",".join(map(cell, row)) + "\n" for row in [("a", "b"), *rows]).encode()
    assert r.rows(data, "a.csv", columns=("a", "b"), options={"csv_escape": "backslash"}) == rows


def test_a_quote_that_spark_escaped_gets_the_option_for_it():
    [made] = r.batches(b'a,b\n"say \\"hi\\" now",x\n', "a.csv")
    assert "add --csv-escape backslash" in made.problems[0].fix


@pytest.mark.parametrize("cell", ["", '"x"'])
def test_a_row_is_divided_no_further_than_the_limit_on_columns(monkeypatch, cell):
    monkeypatch.setattr(limits, "COLUMNS", 5)
    wide = ",".join([cell] * 100) + "\n"
    assert len(next(Syntax(",").rows(wide, final=True)).cells) == 6
    assert "there are 100 columns, and the limit is 5" in r.refusal(wide.encode(), "a.csv")
    assert r.rows((CLEAN + wide).encode(), "a.csv") == [
        *ROWS,
        (5, "the row has 100 cells, and the table has 3 columns"),
    ]


def test_many_blank_rows_above_the_header_never_hide_the_table():
    assert r.rows(b"\n" * 500 + CLEAN.encode(), "a.csv") == ROWS
    assert r.lines(b"\n" * 500 + CLEAN.encode(), "a.csv") == [502, 503, 504]
    assert "long run of empty rows" in r.refusal(b",,\n" * 500 + CLEAN.encode(), "a.csv")


@pytest.mark.parametrize("rows", ["text,label\ngood,1\nbad,0\n", "a,b\n" + "Hi,ham\n" * 3])
def test_columns_by_number_do_not_make_a_row_of_the_header(rows):
    assert "line 1: the first row holds" in r.refusal(rows.encode(), "a.csv", columns=("1", "2"))
    below = r.rows(rows.partition("\n")[2].encode(), "a.csv", columns=("1", "2"))
    assert r.rows(rows.encode(), columns=("1", "2"), format="csv") == below


@given(r.BATCH_SIZES, st.sampled_from([CLEAN, "\ufeff" + CLEAN, resaved(quoting=csv.QUOTE_ALL)]))
def test_files_that_were_joined_with_their_headers_give_their_rows(size, again):
    data = (CLEAN + again * 2).encode()
    with r.batch_bytes(size):
        assert r.notes(data, "a.csv") == {grid.REPEATED_HEADERS: 2}
        assert r.rows(data, "a.csv") == ROWS * 3
    assert r.rows(b"word\nmill\nword\n", "a.csv", columns=("word",)) == [("mill",), ("word",)]


@pytest.mark.parametrize(
    ("above", "below", "line", "kind"),
    [
        (",kg,cm\n", "", 2, "units"),
        ("name,kg,cm\n", "", 2, "units"),
        ("name,[kg],\n", "", 2, "units"),
        ("", "Total,30,310\n", 4, "totals"),
        ("", "TOTAL:,,310\nSource: the mill\n", 4, "totals"),
    ],
)
def test_a_row_of_units_or_totals_is_named(above, below, line, kind):
    data = f"city,weight,height\n{above}Oslo,10,150\nRome,20,160\n{below}".encode()
    assert (line, f"this looks like a row of {kind}, and not like data") in r.rows(data, "a.csv")
    skipped, kept = (
        r.rows(data, "a.csv", options={"units_and_totals": x}) for x in ("skip", "keep")
    )
    assert [row["city"] for row in skipped[:2]] == ["Oslo", "Rome"]
    assert len(kept) == len(skipped) + 1 == data.count(b"\n") - 1
    assert all(isinstance(row, dict) for row in skipped + kept)


@pytest.mark.parametrize(
    "odd", ["Bern,NA,n/a", "Bern,unknown,", "Bern,heavy,150", "Total,a word,3"]
)
def test_an_odd_row_is_neither(odd):
    data = f"city,weight,height\n{odd}\nOslo,10,150\nRome,20,160\n".encode()
    assert all(isinstance(row, dict) for row in r.rows(data, "a.csv"))


def test_a_file_that_is_cut_within_its_last_row_has_a_bad_row():
    data = b"city,price,count\nOslo,1500,3\nBern,35"
    line, what = r.rows(data, "a.csv")[-1]
    assert line == 3 and "cut short" in what
    assert r.rows(data + b"\n", "a.csv")[-1] == {"city": "Bern", "price": "35", "count": None}


def test_stray_quotes_join_no_cells_of_a_tsv_file_and_quoting_can_be_turned_off():
    rows = [("A cat.", "A dog.", "4.5"), ('"Come in.', 'Stay out."', "1.0"), ('"Hi"', "Ho", "2")]
    data = "".join("\t".join(row) + "\n" for row in [("a", "b", "c"), *rows]).encode()
    assert r.rows(data, "a.tsv", columns=("a", "b", "c")) == rows
    only = {"columns": ("a",), "options": {"csv_quotes": False}}
    assert r.rows(b'a,b\n"Hi",1\n"Ho,2\n', "a.csv", **only) == [('"Hi"',), ('"Ho',)]
