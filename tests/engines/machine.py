"""A stand-in for another machine, with an installed corpusmill and nothing else of ours."""

import json
import os
import shlex
import subprocess
import sys
import sysconfig
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from huggingface_hub.constants import HF_HUB_CACHE
from packaging.requirements import Requirement

from tests.conftest import ROOT
from tests.engines.servers import engine

KEYS = {"AWS_ACCESS_KEY_ID": "dummy-key", "AWS_SECRET_ACCESS_KEY": "dummy-secret"}
NO_CLOUD = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "NO_GCE_CHECK": "true",
    "DISABLE_GCS_PYTHON_CLIENT_OTEL_BUCKET_METADATA": "true",  # its threads outlive a test
}
SOURCE_FOLDERS = ("corpusmill", "pipelines", "schemas", "transforms")
APART = """#!/bin/sh -e
[ -n "$APART" ] || APART=1 exec unshare --mount "$0" "$@"
for folder in {hidden}; do mount -t tmpfs none "$folder"; done
cd "$HOME"
exec {line}
"""


def is_cloud_setting(name):
    starts = ("AWS_", "AZURE_", "GOOGLE_", "GCE_", "CLOUDSDK_", "STORAGE_EMULATOR")
    return name.startswith(starts) or name.lower().endswith("_proxy")


def bare_environment():
    """What a process on another machine would have: no keys, no checkout, no model cache."""
    ours = ("PYTHON", "HF_", "GUARD_", "CORPUSMILL_")
    return NO_CLOUD | {
        name: value
        for name, value in os.environ.items()
        if not (name.startswith(ours) or is_cloud_setting(name))
    }


def _closure(needs):
    todo, seen = list(map(Requirement, needs)), set()
    while todo:
        need = todo.pop()
        found = metadata.distribution(need.name)
        for extra in {"", *need.extras}:
            if (found.name, extra) not in seen:
                seen.add((found.name, extra))
                more = map(Requirement, found.requires or ())
                todo += [x for x in more if not x.marker or x.marker.evaluate({"extra": extra})]
                yield found


@dataclass
class Machine:
    """A virtual environment that borrows only the third-party libraries of the one we run in."""

    folder: Path

    @classmethod
    def create(cls, folder, needs=None):
        """With `needs`, it borrows only those libraries and what they need in turn."""
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
        [site] = folder.glob("lib/python*/site-packages")
        # A folder that a .pth file names has its own .pth files ignored, the checkout's among them.
        if needs is None:
            (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
        for top in {file.parts[0] for each in _closure(needs or ()) for file in each.files}:
            if top != "..":
                (site / top).symlink_to(Path(sysconfig.get_path("purelib"), top))
        (folder / "home").mkdir()
        return cls(folder)

    @property
    def python(self):
        return str(self.folder / "bin" / "python")

    def install(self, wheel):
        flags = ["-q", "--no-index", "--no-deps", "--no-compile", "--ignore-installed"]
        pip = [self.python, "-m", "pip", "install", *flags, wheel]
        subprocess.run(pip, check=True, env=bare_environment(), cwd=self.folder)

    def start(self, *args, **options):
        """Starts the corpusmill command there."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command = [self.python, "-m", "corpusmill", *map(str, args)]
        env = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}  # or each command compiles Beam anew
        return subprocess.Popen(command, cwd=self.folder, env=env, **pipes, **options)

    def run(self, *args, status=0):
        return finished(self.start(*args), status)

    @property
    def variables(self):
        """A worker's environment."""
        home = self.folder / "home"
        return {
            **KEYS,
            **NO_CLOUD,
            "PATH": f"{self.folder / 'bin'}:/usr/bin:/bin",
            "HOME": str(home),
            "HF_HOME": str(home / "no-models"),
            "HF_HUB_OFFLINE": "1",
            "PIP_NO_INDEX": "1",
            "PYTHONPATH": "",
            "RUN_PYTHON_SDK_IN_DEFAULT_ENVIRONMENT": "1",
        }

    def apart(self, name, line):
        """A script that runs a shell line where the checkout's code and the models are hidden."""
        hidden = shlex.join(map(str, [*(ROOT / each for each in SOURCE_FOLDERS), HF_HUB_CACHE]))
        script = self.folder / name
        script.write_text(APART.format(hidden=hidden, line=line))
        script.chmod(0o755)
        return str(script)

    def boot(self):
        """The program that starts a worker in Beam's SDK image."""
        start = shlex.quote(engine("bin/container"))
        return self.apart("boot", f'{start} "$@" --semi_persist_dir="$(mktemp -d -p "$HOME")"')

    def workers(self, count):
        config = json.dumps({"command": self.boot(), "env": self.variables})
        return [
            "--environment_type=PROCESS",
            f"--environment_config={config}",
            f"--sdk_worker_parallelism={count}",
        ]


def finished(process, status=0):
    try:
        out, err = process.communicate(timeout=600)
    finally:
        process.kill()
    assert process.returncode == status, err
    return subprocess.CompletedProcess(process.args, status, out, err)
