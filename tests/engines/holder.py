"""Runs the command in a fork for each line of standard input, and halts it at a step of publishing.

A line is JSON: the arguments, the step, the signal, and the file for the result.
"""

import itertools
import json
import os
import signal
import sys
from dataclasses import asdict
from pathlib import Path

import boto3  # noqa: F401 (each fork is spared the imports)
import google.cloud.storage  # noqa: F401

import corpusmill.pipelines.build_graph  # noqa: F401
from corpusmill import storage
from corpusmill.storage.store import Store
from tests.jobs import in_process, main, without_beam

_CHANGES = ("put", "copy", "delete", "_delete_batch")


def arm(step, signal_number):
    """A step is a request that changes the store, counted from the publish's first.

    Step 0 is midway through the job.
    """
    call_once, heeds = Store.call_once, storage.heeds_conditions
    numbers = None

    def start_counting(path):
        nonlocal numbers
        answer = heeds(path)
        numbers = itertools.count(1)
        return answer

    def halting(self, path, request, /, *args, **options):
        nonlocal step
        changes = getattr(request, "__name__", "") in _CHANGES
        if changes and (next(numbers) == step if numbers else step == 0 and "/blocks/" in path):
            step = None
            os.kill(os.getpid(), signal_number)
            if path.startswith("gs:") and request.__name__ == "delete" and args[1]:
                # The emulator ignores a condition on a delete, which Google's service heeds.
                return storage.delete_if(*args)
        return call_once(self, path, request, *args, **options)

    Store.call_once, storage.heeds_conditions = halting, start_counting


def serve():
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with without_beam(), in_process():
        main("build", "lm", "--help")
        for line in sys.stdin:
            if not (pid := os.fork()):
                try:
                    arguments, step, signal_number, result = json.loads(line)
                    arm(step, signal_number)
                    Path(result).write_text(json.dumps(asdict(main(*arguments))))
                except BaseException:
                    sys.excepthook(*sys.exc_info())
                finally:
                    os._exit(0)
            print(pid, flush=True)


if __name__ == "__main__":
    serve()
