"""Arrow strings and flags, to and from NumPy."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from corpusmill.schemas import lists, wire


def as_strings(texts: Sequence[str]) -> pa.LargeStringArray:
    """As `pa.array`, which would import pandas."""
    return wire.from_bytes([text.encode() for text in texts]).view(pa.large_string())


def strings(data: np.ndarray, bounds: np.ndarray) -> pa.LargeStringArray:
    return wire.binary(data, bounds).view(pa.large_string())


def buffers(items: pa.LargeStringArray | pa.LargeBinaryArray) -> tuple[np.ndarray, np.ndarray]:
    """The bytes of all the items, and where each starts in them."""
    data, bounds = np.frombuffer(wire.contents(items), np.uint8), wire.bounds(items)
    return data, bounds - bounds[0] if bounds[0] else bounds


def mask_of(flags: pa.BooleanArray) -> np.ndarray:
    return lists.to_numpy(flags.cast(pa.uint8())).view(bool)


def is_utf8(texts: pa.LargeStringArray) -> bool:
    try:
        texts.validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True
