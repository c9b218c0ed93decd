"""Engines that the command starts or reaches by itself: embedded Flink, a Flink cluster, Prism."""

import contextlib
import json
import os
import signal
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest

from tests.engines.corpora import contents, job
from tests.engines.flink import JVM, cluster_commands, write_config
from tests.engines.machine import bare_environment, finished
from tests.engines.servers import engine, free_ports, serving, until

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("corpora", "isolated")]


def own_job_server():
    java = [f"--job_server_jvm_properties={each}" for each in JVM]
    return ["--runner=FlinkRunner", f"--flink_job_server_jar={engine('flink/*.jar')}", *java]


@pytest.fixture(scope="module")
def expected(installed, corpora, tmp_path_factory):
    folder = tmp_path_factory.mktemp("local")
    installed.run(*job("shuffled", corpora), "-o", folder)
    return contents(folder)


def watch(process, found, sockets):
    """Notes the processes that it starts, and where they listen."""
    with contextlib.suppress(psutil.Error):
        found.update(psutil.Process(process.pid).children(recursive=True))
        for each in psutil.Process(process.pid), *found:
            own = (c.laddr for c in each.net_connections() if c.status == psutil.CONN_LISTEN)
            sockets.update((each.pid, *address) for address in own)
    return process.poll() is not None


@pytest.mark.parametrize("name", ["flink", "prism"])
def test_an_engine_inside_the_command(name, installed, corpora, expected, tmp_path):
    flags = {
        "flink": [*own_job_server(), "--parallelism=2", "--checkpoint_timeout_millis=60000"],
        "prism": ["--runner=PrismRunner", f"--prism_location={engine('bin/prism')}"],
    }[name]
    process, started = (
        installed.start(*job("shuffled", corpora), "-o", tmp_path / "out", *flags),
        set(),
    )
    sockets = set()
    until(lambda: watch(process, started, sockets), "the job", 600)
    everywhere = {pid for pid, host, _ in sockets if host in ("::", "0.0.0.0")}
    assert process.pid in {pid for pid, _, _ in sockets} - everywhere
    if name == "flink":  # the cluster's own ports, beside those of Beam's job server
        assert [each for each in sockets if each[0] != process.pid and "127.0.0.1" in each[1]]
    said = finished(process).stderr
    assert contents(tmp_path / "out") == expected
    assert not [word for word in ("WARN", "INFO", "apache", "Traceback", "grpc") if word in said]
    assert started and not [each for each in started if each.is_running()]


def test_a_shuffle_whose_parcels_outgrow_flinks_sort_buffers(installed, corpora, tmp_path):
    (tmp_path / "long.txt").write_text((corpora / "sentences.txt").read_text() * 300)
    build = ["build", "lm", tmp_path / "long.txt", "--tokenizer=bytes", "--length=512"]
    build += ["--shuffle", "--shards=3"]
    write_config(tmp_path, {"taskmanager.memory.managed.size": "64m"})
    flags = [*own_job_server(), "--parallelism=2", f"--flink_conf_dir={tmp_path}"]
    installed.run(*build, "-o", tmp_path / "flink", *flags)
    installed.run(*build, "-o", tmp_path / "local")
    assert contents(tmp_path / "flink") == contents(tmp_path / "local")


@pytest.fixture(scope="module")
def cluster(isolated, installed, tmp_path_factory):
    """A session cluster with a worker pool beside it, as in deploy/flink/kubernetes.yaml."""
    folder, (rest, rpc, data, pool) = tmp_path_factory.mktemp("cluster"), free_ports(4)
    manager, tasks = cluster_commands(folder, rest, rpc, data)
    workers = [
        *(installed.python, "-m", "apache_beam.runners.worker.worker_pool_main"),
        *(f"--service_port={pool}", f"--container_executable={installed.boot()}"),
    ]

    def states():
        with build_opener(ProxyHandler({})).open(f"http://localhost:{rest}/jobs") as answer:
            return [each["status"] for each in json.load(answer)["jobs"]]

    flags = [
        *(*own_job_server(), f"--flink_master=localhost:{rest}", "--parallelism=2"),
        *("--environment_type=EXTERNAL", f"--environment_config=localhost:{pool}"),
        "--shared_filesystem",
    ]
    with (
        serving(manager, rest, folder, bare_environment()),
        serving(tasks, data, folder, bare_environment()),
        serving(workers, pool, folder, installed.variables),
    ):
        yield flags, states


def test_ctrl_c_cancels_on_the_cluster_and_a_rerun_finishes(
    cluster, installed, corpora, expected, tmp_path
):
    flags, states = cluster
    build = [*job("shuffled", corpora), "-o", tmp_path, *flags]
    process = installed.start(*build, start_new_session=True)
    until(lambda: states() == ["RUNNING"] or process.poll() is not None, "the job to run")
    os.killpg(process.pid, signal.SIGINT)  # as a terminal does
    assert "Traceback" not in finished(process, 130).stderr
    until(lambda: states() != ["RUNNING"] and states() != ["CANCELLING"], "the job to end")
    assert states() == ["CANCELED"]
    installed.run(*build)
    assert contents(tmp_path) == expected
    assert sorted(states()) == ["CANCELED", "FINISHED"]
