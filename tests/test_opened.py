"""The Python side: rows in memory, a function from a cell, and `corpusmill.open`."""

import html
import subprocess
import sys

import pandas as pd
import pyarrow as pa
import pytest

import corpusmill
from corpusmill.schemas.errors import CorpusmillError, UsageError
from tests.conftest import ROOT
from tests.jobs import in_process

ROWS = [{"text": f"<b>row {n % 4}", "label": "ab"[n % 2], "key": f"k{n}"} for n in range(6)]
JOB = {"recipe": "classify", "tokenizer": "whitespace", "id": "key"}


def built(folder, rows, **options):
    with in_process():
        corpusmill.build(input=rows, output=folder, **JOB, **options)
    return corpusmill.open(folder)


@pytest.mark.parametrize("form", [list, pd.DataFrame, pa.Table.from_pylist])
def test_rows_in_memory_are_an_input_and_a_split(tmp_path, form):
    data = built(tmp_path / "o", form(ROWS[:4]), split={"test": form(ROWS[4:])})
    decoded = [{"text": row["text"], "label": row["label"]} for row in ROWS]
    assert list(data.rows()) == decoded[:4] and data.table("test").to_pylist() == decoded[4:]
    assert [(row["line"], row["id"]) for row in data.trace(1, "test")] == [(2, "k5")]
    assert not (tmp_path / "o" / ".memory").exists()


def test_a_cell_that_is_run_again_adds_nothing_twice(tmp_path):
    built(tmp_path / "o", pd.DataFrame(ROWS))
    assert built(tmp_path / "o", pd.DataFrame(ROWS)).manifest.splits == {"train": 6}
    with pytest.raises(CorpusmillError, match="earlier version"):
        built(tmp_path / "o", pd.DataFrame(ROWS[1:]))
    assert built(tmp_path / "o", pd.DataFrame(ROWS[1:]), refresh=True).manifest.splits == {
        "train": 5
    }


def test_a_frame_that_arrow_cannot_hold_is_named_and_leaves_no_folder(tmp_path):
    with pytest.raises(UsageError, match="column text"):
        built(tmp_path / "o", pd.DataFrame({"text": ["a", 1]}))
    assert not (tmp_path / "o").exists()


CELL = """
import sys, corpusmill
SUFFIX = sys.argv[2]
def mark(row):
    return row | {"text": row["text"] + SUFFIX}
rows = [{"text": "a"}, {"text": "b"}]
corpusmill.build(recipe="documents", input=rows, output=sys.argv[1], map=mark, workers=2)
print(corpusmill.open(sys.argv[1]).table()["text"].to_pylist())
"""


@pytest.mark.slow
def test_a_function_from_a_cell_reaches_the_workers_and_is_known_by_its_code(tmp_path):
    def run(suffix, above=""):
        command = [sys.executable, "-c", above + CELL, tmp_path / "o", suffix]
        return subprocess.run(command, capture_output=True, text=True)

    assert run("!").stdout == run("!", above="\n\n").stdout == "['a!', 'b!']\n"
    assert "was built with other options" in run("?").stderr


def test_the_commands_as_values(tmp_path):
    data = built(tmp_path / "o", ROWS, map=lambda row: None if row["key"] == "k0" else row)
    assert [row["id"] for row in data.trace(dropped=True)] == ["k0"]
    assert data.statistics()["labels"]["label"]["counts"] == {"a": 2, "b": 3}
    page = html.unescape(data._repr_html_())
    assert "&lt;b&gt;row" in page and "<b>row" not in page
    assert data.remove("k2", dry_run=True) == 1 and data.manifest.splits == {"train": 5}
    with in_process():
        assert data.remove(["k1", "k2"], copies="keep") == 2
    assert data.trace(id="k1")[0]["fate"] == "removed" and len(data.table()) == 3
    assert data.verify() == []
    next((tmp_path / "o").glob("*.tfrecord")).write_bytes(b"damaged")
    assert len(data.verify()) == 1
    assert {"build", "open", "stream"} < set(dir(corpusmill))


def test_encoding_needs_neither_beam_nor_tensorflow(tmp_path):
    built(tmp_path / "o", ROWS)
    code = (
        "import sys, corpusmill; print(corpusmill.open(sys.argv[1]).encode('<b>row 1')['label'],"
        "{'apache_beam', 'tensorflow'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path / "o"]) == b"-1 set()\n"


@pytest.mark.slow
def test_the_notebook_runs_in_a_kernel_and_finds_the_wrong_label(tmp_path):
    import nbclient
    import nbformat

    book = nbformat.read(ROOT / "examples" / "classifier.ipynb", 4)
    client = nbclient.NotebookClient(book, resources={"metadata": {"path": tmp_path}})
    shown = [
        x["data"] for cell in client.execute().cells for x in cell.get("outputs", ()) if "data" in x
    ]
    assert shown[0]["text/html"].startswith("<iframe") and shown[1]["text/plain"] == "'good'"
    assert [line.split()[-1] for line in shown[2]["text/plain"].splitlines()] == ["key", "r17"]
