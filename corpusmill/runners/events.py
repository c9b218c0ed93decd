"""Progress and failures, on their way from a step to the process that launched the job.

A job is known by its work folder. On a cluster nobody listens, and `emit` does nothing.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

Event: TypeAlias = dict[str, Any]
Listener: TypeAlias = Callable[[Event], None]

_listeners: dict[str, Listener] = {}


@contextlib.contextmanager
def listening(work: str, listener: Listener) -> Iterator[None]:
    _listeners[work] = listener
    try:
        yield
    finally:
        if _listeners.get(work) is listener:
            del _listeners[work]


def emit(work: str, event: Event) -> None:
    if listener := _listeners.get(work):
        listener(event)


def begin(work: str, stage: str, total: int, unit: str = "bytes") -> None:
    emit(work, {"stage": stage, "total": int(total), "unit": unit})


def advance(work: str, stage: str, amount: int) -> None:
    emit(work, {"stage": stage, "done": int(amount)})


def heard(work: str) -> bool:
    return work in _listeners
