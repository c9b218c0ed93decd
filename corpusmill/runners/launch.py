"""Runs a pipeline: here, or on the runner that Beam's options name."""

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any

from corpusmill import storage
from corpusmill.runners import failure
from corpusmill.runners.beam_flags import check_flags, value_of
from corpusmill.runners.events import Listener
from corpusmill.schemas.errors import CorpusmillError, UsageError

# Work of this many bytes is over before a second process could help.
SMALL = 8 << 20
_LOCAL_RUNNERS = ("", "direct", "fnapi", "switchingdirect", "bundlebaseddirect")


@dataclass(frozen=True)
class Launch:
    beam: tuple[str, ...] = ()  # Beam's own flags
    workers: int | None = None
    wait: bool = True

    @property
    def local(self) -> bool:
        runner = (value_of(self.beam, "runner") or "").rpartition(".")[2]
        return runner.lower().removesuffix("runner") in _LOCAL_RUNNERS

    @property
    def makes_template(self) -> bool:
        return bool(value_of(self.beam, "template_location"))

    @property
    def most_workers(self) -> int | None:
        """None where the runner decides."""
        return (self._asked or cores()) if self.local else None

    @property
    def _asked(self) -> int | None:
        number = value_of(self.beam, "direct_num_workers")
        return self.workers or (int(number) if number else None)

    def connect(self, paths: Sequence[str]) -> None:
        """Comes before the first use of `paths`, since Beam's flags may say how to reach them."""
        check_flags(self.beam)
        if self.beam and any(map(storage.is_remote, paths)):
            import_module("corpusmill.storage.object_store").configure(self.beam)

    def check(self, paths: Sequence[str]) -> None:
        """Connects, and refuses a job that the runner could not do."""
        self.connect(paths)
        if self.local and not self.wait:
            raise UsageError("a local job ends with its command", "Leave out --no-wait.")
        if not self.local:
            if self.workers:
                fix = "Leave it out, and use the runner's own option, such as --parallelism."
                raise UsageError("--workers counts local processes", fix)
            import_module("corpusmill.runners.remote.run").check(self.beam, paths, wait=self.wait)

    def run(
        self,
        graph: Callable[[Any], object],
        *,
        size: int,
        work: str,
        listener: Listener | None = None,
        modules: Sequence[str] = (),
    ) -> str | None:
        """Returns a cluster job's id. A step's expected error is raised here as itself.

        `modules` are those outside corpusmill that the workers import.
        """
        graph = partial(_unlabelled, graph) if "IPython" in sys.modules else graph
        if self.local:
            from corpusmill.runners.local.run import run_locally

            workers = self._asked or (cores() if size > SMALL else 1)
            run_locally(graph, self.beam, workers, work, listener)
            return None
        failure.forget(work)
        try:
            return import_module("corpusmill.runners.remote.run").run(
                self.beam, graph, self.wait, modules
            )
        except failure.EXPECTED:
            raise
        except Exception as error:
            lines = str(error).strip().splitlines() or [type(error).__name__]
            fix = "The runner's own log says more. Run it again to carry on."
            if known := failure.recovered(error):
                raise known from error
            if earlier := failure.last_reported(work):
                fix = f"A worker had reported this, which a retry may have cured: {earlier}\n{fix}"
            raise CorpusmillError(f"the job failed: {lines[-1][:500]}", fix) from error


def _unlabelled(graph: Callable[[Any], object], pipeline: Any) -> object:
    """In a notebook, Beam labels each step by way of its DataFrame API, which pandas 3 breaks."""
    from unittest import mock

    with mock.patch("apache_beam.pipeline.alter_label_if_ipython"):
        return graph(pipeline)


def cores() -> int:
    """Those that this process may use, within a container's quota."""
    found = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    try:
        with open("/sys/fs/cgroup/cpu.max") as stream:
            quota, period = map(int, stream.read().split())
    except (OSError, ValueError):
        return found or 1
    return min(found or 1, -(-quota // period))
