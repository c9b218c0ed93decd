"""A local run: the pipeline in a thread, and this thread watching its workers."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any

from corpusmill.beam_log import quiet, silence
from corpusmill.runners import events, failure, startup
from corpusmill.runners.events import Event, Listener
from corpusmill.runners.local.hasten import hasten_beam
from corpusmill.runners.local.workers import Worker, start_workers


def run_locally(
    graph: Callable[[Any], object],
    flags: Sequence[str],
    processes: int,
    work: str,
    listener: Listener | None,
) -> None:
    """With one process, the steps run in this one."""
    stopping = threading.Event()

    def hear(event: Event) -> None:
        if "failure" in event:
            return  # it comes out of the runner too
        if stopping.is_set():
            raise InterruptedError("the job was stopped")
        if listener:
            listener(event)

    if startup.is_owned():
        silence()
    count = processes if processes > 1 else 0
    with quiet(), start_workers(count, work, flags, _load_runner) as workers:
        run = _load_runner()(flags, workers)
        graph(run.pipeline)
        ended, ending = Pipe(duplex=False)
        result: Future[None] = Future()

        def drive() -> None:
            with ending, events.listening(work, hear):
                try:
                    run.execute()
                    result.set_result(None)
                except BaseException as error:
                    result.set_exception(error)

        thread = threading.Thread(target=drive, daemon=True)
        with ended, _stopped_on_error(thread, stopping, run, workers):
            thread.start()
            _watch(workers, ended, hear)
        if error := result.exception():
            raise failure.recovered(error) or error


def _load_runner() -> Any:
    startup.import_beam()
    from corpusmill.runners.local.runner import LocalRun

    if startup.is_owned():
        hasten_beam()
    return LocalRun


def _watch(workers: list[Worker], ended: Connection, hear: Listener) -> None:
    """Beam's runner would wait for ever for a dead worker, and for the others after a failure."""
    lines = {worker.line: worker for worker in workers}
    while (ready := wait([*lines, ended])) != [ended]:
        for worker in [lines[each] for each in lines if each in ready]:
            try:
                event = worker.line.recv()
            except (EOFError, ConnectionError):
                if not worker.dismissed:
                    raise worker.death() from None
                del lines[worker.line]
                continue
            if "failure" in event:
                raise failure.rebuilt(event["failure"])
            hear(event)


@contextlib.contextmanager
def _stopped_on_error(
    thread: threading.Thread, stopping: threading.Event, run: Any, workers: list[Worker]
) -> Iterator[None]:
    try:
        yield
    except BaseException:
        stopping.set()
        for worker in workers:
            worker.dismiss()
        if not startup.is_owned():  # the caller's program goes on, and no step may run on in it
            run.abort()
            thread.join(timeout=None if not workers else 5)
        raise
