import datetime
import io

import openpyxl

from corpusmill.schemas import limits
from corpusmill.transforms.readers import xlsx
from corpusmill.transforms.readers.helpers import header
from tests.transforms.readers import reading as r

MENU = [["text", "label"], ["Soup", "food"], ["Rain", "sky"]]
ROWS = [{"text": "Soup", "label": "food"}, {"text": "Rain", "label": "sky"}]


def written(hidden=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
    out = io.BytesIO()
    book.save(out)
    return out.getvalue()


def test_cells_are_spelt_as_a_csv_file_would_have_them():
    cells = {
        "3": 3,
        "0.3": 0.1 + 0.2,
        "007": "007",
        "123456789012345": 123456789012345,
        "true": True,
        "2024-02-29": datetime.date(2024, 2, 29),
        "2024-02-29T12:30:00": datetime.datetime(2024, 2, 29, 12, 30),
        "26:00:05": datetime.timedelta(hours=26, seconds=5),
        "-0:30:00": datetime.timedelta(minutes=-30),
        "0:01:05.25": datetime.timedelta(seconds=65.25),
    }
    data = written(s=[["text"], *([value] for value in cells.values())])
    assert r.rows(data, columns=("text",)) == [(text,) for text in cells]


def test_a_title_and_margins_are_passed_over_and_rows_keep_their_numbers():
    data = written(s=[[], [None, "Menu"], [], *([None, *row] for row in MENU), [], [None, " "]])
    assert r.rows(data, "a.csv") == ROWS
    assert r.lines(data) == [5, 6]
    assert r.notes(data) == {header.ABOVE_HEADER: 1}
    assert r.rows(data, columns=("3",))[-1] == ("sky",)


def test_the_sheets_that_have_the_columns_are_read():
    data = written(["old"], about=[["Saved today"]], may=MENU, empty=[], old=MENU, june=MENU)
    for options in ({}, {"columns": ("text",)}):
        assert [made.member for made in r.batches(data, **options)] == ["may", "june"]
        assert r.notes(data, **options) == {xlsx.PASSED_OVER: 2}


def test_sheets_that_differ_need_a_choice():
    data = written(menu=MENU, prices=[["item", "cost"], ["Soup", 2]])
    assert "Give --sheet one of 'menu', 'prices'" in r.refusal(data)
    assert r.rows(data, sheet="Menu") == ROWS
    assert "Did you mean prices?" in r.refusal(data, sheet="price")


def test_cells_with_no_value_are_counted():
    data = written(s=[["a", "b", "c"], ["x", "#N/A", "=1+1"]])
    assert r.rows(data) == [{"a": "x", "b": None, "c": None}]
    assert r.notes(data) == {xlsx.NO_VALUE: 2}


def test_a_workbook_past_the_limits_or_cut_is_refused(monkeypatch):
    book, out = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"] = book.active["XFD1048576"] = "far apart"
    book.save(out)
    assert "column XFD and row 1048576, and the limit is" in r.refusal(out.getvalue())
    assert "cut short" in r.refusal(written(s=MENU)[:-30])
    monkeypatch.setattr(limits, "WORKBOOK_BYTES", 100)
    assert "unpacks to more than the limit" in r.refusal(written(s=MENU))


def test_a_sheet_has_the_header_that_the_format_states_however_far_down_its_widest_row_is():
    data = written(s=[*MENU, *[["Tea", "food"]] * 250, ["Snow", "sky", "a remark"]])
    found = r.rows(data, columns=("1", "3"), format="csv")
    assert (len(found), found[0], found[-1]) == (253, ("Soup", ""), ("Snow", "a remark"))


def test_a_sheet_as_wide_as_the_one_that_fits_is_not_passed_over():
    data = written(may=MENU, june=[["words", "kind"], ["Tea", "food"]])
    assert "'june' is as wide as 'may'" in r.refusal(data, columns=("text",))
    assert r.rows(data, columns=("text",), sheet="may") == [("Soup",), ("Rain",)]


def test_a_sheets_total_and_repeated_header_are_no_rows():
    data = written(s=[*MENU, *MENU, ["Total", 4]])
    assert r.rows(data) == [*ROWS, *ROWS, (7, "this looks like a row of totals, and not like data")]
    assert r.rows(data, options={"units_and_totals": "skip"}) == ROWS * 2
