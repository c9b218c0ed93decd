"""The files in deploy/, under the real parsers and validators that run without a cloud."""

import configparser
import contextlib
import json
import os
import re
import shlex
import shutil
import sqlite3
import subprocess
import sys
from importlib import metadata

import pytest
import yaml

from corpusmill.dataset.dataset import Dataset
from tests.conftest import ROOT
from tests.engines.machine import Machine, bare_environment
from tests.engines.servers import engine, missing, only_loopback

pytestmark = pytest.mark.slow

DEPLOY = ROOT / "deploy"
MANIFESTS = [DEPLOY / "flink/kubernetes.yaml", DEPLOY / "schedules/cronjob.yaml"]


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, **options)


def output(*command, **options):
    done = run(*command, **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def test_the_scripts_pass_shellcheck():
    scripts = [DEPLOY / "flink/fetch-job-server", ROOT / "scripts/fetch-engines"]
    output(engine("conda/bin/shellcheck"), *scripts)


def test_beams_version_is_the_installed_one_everywhere():
    for name in ("Dockerfile", "flink/kubernetes.yaml", "flink/fetch-job-server"):
        named = re.findall(r"\b2\.\d\d\.\d+", (DEPLOY / name).read_text())
        assert set(named) == {metadata.version("apache-beam")}, name


def test_what_the_dockerfile_copies_installs_as_the_code_that_submits(tmp_path):
    parse = "import dockerfile_parse as d, sys; print(d.DockerfileParser(sys.argv[1]).json)"
    steps = json.loads(output(engine("python/bin/python"), "-c", parse, DEPLOY / "Dockerfile"))
    copies = [step["COPY"].split() for step in steps if "COPY" in step]
    for *sources, target in (words for words in copies if not words[0].startswith("--from")):
        for source in sources:
            place = tmp_path / (target[1:] + (source if target.endswith("/") else ""))
            place.parent.mkdir(exist_ok=True)
            if (ROOT / source).is_dir():
                shutil.copytree(ROOT / source, place, symlinks=True)
            else:
                shutil.copy(ROOT / source, place)
    output(sys.executable, "-m", "build", "-wnx", "-o", tmp_path, tmp_path / "src")
    image = Machine.create(tmp_path / "image")
    image.install(next(tmp_path.glob("*.whl")))
    digest = "from corpusmill.runners.code import code_digest; print(code_digest())"
    here = output(sys.executable, "-c", digest, cwd=tmp_path / "src")
    assert output(image.python, "-c", digest, cwd=image.folder) == here
    assert (tmp_path / "template/launch.py").exists()


def test_the_templates_metadata_is_dataflows_own_message():
    from google.cloud.dataflow import TemplateMetadata

    parsed = TemplateMetadata.from_json((DEPLOY / "dataflow/metadata.json").read_text())
    assert [each.name for each in parsed.parameters if not each.is_optional] == ["job_file"]


@pytest.mark.parametrize("path", MANIFESTS, ids=lambda path: path.name)
def test_kubernetes_schemas(path, tmp_path):
    validate = [engine("python/bin/kubernetes-validate"), "--strict"]
    said = output(*validate, path)
    assert said.count("passed for") == len(list(yaml.safe_load_all(path.read_text())))
    (tmp_path / "wrong.yaml").write_text(path.read_text().replace("containers:", "container:"))
    assert run(*validate, tmp_path / "wrong.yaml").returncode


@pytest.fixture
def night(corpora, tmp_path):
    """The environment of a scheduled run of deploy/job.toml."""
    return os.environ | {
        "CORPUS": str(corpora / "docs"),
        "DATASET": str(tmp_path / "it's a $dataset"),
    }


def test_the_cronjobs_command_passes_the_checks_before_launch(installed, night):
    cronjob = yaml.safe_load(MANIFESTS[1].read_text())
    [container] = cronjob["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"]
    command = [
        str(DEPLOY / "job.toml") if "job.toml" in word else word for word in container["command"]
    ]
    # Local paths stop it at the last check, once every flag has been understood.
    done = run(
        installed.python, "-m", *command, *container["args"], env=night, cwd=installed.folder
    )
    assert done.returncode == 2 and "cannot see this machine's files" in done.stderr
    [service] = [d for d in yaml.safe_load_all(MANIFESTS[0].read_text()) if d["kind"] == "Service"]
    served = {f"{service['metadata']['name']}:{port['port']}" for port in service["spec"]["ports"]}
    assert {flag.partition("=")[2] for flag in container["args"] if "_endpoint" in flag} < served


def command_in(folder, installed):
    """The wheel for workers has no console script."""
    folder.mkdir(exist_ok=True)
    (folder / "corpusmill").write_text(f'#!/bin/sh\nexec "{installed.python}" -m corpusmill "$@"\n')
    (folder / "corpusmill").chmod(0o755)
    return folder


def test_systemd_takes_the_units_and_their_command_runs(installed, night, tmp_path):
    if not shutil.which("systemd-analyze"):
        missing("systemd-analyze is absent: install systemd")
    places = {
        "/opt/corpusmill/bin": command_in(tmp_path / "bin", installed),
        "/etc/corpusmill": DEPLOY,
    }
    for name in ("corpusmill.service", "corpusmill.timer"):
        text = (DEPLOY / "schedules" / name).read_text()
        for place, here in places.items():
            text = text.replace(place, str(here))
        (tmp_path / name).write_text(text)
    done = run("systemd-analyze", "verify", *tmp_path.glob("corpusmill.*"))
    assert done.returncode == 0 and "corpusmill" not in done.stderr, done.stderr
    unit = configparser.ConfigParser(interpolation=None)
    unit.read(tmp_path / "corpusmill.service")
    assert json.loads(output(*shlex.split(unit["Service"]["ExecStart"]), env=night))
    assert Dataset.find(night["DATASET"]).shards()


def test_airflow_runs_the_dag(installed, night, tmp_path):
    (tmp_path / "dags").mkdir()
    shutil.copy(DEPLOY / "schedules/airflow_dag.py", tmp_path / "dags")
    env = bare_environment() | {
        "PATH": f"{command_in(tmp_path / 'bin', installed)}:{os.environ['PATH']}",
        "HF_HUB_OFFLINE": "1",
        "AIRFLOW_HOME": str(tmp_path),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW_VAR_CORPUSMILL_JOB": str(DEPLOY / "job.toml"),
        "AIRFLOW_VAR_CORPUSMILL_CORPUS": night["CORPUS"],
        "AIRFLOW_VAR_CORPUSMILL_DATASET": night["DATASET"],
    }
    env |= {
        name: value for name, value in os.environ.items() if name in ("HF_HOME", "HF_HUB_CACHE")
    }
    airflow = engine("python/bin/airflow")
    with only_loopback():
        output(airflow, "db", "migrate", env=env)
        output(airflow, "dags", "test", "corpusmill", env=env)
    assert Dataset.find(night["DATASET"]).shards()
    with contextlib.closing(sqlite3.connect(tmp_path / "airflow.db")) as database:
        states = dict(database.execute("select task_id, state from task_instance"))
        [[value]] = database.execute("select value from xcom where task_id = 'build'")
    assert states == {"build": "success", "verify": "success"}
    assert isinstance(json.loads(json.loads(value)), dict)
