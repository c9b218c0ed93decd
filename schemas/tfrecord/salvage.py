"""Finds the next good record after damage."""

from dataclasses import dataclass

from corpusmill.schemas import limits
from corpusmill.schemas.tfrecord import framing
from corpusmill.schemas.tfrecord.framing import HEADER, OVERHEAD
from corpusmill.schemas.tfrecord.window import Window

_SEARCH = 1 << 16
_LONGEST_GUESS = 64 << 20  # how far to read ahead on the word of a damaged header


@dataclass(frozen=True)
class Lost:
    """Bytes of a file that gave no record."""

    path: str
    start: int
    end: int | None  # None: all the rest of a broken compressed stream
    reason: str

    def __str__(self) -> str:
        reach = "to the end" if self.end is None else f"up to {self.end}"
        return f"{self.path}: lost the bytes from {self.start} {reach}: {self.reason}"


def skip_damage(window: Window) -> bool:
    """Moves from a bad record to the next good one. False where the file ends first."""
    while window.data:
        if size := damaged_size(window):
            window.skip(size)
        else:
            window.skip(1)
            skip_to_header(window)
        window.fill(HEADER)
        length = framing.stated_length(window.data)
        if length is not None and length <= limits.RECORD_BYTES and _holds(window, length):
            return True
    return False


def damaged_size(window: Window) -> int:
    """The size of the bad record at the window's start, where enough of it is left to tell; or 0.

    Stepping over it, in place of searching through it, keeps records that are framed inside its
    payload from being taken for the file's own.
    """
    if not window.fill(OVERHEAD):
        return 0
    length = framing.stated_length(window.data)
    if length is None:
        stated = int.from_bytes(window.data[:8], "little")
        guesses = sorted([stated, framing.length_from_checksum(window.data, 0)])
        fitting = (each for each in guesses if each <= _LONGEST_GUESS and _holds(window, each))
        return next((each + OVERHEAD for each in fitting), 0)
    if length > limits.RECORD_BYTES:
        return 0
    # Bytes may have been cut out or put in, so the next record must be where the header says.
    size = length + OVERHEAD
    window.fill(size + HEADER)
    if len(window.data) != size and framing.stated_length(window.data, size) is None:
        return 0
    # Even so, what was cut out may equal some whole records. Those then run right up to the next
    # one, whereas records inside a payload stop short of its checksum.
    for place in framing.find_headers(window.data[:size])[:0:-1].tolist():
        if framing.stated_length(window.data, place) == size - place - OVERHEAD:
            size = place
    return size


def skip_to_header(window: Window) -> bool:
    """Moves on to the first header whose checksum holds, or to the end."""
    while True:
        more = window.fill(_SEARCH)
        if len(places := framing.find_headers(window.data[:_SEARCH])):
            window.skip(int(places[0]))
            return True
        window.skip(_SEARCH - HEADER + 1 if more else len(window.data))
        if not more:
            return False


def _holds(window: Window, length: int) -> bool:
    return window.fill(length + OVERHEAD) and framing.payload_holds(window.data, 0, length)
