"""Which record stands at each position of a stream, in closed form: no state, and no table.

Checkpoints depend on this order, so it is part of the format.
"""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from corpusmill.schemas.scrambling import scramble

_ROUNDS = 8
_WEIGHT_BITS = 30


@dataclass(frozen=True)
class Order:
    sizes: Sequence[int]  # each dataset's records
    weights: Sequence[float]
    seed: int

    def records(self, start: int, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The dataset, and the record's number in it, for `count` positions from `start`."""
        datasets, numbers = np.zeros(count, np.int64), np.zeros(count, np.int64)
        left = np.arange(count)
        for dataset, share in enumerate(self._shares()):
            # Of the positions that earlier datasets left, it takes those at which its due rises.
            drawn, rest = divmod(start * share, 1 << _WEIGHT_BITS)
            due = (rest + np.arange(len(left) + 1) * share) >> _WEIGHT_BITS
            own = np.diff(due) > 0
            datasets[left[own]] = dataset
            numbers[left[own]] = self._shuffled(dataset, drawn + due[:-1][own])
            left, start = left[~own], start - drawn
        return datasets, numbers

    def epochs(self, positions: int) -> Fraction:
        """How often the most repeated dataset has been read, after so many positions."""
        most = Fraction(0)
        for size, share in zip(self.sizes, self._shares(), strict=True):
            drawn = positions * share >> _WEIGHT_BITS
            most, positions = max(most, Fraction(drawn, size)), positions - drawn
        return most

    def _shares(self) -> list[int]:
        """Each dataset's weight against its own and the later ones', in fixed point."""
        weights = [Fraction(str(each)) for each in self.weights]
        shares = (weight / sum(weights[n:]) for n, weight in enumerate(weights))
        return [math.ceil(share * (1 << _WEIGHT_BITS)) for share in shares]

    def _shuffled(self, dataset: int, draws: np.ndarray) -> np.ndarray:
        """A Feistel network permutes a power of four, and is applied until it lands in range."""
        size = self.sizes[dataset]
        epochs, numbers = (each.astype(np.uint64) for each in np.divmod(draws, size))
        digest = hashlib.sha256(f"{self.seed} {dataset}".encode()).digest()
        keys = scramble(epochs + np.uint64(int.from_bytes(digest[:8])))
        half = max(-(-(size - 1).bit_length() // 2), 2)
        pending = np.arange(len(numbers))
        while len(pending):
            high, low = np.divmod(numbers[pending], 1 << half)
            for turn in range(_ROUNDS):
                mixed = scramble(keys[pending] + (low * _ROUNDS + turn))
                high, low = low, high ^ mixed >> 64 - half
            numbers[pending] = high << half | low
            pending = pending[numbers[pending] >= size]
        return numbers
