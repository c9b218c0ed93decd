"""Text on its way to a person. What came from a file must not be able to steer the terminal."""

import contextlib
import re
import sys
from os import environ
from typing import TextIO

from corpusmill.schemas.addresses import redacted
from corpusmill.schemas.errors import CorpusmillError

# Control characters, and those that reorder the text around them.
_HIDDEN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def visible(text: str) -> str:
    """With control characters spelt out, but for newline and tab."""
    return _HIDDEN.sub(lambda found: ascii(found[0])[1:-1], text)


def takes_colour(stream: TextIO) -> bool:
    return stream.isatty() and not environ.get("NO_COLOR") and environ.get("TERM") != "dumb"


def notice(text: str) -> None:
    _say("notice", "33", redacted(text))


def complain(error: CorpusmillError) -> None:
    _say("error", "31", str(error))


def _say(kind: str, colour: str, text: str) -> None:
    label = f"\x1b[1;{colour}m{kind}:\x1b[0m" if takes_colour(sys.stderr) else f"{kind}:"
    tell(" ".join([label, visible(text).strip().replace("\n", "\n  ")]) + "\n")


def tell(text: str) -> None:
    """Writes to standard error. A job goes on where nobody reads that any more."""
    with contextlib.suppress(OSError):
        sys.stderr.write(text)
        sys.stderr.flush()


def size(count: float) -> str:
    step = sum(count >= 999.5 * 1000**n for n in range(4))
    count /= 1000**step
    return f"{count:.{int(step > 0 and count < 99.95)}f} {('B', 'kB', 'MB', 'GB', 'TB')[step]}"
