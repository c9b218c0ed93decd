import pytest
from hypothesis import given

from tests.transforms.readers import reading

CLEAN = "EU\tB-ORG\n#\tO\n\n#tag\tO\nNew York\tB-LOC\n"
WANTED = [(["EU", "#"], ["B-ORG", "O"]), (["#tag", "New York"], ["O", "B-LOC"])]
UNIVERSAL = """# sent_id = 1
# a remark
1-2\tdon't\t_\t_\t_\t_\t_\t_\t_\t_
1\tdo\tdo\tAUX\tVBP\t_\t0\troot\t_\t_
2\tn't\tnot\tPART\tRB\t_\t1\tadvmod\t_\t_
2.1\tgo\tgo\tVERB\tVB\t_\t_\t_\t_\t_
"""


def pairs(data, name="a.conll", **options):
    rows = reading.rows(data if isinstance(data, bytes) else data.encode(), name, **options)
    return [row if isinstance(row, tuple) else (row.get("words"), row["tags"]) for row in rows]


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.rstrip(),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\t\n"),
        CLEAN.replace("\tB", " \t B"),
        "\n\n" + CLEAN.replace("\n\n", "\n \n\n") + "\n\n",
        "-DOCSTART-\tO\n\n# id 7\tdomain=en\n" + CLEAN,
    ],
)
def test_however_it_was_saved(saved):
    assert pairs(saved) == WANTED


def test_spaces_part_the_columns_too():
    text = "-DOCSTART- -X- O\n\n# # O\n5\u00a0kg  CD O\n"
    assert pairs(text) == [(["#", "5\u00a0kg"], ["O", "O"])]


def test_conll_u_gives_its_words_and_named_columns():
    assert pairs(UNIVERSAL) == [(["do", "n't"], ["AUX", "PART"])]
    assert reading.rows(UNIVERSAL.encode(), "a.conllu", columns=("xpos",)) == [("VBP RB",)]


def test_a_first_column_of_numbers_is_not_taken_for_the_words():
    assert pairs("1\ta\tO\n2\tb\tO\n3\tc\tO\n") == [(None, ["O"] * 3)]


def test_a_fault_is_given_at_its_own_line_and_costs_one_sentence():
    found = pairs(b"a O\nb\nc O\n\nd O\n\xff O\n\ne O\n\nf\n", encoding="utf-8")
    assert [each[0] for each in found] == [2, 6, ["e"], 10]


@given(reading.CUTS, reading.BATCH_SIZES)
def test_parts_and_batches_leave_no_trace(cuts, size):
    data = "\n".join([CLEAN, UNIVERSAL] * 3).encode()
    wanted = pairs(data), reading.lines(data, "a.conll")
    assert wanted[1][:4] == [1, 4, 9, 14]
    with reading.batch_bytes(size):
        assert (pairs(data, cuts=cuts), reading.lines(data, "a.conll", cuts)) == wanted
