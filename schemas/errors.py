"""The errors that a user is meant to see: what, where, and the fix."""

import difflib
from collections.abc import Iterable
from typing import Any

from corpusmill.schemas.addresses import redacted


class CorpusmillError(Exception):
    """An expected failure. The command line prints it with no traceback."""

    status = 1

    def __init__(
        self, what: str, fix: str = "", *, file: str | None = None, line: int | None = None
    ) -> None:
        what, fix, file = redacted(what), redacted(fix), file and redacted(file)
        super().__init__(what, fix)
        self.what, self.fix, self.file, self.line = what, fix, file, line

    def __str__(self) -> str:
        place = f"{self.file}, line {self.line}" if self.line is not None else self.file
        text = f"{place}: {self.what}" if self.file else self.what
        return f"{text}\n{self.fix}" if self.fix else text

    def as_json(self) -> dict[str, Any]:
        return {"what": self.what, "fix": self.fix, "file": self.file, "line": self.line}


class DataError(CorpusmillError):
    """An input or a dataset is not what it should be."""


class UsageError(CorpusmillError):
    """The call is wrong, whatever the data holds."""

    status = 2


def suggest(wrong: str, known: Iterable[str]) -> str:
    """'Did you mean X? ' for the nearest known name, or nothing."""
    near = difflib.get_close_matches(wrong, list(known), n=1)
    return f"Did you mean {near[0]}? " if near else ""
