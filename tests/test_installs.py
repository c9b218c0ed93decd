"""As a new user has it: installed outside the checkout, from a wheel or a git URL."""

import os
import subprocess
import sys

import pytest

from tests.conftest import ROOT
from tests.pipelines.samples import GPT2, STORY

pytestmark = pytest.mark.slow


def run(*command, cwd):
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    ran = subprocess.run(list(map(str, command)), cwd=cwd, env=variables, capture_output=True)
    assert ran.returncode == 0, ran.stderr.decode()
    return ran.stdout


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_it_builds_and_decodes(tmp_path, origin):
    uv, home = [sys.executable, "-m", "uv"], tmp_path / "my environment"
    wanted = f"git+{ROOT.as_uri()}"
    if origin == "wheel":  # by way of the sdist, which has no links
        run("git", "clone", ROOT, "source", cwd=tmp_path)
        run(*uv, "build", "--python", sys.executable, "-o", "dist", "source", cwd=tmp_path)
        [wanted] = tmp_path.glob("dist/*.whl")
    run(*uv, "venv", "--python", sys.executable, home, cwd=tmp_path)
    run(
        *uv,
        "pip",
        "install",
        "--python",
        home,
        "-c",
        ROOT / "requirements.lock",
        wanted,
        cwd=tmp_path,
    )

    where = run(home / "bin/python", "-c", "import corpusmill.schemas as s; print(s)", cwd=tmp_path)
    assert str(home) in where.decode()
    command = home / "bin" / "corpusmill"
    run(
        command, "build", "lm", STORY, "-o", "out", "--tokenizer", GPT2, "--workers=2", cwd=tmp_path
    )
    assert run(command, "decode", "out", cwd=tmp_path) == STORY.read_bytes()
    run(command, "inspect", "out", "--html", "page.html", cwd=tmp_path)
    assert "THE MILL AT THE FORD" in (tmp_path / "page.html").read_text()


def test_the_readmes_first_command_in_a_fresh_clone(tmp_path):
    run("git", "clone", ROOT, "my clone", cwd=tmp_path)
    assert b"came back byte for byte" in run("scripts/demo", cwd=tmp_path / "my clone")
