"""Chooses the positions to predict, and hides them."""

import numpy as np

from corpusmill.schemas import lists
from corpusmill.transforms.recipes.bert.frames import ANSWERS, POSITIONS, WEIGHTS
from corpusmill.transforms.recipes.bert.pairs import SPECIALS
from corpusmill.transforms.recipes.bert.vocabulary import ordinary_ids, special_ids
from corpusmill.transforms.recipes.block import Block
from corpusmill.transforms.tokenizers.tokenizer import Tokenizer

PART_WORDS = "words masked in part"
_TRIES = 8  # orders of a record's words to try, before one word is masked in part


class Masker:
    def __init__(self, tokenizer: Tokenizer, most: int, rate: float, block: Block) -> None:
        self._mask, self._ordinary = special_ids(tokenizer).mask, ordinary_ids(tokenizer)
        self._most, self._rate = most, rate
        self._random, self._counts = block.random, block.counts

    def mask(
        self, ids: np.ndarray, words: np.ndarray, lengths: np.ndarray
    ) -> dict[str, np.ndarray]:
        """Changes `ids` in place, and gives the features that undo it."""
        most = np.minimum(self._most, lengths - SPECIALS)
        quotas = np.clip(np.round(lengths * self._rate), 1, most).astype(np.int16)
        places = self._choose(words, quotas)
        used = np.arange(self._most) < quotas[:, None]
        positions, answers = np.zeros(used.shape, np.uint16), np.zeros(used.shape, ids.dtype)
        positions[used] = places - np.repeat(np.arange(0, ids.size, ids.shape[1]), quotas)
        answers[used] = ids.take(places)
        lots = self._random.integers(0, 10, len(places), np.uint8)
        swapped = places[lots == 8]
        ids.put(places[lots < 8], self._mask)
        ids.put(swapped, self._random.choice(self._ordinary, len(swapped)))
        return {POSITIONS: positions, ANSWERS: answers, WEIGHTS: used.astype(np.float32)}

    def _choose(self, words: np.ndarray, quotas: np.ndarray) -> np.ndarray:
        """Exactly each row's quota of places in the flattened matrix, in order."""
        length = words.shape[1]
        rows, places = np.arange(len(words)), []
        for tries_left in reversed(range(_TRIES)):
            starts = self._shuffled_columns(words[rows]) + (rows * length)[:, None]
            sizes = words.take(starts)
            taken, short = _fill(sizes, quotas[rows])
            unmet = np.flatnonzero(short)
            if tries_left:
                taken[unmet] = False
            else:
                spare = (~taken[unmet]).argmax(axis=1)
                taken[unmet, spare], sizes[unmet, spare] = True, short[unmet]
                self._counts.note(PART_WORDS, len(unmet))
            chosen = np.flatnonzero(taken)
            places.append(lists.spans(starts.take(chosen), sizes.take(chosen)))
            if not len(rows := rows[unmet]):
                break
        return np.sort(np.concatenate(places, dtype=np.int32))

    def _shuffled_columns(self, words: np.ndarray) -> np.ndarray:
        """The columns at which each row's words start, in random order, and then the others."""
        # Sorting numbers that end in their column is several times as quick as `argsort`.
        columns = np.arange(words.shape[1], dtype=np.uint32)
        low = (1 << words.shape[1].bit_length()) - 1
        bits = self._random.bit_generator.random_raw((words.size + 1) // 2)
        keys = bits.view(np.uint32)[: words.size].reshape(words.shape)
        keys &= np.uint32(0x7FFFFFFF - low)
        keys |= columns | (words == 0).astype(np.uint32) << 31
        keys.sort(axis=1)
        return keys & low


def _fill(sizes: np.ndarray, quotas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Takes each row's words in turn, but for any that overshoots. Also what each row lacks."""
    taken, short = np.zeros(sizes.shape, bool), quotas.copy()
    # No row takes more words than its quota, so these columns settle most rows.
    rows, width = np.arange(len(sizes)), int(quotas.max())
    while len(rows):
        offered, room = sizes[rows, :width], short[rows, None]
        offered *= (offered <= room) & ~taken[rows, :width]
        offered *= np.cumsum(offered, axis=1, dtype=np.int16) <= room
        gained = offered.sum(axis=1, dtype=np.int16)
        taken[rows, :width] |= offered > 0
        short[rows] -= gained
        rows = rows[(short[rows] > 0) & ((gained > 0) | (width < sizes.shape[1]))]
        width = sizes.shape[1]
    return taken, short
