"""The examples of release 0.1.0 run unchanged. The copies in programs/ are never edited."""

import hashlib
import json
import runpy

import pytest

from tests.compat import corpora
from tests.compat.test_format_1 import RECIPES
from tests.jobs import main

PROGRAMS = corpora.HERE / "programs"


def own_pipeline(folder):
    runpy.run_path(str(PROGRAMS / "own_pipeline.py"))["run"](str(folder))
    written = b"".join(path.read_bytes() for path in sorted(folder.glob("sparrows*.tfrecord")))
    return hashlib.sha256(written).hexdigest()


def own_recipe(folder, monkeypatch):
    from corpusmill.transforms.recipes import RECIPES

    entry = "tests.compat.programs.lengths_recipe:Lengths", "ids and their number"
    monkeypatch.setitem(RECIPES, "lengths", entry)
    source = corpora.write(folder / "a.jsonl", corpora.rows(corpora.document))
    options = {"recipe": "lengths", "tokenizer": "bytes", "block_size": 2000, **corpora.SIFTED}
    corpora.build(input=source, output=folder / "out", **options)
    return folder / "out"


def test_a_pipeline_of_the_public_transforms_writes_the_same_records(tmp_path):
    assert own_pipeline(tmp_path) == corpora.pinned("programs")["own_pipeline"]


def test_a_recipe_of_ones_own_builds_and_decodes(tmp_path, monkeypatch):
    built = own_recipe(tmp_path, monkeypatch)
    corpora.assert_same(corpora.contents(built), corpora.pinned("programs")["lengths_recipe"])
    decoded = main("decode", built, "--split", "dev", "--to", "jsonl")
    texts = {json.loads(line)["text"] for line in decoded.stdout.splitlines()}
    assert texts and texts < {row["text"] for row in corpora.rows(corpora.document)}


@pytest.mark.slow
@pytest.mark.parametrize("recipe", RECIPES)
def test_a_training_program_runs_and_its_loss_falls(recipe, tmp_path):
    first, last = runpy.run_path(str(PROGRAMS / f"{recipe}.py"))["main"](str(tmp_path))
    assert last < 0.9 * first
