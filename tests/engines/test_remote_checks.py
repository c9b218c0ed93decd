"""What is refused before launch, and what is sent to the workers."""

import email
import hashlib
import re
import sys
import zipfile
from base64 import urlsafe_b64decode
from functools import partial
from importlib import metadata
from pathlib import Path

import apache_beam as beam
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from corpusmill.runners import failure
from corpusmill.runners.beam_flags import split_flags
from corpusmill.runners.launch import Launch
from corpusmill.runners.remote import code as remote_code
from corpusmill.runners.remote import run as remote
from corpusmill.runners.remote import services as remote_services
from corpusmill.runners.remote.options import Target
from corpusmill.schemas.errors import CorpusmillError, DataError, UsageError
from corpusmill.transforms.engine.stage import Apply
from tests.conftest import ROOT
from tests.engines.servers import free_ports

pytestmark = pytest.mark.usefixtures("network")

FLINK = f"--runner=FlinkRunner --open_ports --job_server_java_launcher={sys.executable}"
SESSION = f"{FLINK} --flink_master=localhost:1"
CLUSTER = f"{SESSION} --artifacts_dir=s3://mill/artifacts"
DATAFLOW = "--runner=DataflowRunner --project=mill --region=us-east1 --temp_location=gs://mill/tmp"


@pytest.mark.parametrize(
    "flags",
    [
        DATAFLOW,
        f"{DATAFLOW} --environment_type=LOOPBACK",
        CLUSTER,
        f"{CLUSTER} --environment_type=PROCESS",
        f"{FLINK} --environment_type=DOCKER",
        "--runner=PortableRunner --job_endpoint=localhost:1 --environment_type=EXTERNAL",
    ],
)
def test_a_local_path_is_refused_where_the_workers_are_elsewhere(flags):
    remote.check(flags.split(), ["s3://mill/in", "gs://mill/out"])
    with pytest.raises(UsageError, match=r"^/data/out: the workers of .*\n.*--shared_filesystem"):
        remote.check(flags.split(), ["s3://mill/in", "/data/out"])
    remote.check([*flags.split(), "--shared_filesystem"], ["/data/out"])


@pytest.mark.parametrize(
    ("flags", "shipped"),
    [
        (DATAFLOW, True),
        (f"{DATAFLOW} --sdk_container_image=ours", False),
        (f"{DATAFLOW} --sdk_container_image=ours --ship_code", True),
        (CLUSTER, True),
        (f"{CLUSTER} --environment_config=ours", False),
        (f"{CLUSTER} --environment_options=docker_container_image=ours", False),
        (f"{CLUSTER} --environment_type=EXTERNAL", False),
        (FLINK, False),
    ],
)
def test_code_is_shipped_to_beams_stock_image(flags, shipped):
    assert Target.of(flags.split()).needs_code is shipped


@pytest.mark.parametrize(
    "flags",
    [
        FLINK,
        f"{FLINK} --environment_type=PROCESS",
        f"{CLUSTER} --environment_type=LOOPBACK",
        "--runner=prism --open_ports",
    ],
)
def test_workers_on_this_machine_take_local_paths_and_must_be_waited_for(flags):
    remote.check(flags.split(), ["/data/in"])
    with pytest.raises(UsageError, match="--no-wait would end the job"):
        remote.check(flags.split(), [], wait=False)


def test_no_wait_needs_a_job_server_that_stays():
    with pytest.raises(UsageError, match="--no-wait would stop the job server"):
        remote.check(CLUSTER.split(), [], wait=False)
    for flag in ("--job_endpoint=localhost:1", "--flink_submit_uber_jar"):
        remote.check([*CLUSTER.split(), flag], [], wait=False)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--runner=FlnkRunner", "Did you mean FlinkRunner"),
        ("--runner=PortableRunner", "Add --job_endpoint"),
        (f"{FLINK} --streaming", "Leave out --streaming"),
        (f"{FLINK} --number_of_execution_retries=3", "set restart-strategy"),
        (f"{FLINK} --flink_job_server_jar=/no/such.jar", "/no/such.jar: .*\n.*fetch-job-server"),
        ("--runner=DataflowRunner --project=mill", "needs --region and --temp_location\nAdd"),
        (f"{DATAFLOW} --temp_location=/tmp", "--temp_location must be a folder on Cloud Storage"),
        (f"{DATAFLOW} --staging_location=gs://mill", "--staging_location must be a folder"),
    ],
)
def test_flags_that_cannot_work(flags, message):
    with pytest.raises(UsageError, match=message):
        remote.check(flags.split(), [])


