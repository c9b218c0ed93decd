"""The hash of a row's content. Holdouts and stored keys rest on it, so it never changes."""

from collections.abc import Sequence

import numpy as np
import xxhash


def hash_rows(contents: Sequence[str | bytes]) -> np.ndarray:
    """XXH3-128 of each, as a high and a low number."""
    hashed = xxhash.xxh3_128_digest
    digests = b"".join([hashed(x.encode() if isinstance(x, str) else x) for x in contents])
    return np.frombuffer(digests, ">u8").astype(np.uint64).reshape(-1, 2)
