"""Local worker processes. Each has a line to the submitter, and ends when that line does."""

import contextlib
import gc
import os
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from importlib import import_module
from multiprocessing.connection import Connection, Pipe
from typing import NoReturn

from corpusmill.beam_log import silence
from corpusmill.runners import events, failure, startup
from corpusmill.runners.local.hasten import hasten_beam
from corpusmill.schemas.errors import CorpusmillError

_SPAWN = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import spawned; spawned()"


class Worker:
    def __init__(self, earlier: Sequence["Worker"], work: str, flags: Sequence[str]) -> None:
        self.line, theirs = Pipe()
        self.dismissed = False
        self._job = work, list(flags)
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._process: subprocess.Popen[bytes] | None = None
        self._status: int | None = None
        with theirs:
            if not _may_fork():
                line, log = theirs.fileno(), self._log
                command = [sys.executable, "-c", _SPAWN, str(line), *map(str, sys.path)]
                self._process = subprocess.Popen(
                    command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, pass_fds=[line]
                )
            self.pid = self._process.pid if self._process else os.fork()
            if not self.pid:
                for worker in (*earlier, self):
                    worker.line.close()
                for stream in (1, 2):
                    os.dup2(self._log.fileno(), stream)
                _serve(theirs)

    def assign(self, address: str, name: str) -> None:
        with contextlib.suppress(ConnectionError):  # its death is told by whoever watches it
            self.line.send((address, name, *self._job))

    def dismiss(self) -> None:
        self.dismissed = True
        if self._status is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)

    def death(self) -> CorpusmillError:
        status = self._wait()
        if status == -signal.SIGKILL:
            what = "a worker was killed, as the system does when memory runs out"
            return CorpusmillError(what, failure.OUT_OF_MEMORY)
        how = f"on {signal.Signals(-status).name}" if status < 0 else f"with status {status}"
        self._log.seek(0)
        said = self._log.read()[-2000:].decode(errors="replace").splitlines()[-5:]
        fix = "Nothing was published. Run it again to carry on."
        return CorpusmillError(f"a worker ended {how}", "\n".join([*said, fix]))

    def close(self) -> None:
        self._wait()
        self.line.close()
        self._log.close()

    def _wait(self) -> int:
        if self._status is None and self._process:
            self._status = self._process.wait()
        elif self._status is None:
            self._status = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        return self._status


@contextlib.contextmanager
def start_workers(
    count: int, work: str, flags: Sequence[str], load: Callable[[], object]
) -> Iterator[list[Worker]]:
    """A forked worker has the tokenizer already, and what `load` imports, which saves seconds."""
    if count and _may_fork():
        load()
        gc.freeze()  # so that the workers share these pages, and do not copy them
    workers: list[Worker] = []
    try:
        for _ in range(count):
            workers.append(Worker(workers, work, flags))
        yield workers
    finally:
        for worker in workers:
            worker.dismiss()
        for worker in workers:
            worker.close()


def _may_fork() -> bool:
    return startup.is_owned() and sys.platform == "linux" and threading.active_count() == 1


def spawned() -> NoReturn:
    startup.keep_freed_memory()
    _serve(Connection(int(sys.argv[1])))


def _serve(line: Connection) -> NoReturn:
    try:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the submitter gets it too, and ends us
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        silence()
        os.environ["no_grpc_proxy"] = "127.0.0.1"  # noqa: SIM112
        from apache_beam.runners.worker.sdk_worker import SdkHarness

        hasten_beam()
        address, name, work, flags = line.recv()
        if flags:
            import_module("corpusmill.storage.object_store").configure(flags)
        threading.Thread(target=_end_with, args=[line], daemon=True).start()
        sending = threading.Lock()

        def tell(event: events.Event) -> None:
            with sending:
                line.send(event)

        with events.listening(work, tell):
            SdkHarness(address, worker_id=name).run()
        _end_with(line)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _end_with(line: Connection) -> None:
    line.poll(None)
    os._exit(1)
