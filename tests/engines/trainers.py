"""The environment of transformers, TRL and torch, which can import corpusmill too."""

import os
import subprocess
import sysconfig

from tests.conftest import ROOT
from tests.engines.servers import engine


def beside_trainers(script, *arguments, cwd=None):
    """Runs the script there, and gives its last line."""
    folders = engine("trainers/lib/python3.11/site-packages"), sysconfig.get_path("purelib"), ROOT
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, folders)), "USE_TF": "0"}
    command = [engine("trainers/bin/python"), "-c", script, *map(str, arguments)]
    ran = subprocess.run(command, env=variables, cwd=cwd, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr[-4000:]
    return ran.stdout.splitlines()[-1]
