"""Live progress: one line that redraws in a terminal, and plain lines in a log."""

import os
import shutil
import sys
import threading
import time
from dataclasses import dataclass, field
from typing import Self

from corpusmill.runners.events import Event
from corpusmill.views.terminal import size, tell

_REDRAW, _LOG_EVERY = 0.1, 10.0  # seconds


@dataclass
class _Stage:
    name: str
    total: int
    unit: str
    done: int = 0
    started: float = field(default_factory=time.monotonic)

    def amount(self, count: float) -> str:
        if self.unit == "bytes":
            return size(count)
        return size(count).removesuffix("B").replace("G", "B").strip() + f" {self.unit}".rstrip()

    def figures(self) -> str:
        done, elapsed = min(self.done, self.total), time.monotonic() - self.started
        text = f"{done / max(self.total, 1):4.0%} of {self.amount(self.total)}"
        if done and elapsed:
            left = round((self.total - done) * elapsed / done)
            clock = f"{left // 3600}:{left // 60 % 60:02}:{left % 60:02}".removeprefix("0:")
            text += f", {self.amount(done / elapsed)}/s, {clock} left"
        return text


class Progress:
    """A listener for a job's events. It has no thread, so workers may be forked under it."""

    def __init__(self) -> None:
        self._live = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._stage: _Stage | None = None
        self._drawn = time.monotonic()
        self._lock = threading.Lock()
        self.reused = 0  # parts that an earlier attempt had finished

    def __enter__(self) -> Self:
        self._write("Starting")
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._write("")
            self._stage, self._live = None, False

    def __call__(self, event: Event) -> None:
        with self._lock:
            self.reused += event.get("reused", 0)
            if "total" in event:
                self._stage = _Stage(event["stage"], event["total"], event["unit"])
            elif self._stage and event.get("stage") == self._stage.name:
                self._stage.done += event["done"]
            now = time.monotonic()
            if self._stage and now - self._drawn >= (_REDRAW if self._live else _LOG_EVERY):
                self._drawn = now
                self._draw(self._stage)

    def _draw(self, stage: _Stage) -> None:
        if not self._live:
            tell(f"{stage.name}: {stage.figures().strip()}\n")
            return
        width = min(shutil.get_terminal_size().columns - 66, 30)
        full = round(width * min(stage.done / max(stage.total, 1), 1))
        bar = f"{'━' * full}{'·' * (width - full)} " if width > 4 else ""
        self._write(f"{stage.name:10}{bar}{stage.figures()}")

    def _write(self, line: str) -> None:
        if self._live:
            tell(f"\r{line[: shutil.get_terminal_size().columns - 1]}\x1b[K")
