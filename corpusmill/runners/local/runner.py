"""Beam's FnApiRunner, on our own worker processes and on loopback alone.

This module leans on Beam's protected parts. The stock multi-process mode starts its workers
through an unquoted shell line, listens on every interface, and hangs when a worker dies.
"""

import contextlib
import threading
import uuid
from collections.abc import Iterator, Sequence
from functools import cache
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import apache_beam as beam
import grpc
from apache_beam.options.pipeline_options import DirectOptions, PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner, worker_handlers
from apache_beam.transforms.environments import Environment

if TYPE_CHECKING:
    from corpusmill.runners.local.workers import Worker

_URN = "corpusmill:env:local:v1"
_HOST = "127.0.0.1"
_runs: dict[bytes, "LocalRun"] = {}  # Beam hands a handler nothing but its environment's bytes
_patches: list[Any] = [grpc]
_patching = threading.Lock()


class LocalRun:
    def __init__(self, flags: Sequence[str], workers: "Sequence[Worker]") -> None:
        self.idle = list(workers)
        self.handlers: list[_Handler] = []
        self._name = uuid.uuid4().bytes
        # With no type checks, Beam does not read the bytecode of every step.
        options = PipelineOptions([*flags, "--no_pipeline_type_check"], save_main_session=False)
        # Each step asks for views of them, and each new view builds a parser of arguments.
        vars(options)["view_as"] = cache(options.view_as)
        direct = options.view_as(DirectOptions)
        direct.direct_num_workers, direct.direct_running_mode = len(workers) or 1, "own"
        runner = FnApiRunner(_Processes(self._name) if workers else None)
        self.pipeline = beam.Pipeline(runner, options)

    def execute(self) -> None:
        _runs[self._name] = self
        try:
            with on_loopback():
                self.pipeline.run().wait_until_finish()
        finally:
            del _runs[self._name]

    def abort(self) -> None:
        for handler in self.handlers:
            handler.control_conn.abort(RuntimeError("the job was stopped"))


class _Processes(Environment):
    def __init__(self, name: bytes) -> None:
        super().__init__(capabilities=())
        self._name = name

    def to_runner_api_parameter(self, _: Any) -> tuple[str, bytes]:
        return _URN, self._name


@Environment.register_urn(_URN, bytes)
def _environment(name: bytes, *_: Any) -> Environment:
    return _Processes(name)


@worker_handlers.WorkerHandler.register_environment(_URN, bytes)
class _Handler(worker_handlers.GrpcWorkerHandler):
    def __init__(self, name: bytes, state: Any, provision: Any, server: Any) -> None:
        super().__init__(state, provision, server)
        self._worker = _runs[name].idle.pop()
        _runs[name].handlers.append(self)

    def start_worker(self) -> None:
        self._worker.assign(self.control_address, self.worker_id)

    def stop_worker(self) -> None:
        self._worker.dismiss()

    def host_from_worker(self) -> str:
        return _HOST


@contextlib.contextmanager
def on_loopback() -> Iterator[None]:
    """Changes the `grpc` that one module of Beam's sees, for as long as any run of ours lasts."""
    with _patching:
        _patches.append(SimpleNamespace(**vars(grpc) | {"server": _server}))
        worker_handlers.grpc = _patches[-1]
    try:
        yield
    finally:
        with _patching:
            _patches.pop()
            worker_handlers.grpc = _patches[-1]


def _server(*arguments: Any, **options: Any) -> Any:
    server = grpc.server(*arguments, **options)
    add_port = server.add_insecure_port
    server.add_insecure_port = lambda address: add_port(address.replace("[::]", _HOST))
    return server
