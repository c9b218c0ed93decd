"""Datasets stored in format version 1 open, whole, in every later release.

The fixtures are never rebuilt. A change that they fail needs a migration, or another design.
"""

import json

import pytest

import corpusmill
from tests.conftest import ROOT
from tests.jobs import main

FIXTURES = ROOT / "tests" / "fixtures" / "format-1"
RECIPES = ["lm", "ctrl", "classify", "table", "relations", "sparse", "seq2seq", "bert"]


@pytest.mark.parametrize("recipe", RECIPES)
def test_it_verifies_and_decodes_whole(recipe):
    for command in "verify", "head", "inspect":
        ran = main(command, FIXTURES / recipe)
        assert ran.returncode == 0, ran.stderr
    decoded = main("decode", FIXTURES / recipe, "--to", "jsonl").stdout
    wanted = (FIXTURES / f"{recipe}.jsonl").read_text("utf-8")
    assert list(map(json.loads, decoded.splitlines())) == list(map(json.loads, wanted.splitlines()))


@pytest.mark.parametrize("recipe", RECIPES)
def test_every_record_loads(recipe):
    shards = json.loads((FIXTURES / recipe / "manifest.json").read_text())["shards"]
    count = sum(shard["records"] for shard in shards if shard["split"] == "train")
    assert len(list(corpusmill.records(FIXTURES / recipe))) == count > 0
    assert len(list(corpusmill.load(FIXTURES / recipe))) == count
