"""Runs of words that a text shares with the rows of an evaluation set."""

from collections.abc import Sequence

import numpy as np

from corpusmill.transforms.steps.helpers.words import plain_words

RUN_WORDS, FEWEST_WORDS = 12, 8
NGRAM = np.dtype([("hash", "<u8"), ("file", "<u4"), ("line", "<i8"), ("words", "u1")])
_SIEVE = (1 << 22) - 1


def evaluation_ngrams(texts: Sequence[str], lines: np.ndarray, file: int) -> np.ndarray:
    """Each run of 12 words, and each whole text of fewer, with its text's line."""
    words = plain_words(texts)
    lengths = np.minimum(words.total(), RUN_WORDS)
    found = []
    for n in range(1, RUN_WORDS + 1):
        starts, hashes = words.ngrams(n)
        wanted = lengths[words.rows[starts]] == n
        ngrams = np.empty(wanted.sum(), NGRAM)
        ngrams["hash"], ngrams["line"] = hashes[wanted], lines[words.rows[starts[wanted]]]
        ngrams["file"], ngrams["words"] = file, n
        found.append(ngrams)
    return np.concatenate(found)


class Overlap:
    def __init__(self, ngrams: np.ndarray) -> None:
        self._hashes, self._first = np.unique(ngrams["hash"], return_index=True)
        self._lengths = np.unique(ngrams["words"]).tolist()
        # Most runs are in no set, and this says so faster than a search.
        self._sieve = np.zeros(_SIEVE + 1, bool)
        self._sieve[self._hashes & _SIEVE] = True

    @property
    def has_short_texts(self) -> bool:
        return self._lengths[0] < FEWEST_WORDS

    def find(self, texts: Sequence[str]) -> dict[int, int]:
        """For each text that holds any of the n-grams, the index of the first of them.

        One of under FEWEST_WORDS words would be met by chance, so it must be the whole text.
        """
        words = plain_words(texts)
        first = np.full(len(texts), none := np.iinfo(np.int64).max)
        sizes = words.total()
        for n in (n for n in self._lengths if n >= FEWEST_WORDS or n in sizes):
            starts, hashes = words.ngrams(n)
            likely = self._sieve[hashes & _SIEVE]
            if n < FEWEST_WORDS:
                likely &= sizes[words.rows[starts]] == n
            starts, hashes = starts[likely], hashes[likely]
            places = np.searchsorted(self._hashes, hashes) % len(self._hashes)
            hit = self._hashes[places] == hashes
            np.minimum.at(first, words.rows[starts[hit]], self._first[places[hit]])
        return {row: index for row, index in enumerate(first.tolist()) if index != none}
