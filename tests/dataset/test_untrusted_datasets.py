"""A dataset from someone else runs no code, and leads to no file outside its folder."""

import json
import shutil
import subprocess
import sys

import pytest

import corpusmill
from corpusmill.schemas.errors import DataError
from tests.dataset.every_recipe import LAYOUTS, build_layout
from tests.jobs import build, main

WATCHED = """
import json, sys
import corpusmill
from corpusmill import cli

seen = []
sys.addaudithook(
    lambda event, arguments: event in ("open", "os.scandir", "pickle.find_class", "socket.connect")
    and seen.append([event, str(arguments[0])])
)
for folder in sys.argv[1:]:
    assert cli.main(["head", folder]) == cli.main(["inspect", folder]) == 0
    assert list(corpusmill.records(folder)) and list(corpusmill.load(folder))
print(json.dumps(seen))
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    return {name: build_layout(folder, name).folder for name in ("classify", "sparse")}


def altered(source, tmp_path, place, value):
    folder = shutil.copytree(source, tmp_path / "theirs")
    entry = manifest = json.loads((folder / "manifest.json").read_text())
    *above, last = [int(step) if step.isdigit() else step for step in place.split(".")]
    for step in above:
        entry = entry[step]
    entry[last] = value
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return folder


def assert_refused(folder):
    for command in ("head", "inspect"):
        result = main(command, folder)
        assert (result.returncode, result.stdout) == (1, "")
        assert "manifest.json: the manifest is damaged at" in result.stderr
    for opener in (corpusmill.records, corpusmill.load):
        with pytest.raises(DataError, match="the manifest is damaged at"):
            opener(folder)


@pytest.mark.parametrize(
    "place", ["shards.0.name", "shards.0.index.name", "files.0.name", "shards.0.split"]
)
@pytest.mark.parametrize(
    "name",
    ["../outside", "assets/../../outside", "{tmp}/outside", "..\\outside", "file://{tmp}/outside"],
)
def test_no_name_in_a_manifest_leaves_the_folder(built, tmp_path, place, name):
    shutil.copy(f"{built['classify']}/train-00000.tfrecord", tmp_path / "outside")
    assert_refused(altered(built["classify"], tmp_path, place, name.format(tmp=tmp_path)))


@pytest.mark.parametrize(
    ("place", "value"),
    [
        ("schema.features.0.raw.dtype", "object"),
        ("schema.features.0.raw.dtype", "int64); print('run'"),
        ("schema.features.0.raw.shape", ["print('run')"]),
        ("schema.features.0.raw.shape_feature", "missing"),
        ("schema.features.0.kind", "int64"),
        ("schema.features.2.length", -1),
        ("schema.features.2.name", "fm_feat_values"),
        ("schema.sparse.0.values", "missing"),
    ],
)
def test_a_schema_that_makes_no_sense_is_refused(built, tmp_path, place, value):
    assert_refused(altered(built["sparse"], tmp_path, place, value))


def test_a_changed_tokenizer_is_refused(built, tmp_path):
    folder = shutil.copytree(built["classify"], tmp_path / "theirs")
    (folder / "assets" / "vocab.txt").write_text("other\n")
    result = main("head", folder)
    assert result.returncode == 1 and "vocab.txt: the file has changed" in result.stderr


def test_a_feature_that_is_named_like_a_path_is_only_a_name(tmp_path):
    (tmp_path / "rows.jsonl").write_text('{"../../up": 1, "/root": 2}\n')
    dataset = build(tmp_path, "table", tmp_path / "rows.jsonl", output=tmp_path / "a" / "b")
    before = set(tmp_path.rglob("*"))
    assert dict(corpusmill.records(dataset.folder)[0]).keys() == {"../../up", "/root"}
    assert "../../up" in main("inspect", dataset.folder).stdout
    assert set(tmp_path.rglob("*")) == before
    assert [each.name for each in (tmp_path / "a").iterdir()] == ["b"]


@pytest.mark.slow
def test_opening_loads_no_pickle_and_none_of_the_files_that_the_build_read(tmp_path):
    (home := tmp_path / "home").mkdir()
    away = tmp_path / "away"
    folders = [shutil.copytree(build_layout(home, name).folder, away / name) for name in LAYOUTS]
    output = subprocess.check_output([sys.executable, "-c", WATCHED, *folders], timeout=600)
    seen = json.loads(output.splitlines()[-1])
    assert {event for event, _ in seen} <= {"open", "os.scandir"}
    touched = {path for _, path in seen if path.startswith(str(tmp_path))}
    assert touched and all(path.startswith(f"{away}/") for path in touched)
