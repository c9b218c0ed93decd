"""Beam's real DataflowRunner against a stand-in for the service. Nothing runs on Google's."""

import json
import os
import signal
import subprocess
from http.server import BaseHTTPRequestHandler
from typing import ClassVar

import pytest

from corpusmill import storage
from tests.conftest import ROOT
from tests.engines.corpora import contents, job, upload
from tests.engines.machine import Machine, finished
from tests.engines.servers import until

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("corpora", "isolated")]

JOB_ID = "2030-01-01_00_00_00-42"
# What the service would do with a staged pipeline, done by Beam's local runner.
EXECUTE = """
import sys
from apache_beam.portability import python_urns
from apache_beam.portability.api import beam_runner_api_pb2
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

pipeline = beam_runner_api_pb2.Pipeline.FromString(sys.stdin.buffer.read())
for environment in pipeline.components.environments.values():
    environment.urn, environment.payload = python_urns.EMBEDDED_PYTHON, b""
    del environment.dependencies[:]
FnApiRunner().run_via_runner_api(pipeline, PipelineOptions([])).wait_until_finish()
"""


class Service(BaseHTTPRequestHandler):
    requests: ClassVar[list]
    state = "JOB_STATE_RUNNING"
    refusal = None
    calm = 0  # how many requests find the job running, before the state or the refusal holds

    def answer(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        path = self.path.partition("?")[0]
        self.requests.append((self.command, path, body))
        calm = len(self.requests) <= self.calm
        reply = {"id": JOB_ID, "currentState": Service.state if calm else self.state}
        if path.endswith("/messages"):
            error = {"messageImportance": "JOB_MESSAGE_ERROR", "messageText": "Out of quota."}
            failed = self.state == "JOB_STATE_FAILED"
            reply = {"jobMessages": [error | {"time": "2030-01-01T00:00:00Z"}] if failed else []}
        if self.refusal and not calm:
            reply = {"error": {"code": 403, "message": self.refusal}}
        self.send_response(403 if "error" in reply else 200)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_GET = do_POST = do_PUT = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def service(stand_in, gs, corpora, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    upload(corpora, gs.url)
    handler = type("Handler", (Service,), {"requests": []})
    handler.cloud = [
        *("--runner=DataflowRunner", "--project=mill", "--region=us-east1"),
        f"--temp_location={gs.url}/tmp",
    ]
    handler.flags = [*handler.cloud, "--no_auth", f"--dataflow_endpoint={stand_in(handler)}"]
    handler.build = [*job("lm", gs.url), "-o", f"{gs.url}/out", *handler.flags]
    return handler


def test_a_job_sent_with_no_wait_publishes_by_itself(service, installed, gs, corpora, tmp_path):
    done = installed.run(*service.build, "--no-wait")
    assert JOB_ID in done.stdout + done.stderr
    [(method, path, sent)] = service.requests  # it never asked how the job was doing
    assert (method, path) == ("POST", "/v1b3/projects/mill/locations/us-east1/jobs")
    assert sent["name"].startswith("corpusmill-")
    assert storage.stat(f"{gs.url}/out/manifest.json") is None

    [pool] = sent["environment"]["workerPools"]
    [wheel] = [each for each in pool["packages"] if each["name"].endswith(".whl")]
    staged = wheel["location"].replace("storage.googleapis.com/", "gs://")
    (tmp_path / wheel["name"]).write_bytes(storage.read_bytes(staged))
    worker = Machine.create(tmp_path / "worker")
    worker.install(tmp_path / wheel["name"])
    graph = storage.read_bytes(sent["environment"]["sdkPipelineOptions"]["options"]["pipelineUrl"])
    env = os.environ | {"HF_HOME": str(tmp_path / "no-models")}
    subprocess.run([worker.python, "-c", EXECUTE], input=graph, env=env, cwd=tmp_path, check=True)

    installed.run(*job("lm", corpora), "-o", tmp_path / "local")
    assert contents(f"{gs.url}/out") == contents(tmp_path / "local")


def test_the_options_pass_the_checks_that_beam_makes_for_the_real_service(service, installed):
    """Beam skips them for an endpoint on localhost, and makes them in a dry run of its own."""
    script = (
        "import sys, apache_beam as beam, corpusmill.runners.remote.run as remote;"
        "remote.run(sys.argv[1:], lambda pipeline: pipeline | beam.Impulse(), wait=False)"
    )
    command = [installed.python, "-c", script, *service.cloud, "--dry_run=True"]
    done = subprocess.run(command, capture_output=True, cwd=installed.folder)
    assert (done.returncode, done.stderr) == (0, b"")
    wrong = subprocess.run([*command, "--job_name=A b"], capture_output=True, cwd=installed.folder)
    assert b"Invalid job_name" in wrong.stderr


def test_an_image_of_ones_own_gets_no_wheel(service, installed):
    installed.run(*service.build, "--no-wait", "--sdk_container_image=ours/corpusmill:1")
    [pool] = service.requests[0][2]["environment"]["workerPools"]
    assert not pool.get("packages")
    images = [each["containerImage"] for each in pool["sdkHarnessContainerImages"]]
    assert images == ["ours/corpusmill:1"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"state": "JOB_STATE_FAILED"}, "the state FAILED"),
        ({"state": "JOB_STATE_FAILED", "calm": 2}, "Out of quota."),
        ({"state": "JOB_STATE_CANCELLED"}, "CANCELLED"),
        ({"refusal": "The Dataflow API is disabled."}, "The Dataflow API is disabled."),
        ({"refusal": "Your token has expired.", "calm": 2}, "may still be running"),
    ],
)
def test_a_job_that_does_not_finish_is_a_short_error(service, installed, change, message):
    for name, value in change.items():
        setattr(service, name, value)
    said = installed.run(*service.build, status=1).stderr
    assert message in said and "Traceback" not in said and len(said.splitlines()) < 8


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_stopping_the_command_cancels_the_job(service, installed, number):
    process = installed.start(*service.build)
    until(lambda: len(service.requests) > 1 or process.poll() is not None, "a look at the job")
    process.send_signal(number)
    assert "Traceback" not in finished(process, 128 + number).stderr
    [(path, body)] = [(path, body) for method, path, body in service.requests if method == "PUT"]
    assert path.endswith(JOB_ID) and body["requestedState"] in (5, "JOB_STATE_CANCELLED")


def test_the_flex_templates_launcher_writes_the_job_and_ends(service, installed, gs):
    gs.put("raw/a.jsonl", b'{"text": "The mill turns."}\n')
    gs.put("job.toml", (ROOT / "deploy/dataflow/job.toml").read_bytes())
    metadata = json.loads((ROOT / "deploy/dataflow/metadata.json").read_text())
    values = {"job_file": f"{gs.url}/job.toml", "variables": f"BUCKET={gs.url[5:]};PROJECT=mill"}
    command = [
        *(installed.python, ROOT / "deploy/dataflow/launch.py", *service.flags),
        *(f"--{each['name']}={values[each['name']]}" for each in metadata["parameters"]),
        *(f"--template_location={gs.url}/job_object", "--job_name=nightly"),
    ]
    done = subprocess.run(command, capture_output=True, text=True, cwd=installed.folder)
    assert done.returncode == 0, done.stderr
    assert json.loads(gs.get("job_object"))["name"] == "nightly"
    assert service.requests == []
