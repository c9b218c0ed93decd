import datetime
import gzip
import io
import uuid

import pyarrow as pa
import pyarrow.parquet as pq
from hypothesis import given
from hypothesis import strategies as st

from corpusmill.schemas import limits
from tests.transforms.readers import reading as r


def written(columns, **options):
    out = io.BytesIO()
    pq.write_table(pa.table(columns), out, **options)
    return out.getvalue()


@given(
    st.lists(st.none() | st.text(max_size=9), max_size=60),
    st.integers(1, 30),
    r.CUTS,
    r.BATCH_SIZES,
)
def test_any_ranges_give_the_rows_that_arrow_wrote(texts, group, cuts, size):
    columns = {"text": pa.array(texts, pa.string()), "n": [[n] for n in range(len(texts))]}
    data = written(columns, row_group_size=group)
    with r.batch_bytes(max(size, 50)):
        assert r.rows(data, cuts=cuts) == pa.table(columns).to_pylist()
        assert r.lines(data, cuts=cuts) == list(range(1, len(texts) + 1))
    assert r.splittable(data) == (len(texts) > group)


def test_only_the_columns_that_are_taken_are_decoded():
    data = written({"id": [7], "meta": [{"Title": "a"}], "image": [b"\xff"]})
    [made] = r.batches(gzip.compress(data), columns=("meta.title",), keys=("ID",))
    assert made.names() == ["id", "meta"]
    assert (made.texts("meta.title"), made.texts("ID")) == (["a"], ["7"])
    assert "the columns are 'id', 'meta', 'image'" in r.refusal(data, columns=("text",))
    assert r.rows(data, columns=("image",)) == [(1, "'image' holds bytes that are not UTF-8")]


def test_batches_stay_small_where_a_long_value_repeats():
    made = r.batches(written({"text": ["word " * 2000] * 1000}))
    assert sum(map(len, made)) == 1000
    assert max(each.table().nbytes for each in made) < 2 << 20


def test_dictionaries_and_old_timestamps_give_their_values():
    far = datetime.datetime(9999, 12, 31)
    columns = {"label": pa.array(["a"]).dictionary_encode(), "until": [far]}
    [made] = r.batches(written(columns, use_deprecated_int96_timestamps=True))
    assert made.table().schema.types == [pa.string(), pa.timestamp("us")]
    assert made.objects() == [{"label": "a", "until": far}]


def test_a_row_that_is_too_large_or_not_utf8_is_bad(monkeypatch):
    monkeypatch.setattr(limits, "ROW_BYTES", 100)
    texts = pa.array([b"a", b"\xff", b"x" * 200, b"d"]).view(pa.string())
    first, second, third, last = r.rows(written({"text": texts}), columns=("text",))
    assert (first, second[0], third[0], last) == (("a",), 2, 3, ("d",))
    assert "UTF8" in second[1]
    assert "longer than the limit" in third[1]


def test_a_cut_or_damaged_file_is_refused():
    options = {"compression": None, "write_page_checksum": True, "write_statistics": False}
    data = written({"text": ["some words"]}, **options)
    assert "cut short or damaged" in r.refusal(data[:-9])
    assert "checksum" in r.refusal(data.replace(b"some", b"same"))
    assert "not a parquet file" in r.refusal(b"<html>Not found</html>", "a.parquet")


def test_a_date_that_cannot_be_spelt_is_refused():
    data = written({"day": pa.array([2**30], pa.date32())})
    assert "outside the years 1 to 9999" in r.refusal(data, columns=("day",))


def test_a_uuid_is_text_wherever_it_stands():
    key = uuid.UUID(int=7)
    ids = pa.array([key.bytes, None], pa.uuid())
    data = written({"id": ids, "of": pa.StructArray.from_arrays([ids], ["id"])})
    assert r.rows(data) == [{"id": each, "of": {"id": each}} for each in (str(key), None)]


def test_an_optional_column_is_decoded_where_it_exists():
    data = written({"text": ["a"], "Label": [1], "image": [b"\xff"]})
    [made] = r.batches(data, columns=("text",), optional=("label", "system"))
    assert made.objects() == [{"text": "a", "Label": 1}]
