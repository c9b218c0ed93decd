"""Connected components of matched rows, in memory that grows with the rows and not the matches."""

from collections.abc import Iterable

import numpy as np

_PENDING = 1 << 18


def clusters(matches: Iterable[np.ndarray]) -> np.ndarray:
    """Pairs of rows in. Out, in order: each row that is not its cluster's least, with that one."""
    held = [np.zeros((0, 2), np.int64)]
    pending = 0
    for pairs in matches:
        held.append(pairs)
        pending += len(pairs)
        if pending > max(_PENDING, len(held[0])):
            held, pending = [_merge(np.concatenate(held))], 0
    return _merge(np.concatenate(held))


def _merge(pairs: np.ndarray) -> np.ndarray:
    rows, ends = np.unique(pairs.ravel(), return_inverse=True)
    left, right = ends[::2], ends[1::2]
    least = np.arange(len(rows))
    while len(left):
        np.minimum.at(least, np.maximum(left, right), np.minimum(left, right))
        while ((further := least[least]) != least).any():
            least = further
        left, right = least[left], least[right]
        left, right = left[left != right], right[left != right]
    return np.stack([rows, rows[least]], axis=1)[least != np.arange(len(rows))]
