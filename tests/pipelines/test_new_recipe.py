"""The recipe of docs/extending.md, added to a copy of the package as that page says."""

import json
import re
import shutil

import corpusmill
from tests.conftest import ROOT
from tests.jobs import cli
from tests.pipelines.samples import texts, write_jsonl


def test_one_file_and_one_line_make_a_recipe(tmp_path):
    shutil.copytree(ROOT / "corpusmill", tmp_path / "corpusmill")
    recipes = tmp_path / "corpusmill" / "transforms" / "recipes"
    shutil.copy(ROOT / "examples" / "lengths_recipe.py", recipes / "lengths.py")
    line = re.search(r'^"lengths".*', (ROOT / "docs" / "extending.md").read_text(), re.M)[0]
    table = recipes / "__init__.py"
    table.write_text(table.read_text().replace("RECIPES = {", "RECIPES = {" + line))

    written = texts(40)
    write_jsonl(tmp_path / "in.jsonl", [{"body": text} for text in written * 2])
    flags = ["--text", "body", "--tokenizer", "bytes", "--dedup", "--shuffle", "--workers", 2]
    built = cli("build", "lengths", "in.jsonl", "-o", "out", *flags, cwd=tmp_path)
    assert built.returncode == 0, built.stderr
    lines = cli("decode", "out", cwd=tmp_path).stdout.splitlines()
    assert sorted(json.loads(each)["text"] for each in lines) == sorted(written)
    lengths = [int(record["length"]) for record in corpusmill.records(tmp_path / "out")]
    assert sorted(lengths) == sorted(len(text.encode()) for text in written)
