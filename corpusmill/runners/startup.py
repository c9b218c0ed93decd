"""Short cuts at the start and the end, for a process that runs nothing but our command."""

import atexit
import contextlib
import ctypes
import gc
import os
import sys
from importlib import import_module
from typing import NoReturn

# Beam imports these if it can, for connectors that a local job on local files never uses.
_UNUSED = (
    *("azure", "boto3", "botocore", "bson", "pymongo", "hdfs", "pandas", "IPython", "jsonpickle"),
    *("apitools", "google.api_core", "google.auth", "google.cloud", "googleapiclient"),
)
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_owned = False


def own_process() -> None:
    global _owned
    _owned = True
    # Workers are processes, so a pool of threads in each would only take turns with them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # see keep_freed_memory
    # Imports make many objects and no garbage.
    gc.set_threshold(100_000, 20, 100)
    keep_freed_memory()


def keep_freed_memory() -> None:
    """glibc maps and unmaps each batch's buffers, and the page faults cost a fifth of reading."""
    with contextlib.suppress(OSError, AttributeError):
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 16 << 20)
        mallopt(_M_TRIM_THRESHOLD, 48 << 20)


def is_owned() -> bool:
    return _owned


def import_beam() -> None:
    """For a local run. Any job that needs a connector has imported Beam before now."""
    if "apache_beam" in sys.modules:
        return
    hidden = [name for name in _UNUSED if _owned and name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        import_module("apache_beam")
    finally:
        for name in hidden:
            del sys.modules[name]


def leave(status: int) -> NoReturn:
    """Ends the process with no teardown of modules, which takes Beam half a second."""
    atexit._run_exitfuncs()
    for stream in sys.stdout, sys.stderr:
        with contextlib.suppress(OSError, ValueError, AttributeError):
            stream.flush()
    os._exit(status)
