"""Any damage to any format gives rows, bad rows or a clear error, and never a crash."""

import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from corpusmill.schemas.errors import DataError
from tests.transforms.readers import reading as r
from tests.transforms.readers import test_archives as archives
from tests.transforms.readers import test_avro_files as avro
from tests.transforms.readers import test_parquet_files as parquet
from tests.transforms.readers import test_tfrecord_input as tfrecord
from tests.transforms.readers import test_workbooks as workbooks

ROWS = [{"id": n, "text": f'Line "{n}", é\nand more', "tags": [n, 2]} for n in range(4)]
SCHEMA = avro.record(id="long", text=["null", "string"], tags={"type": "array", "items": "int"})
TABLE = 'id,text\n1,"a, ""b""\nc"\n2,é\n3,\n'.encode()
SAMPLES = {
    "a.txt": "One é\r\n\r\ntwo words\n".encode("utf-16"),
    "a.jsonl": "\n".join(map(json.dumps, ROWS)).encode(),
    "a.json": json.dumps(ROWS, indent=1).encode(),
    "a.csv": TABLE,
    "a.tsv": TABLE.replace(b",", b"\t"),
    "a.avro": avro.written(SCHEMA, ROWS, sync_interval=40),
    "b.avro": avro.written(SCHEMA, ROWS, codec="deflate"),
    "a.parquet": parquet.written({key: [row[key] for row in ROWS] for key in ROWS[0]}),
    "a.xlsx": workbooks.written(s=workbooks.MENU),
    "a.zip": archives.zipped({"a.csv": TABLE, "b.txt": b"words"}),
    "a.tar": archives.tarred({"a.csv": TABLE, "b.txt": b"words"})[:2560],
    "a.tfrecord": tfrecord.framed([tfrecord.example(text=[b"a"], id=[1])] * 3),
}
INSERTED = st.binary(max_size=2) | st.sampled_from([bytes([x]) for x in b'"\n\r,\t[]{}\\\0\xff'])
EDITS = st.lists(st.tuples(st.integers(0, 9999), st.booleans(), INSERTED), min_size=1, max_size=4)


@pytest.mark.parametrize("name", SAMPLES)
@given(EDITS, st.sampled_from([(), ("text",), ("2",)]), r.CUTS)
def test_damage_never_crashes_a_reader(name, edits, columns, cuts):
    data = SAMPLES[name]
    for place, replaces, new in edits:
        at = place * 7919 % (len(data) + 1)
        data = data[:at] + new + data[at + (len(new) or 3) * replaces :]
    with contextlib.suppress(DataError):
        for made in r.batches(data, name, cuts, columns=columns):
            assert all(len(made.texts(column)) == len(made) for column in columns)
            assert len(made.objects()) == len(made)
            assert all(isinstance(made.show(row), str) for row in range(len(made)))
