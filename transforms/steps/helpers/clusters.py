"""Connected components of matched rows, in memory that grows with the rows and not the matches."""

import numpy as np

_PENDING = 1 << 18


class Clusters:
    def __init__(self) -> None:
        self._held = [np.zeros((0, 2), np.int64)]
        self._pending = 0

    def add(self, pairs: np.ndarray) -> None:
        self._held.append(pairs)
        self._pending += len(pairs)
        if self._pending > max(_PENDING, len(self._held[0])):
            self.followers()

    def followers(self) -> np.ndarray:
        """In order, each row that is not the least of its cluster, paired with the least."""
        self._held, self._pending = [np.concatenate(self._held)], 0
        self._held = [_merge(self._held[0])]
        return self._held[0]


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
