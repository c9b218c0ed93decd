"""How lengths and numbers are spread, gathered by the batch in flat memory."""

import math
from collections import Counter
from collections.abc import Mapping
from itertools import count
from typing import NamedTuple

import numpy as np

BINS = 32
PERCENTILES = {"min": 0, "p50": 50, "p90": 90, "p99": 99, "max": 100}
_FLOAT_DIGITS = 24  # bins finer than a float32 would show nothing more


class Bin(NamedTuple):
    start: float
    stop: float  # it holds what is below this
    size: int


class Lengths:
    """Exact figures, from how often each length occurs."""

    def __init__(self, occurrences: Mapping[int, int]) -> None:
        self._pairs = np.array(sorted(occurrences.items()), np.int64).reshape(-1, 2)
        self._lengths, self._counts = self._pairs.T
        self.count = int(self._counts.sum())
        self.total = int(self._lengths @ self._counts)
        self.varies = len(self._pairs) > 1

    def __bool__(self) -> bool:
        return bool(self.count)

    def __hash__(self) -> int:
        return hash((self.count, self.total))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Lengths) and np.array_equal(self._pairs, other._pairs)

    @property
    def mean(self) -> float:
        return self.total / self.count

    def percentile(self, percent: int) -> int:
        """The least length that at least this share of all does not exceed."""
        rank = -(-self.count * percent // 100)
        return int(self._lengths[np.searchsorted(np.cumsum(self._counts), rank)])

    def percentiles(self) -> dict[str, int]:
        return {name: self.percentile(percent) for name, percent in PERCENTILES.items()}

    def bins(self, most_bins: int = BINS) -> list[Bin]:
        """Of one round width, but for the last, which takes in a long thin tail."""
        least, usual, most = map(self.percentile, (0, 99, 100))
        reach = usual if most - least > max(2 * (usual - least), most_bins) else most
        widths = (digit * 10**power for power in count() for digit in (1, 2, 5))
        width = next(each for each in widths if reach // each - least // each < most_bins - 1)
        first, last = least // width, min(reach // width + 1, most // width)
        places = np.minimum(self._lengths // width, last) - first
        sizes = np.bincount(places, self._counts).astype(np.int64).tolist()
        edges = [*range(first * width, last * width + 1, width), max((last + 1) * width, most + 1)]
        return list(map(Bin, edges, edges[1:], sizes))


class Numbers:
    """Range, mean and histogram. Bins double in width as the range grows, so order is moot."""

    def __init__(self) -> None:
        self.count = 0
        self.not_finite = 0  # NaNs and infinities, which the other figures leave out
        self.least: float = math.inf
        self.most: float = -math.inf
        self._sum = 0.0
        self._power = -1074  # each bin is 2 to this power wide
        self._bins: Counter[int] = Counter()

    @property
    def mean(self) -> float:
        return self._sum / self.count

    def add(self, values: np.ndarray, *, binned: bool) -> None:
        if values.dtype.kind == "f":
            finite = np.isfinite(values)
            self.not_finite += len(values) - int(np.count_nonzero(finite))
            values = values[finite].astype(np.float64)
        if not len(values):
            return
        self.count += len(values)
        self.least = min(values.min().item(), self.least)
        self.most = max(values.max().item(), self.most)
        with np.errstate(over="ignore", invalid="ignore"):
            self._sum += float(values.sum(dtype=np.float64))
        if binned:
            self._widen()
            first = self._place(self.least, self._power)
            if values.dtype.kind == "f":
                places = np.floor(np.ldexp(values, -self._power)) - first
            else:
                wide = values if values.dtype == np.uint64 else values.astype(np.int64, copy=False)
                places = (wide >> self._power) - first
            sizes = np.bincount(places.astype(np.int64, copy=False))
            self._bins.update(dict(enumerate(sizes.tolist(), first)))

    def bins(self) -> list[Bin]:
        width = 2**self._power if isinstance(self.least, int) else 2.0**self._power
        places = range(min(self._bins, default=0), max(self._bins, default=-1) + 1)
        return [Bin(place * width, (place + 1) * width, self._bins[place]) for place in places]

    def _widen(self) -> None:
        largest = max(abs(self.least), abs(self.most))
        finest = 0 if isinstance(largest, int) else math.frexp(largest)[1] - _FLOAT_DIGITS
        power = max(self._power, finest) if largest or finest == 0 else self._power
        while self._place(self.most, power) - self._place(self.least, power) >= BINS:
            power += 1
        if power > self._power:
            narrow, self._bins = self._bins, Counter()
            for place, size in narrow.items():
                self._bins[place >> (power - self._power)] += size
            self._power = power

    @staticmethod
    def _place(value: float, power: int) -> int:
        return value >> power if isinstance(value, int) else math.floor(math.ldexp(value, -power))
