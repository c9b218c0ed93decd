"""The examples of release 9bd3713 run unchanged. The copies in programs/ are never edited.

A copy runs once the example differs from it. Until then, the example's own test is its test.
"""

import hashlib
import runpy

import pytest

from tests.compat import corpora
from tests.conftest import ROOT

PROGRAMS, EXAMPLES = corpora.HERE / "programs", ROOT / "examples"
TRAINERS = "bert chat classify ctrl lm preference relations seq2seq sparse table tag"


def versions(name):
    """The example, and its released copy if that differs."""

    def contents(path):
        files = [path] if path.is_file() else sorted([*path.rglob("*.py"), *path.glob("*.toml")])
        return [file.read_bytes() for file in files]

    same = contents(EXAMPLES / name) == contents(PROGRAMS / name)
    return [EXAMPLES / name, *[PROGRAMS / name] * (not same)]


def test_a_pipeline_of_the_public_transforms_writes_the_same_records(tmp_path):
    runpy.run_path(str(PROGRAMS / "own_pipeline.py"))["run"](str(tmp_path))
    written = b"".join(path.read_bytes() for path in sorted(tmp_path.glob("sparrows*.tfrecord")))
    assert hashlib.sha256(written).hexdigest() == corpora.pinned("programs")["own_pipeline"]


@pytest.mark.parametrize(
    "program",
    [each for name in TRAINERS.split() for each in versions(f"{name}.py")[1:]],
    ids=lambda path: path.stem,
)
def test_a_training_program_runs_and_its_loss_falls(program, tmp_path):
    first, last = runpy.run_path(str(program))["main"](str(tmp_path))
    assert last < 0.9 * first
