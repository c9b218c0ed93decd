"""The lock has the oldest Beam that corpusmill allows. These run on the newest."""

import os
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from tests.conftest import ROOT
from tests.engines.servers import engine

# The tests of all that leans on Beam's protected parts.
LEANING = [
    "tests/pipelines/test_command_line.py",
    "tests/pipelines/test_own_pipeline.py",
    "tests/pipelines/test_write_dataset.py",
    "tests/engines/test_remote_checks.py",
    "tests/engines/test_other_engines.py::test_an_engine_inside_the_command[flink]",
]


@pytest.mark.slow
def test_the_newest_beam_of_the_range():
    info = Path(engine("beam/apache_beam-*.dist-info"))
    oldest, newest = metadata.version("apache-beam"), metadata.Distribution.at(info).version
    needs = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    [allowed] = [each.specifier for each in map(Requirement, needs) if each.name == "apache-beam"]
    beyond = f"2.{Version(oldest).minor - 1}", f"2.{Version(newest).minor + 1}"
    assert list(allowed.filter([beyond[0], oldest, newest, beyond[1]])) == [oldest, newest]

    variables = os.environ | {"PYTHONPATH": str(info.parent)}
    check = f"import apache_beam; assert apache_beam.__version__ == {newest!r}"
    for command in ["-c", check], ["-m", "pytest", "-q", "-x", "-m", "", *LEANING]:
        ran = subprocess.run(
            [sys.executable, *command], cwd=ROOT, env=variables, capture_output=True, text=True
        )
        assert ran.returncode == 0, ran.stdout[-5000:] + ran.stderr[-2000:]
