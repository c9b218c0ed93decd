"""Outputs that are written to as they are, where a file would be replaced."""

import codecs
import contextlib
import os
import sys
from collections.abc import Iterator
from typing import BinaryIO, cast

from corpusmill.schemas.errors import UsageError
from corpusmill.views.terminal import visible


def is_stream(path: str) -> bool:
    """Whether it names standard output, another open descriptor, a pipe or a device."""
    special = os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)
    descriptors = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/")
    return special or path == "-" or os.path.abspath(path).startswith(descriptors)


@contextlib.contextmanager
def open_stream(path: str, binary: str | None = None) -> Iterator[BinaryIO]:
    """A terminal gets control characters spelt out, and refuses the format named by `binary`."""
    with contextlib.nullcontext(sys.stdout.buffer) if path == "-" else open(path, "ab") as stream:
        if binary and stream.isatty():
            raise UsageError(f"{binary} is not for a terminal", "Name a file, or redirect it.")
        yield cast(BinaryIO, _Terminal(stream)) if stream.isatty() else stream


class _Terminal:
    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self._decode = codecs.getincrementaldecoder("utf-8")("backslashreplace").decode

    def write(self, data: bytes) -> None:
        self._stream.write(visible(self._decode(bytes(data))).encode())
        self._stream.flush()
