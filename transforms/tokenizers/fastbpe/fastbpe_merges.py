"""Byte-pair merges over many words at once, in NumPy.

The tokenizers library can run the same merges, but takes seconds to load 200,000 of them.
"""

import heapq
from functools import cached_property

import numpy as np

from corpusmill.schemas import lists

_BITS = 20
_LONGEST = 32  # each round reads the whole of a word, so longer ones go through a heap
_FEW = 64  # words; rounds for fewer cost more than the heap does
_GONE = -1


class Merges:
    """Merge number r joins the symbols `left[r]` and `right[r]` as the symbol r.

    Single characters are the symbols from `len(left) + 1` on. A merge's halves must come before
    it. Merging the leftmost best pair, over and over, then equals merging it wherever it occurs.
    """

    def __init__(self, left: np.ndarray, right: np.ndarray) -> None:
        self._none = len(left)  # the rank of a pair that no merge joins; a symbol that joins none
        self._pairs = np.append(_pair(left, right), -1)
        self._order = np.argsort(self._pairs)
        self._sorted = self._pairs[self._order]
        # A slot holds the best of the pairs that hash to it, and a bit that says whether there
        # are others, which are searched for.
        slots = _slot(self._pairs[:-1])
        self._table = np.full(1 << _BITS, self._none, np.int32)
        np.minimum.at(self._table, slots, np.arange(self._none, dtype=np.int32))
        self._table = self._table << 1 | (np.bincount(slots, minlength=1 << _BITS) > 1)

    def apply(self, symbols: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Merges within each word. The places that this frees in it are filled with -1."""
        symbols = symbols.astype(np.int32)
        starts = lists.bounds_of(sizes)[:-1]
        order = np.flatnonzero(sizes > 1)
        order = order[np.argsort(-sizes[order])]
        alone = len(order) if len(order) < _FEW else np.count_nonzero(sizes > _LONGEST)
        for start, size in zip(starts[order[:alone]], sizes[order[:alone]], strict=True):
            symbols[start : start + size] = self._by_heap(symbols[start : start + size].tolist())
        if len(rest := order[alone:]):
            self._by_rounds(symbols, starts[rest], sizes[rest])
        return symbols

    def _by_rounds(self, symbols: np.ndarray, starts: np.ndarray, sizes: np.ndarray) -> None:
        """Each round makes one merge in every word of one size. The words come longest first.

        They are the columns of a matrix, which the words of the next size join when it has shrunk.
        """
        first_ranks = self._ranks(symbols[:-1], symbols[1:])
        rows = np.arange(sizes[0], dtype=np.int32)[:, None]
        words, ranks, homes = rows[:, :0], rows[1:, :0], starts[:0]
        edges = np.searchsorted(-sizes, -np.arange(sizes[0] + 1), side="right").tolist()
        for size in range(sizes[0], 1, -1):
            new = starts[edges[size + 1] if size < sizes[0] else 0 : edges[size]]
            places = new + rows[:size]
            words = np.concatenate([words, symbols.take(places)], axis=1)
            ranks = np.concatenate([ranks, first_ranks.take(places[:-1])], axis=1)
            homes = np.concatenate([homes, new])
            symbols[places] = _GONE
            # A pair's bid is its rank and then its place, so the least is the leftmost best.
            merged, at = np.divmod((ranks * _LONGEST + rows[: size - 1]).min(axis=0), _LONGEST)
            done, going = np.flatnonzero(merged == self._none), np.flatnonzero(merged < self._none)
            symbols[homes[done] + rows[:size]] = words.take(done, axis=1)
            homes, merged, at = homes[going], merged[going], at[going]
            words, ranks = (_without(each.take(going, axis=1), at) for each in (words, ranks))
            here = at * np.int64(len(at)) + np.arange(len(at))
            words.put(here, merged)
            pairs = np.concatenate([here[at > 0] - len(at), here[at < size - 2]])
            ranks.put(pairs, self._ranks(words.take(pairs), words.take(pairs + len(at))))
        symbols[homes] = words[0]

    def _ranks(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        pairs = _pair(left, right)
        entries = self._table.take(_slot(pairs))
        ranks = entries >> 1
        missed = self._pairs.take(ranks) != pairs
        ranks = np.maximum(ranks, missed * np.int32(self._none))
        if len(unsure := np.flatnonzero(missed & (entries & 1 > 0))):
            wanted = pairs[unsure]
            found = self._order[np.searchsorted(self._sorted[:-1], wanted)]
            ranks[unsure] = np.where(self._pairs[found] == wanted, found, self._none)
        return ranks

    def _by_heap(self, word: list[int]) -> list[int]:
        rank_of, end = self._rank_of, len(word)
        word.append(self._none)  # also what stands before the word, at -1
        before, after = list(range(-1, end)), list(range(1, end + 2))
        ranks: list[int] = []
        places: dict[int, list[int]] = {}

        def bid(place: int, other: int) -> None:
            rank = rank_of.get(word[place] << 32 | word[other])
            if rank in places:
                places[rank].append(place)
            elif rank is not None:
                places[rank] = [place]
                heapq.heappush(ranks, rank)

        for place in range(end - 1):
            bid(place, place + 1)
        while ranks:
            rank = heapq.heappop(ranks)
            left, right = divmod(int(self._pairs[rank]), 1 << 32)
            for here in sorted(places.pop(rank)):
                gone = after[here]
                if word[here] == left and word[gone] == right:
                    word[here], word[gone] = rank, _GONE
                    after[here], before[after[gone]] = after[gone], here
                    bid(before[here], here)
                    bid(here, after[here])
        return word[:end]

    @cached_property
    def _rank_of(self) -> dict[int, int]:
        return dict(zip(self._pairs[:-1].tolist(), range(self._none), strict=True))


def _without(matrix: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Takes one row's item out of each column. Sums are quicker here than `np.where`."""
    shorter = matrix[:-1] - matrix[1:]
    shorter *= np.arange(len(shorter), dtype=np.int32)[:, None] < rows
    shorter += matrix[1:]
    return shorter


def _pair(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return left.astype(np.int64, copy=False) << 32 | right


def _slot(pairs: np.ndarray) -> np.ndarray:
    mixed = pairs.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return (mixed >> np.uint64(64 - _BITS)).view(np.int64)