@pytest.mark.parametrize("flags", [FLINK, CLUSTER, "--runner=prism --open_ports"])
def test_a_server_that_listens_everywhere_is_not_started_unasked(flags, monkeypatch):
    unasked = flags.replace("--open_ports", "").split()
    monkeypatch.setattr("socket.if_nameindex", lambda: [(1, "lo"), (2, "eth0")])
    with pytest.raises(UsageError, match=r"every network interface.*\nAdd --open_ports"):
        remote.check(unasked, [])
    remote.check([*unasked, "--job_endpoint=localhost:1"], [])
    monkeypatch.setattr("socket.if_nameindex", lambda: [(1, "lo")])
    remote.check(unasked, [])


def test_flinks_own_options_are_passed_on():
    flags = ["--runner=FlinkRunner", "--checkpointing_interval=60000", "--disable_metrics"]
    assert split_flags(flags) == (flags, [])
    sent = Target.of(flags).options.get_all_options(drop_default=True)
    assert (sent["checkpointing_interval"], sent["disable_metrics"]) == ("60000", True)


def test_java_is_needed_only_to_start_a_job_server(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UsageError, match="'java' was not found\nInstall Java 17"):
        remote.check(["--runner=FlinkRunner"], [])
    remote.check(["--runner=FlinkRunner", "--job_endpoint=localhost:1"], [])


def test_a_job_server_that_dies_says_why(tmp_path, network):
    [port] = free_ports(1)
    network.allow(port)
    java = tmp_path / "java"
    java.write_text("#!/bin/sh\necho 'Error: Invalid or corrupt jarfile' >&2\nexit 1\n")
    java.chmod(0o755)
    flags = ["--open_ports", f"--job_server_java_launcher={java}", f"--flink_job_server_jar={java}"]
    with pytest.raises(CorpusmillError, match="did not start:\nError: Invalid or corrupt jarfile"):
        remote.run(["--runner=FlinkRunner", f"--job_port={port}", *flags], print, wait=True)


def test_dataflow_without_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "google.cloud.storage", None)
    with pytest.raises(UsageError, match="with its gcp extra"):
        remote.check(DATAFLOW.split(), [])


def test_the_wheel_holds_the_code_and_pins_its_libraries(tmp_path):
    with zipfile.ZipFile(remote_code.write_wheel(str(tmp_path))) as wheel:
        files = {name: wheel.read(name) for name in wheel.namelist()}
    info = {Path(name).name: data.decode() for name, data in files.items() if "dist-info" in name}
    assert (
        files["corpusmill/runners/remote/run.py"]
        == (ROOT / "corpusmill/runners/remote/run.py").read_bytes()
    )
    assert not [name for name in files if name.endswith(".pyc")]
    needs = email.message_from_string(info["METADATA"]).get_all("Requires-Dist")
    assert {f"{name}=={metadata.version(name)}" for name in ("tokenizers", "apache-beam")} < {
        *needs
    }
    assert not [need for need in needs if need.startswith("pytest")]
    assert {"trafilatura", "array-record", "boto3"} < {need.partition("==")[0] for need in needs}
    rows = [line.split(",") for line in info["RECORD"].splitlines()]
    assert [name for name, _, _ in rows] == list(files)
    for name, digest, _ in rows[:-1]:
        assert urlsafe_b64decode(digest[7:] + "=") == hashlib.sha256(files[name]).digest()


def test_a_worker_with_other_code_refuses(monkeypatch, tmp_path):
    def note(_, name):
        (tmp_path / name).touch()
        return ()

    def run(name, workers_code):
        pipeline = beam.Pipeline(FnApiRunner(), PipelineOptions([]))
        _ = pipeline | beam.Impulse() | Apply(str(tmp_path), note, name)
        monkeypatch.setattr(remote_code, "code_digest", lambda: "1+a")
        pipeline.visit(remote_code.SameCode())
        monkeypatch.setattr(remote_code, "code_digest", lambda: workers_code)
        pipeline.run()

    run("same", "1+a")
    with pytest.raises(Exception, match="the workers have") as raised:
        run("other", "1+b")
    fault = remote_code.code_fault(str(raised.value))
    assert fault.what == "the workers have corpusmill 1+b, and the job was sent by 1+a"
    assert [path.name for path in tmp_path.iterdir()] == ["same"]


