"""Connected components of matched rows, in memory that grows with the rows and not the matches."""

import numpy as np

_PENDING = 1 << 16  # pairs that wait to be joined at once, or more as the rows grow


class Clusters:
    """A forest in which each row points at the least row of its cluster."""

    def __init__(self) -> None:
        self._rows = np.zeros(0, np.int64)  # ascending
        self._least = np.zeros(0, np.int64)  # as places in _rows
        self._pending = [np.zeros((0, 2), np.int64)]
        self._waiting = 0

    def add(self, pairs: np.ndarray) -> None:
        self._pending.append(pairs)
        self._waiting += len(pairs)
        if self._waiting > max(_PENDING, len(self._rows) // 16):
            self._join()

    def followers(self) -> np.ndarray:
        """In order, each row that is not the least of its cluster, paired with the least."""
        self._join()
        follows = self._least != np.arange(len(self._rows))
        return np.stack([self._rows[follows], self._rows[self._least[follows]]], axis=1)

    def _join(self) -> None:
        pairs = np.concatenate(self._pending)
        self._pending, self._waiting = [np.zeros((0, 2), np.int64)], 0
        self._admit(np.unique(pairs))
        left, right = self._least[np.searchsorted(self._rows, pairs.T)]
        while (apart := left != right).any():
            left, right = left[apart], right[apart]
            np.minimum.at(self._least, np.maximum(left, right), np.minimum(left, right))
            while ((further := self._least[self._least]) != self._least).any():
                self._least = further
            left, right = self._least[left], self._least[right]

    def _admit(self, rows: np.ndarray) -> None:
        """Those that are new become clusters of their own."""
        places = np.searchsorted(self._rows, rows)
        new = places == np.searchsorted(self._rows, rows, "right")
        places = places[new]
        self._least += np.searchsorted(places, self._least, "right")
        self._least = np.insert(self._least, places, places + np.arange(len(places)))
        self._rows = np.insert(self._rows, places, rows[new])
