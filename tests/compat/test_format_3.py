"""Datasets stored in format version 3 open, whole, and grow, in every later release.

The fixtures are never rebuilt. inputs/NAME.toml made each, in /corpora, and it then lost the id k7.
"""

import shutil

import pytest

import corpusmill
from tests.compat.test_format_2 import decoded, lines
from tests.conftest import ROOT
from tests.jobs import in_process, main

FIXTURES = ROOT / "tests" / "fixtures" / "format-3"


@pytest.mark.parametrize("name", ["documents", "pairs", "preference", "kept"])
def test_it_opens_and_grows_and_keeps_its_removal(name, tmp_path):
    stored = lines((FIXTURES / f"{name}.jsonl").read_text())
    for command in "verify", "head", "inspect":
        assert main(command, FIXTURES / name).returncode == 0
    assert decoded(FIXTURES / name) == stored
    assert len(corpusmill.records(FIXTURES / name)) == len(stored)

    for folder in name, "inputs":
        shutil.copytree(FIXTURES / folder, tmp_path / folder)
    (tmp_path / "inputs" / "later" / "2.jsonl").rename(tmp_path / "inputs" / "rows" / "2.jsonl")
    with in_process():
        ran = main("run", tmp_path / "inputs" / f"{name}.toml")
    assert ran.returncode == 0, ran.stderr
    data = corpusmill.open(tmp_path / name)
    assert data.manifest.builds[-1].counts.rows_dropped == {"removed": 1, "duplicate": 1}
    assert decoded(tmp_path / name)[:-1] == stored and data.verify() == []
