"""The package in examples/plugin, installed as any other, with no edit to corpusmill."""

import json
import os
import shutil
import subprocess
import sys
import zipfile

import pytest

import corpusmill
from corpusmill.transforms.recipes import RECIPES
from tests import jobs
from tests.compat.test_old_programs import versions
from tests.conftest import ROOT
from tests.jobs import cli

FASTA = ">a\nACGT\nACGT\n>a\nAC\n>b\nGGGGG\n>a\nTTTTTT\n>a\nCCCCCCC\n>b\nACGTACGT\n"


@pytest.fixture(params=versions("plugin"), ids=lambda path: path.parent.name)
def site(tmp_path, request):
    source = shutil.copytree(request.param, tmp_path / "source")
    flags = ["-q", "--no-index", "--no-deps", "--no-build-isolation", "--target", tmp_path / "site"]
    subprocess.run([sys.executable, "-m", "pip", "install", *flags, source], check=True)
    return tmp_path / "site"


def test_a_package_adds_a_recipe_a_reader_and_two_steps(tmp_path, site):
    env = {"PYTHONPATH": os.pathsep.join([str(site), os.environ.get("PYTHONPATH", "")])}
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "1.fasta").write_text(FASTA)
    build = ["build", "lengths", "in", "-o", "out", "--tokenizer", "bytes", "--workers", 2]
    build += ["--shortest", 3, "--most-per", "name=2", "--dedup", "--json"]
    built = cli(*build, cwd=tmp_path, env=env)
    assert built.returncode == 0, built.stderr
    dropped = {"too short": 1, "duplicate": 1, "over the limit": 1}
    assert json.loads(built.stdout)["counts"]["rows_dropped"] == dropped
    lines = cli("decode", "out", cwd=tmp_path, env=env).stdout.splitlines()
    assert [json.loads(each)["text"] for each in lines] == ["ACGTACGT", "GGGGG", "TTTTTT"]
    assert [int(each["length"]) for each in corpusmill.records(tmp_path / "out")] == [8, 5, 6]
    assert cli("remove", "out", "--file", "in/1.fasta:1", cwd=tmp_path, env=env).returncode == 0
    assert [int(each["length"]) for each in corpusmill.records(tmp_path / "out")] == [5, 6]

    (tmp_path / "in" / "2.fasta").write_text(">c\nAAAA\n")
    with open(site / "mill_extras" / "shortest.py", "a") as file:
        file.write("CHANGED = True\n")
    refused = cli(*build, cwd=tmp_path, env=env)
    assert refused.returncode == 1 and "the code of mill_extras has changed" in refused.stderr


def test_a_recipe_that_names_no_column_cannot_hash_rows(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples" / "plugin")
    monkeypatch.setattr("mill_extras.lengths.Lengths.columns", lambda self: ())
    (tmp_path / "a.jsonl").write_text('{"text": "wheat"}\n')
    monkeypatch.setitem(RECIPES, "lengths", ("mill_extras.lengths:Lengths", ""))
    with pytest.raises(corpusmill.CorpusmillError, match="this recipe names none"):
        jobs.build(tmp_path, "lengths", tmp_path / "a.jsonl", tokenizer="bytes", dedup=True)


def test_a_plugin_travels_to_remote_workers_with_its_entry_points(tmp_path, site, monkeypatch):
    from corpusmill.runners.remote.code import write_plugins

    monkeypatch.syspath_prepend(site)
    with zipfile.ZipFile(write_plugins(str(tmp_path), ["mill_extras.fasta"])) as wheel:
        files = {name.rpartition("/")[2]: wheel.read(name) for name in wheel.namelist()}
    assert files["most_per.py"] == (site / "mill_extras" / "most_per.py").read_bytes()
    assert b"[corpusmill.readers]\nfasta = mill_extras.fasta:Fasta" in files["entry_points.txt"]
