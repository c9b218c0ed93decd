import json

import pyarrow as pa
import pyarrow.parquet as pq

from tests import jobs
from tests.transforms.readers.test_every_format import CELLS, NESTING, as_parquet, saved

ROWS = {"text": ["a", "b", "c"], "lang": ["de", "en/GB", None], "month": [1, 12, 12]}


def test_partition_folders_give_the_columns_that_pyarrow_gives(tmp_path):
    folder = tmp_path / "run=7" / "hive"
    pq.write_to_dataset(pa.table(ROWS), folder, partition_cols=["lang", "month"])
    found = jobs.rows(jobs.build(tmp_path, "table", folder))
    assert sorted(found, key=lambda row: row["text"]) == pa.table(ROWS).to_pylist()


def test_a_partition_is_a_column_in_any_format_unless_the_rows_have_their_own(tmp_path):
    formats = NESTING | CELLS
    for name, write in formats.items():
        saved(tmp_path, f"in/label=sky/{name}", write([{"text": "Rain", "id": "a"}]))
        saved(tmp_path, f"in/label=x/{name}", write([{"text": "Soup", "label": "food"}]))
    found = jobs.rows(jobs.build(tmp_path, "classify", tmp_path / "in", tokenizer="bytes"))
    rain, soup = {"text": "Rain", "label": "sky"}, {"text": "Soup", "label": "food"}
    assert found == [rain] * len(formats) + [soup] * len(formats)


def test_a_dataset_that_was_begun_in_format_1_gains_no_column(tmp_path):
    out = tmp_path / "out"
    saved(tmp_path, "in/first.parquet", as_parquet([{"text": "a"}]))
    jobs.build(tmp_path, "table", tmp_path / "in", output=out)
    manifest = json.loads((out / "manifest.json").read_text())
    del manifest["builds"][0]["versions"]
    (out / "manifest.json").write_text(json.dumps(manifest))
    saved(tmp_path, "in/day=2/a.parquet", as_parquet([{"text": "b"}]))
    found = jobs.rows(jobs.build(tmp_path, "table", tmp_path / "in", output=out))
    assert found == [{"text": "a"}, {"text": "b"}]
