"""Dependency trees, many at a time: their depths, and the paths between entities."""

import numpy as np

from corpusmill.schemas import lists

CYCLE = -1


class Forest:
    """The sentences' tokens end to end. A root is its own parent."""

    def __init__(self, heads: np.ndarray, sizes: np.ndarray) -> None:
        """`heads` count from 1 in each sentence, with 0 for a root."""
        self.starts = lists.bounds_of(sizes)[:-1]
        own = np.arange(len(heads))
        self.parents = np.where(heads > 0, np.repeat(self.starts, sizes) + heads - 1, own)
        # Each round doubles the steps taken, so a long sentence costs n log n.
        depths, above = (heads > 0).astype(np.int64), self.parents
        for _ in range(int(sizes.max(initial=0)).bit_length()):
            more = depths[above]
            if not more.any():
                break
            depths, above = depths + more, above[above]
        self.depths = np.where(heads[above] > 0, CYCLE, depths)

    def head_tokens(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """For a span in each sentence: its token that is nearest the root, or the last such."""
        sizes = ends - starts + 1
        tokens = lists.spans(self.starts + starts, sizes)
        ranks = tokens - self.depths[tokens] * len(self.depths)
        return np.maximum.reduceat(ranks, lists.bounds_of(sizes)[:-1]) % len(self.depths)

    def paths(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Marks the path between two tokens of each sentence; none where they share no root."""
        marks = np.zeros(len(self.parents), np.uint8)
        apart = []
        while len(first):
            marks[first] = marks[second] = 1
            climbs = self.depths[first] >= self.depths[second]
            deeper, other = np.where(climbs, first, second), np.where(climbs, second, first)
            stuck = (self.depths[deeper] == 0) & (deeper != other)
            apart.append(deeper[stuck])
            going = (deeper != other) & ~stuck
            first, second = self.parents[deeper[going]], other[going]
        pathless = np.searchsorted(self.starts, np.concatenate(apart), side="right") - 1
        sizes = np.diff(self.starts, append=len(marks))
        marks[lists.spans(self.starts[pathless], sizes[pathless])] = 0
        return marks
