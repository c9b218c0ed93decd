"""[CLS] A [SEP] B [SEP]: pairs laid into records, and taken out of them."""

import numpy as np
import pyarrow as pa
from numpy.lib.stride_tricks import sliding_window_view

from corpusmill.schemas import lists
from corpusmill.schemas.schema import Records
from corpusmill.transforms.recipes.bert.pairs import Pairs
from corpusmill.transforms.recipes.bert.text import Corpus, Units
from corpusmill.transforms.recipes.bert.vocabulary import special_ids
from corpusmill.transforms.recipes.optional.decoding import misfit
from corpusmill.transforms.tokenizers.tokenizer import Tokenizer

BY_TOKEN = IDS, REAL, SEGMENTS = "input_ids", "input_mask", "segment_ids"
BY_MASK = POSITIONS, ANSWERS, WEIGHTS = "masked_lm_positions", "masked_lm_ids", "masked_lm_weights"
LABEL = "next_sentence_labels"


class Frames:
    """Lays a corpus's pairs into rows of one length."""

    def __init__(self, corpus: Corpus, tokenizer: Tokenizer, length: int, words: bool) -> None:
        self._special, self._length = special_ids(tokenizer), length
        units = corpus.words if words else Units(np.ones(len(corpus.ids), bool))
        # For each token, the tokens from it to the end of its word.
        rest = units.bounds[units.numbers[:-1] + 1] - np.arange(len(corpus.ids))
        self._rest = np.minimum(rest, length).astype(np.int16)
        sizes = self._rest * (np.diff(units.numbers[:-1], prepend=-1) > 0)
        self._ids, self._sizes = (
            sliding_window_view(np.pad(each, length), length) for each in (corpus.ids, sizes)
        )

    def fill(self, pairs: Pairs) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """The features before masking, and each word's size at its first position, else 0."""
        rows, columns = np.arange(len(pairs.random)), np.arange(self._length, dtype=np.int16)
        middle = (pairs.a_stop - pairs.a_start + 1).astype(np.int16)
        last = (pairs.lengths - 1).astype(np.int16)
        real, first = columns <= last[:, None], columns <= middle[:, None]
        second = real ^ first
        a, b = pairs.a_start + self._length - 1, pairs.b_start + self._length - 1 - middle

        ids = self._ids[a] * first + self._ids[b] * second
        ids[:, 0] = self._special.cls
        ids[rows, middle] = ids[rows, last] = self._special.sep

        # A side may begin or end within a word, whose part then counts as a word.
        words = self._sizes[a] * first + self._sizes[b] * second
        words[:, 1], words[rows, middle + 1] = self._rest[pairs.a_start], self._rest[pairs.b_start]
        room = middle[:, None] + (last - middle)[:, None] * second - columns
        words = np.minimum(words, room) * real
        words[:, 0] = 0
        flags = {REAL: real, SEGMENTS: second, LABEL: pairs.random}
        return {IDS: ids} | {name: each.view(np.uint8) for name, each in flags.items()}, words


def unmasked_sides(records: Records) -> list[pa.Array]:
    """Each record's A and B, with the masks undone and no [CLS] or [SEP]."""
    sizes, masks = lists.lengths(records[IDS]), lists.lengths(records[WEIGHTS])
    for names, expected in (BY_TOKEN, sizes), (BY_MASK, masks):
        if any(not np.array_equal(lists.lengths(records[name]), expected) for name in names):
            raise misfit("BERT's records", f"{', '.join(names)} differ in length")
    ids, real, segments = (lists.values(records[name]) for name in BY_TOKEN)
    positions, answers, weights = (lists.values(records[name]) for name in BY_MASK)
    bounds, used = lists.bounds_of(sizes), weights != 0
    rows, positions = np.repeat(np.arange(len(sizes)), masks)[used], positions[used]
    if ((positions < 0) | (positions >= sizes[rows])).any():
        raise misfit("BERT's records", f"one of {POSITIONS} lies outside its record")
    ids = ids.copy()
    ids[bounds[rows] + positions] = answers[used]

    first, second = (
        np.diff(np.searchsorted(np.flatnonzero((real != 0) & side), bounds))
        for side in (segments == 0, segments != 0)
    )
    ids, starts = ids[real != 0], lists.bounds_of(first + second)
    middles = starts[:-1] + first
    if (first < 2).any() or (ids[middles - 1] != ids[starts[1:] - 1]).any():
        raise misfit("BERT's records", f"{IDS} is not [CLS] A [SEP] B [SEP]")
    spans = (starts[:-1] + 1, first - 2), (middles, np.maximum(second - 1, 0))
    return [lists.from_lengths(ids[lists.spans(start, size)], size) for start, size in spans]
