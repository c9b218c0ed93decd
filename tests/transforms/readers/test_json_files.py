import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from corpusmill.schemas import limits
from tests.transforms.readers import reading as r

STRINGS = st.text('ab é😀"\\\n\r{}[],:\u2028\0', max_size=12)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | STRINGS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(STRINGS, inner, max_size=3),
    max_leaves=5,
)
ROWS = st.lists(st.fixed_dictionaries({"text": STRINGS, "more": VALUES}), max_size=8)
LINES = ['{"text": "a"}', ' {"text":"b"} ', "", " ", '{"text": "c"}{"text": "d"}', '{"text":']
LINES += ['"e"}', '{"text": "f", "x": {}', '{"y": 1}}', "[1]", '{"text": "g}', '{"text": "h"},']


@given(ROWS, st.booleans(), st.sampled_from(["\n", "\r\n", "\n\n"]), r.CUTS, r.BATCH_SIZES)
def test_any_ranges_of_jsonl_give_the_rows_that_python_wrote(rows, escaped, end, cuts, size):
    data = end.join(json.dumps(row, ensure_ascii=escaped) for row in rows).encode()
    with r.batch_bytes(size):
        assert r.rows(data, "a.jsonl", cuts) == rows
        assert r.rows(data, "a.jsonl", cuts, columns=("text",)) == [(x["text"],) for x in rows]
        assert r.lines(data, "a.jsonl", cuts) == [1 + n * end.count("\n") for n in range(len(rows))]


@given(st.lists(st.sampled_from(LINES), max_size=8), r.CUTS, r.BATCH_SIZES)
def test_each_line_is_judged_alone_as_python_judges_it(lines, cuts, size):
    lines, expected = [LINES[0], *lines], []
    for number, line in enumerate(lines, 1):
        try:
            expected += [json.loads(line)["text"]] if line.strip() else []
        except (ValueError, TypeError):
            expected.append(number)
    with r.batch_bytes(size):
        found = r.rows("\n".join(lines).encode(), "a.jsonl", cuts, columns=("text",))
    assert [row[0] for row in found] == expected


@given(ROWS, st.sampled_from([None, 0, 2]), st.sampled_from(["a.json", "a.jsonl"]), r.BATCH_SIZES)
def test_an_array_is_read_as_a_stream_whatever_its_name(rows, indent, name, size):
    data = json.dumps(rows, indent=indent, ensure_ascii=False).encode()
    with r.batch_bytes(size):
        assert r.rows(data, name, [0.5]) == rows


@given(ROWS, r.BATCH_SIZES)
def test_indented_objects_may_follow_one_another(rows, size):
    data = "\n".join(json.dumps(row, indent=2) for row in rows).encode("utf-16")
    with r.batch_bytes(size):
        assert r.rows(data, "a.json") == rows


def test_an_array_cut_anywhere_is_refused():
    data = json.dumps([{"text": 'a"]'}, {"text": "b", "x": [1]}], indent=1).encode()
    for size in range(1, len(data)):
        assert "cut short" in r.refusal(data[:size], "a.json", skip=True)
    assert "line 13: more follows" in r.refusal(data + b"\n\n" + data, "a.json")


@pytest.mark.parametrize(
    ("column", "value"),
    [
        ("Body ", "words"),
        ("meta.id", "123456789012345678901234567890"),
        ("turns.2.say", "bye"),
        ("a.b", "true"),
        ("none", ""),
    ],
)
def test_a_column_is_a_name_in_any_case_or_a_path(column, value):
    row = {"body": "words", "meta": {"id": 123456789012345678901234567890}, "a.b": True}
    row |= {"turns": [{"say": "hi"}, {"say": "bye"}], "none": None}
    assert r.rows(json.dumps(row).encode(), columns=(column,)) == [(value,)]


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (b'{"body": "b"}', "there is no column 'text'; the columns are 'body'"),
        (b'{"text": ["b"]}', "holds a list"),
        (b'{"text": "b",}', "broken at character"),
        (b'{"text": "b", "x": "\xff"}', "byte 0xff is not UTF-8"),
        (b'{"text": "\\ud83d"}', "half of a surrogate pair"),
        (b"// a remark", "a comment or a Markdown fence"),
        (b'{"text": "b", "x": ' + b"[" * 100 + b"]" * 100 + b"}", "nested deeper than the limit"),
        (b'{"text": "b", "x": ' + b"[" * 100_000 + b"}", "nested deeper than the limit"),
    ],
    ids=range(8),
)
def test_a_bad_line_gets_its_number_and_reason(line, reason):
    first, (number, what), last = r.rows(
        b'{"text": "a"}\n%b\n{"text": "c"}' % line, "a.jsonl", columns=("text",)
    )
    assert (first, number, last) == (("a",), 2, ("c",))
    assert reason in what


def test_what_python_and_cat_leave_in_jsonl_is_read():
    data = b'{"text": "a", "x": NaN}\n\xef\xbb\xbf{"text": "b"}\n{"text": "' + b"[" * 200 + b'"}'
    assert r.rows(data, columns=("text",)) == [("a",), ("b",), ("[" * 200,)]


@pytest.mark.parametrize(
    ("name", "form"), [("a.jsonl", b"%b\n%b\n%b"), ("a.json", b"[%b,\n%b,%b]")]
)
def test_a_row_past_the_limits_of_size_or_columns_is_bad(monkeypatch, name, form):
    monkeypatch.setattr(limits, "ROW_BYTES", 100)
    monkeypatch.setattr(limits, "COLUMNS", 2)
    wide, long = b'{"a": 1, "b": 2, "c": 3}', b'{"a": "%b"}' % (b"x" * 300)
    with r.batch_bytes(16):
        first, second, last = r.rows(form % (wide, long, b'{"a": 1}'), name)
    assert first == (1, "the row has 3 columns, and the limit is 2")
    assert second[0] == 2
    assert "longer than the limit" in second[1]
    assert last == {"a": 1}


@pytest.mark.parametrize("form", ["{}\n", "[{}]"])
def test_half_a_surrogate_pair_spoils_a_row_only_in_a_column_that_is_taken(form):
    data = form.format(r'{"text": "a", "meta": {"by": "b", "title": "cut \ud83d"}}').encode()
    assert r.rows(data, columns=("text", "meta.by")) == [("a", "b")]
    bad = [(1, "a \\u escape is half of a surrogate pair")]
    assert r.rows(data) == r.rows(data, columns=("meta.title",)) == bad
    [made] = r.batches(data, columns=("text",), optional=("meta",))
    assert made.objects() == [{}]


@pytest.mark.parametrize(
    ("items", "advice"),
    [
        ('[{"role": "user", "content": "Hello"}]', "the chat recipe with --messages x"),
        ("[5, 7]", "lm --ids x"),
        ('["Paris", "sleeps"]', "the tag recipe"),
    ],
)
def test_a_list_in_place_of_text_points_to_the_recipe_that_takes_it(items, advice):
    [made] = r.batches(f'{{"x": {items}}}'.encode())
    assert made.texts("x") == [""]
    assert advice in made.problems[0].fix


def test_runs_of_blank_lines_are_passed_over_and_rows_keep_their_lines():
    gap = b"\n \n\r\n" * 50
    with r.batch_bytes(64):
        assert r.lines(gap + b'{"a": 1}\n' + gap + b' {"a": 2}\n' + gap, "a.jsonl") == [151, 302]
