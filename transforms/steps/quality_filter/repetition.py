"""How much of each text repeats itself, in lines, paragraphs and runs of words."""

from collections.abc import Sequence

import numpy as np

from corpusmill.schemas.scrambling import scramble
from corpusmill.transforms.steps.helpers.words import Words


def repeated_pieces(pieces: Sequence[str]) -> tuple[int, int]:
    """The pieces that equal an earlier one, and the characters in them."""
    distinct = set(pieces)
    return len(pieces) - len(distinct), sum(map(len, pieces)) - sum(map(len, distinct))


def repeated_ngrams(words: Words, top: range, longest: int) -> dict[int, np.ndarray]:
    """For each n up to `longest`, each text's characters in repeated runs of n words.

    For an n in `top` these are all the places of the commonest run, with its spaces. For a
    larger n they are the places of every run but its first, with none counted twice.
    """
    found = {}
    before = np.concatenate([[0], np.cumsum(words.lengths)])
    rows = np.append(words.rows, np.full(longest, -1))
    bounds = np.searchsorted(words.rows, np.arange(words.texts + 1))
    starts = np.arange(len(words.rows))
    hashes = words.hashes + scramble(words.rows.astype(np.uint64))
    for n in range(2, longest + 1):
        whole = rows[starts + n - 1] == rows[starts]
        starts = starts[whole]
        hashes = scramble(hashes[whole]) + words.hashes[starts + n - 1]
        first, which, counts = _groups(hashes)
        sizes = before[starts + n] - before[starts]
        if n in top:
            # Of equally common runs the first counts, even where none repeats.
            first = np.sort(first[counts > 1])
            counted = counts[which[first]]
            order = np.lexsort([-counted, rows[starts[first]]])
            owners, best = np.unique(rows[starts[first[order]]], return_index=True)
            opening = before[np.minimum(bounds[:-1] + n, bounds[1:])] - before[bounds[:-1]]
            found[n] = np.where(np.diff(bounds) >= n, opening + n - 1, 0)
            found[n][owners] = ((sizes[first] + n - 1) * counted)[order[best]]
        else:
            again = np.flatnonzero(first[which] != np.arange(len(starts)))
            again = again[_apart(starts[again], n)]
            found[n] = np.bincount(rows[starts[again]], sizes[again], words.texts)
        # Only a run that repeats can begin a longer one that does.
        repeats = counts[which] > 1
        starts, hashes = starts[repeats], hashes[repeats]
    return found


def _groups(hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The index, inverse and counts of `np.unique`, without its slow stable sort."""
    order = np.argsort(hashes)
    ordered, opens, which = hashes[order], np.ones(len(order), bool), np.empty_like(order)
    opens[1:] = ordered[1:] != ordered[:-1]
    which[order], starts = np.cumsum(opens) - 1, np.flatnonzero(opens)
    return np.minimum.reduceat(order, starts), which, np.diff(starts, append=len(order))


def _apart(starts: np.ndarray, n: int) -> np.ndarray:
    """The indices of the runs that remain when each hides those that start within it."""
    following = np.searchsorted(starts, starts + n).tolist()
    taken, at = [], 0
    while at < len(following):
        taken.append(at)
        at = following[at]
    return np.array(taken, np.intp)
