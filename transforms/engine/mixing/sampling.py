"""How many tokens each source gives to train, and which of its rows make up a part of an epoch.

Each row has a seeded random number, and the rows with the lowest are taken. The numbers fall in
narrow bands, so the tokens in each band of each chunk are enough to find where the sample ends.
In that last band, rows are taken in input order.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import xxhash

from corpusmill.schemas import limits
from corpusmill.schemas.errors import DataError
from corpusmill.schemas.scrambling import scramble

_BANDS = 1024
_SLACK = 0.002  # of a source's tokens: a row is cut where whole rows would miss by more


@dataclass(frozen=True)
class Draw:
    """What is taken of a chunk's rows of train: all `epochs` times, and a sample once more."""

    epochs: int
    band: int = -1  # the sample has the rows of all lower bands,
    room: int = 0  # and so many tokens of this one
    slack: int = 0

    def sample(self, bands: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, int | None, int]:
        """The rows taken; and the one that should be cut, if any, with the tokens to leave it."""
        last = bands == self.band
        room = self.room - (np.cumsum(sizes * last) - sizes)
        taken = (bands < self.band) | (last & (2 * room >= sizes))
        misses = np.flatnonzero(last & (np.minimum(room, sizes - room) > self.slack))
        return (taken, int(misses[0]), int(room[misses[0]])) if len(misses) else (taken, None, 0)


def bands_of(rows: np.ndarray, seed: int) -> np.ndarray:
    """The band of each row's number. Each is 2 or 3% wider than the last, to suit any rate."""
    x = rows.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)  # SplitMix64
    x = scramble(x + np.uint64(xxhash.xxh3_64_intdigest(str(seed).encode())))
    fraction, exponent = np.frexp((x >> np.uint64(32)) | np.uint64(1))
    return (exponent - 1) * 32 + (fraction * 64).astype(np.int64) - 32


def histogram(bands: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The tokens in each band, from the highest down to the lowest that has any."""
    return np.bincount(_BANDS - 1 - bands, sizes).astype(np.uint32)


def targets(
    held: Mapping[str, int],
    weights: Mapping[str, float],
    tokens: int | None,
    epochs: Mapping[str, float],
) -> dict[str, int]:
    """The tokens to take of each source, given those that it holds."""
    if not (weights or tokens):
        return {name: round(count * epochs.get(name, 1)) for name, count in held.items()}
    for name in weights or held:
        if not held.get(name) and (weights or not any(held.values())):
            fix = "Loosen its steps, or leave it out. --dry-run shows what each source keeps."
            raise DataError(f"the source {name!r} has no tokens left for train", fix)
    given = weights or held
    shares = {name: weight / sum(given.values()) for name, weight in given.items() if weight}
    total = tokens or min(held[name] / share for name, share in shares.items())
    wanted = {name: round(total * share) for name, share in shares.items()}
    if not tokens and any(2 * count < held[name] for name, count in wanted.items()):
        raise _wasteful(held, shares, wanted)
    for name, count in wanted.items():
        if count > limits.EPOCHS * held[name]:
            raise DataError(
                f"the source {name!r} holds {held[name]:,} tokens, and {count:,} of them would be "
                f"over {limits.EPOCHS:,} epochs",
                "Give it a lower weight, or the job fewer tokens.",
            )
    return wanted


def _wasteful(
    held: Mapping[str, int], shares: Mapping[str, float], wanted: Mapping[str, int]
) -> DataError:
    sizes = {name: round(held[name] / share) for name, share in shares.items()}
    bound, lost = min(sizes, key=sizes.__getitem__), max(sizes, key=sizes.__getitem__)
    return DataError(
        f"the source {bound!r} has only {held[bound]:,} tokens, so these weights would leave out "
        f"{1 - wanted[lost] / held[lost]:.0%} of the source {lost!r}",
        f"Choose the size: tokens = {sizes[bound]} repeats nothing, and "
        f"tokens = {sizes[lost]} takes all of {lost!r} and {sizes[lost] / sizes[bound]:,.1f} "
        f"epochs of {bound!r}. Or give each source epochs in place of a weight.",
    )


def draws(histograms: Sequence[np.ndarray], target: int) -> Iterator[Draw]:
    """Returns a `Draw` for each of a source's chunks, in input order."""
    whole = np.zeros(_BANDS, np.int64)
    for each in histograms:
        whole[: len(each)] += each
    epochs, rest = divmod(target, int(whole.sum())) if whole.any() else (1, 0)
    if not rest:
        yield from [Draw(epochs)] * len(histograms)
        return
    below = np.cumsum(whole[::-1]) - whole[::-1]
    band = int(np.searchsorted(below, rest)) - 1
    room, place = rest - int(below[band]), _BANDS - 1 - band
    for each in histograms:
        yield Draw(epochs, band, room, int(target * _SLACK))
        room -= int(each[place : place + 1].sum())
