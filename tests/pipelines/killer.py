"""Runs the command again and again, each time killed just before its Nth change to a folder.

python -m tests.pipelines.killer loop|beam ARGUMENTS...
"""

import multiprocessing
import os
import signal
import sys


def arm(point):
    changes = multiprocessing.Value("i", 0)  # shared with forked workers

    def count(event, _):
        if event in ("os.rename", "os.link", "os.remove", "os.rmdir"):
            with changes.get_lock():
                changes.value += 1
                if changes.value == point:
                    os.killpg(0, signal.SIGKILL)

    os.setsid()
    sys.addaudithook(count)


def serve():
    """One fork for each line `N` on standard input, which spares each kill the imports."""
    import corpusmill.pipelines.build_graph  # noqa: F401
    from corpusmill import cli
    from tests.jobs import in_process, without_beam

    engine, *arguments = sys.argv[1:]
    for line in sys.stdin:
        if not (pid := os.fork()):
            sys.argv[1:] = arguments
            sys.dont_write_bytecode = True
            os.dup2(2, 1)
            if engine == "loop":
                without_beam().start()
                in_process().start()
            arm(int(line))
            cli.run()
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)


if __name__ == "__main__":
    serve()
