"""MinHash on runs of five words, in 14 bands of 8."""

from collections.abc import Sequence

import numpy as np
import xxhash

from corpusmill.schemas.scrambling import scramble
from corpusmill.transforms.steps.helpers.words import plain_words

BANDS, _BAND_SIZE, _SHINGLE_WORDS = 14, 8, 5
_MULTIPLIERS = scramble(np.arange(1, BANDS * _BAND_SIZE + 1, dtype=np.uint64)) | 1


def band_keys(texts: Sequence[str]) -> np.ndarray:
    """BANDS keys for each text. Two of Jaccard similarity s share one with chance 1-(1-s^8)^14.

    A text of under five words shares its keys only with its exact copies.
    """
    words = plain_words(texts, operators=True)
    starts, shingles = words.ngrams(_SHINGLE_WORDS)
    shingles = scramble(shingles)
    rows, firsts = np.unique(words.rows[starts], return_index=True)
    keys = np.tile(np.arange(BANDS, dtype=np.uint64), (len(texts), 1))
    permuted = np.empty_like(shingles)
    for number, multiplier in enumerate(_MULTIPLIERS):
        least = np.minimum.reduceat(np.multiply(shingles, multiplier, permuted), firsts)
        keys[rows, number % BANDS] = scramble(keys[rows, number % BANDS] + least)
    for row in np.setdiff1d(np.arange(len(texts)), rows).tolist():
        keys[row] = scramble(keys[row] + xxhash.xxh3_64_intdigest(texts[row].encode()))
    return keys
