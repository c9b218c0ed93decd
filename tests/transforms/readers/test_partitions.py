import pyarrow as pa
import pyarrow.parquet as pq

from tests import jobs
from tests.transforms.readers.test_every_format import CELLS, NESTING, saved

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
