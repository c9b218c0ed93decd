"""Runs a pipeline on Flink, Dataflow or any other runner but the local one."""

import contextlib
import os
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import apache_beam as beam
import grpc
from apache_beam.options import pipeline_options as views
from apache_beam.runners.runner import PipelineState

from corpusmill.beam_log import quiet
from corpusmill.runners.remote.cancel import cancel
from corpusmill.runners.remote.checks import check
from corpusmill.runners.remote.code import SameCode, code_fault, write_plugins, write_wheel
from corpusmill.runners.remote.options import Target
from corpusmill.runners.remote.services import JOB_SERVERS, job_server, loopback_workers, reach
from corpusmill.schemas.errors import CorpusmillError

__all__ = ["check", "run"]

_A_YEAR = 365 * 24 * 3600
_IDLE_MILLIS = 5000


def run(
    flags: Sequence[str], graph: Callable[[Any], object], wait: bool, modules: Sequence[str] = ()
) -> str | None:
    """Returns the job's id, where it has one. Ctrl-C and SIGTERM cancel a job that we wait for."""
    with quiet(), _interruptible(), contextlib.ExitStack() as stack:
        check(flags, (), wait=wait)
        target = Target.of(flags)
        reach(target)
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="corpusmill-"))
        _fill_in(target, scratch, modules)
        portable = target.options.view_as(views.PortableOptions)
        if target.environment == "LOOPBACK":
            portable.environment_config = stack.enter_context(loopback_workers(target.options))
            portable.environment_type = "EXTERNAL"
        if target.starts_job_server and target.runner in JOB_SERVERS:
            server = job_server(target.runner, target.options, scratch)
            portable.job_endpoint = stack.enter_context(server)
        pipeline = beam.Pipeline(options=target.options)
        graph(pipeline)
        if target.environment != "LOOPBACK":
            pipeline.visit(SameCode(modules))
        with _keeping_sigint():
            result = pipeline.run()
        if wait and not target.values["template_location"]:
            _wait(result, target)
        return _job_id(result)


def _fill_in(target: Target, scratch: str, modules: Sequence[str]) -> None:
    options, values = target.options, target.values
    given = options.get_all_options(drop_default=True)
    setup = options.view_as(views.SetupOptions)
    if target.needs_code:
        setup.extra_packages = [*(setup.extra_packages or ()), write_wheel(scratch)]
    if modules and target.environment != "LOOPBACK" and target.receives_wheels:
        setup.extra_packages = [*(setup.extra_packages or ()), write_plugins(scratch, modules)]
    setup.save_main_session = bool(given.get("save_main_session"))
    # It would run `pip freeze`, and send the list along.
    options.view_as(views.DebugOptions).add_experiment("disable_logging_submission_environment")
    # A worker that lacked the endpoint would take its keys to Amazon. Keys are never passed on.
    if not (values["s3_endpoint_url"] or values["aws_endpoint_url"]):
        endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
        options.view_as(views.S3Options).s3_endpoint_url = endpoint or None
    if target.runner == "prism" and "job_server_timeout" not in given:
        # With Prism this is a deadline for the whole job.
        options.view_as(views.PortableOptions).job_server_timeout = _A_YEAR
    if target.runner == "flink" and "environment_cache_millis" not in given:
        # Flink would end its Python workers, and start new ones, between any two stages.
        options.view_as(views.PortableOptions).environment_cache_millis = _IDLE_MILLIS
    cloud = options.view_as(views.GoogleCloudOptions)
    unique = f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{os.urandom(3).hex()}"
    if target.runner == "flink" or not cloud.job_name:  # on Flink, we cancel a job by its name
        cloud.job_name = f"{cloud.job_name or 'corpusmill'}-{unique}"
    if target.runner == "dataflow":
        cloud.region = cloud.region or os.environ["CLOUDSDK_COMPUTE_REGION"]
        cloud.staging_location = cloud.staging_location or cloud.temp_location


def _job_id(result: Any) -> str | None:
    if getattr(result, "has_job", False):
        return result.job_id()
    return getattr(result, "_job_id", None)  # a portable runner's result has no public one


def _wait(result: Any, target: Target) -> None:
    try:
        state = result.wait_until_finish()
    except (KeyboardInterrupt, SystemExit):
        cancel(result, target)
        raise
    except (grpc.RpcError, AssertionError) as error:  # Dataflow's runner asserts that the job ended
        what = f"contact with the job {_job_id(result)} was lost, and it may still be running"
        raise CorpusmillError(what, "Look in the runner's console before a rerun.") from error
    except Exception as error:
        if fault := code_fault(str(error)):
            raise fault from error
        if "CANCELLED: client cancelled" in str(error):
            raise RuntimeError(f"{error}\na worker died, perhaps for want of memory") from error
        if not str(error).endswith("Error:\nNone"):  # Dataflow's runner, with no reason to give
            raise
        state = result.state
    # Dataflow raises nothing for a job that was cancelled before the first look at it.
    if state not in (PipelineState.DONE, None):
        raise RuntimeError(f"it ended in the state {state}")


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


@contextlib.contextmanager
def _interruptible() -> Iterator[None]:
    """A scheduler stops a task with SIGTERM, which would leave the job running."""
    if not _on_main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


@contextlib.contextmanager
def _keeping_sigint() -> Iterator[None]:
    """Beam sets a handler that stops its job server, through which we would cancel."""
    handler = signal.getsignal(signal.SIGINT)
    try:
        yield
    finally:
        if _on_main_thread() and handler is not None:
            signal.signal(signal.SIGINT, handler)
