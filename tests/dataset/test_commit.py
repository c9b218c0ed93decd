"""Publishes that were stopped, came too late, or meet a store that is not strict.

tests/pipelines/test_kills.py and tests/engines/test_rival_jobs.py have the kills and the rivals.
"""

import json
import shutil
from unittest import mock

import pytest

import corpusmill
from corpusmill import storage
from corpusmill.dataset import commit
from corpusmill.schemas.errors import CorpusmillError, DataError
from corpusmill.transforms import publish
from tests.jobs import main, outcome
from tests.pipelines.samples import write_jsonl


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def night(tmp_path, out):
    def run(text, **options):
        if not (source := tmp_path / f"{text}.jsonl").exists():
            write_jsonl(source, [text])
        options = {"tokenizer": "bytes", "packing": "none", "output": out} | options
        return outcome(tmp_path, "lm", source, **options)[1]

    return run


@pytest.fixture
def stopped(night):
    """Builds as far as the pending manifest."""

    def run(text, **options):
        stop = mock.patch.object(publish, "move_in", side_effect=KeyboardInterrupt)
        with stop, pytest.raises(KeyboardInterrupt):
            night(text, **options)

    return run


def letters(folder):
    verified = main("verify", folder)
    assert verified.returncode == 0, verified.stderr
    return "".join(chr(each["text"][0]) for each in corpusmill.records(folder))


def test_a_pending_manifest_of_format_1_is_finished(night, stopped, out):
    night("a")
    stopped("b")
    pending = json.loads((path := out / "manifest.pending.json").read_text())
    shutil.move(out / "_work" / pending["run"], out / "_work" / ("0" * 24))
    (out / "_work" / "corpusmill").write_text("Staged work. A finished build removes it.\n")
    del pending["after"]
    pending["manifest"]["format_version"] = 1
    path.write_text(json.dumps(pending | {"run": "0" * 24}))
    assert letters(out) == "a"
    assert night("c").status == "added"
    assert letters(out) == "abc" and not (out / "_work").exists() and not path.exists()


def test_a_stopped_first_build_or_overwrite_is_read_from_where_it_is_staged(stopped, out):
    stopped("a")
    assert letters(out) == "a"
    commit.finish_publish(str(out))
    stopped("b", overwrite=True, tokenizer="chars")
    assert json.loads(main("decode", out, "--to", "jsonl").stdout) == {"text": "b"}


def test_a_file_of_the_right_size_is_not_taken_for_a_staged_one(night, stopped, out):
    night("a")
    stopped("b", overwrite=True)
    [staged] = out.glob("_work/*/*/train-00000.tfrecord")
    assert staged.stat().st_size == (out / staged.name).stat().st_size
    staged.unlink()
    with pytest.raises(DataError, match=r"has gone since\n.*--overwrite"):
        night("c")
    assert night("c", overwrite=True).status == "built"
    assert letters(out) == "c"


def test_overwrite_passes_a_damaged_pending_manifest(night, out):
    night("a")
    (out / "manifest.pending.json").write_text("{")
    with pytest.raises(DataError, match=r"is damaged\n.*--overwrite"):
        night("b")
    night("b", overwrite=True)
    assert letters(out) == "b"


def test_a_pending_manifest_that_came_too_late_changes_nothing(night, stopped, out):
    night("a")
    stopped("b")
    late = (path := out / "manifest.pending.json").read_bytes()
    path.unlink()
    night("c")
    path.write_bytes(late)
    assert letters(out) == "ac"
    night("d")
    assert letters(out) == "acd" and not path.exists()


@pytest.mark.parametrize("folder", ["exchange", f"{'0' * 24}/exchange"])
@pytest.mark.parametrize("text", ["a", "b"])
def test_a_late_file_of_a_bundle_that_ran_twice_is_cleared(night, out, folder, text):
    night("a")
    storage.write_bytes(f"{out}/_work/{folder}/5f3a.parcels", b"late")
    night(text)
    assert not (out / "_work").exists()


def test_a_manifest_is_not_updated_over_a_rivals(night, out):
    session = commit.Session(str(out), night("a").manifest)
    night("b")
    with pytest.raises(CorpusmillError, match="another build published"):
        session.update(session.previous)
    assert letters(out) == "ab"
