"""The scrambling of 64-bit numbers. Samples, stream orders and stored keys rest on it."""

import numpy as np


def scramble(values: np.ndarray) -> np.ndarray:
    """SplitMix64's finalizer: each bit of a uint64 comes to depend on all the others."""
    values = (values ^ (values >> 30)) * 0xBF58476D1CE4E5B9
    values = (values ^ (values >> 27)) * 0x94D049BB133111EB
    return values ^ (values >> 31)
