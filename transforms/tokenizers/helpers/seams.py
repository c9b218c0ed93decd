"""Seams: the places where a text may be cut without changing its tokens."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

REACH = 256  # the characters on each side that decide a place
_NEAR = 64  # only one place of a kind is tried within this, which bounds the cost of a search
_PATIENCE = 16  # failed tries, after which each one doubles the distance to the next
_SPACES = [ord(char) for char in " \t\n\r\x0b\x0c\u3000"]
_STOPS = [ord(char) for char in "。，！？；：、"]
_NEVER = np.uint64(2**64 - 1)

Encode = Callable[[Sequence[str]], pa.LargeListArray]


def find_seam(text: str, start: int, encode: Encode, overlap: bool = False) -> int | None:
    """With `overlap`, the right side is to be encoded with the REACH characters before it."""
    start, failures = max(start, 1), 0
    while (place := _next_place(text, start)) is not None:
        if _holds(
            text[max(place - REACH, 0) : place], text[place : place + REACH], encode, overlap
        ):
            return place
        # A try costs some 1,000 characters of encoding, and some texts have no seam at all.
        failures += 1
        start = place + 2 ** min(max(failures - _PATIENCE, 0), 16)
    return None


def _holds(left: str, right: str, encode: Encode, overlap: bool) -> bool:
    # Tokens that are counted off from the window's edge, such as digits in threes, can meet the
    # place by chance. They do not from three edges.
    for shift in range(min(3, len(left))):
        a, b = left[shift:], right[: len(right) - shift]
        first, second, both = (row.values for row in encode([a, b, a + b]))
        second = both[len(first) :] if overlap else second
        if not (len(first) and len(second) and pa.concat_arrays([first, second]).equals(both)):
            return False
    return True


def _next_place(text: str, start: int) -> int | None:
    end, step = len(text) - REACH + 1, 512
    while start < end:
        stop, origin = min(start + step, end), max(start - REACH, 0)
        window = text[origin : stop + REACH - 1].encode("utf-32-le", "surrogatepass")
        worth = _worth_trying(np.frombuffer(window, np.uint32))
        if len(places := np.flatnonzero(worth[start - origin : stop - origin])):
            return start + int(places[0])
        start, step = stop, min(step * 4, 1 << 15)
    return None


def _worth_trying(chars: np.ndarray) -> np.ndarray:
    """For each character, whether to try a cut before it."""
    space, stop = np.isin(chars, _SPACES), np.isin(chars, _STOPS)
    after_space = _shift(space, 1)
    lone_space = (chars == ord(" ")) & ~after_space & ~_shift(space, -1)
    breaks = (space & ~after_space, after_space & ~space, stop & ~_shift(stop, 1))
    lots = np.zeros(len(chars), np.uint64)
    for distance in range(-3, 5):
        lots = (lots + _shift(chars, distance)) * np.uint64(0x9E3779B97F4A7C15)

    worth, rivals = _draw(lone_space, lots)
    open_ground = ~lone_space & (rivals == _NEVER)
    unbroken = open_ground.copy()
    for kind in breaks:
        drawn, rivals = _draw(kind, lots)
        worth |= drawn & open_ground
        unbroken &= ~kind & (rivals == _NEVER)
    # A tie means that the text repeats itself. Its tokens then depend on where the repeats began,
    # which may be out of sight.
    return worth | (unbroken & (lots < _least_nearby(lots)))


def _draw(kind: np.ndarray, lots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The places of a kind that no near one beats, and each place's best near rival."""
    rivals = _least_nearby(np.where(kind, lots, _NEVER))
    return kind & (lots <= rivals), rivals


def _least_nearby(lots: np.ndarray) -> np.ndarray:
    """The least of the _NEAR values on each side, without the value itself."""
    least, width = np.pad(lots, _NEAR, constant_values=_NEVER), 1
    while width < _NEAR:
        least, width = np.minimum(least[:-width], least[width:]), width * 2
    return np.minimum(least[: len(lots)], least[_NEAR + 1 :])


def _shift(values: np.ndarray, distance: int) -> np.ndarray:
    """Each value's neighbour, that far before it; zero beyond the ends."""
    rim = np.zeros(abs(distance), values.dtype)
    start = max(-distance, 0) + abs(distance) - max(distance, 0)
    return np.concatenate([rim, values, rim])[start : start + len(values)]
