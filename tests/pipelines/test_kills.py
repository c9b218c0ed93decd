"""SIGKILL before every change that a build makes to its folder."""

import itertools
import json
import shutil
import signal
import subprocess
import sys
from collections import Counter

import pytest

from corpusmill.dataset.dataset import Dataset
from tests.conftest import ROOT
from tests.jobs import in_process, main
from tests.pipelines.samples import files_of, texts, write_jsonl

pytestmark = pytest.mark.looped
SLOW = pytest.mark.slow
RECIPES = {"lm": ["--tokenizer=whitespace", "--length=16"], "documents": []}


@pytest.mark.parametrize(
    ("recipe", "engine", "step", "change"),
    [
        ("lm", "loop", 4, "add"),
        pytest.param("lm", "loop", 1, "add", marks=SLOW),
        pytest.param("documents", "loop", 1, "overwrite", marks=SLOW),
        pytest.param("lm", "beam", 2, "overwrite", marks=SLOW),
        pytest.param("documents", "beam", 2, "add", marks=SLOW),
    ],
)
def test_a_killed_build_leaves_a_whole_dataset_and_carries_on(
    tmp_path, recipe, engine, step, change
):
    out, saved = tmp_path / "out", tmp_path / "saved"
    flags = ["build", recipe, tmp_path / "in", "-o", out, *RECIPES[recipe], "--shards=2"]
    flags += ["--part-size=1500", "--dedup", "--on-error=skip", "--workers=2"]

    def run():
        with in_process():
            ran = main(*flags, "--json")
        assert ran.returncode == 0, ran.stderr
        return json.loads(ran.stdout)

    write_jsonl(tmp_path / "in" / "1.jsonl", [*texts(10, 1), {}])
    run()
    shutil.copytree(out, saved)
    old = Dataset.find(str(out)).shards()
    write_jsonl(tmp_path / "in" / "2.jsonl", [*texts(35, 2), {}])
    if change == "overwrite":
        flags.remove("--shards=2")
        flags += ["--overwrite", "--shards=1"]
    run()
    new, wanted = Dataset.find(str(out)).shards(), files_of(out)

    seen, pipe = Counter(), subprocess.PIPE
    killer = [sys.executable, "-m", "tests.pipelines.killer", engine, *map(str, flags)]
    with subprocess.Popen(killer, cwd=ROOT, stdin=pipe, stdout=pipe, text=True) as jobs:
        for point in itertools.count(1, step):
            shutil.rmtree(out)
            shutil.copytree(saved, out)
            print(point, file=jobs.stdin, flush=True)
            if (status := int(jobs.stdout.readline())) != -signal.SIGKILL:
                break
            verified = main("verify", out)
            assert verified.returncode == 0, verified.stderr
            assert Dataset.find(str(out)).shards() in (old, new)
            pending = (out / "manifest.pending.json").exists()
            seen["pending" if pending else "whole"] += 1
            finished = len(list(out.glob("_work/*/parts/[!.]*.json")))
            summary = run()
            assert files_of(out) == wanted and not (out / "_work").exists()
            if not pending:
                assert summary["parts_reused"] == finished
                seen["reusing"] += finished > 0
    assert status == 0 and files_of(out) == wanted
    assert seen["whole"] + seen["pending"] >= 15 and seen["pending"] > 3 and seen["reusing"] > 3
