"""Faults of the machine. Each leaves a clear message and the old dataset."""

import errno
import io
import json
import os
import shutil
import subprocess

import pytest

from corpusmill.dataset.dataset import Dataset
from tests.jobs import build, command, in_process, main
from tests.pipelines.samples import STORY


@pytest.fixture
def out(tmp_path):
    folder = tmp_path / "out"
    old = build(tmp_path, "lm", STORY, tokenizer="bytes", output=folder).manifest
    yield folder
    assert Dataset.find(str(folder)).manifest == old and main("verify", folder).returncode == 0


def replacing(out, source=STORY):
    return ["build", "lm", source, "-o", out, "--tokenizer=bytes", "--length=8", "--overwrite"]


def bound_by_permissions(*arguments):
    """Root is not, until it gives up these two capabilities."""
    drop = "-dac_override,-dac_read_search"
    prefix = ["setpriv", f"--bounding-set={drop}", f"--inh-caps={drop}"] if not os.geteuid() else []
    if prefix and not shutil.which("setpriv"):
        pytest.skip("root ignores permissions, and setpriv is absent")
    return subprocess.run([*prefix, *command(*arguments)], capture_output=True, text=True)


@pytest.mark.parametrize("at", ["inputs.jsonl", ".rows", ".records", ".tfindex", "pending.json"])
def test_a_full_disk(out, monkeypatch, at):
    class Full(io.FileIO):
        def write(self, _):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def opening(path, mode, real=open):
        return (Full if at in str(path) and "w" in mode else real)(path, mode)

    monkeypatch.setattr("corpusmill.storage.open", opening, raising=False)
    with in_process():
        ran = main(*replacing(out))
    assert ran.returncode == 1
    assert f"{at}: {os.strerror(errno.ENOSPC)}\n  Free some space" in ran.stderr


def test_a_read_only_folder(out):
    out.chmod(0o555)
    ran = bound_by_permissions(*replacing(out))
    out.chmod(0o755)
    assert ran.returncode == 1 and "Permission denied\n  Check its permissions" in ran.stderr


def test_an_unreadable_file(out, tmp_path):
    shutil.copy(STORY, secret := tmp_path / "secret.txt")
    secret.chmod(0)
    ran = bound_by_permissions(*replacing(out, secret))
    assert ran.returncode == 1 and "secret.txt: Permission denied" in ran.stderr


def test_an_output_that_is_a_file(out):
    ran = main(*replacing(out / "manifest.json"))
    assert ran.returncode == 1 and "A file stands where a folder is needed" in ran.stderr


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda text: text[:100], "the manifest is damaged"),
        (lambda text: json.dumps(json.loads(text) | {"shards": 3}), "damaged at shards"),
        (lambda text: json.dumps(json.loads(text) | {"builds": []}), "damaged at builds"),
        (lambda text: json.dumps(json.loads(text) | {"format_version": 99}), "Upgrade corpusmill"),
        (lambda text: text.replace('"features.json"', '"../story.txt"'), "not a path inside"),
    ],
)
def test_a_damaged_or_newer_manifest(out, change, words):
    good = (out / "manifest.json").read_text()
    (out / "manifest.json").write_text(change(good))
    for arguments in replacing(out), ["decode", out], ["verify", out], ["head", out]:
        ran = main(*arguments)
        assert ran.returncode == 1 and "manifest.json: " in ran.stderr and words in ran.stderr
    (out / "manifest.json").write_text(good)
