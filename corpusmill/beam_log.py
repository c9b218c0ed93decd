"""Keeps Beam's log off the terminal, unless the program that calls us has set up logging."""

import contextlib
import logging
import threading
from collections.abc import Iterator

_LOG = logging.getLogger("apache_beam.threads")


def silence() -> logging.Handler:
    """For good, since a failed job's threads may outlive it."""
    sink = logging.NullHandler()
    logging.getLogger().addHandler(sink)  # Beam adds one for standard error where it finds none
    threading.excepthook = lambda died: _LOG.info("a thread ended", exc_info=died.exc_value)
    return sink


@contextlib.contextmanager
def quiet() -> Iterator[None]:
    hook = threading.excepthook
    sink = silence()
    try:
        yield
    finally:
        threading.excepthook = hook
        logging.getLogger().removeHandler(sink)
