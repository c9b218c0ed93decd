"""What a job needs running beside it on this machine: a job server, and loopback workers."""

import contextlib
import logging
import os
import socket
import subprocess
import threading
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any
from urllib.parse import urlsplit
from urllib.request import getproxies

import grpc
from apache_beam.options.pipeline_options import (
    FlinkRunnerOptions,
    JobServerOptions,
    WorkerOptions,
)
from apache_beam.portability.api import beam_fn_api_pb2_grpc
from apache_beam.runners.portability.flink_runner import FlinkJarJobServer, FlinkRunner
from apache_beam.runners.portability.prism_runner import PrismJobServer
from apache_beam.runners.worker.worker_pool_main import BeamFnExternalWorkerPoolServicer
from apache_beam.utils import thread_pool_executor

from corpusmill.runners.remote.cluster_flags import ClusterOptions
from corpusmill.runners.remote.options import EMBEDDED_FLINK, Target
from corpusmill.schemas.errors import CorpusmillError, UsageError

_LOG = logging.getLogger("apache_beam.job_server")
_KNOCKS = 10  # a second apart, for a server that is just starting
_FLINK_HOSTS = (
    *("jobmanager.rpc.address", "jobmanager.bind-host", "rest.address", "rest.bind-address"),
    *("taskmanager.host", "taskmanager.bind-host"),
)
JOB_SERVERS = {
    "flink": (
        FlinkJarJobServer,
        "It needs Java 17 and a jar: run deploy/flink/fetch-job-server, "
        "and give --flink_job_server_jar=PATH.",
    ),
    "prism": (
        PrismJobServer,
        "Run `go install github.com/apache/beam/sdks/v2/go/cmd/prism@latest`, "
        "and give --prism_location=PATH.",
    ),
}


def reach(target: Target) -> None:
    """Beam would wait for minutes on an address where nothing listens, and then not name it."""
    flag, address = "job_endpoint", target.values["job_endpoint"]
    if not address and target.runner == "flink":
        flag, address = "flink_master", target.flink_master
    if address in (None, "embed") or getproxies().keys() & {"http", "https"}:
        return
    for _ in range(_KNOCKS):
        try:
            if _listens(address):
                return
        except ValueError:
            what = f"--{flag} cannot be {address!r}"
            raise UsageError(what, "Write it as HOST:PORT.") from None
        time.sleep(1)
    fix = "Check the address, and that the server is running."
    raise CorpusmillError(f"nothing answers at --{flag}={address}", fix)


@contextlib.contextmanager
def job_server(runner: str, options: Any, scratch: str) -> Iterator[str]:
    """Yields its endpoint. Beam's own would die of Ctrl-C before it could cancel the job."""
    kind, fix = JOB_SERVERS[runner]
    flink, server = options.view_as(FlinkRunnerOptions), options.view_as(JobServerOptions)
    flink.flink_master = FlinkRunner.add_http_scheme(flink.flink_master)
    server.artifacts_dir = server.artifacts_dir or scratch
    if runner == "flink":
        _confine_flink(options.view_as(ClusterOptions), scratch)
    name = f"{runner.title()}'s job server"
    try:
        command, endpoint = kind(options).subprocess_cmd_and_endpoint()
    except (OSError, RuntimeError, ValueError) as error:
        raise CorpusmillError(f"{name} could not be fetched", fix) from error
    process = subprocess.Popen(
        list(map(str, command)),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    last: deque[str] = deque(maxlen=3)
    relay = threading.Thread(target=_relay, args=(process.stdout, last), daemon=True)
    relay.start()
    try:
        while not _listens(endpoint):
            if process.poll() is not None:
                relay.join(5)
                raise CorpusmillError("\n".join([f"{name} did not start:", *last]), fix)
            time.sleep(0.1)
        yield endpoint
    finally:
        process.terminate()
        try:
            process.wait(15)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def _confine_flink(cluster: Any, scratch: str) -> None:
    """An embedded cluster's own ports stay on loopback, unless the user has configured Flink."""
    embedded = cluster.view_as(FlinkRunnerOptions).flink_master in EMBEDDED_FLINK
    if embedded and not (cluster.flink_conf_dir or os.environ.get("FLINK_CONF_DIR")):
        settings = "".join(f"{key}: localhost\n" for key in _FLINK_HOSTS)
        Path(scratch, "config.yaml").write_text(settings)
        cluster.flink_conf_dir = scratch


def _relay(output: IO[bytes], last: deque[str]) -> None:
    with output:
        for line in output:
            text = line.decode(errors="replace").rstrip()
            _LOG.info("%s", text)
            if not text.startswith("\t"):  # a frame of a stack trace
                last.append(text)


def _listens(endpoint: str) -> bool:
    url = urlsplit(endpoint if "://" in endpoint else f"//{endpoint}")
    port = url.port or {"http": 80, "https": 443}.get(url.scheme)
    if not (url.hostname and port):
        raise ValueError(endpoint)
    try:
        socket.create_connection((url.hostname, port), timeout=3).close()
    except OSError:
        return False
    return True


@contextlib.contextmanager
def loopback_workers(options: Any) -> Iterator[str]:
    """Yields the address of Beam's pool of worker threads, which Beam opens to every interface."""
    pings = [("grpc.http2.max_pings_without_data", 0), ("grpc.http2.max_ping_strikes", 0)]
    server = grpc.server(thread_pool_executor.shared_unbounded_instance(), options=pings)
    cache = options.view_as(WorkerOptions).max_cache_memory_usage_mb << 20
    pool = BeamFnExternalWorkerPoolServicer(state_cache_size=cache)
    beam_fn_api_pb2_grpc.add_BeamFnExternalWorkerPoolServicer_to_server(pool, server)
    port = server.add_insecure_port("localhost:0")
    server.start()
    try:
        yield f"localhost:{port}"
    finally:
        server.stop(1).wait()