def test_a_worker_that_never_connects_is_explained():
    said = "failed in state FAILED: java.lang.RuntimeException: No client connected within timeout"
    assert "a worker failed as it started" in remote_code.code_fault(said).what


@pytest.mark.parametrize("flag", ["job_endpoint", "flink_master"])
def test_a_server_that_does_not_answer_is_named(flag, network, monkeypatch):
    [port] = free_ports(1)
    network.allow(port)
    monkeypatch.setattr(remote_services, "_KNOCKS", 1)
    with pytest.raises(CorpusmillError, match=f"nothing answers at --{flag}=localhost:{port}"):
        remote.run(
            [*FLINK.split(), f"--{flag}=localhost:{port}", "--environment_type=EXTERNAL"],
            print,
            wait=True,
        )
    with pytest.raises(UsageError, match="Write it as HOST:PORT"):
        remote.run([*CLUSTER.split(), f"--{flag}=localhost:{port}x"], print, wait=True)


@pytest.mark.parametrize(
    ("flags", "mend"),
    [
        ("", "--artifacts_dir=gs://mill/artifacts"),
        ("", "--environment_config=an-image"),
        ("", "--flink_submit_uber_jar"),
        ("--artifacts_dir=/mnt/artifacts", "--shared_filesystem"),
        ("--shared_filesystem", "--artifacts_dir=/mnt/artifacts"),
        (
            "--job_endpoint=localhost:1 --environment_type=EXTERNAL --ship_code",
            "--shared_filesystem",
        ),
    ],
)
def test_a_wheel_that_task_managers_could_not_fetch_is_refused(flags, mend):
    with pytest.raises(UsageError, match=r"could not fetch corpusmill.*\n.*--artifacts_dir"):
        remote.check(f"{SESSION} {flags}".split(), [])
    remote.check(f"{SESSION} {flags} {mend}".split(), [])


def test_the_default_job_server_is_for_the_flink_that_deploy_runs():
    def asked_for(*flags):
        options = Target.of(["--runner=FlinkRunner", *flags]).options
        server = remote_services.FlinkJarJobServer(options)
        server.path_to_beam_jar = lambda target: target.split(":")[3]
        return server.path_to_jar()

    deployed = "".join(path.read_text() for path in (ROOT / "deploy/flink").glob("[fk]*"))
    assert set(re.findall(r"flink(?::|=\$\{3:-)?(\d\.\d+)", deployed)) == {asked_for()}
    assert asked_for("--flink_version=2.2") == asked_for("--flink_version", "2.2") == "2.2"


def test_each_docker_build_names_the_platform():
    pages = [ROOT / "deploy/Dockerfile", *ROOT.glob("d[eo]*/**/*.md"), ROOT / "README.md"]
    commands = re.findall(r"docker build -.*", "".join(page.read_text() for page in pages))
    assert commands and all("--platform linux/amd64" in each for each in commands)


def test_the_runners_reason_comes_before_an_error_that_a_retry_cured(monkeypatch, tmp_path):
    def fail_in_a_step(what):
        with failure.reported(str(tmp_path)):
            raise DataError(what, "Mend it.")

    def run(*_):
        with pytest.raises(RuntimeError):
            fail_in_a_step("the store was busy")
        last_failure()

    def lose_a_machine():
        raise RuntimeError("A task manager was lost")

    monkeypatch.setattr(remote, "run", run)
    launch, last_failure = Launch(("--runner=FlinkRunner",)), lose_a_machine
    with pytest.raises(CorpusmillError) as caught:
        launch.run(print, size=0, work=str(tmp_path))
    assert caught.value.what == "the job failed: A task manager was lost"
    assert "the store was busy" in caught.value.fix
    last_failure = partial(fail_in_a_step, "a bad row")
    with pytest.raises(DataError, match=r"^a bad row"):
        launch.run(print, size=0, work=str(tmp_path))
