"""Chooses A and B for each of a block's records.

A walk goes through a document from A to A. Many walks go abreast, so a step costs a few calls.
"""

from typing import NamedTuple

import numpy as np

from corpusmill.transforms.recipes.bert.text import Corpus
from corpusmill.transforms.recipes.block import Placement

SPECIALS = 3  # [CLS] and two [SEP]
_WALK = 32  # a long document has a walk for every so many records' length of it


class Pairs(NamedTuple):
    """Where each A and B starts and stops among a corpus's ids."""

    a_start: np.ndarray
    a_stop: np.ndarray
    b_start: np.ndarray
    b_stop: np.ndarray
    random: np.ndarray

    @property
    def lengths(self) -> np.ndarray:
        return self.a_stop - self.a_start + self.b_stop - self.b_start + SPECIALS

    def take(self, rows: np.ndarray) -> "Pairs":
        return Pairs(*(each[rows] for each in self))

    def covered(self, tokens: int) -> np.ndarray:
        """Which of the corpus's tokens are in some pair."""
        opened = np.bincount(np.append(self.a_start, self.b_start), minlength=tokens + 1)
        closed = np.bincount(np.append(self.a_stop, self.b_stop), minlength=tokens + 1)
        return np.cumsum(opened - closed)[:-1] > 0

    def placement(self, documents: np.ndarray, rows: np.ndarray) -> Placement:
        """Each A and B. A token is in many pairs, so no piece has it as its own."""
        firsts = np.column_stack([self.a_start, self.b_start]).ravel()
        size = np.column_stack([self.a_stop, self.b_stop]).ravel() - firsts
        start = np.ones(len(size), np.int64)
        start[1::2] = size[::2] + 2
        which = np.searchsorted(documents, firsts, side="right") - 1
        record = np.arange(len(size)) // 2
        return Placement(rows[which], record, start, size, firsts - documents[which], 0 * size)


def draw_pairs(
    corpus: Corpus, length: int, passes: int, short_rate: float, random: np.random.Generator
) -> Pairs:
    most = length - SPECIALS
    marks = np.arange(0, len(corpus.ids), _WALK * length)
    firsts = np.union1d(corpus.documents, _back_up(corpus, marks, marks - length))
    document = np.searchsorted(corpus.documents, firsts[:-1], side="right") - 1
    own = corpus.documents[document], corpus.documents[document + 1]
    walks = np.tile([firsts[:-1], firsts[1:], *own], passes)
    steps = []
    # A document's last token cannot be both A and B.
    while (walks := walks[:, walks[0] < np.minimum(walks[1], walks[3] - 1)]).size:
        start, _, opening, end = walks
        short = random.random(len(start)) < short_rate
        room = np.where(short, random.integers(2, most + 1, len(start)), most)
        stop = np.minimum(start + room, end)
        middle, at_sentence = _split(corpus, start, stop, random)
        # Dealt, not tossed, so that the labels are balanced in a small corpus too.
        swap = (random.permutation(len(start)) + random.integers(2)) % 2 == 0
        b_start, b_stop = middle.copy(), stop.copy()
        b_start[swap], limit = _elsewhere(
            corpus, opening[swap], end[swap], start[swap], at_sentence[swap], random
        )
        b_stop[swap] = np.minimum(b_start[swap] + (start + room - middle)[swap], limit)
        steps.append(Pairs(start.copy(), middle, b_start, b_stop, swap))
        # What B left out, or cut short, opens the next A.
        walks[0] = np.where(swap, middle, _back_up(corpus, stop, middle))
    return Pairs(*map(np.concatenate, zip(*steps, strict=True)))


def _back_up(corpus: Corpus, places: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """The start of each place's sentence, or else of its word, if that is not below the floor."""
    sentence, word = corpus.sentences.start_of(places), corpus.words.start_of(places)
    return np.where(sentence >= floor, sentence, np.where(word >= floor, word, places))


def _split(
    corpus: Corpus, start: np.ndarray, stop: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A place within each run: between sentences, or else words, or else tokens."""
    lots = random.random(len(start))
    middle = start + 1 + (lots * (stop - start - 1)).astype(np.int64)
    for units in corpus.words, corpus.sentences:
        first = units.numbers[start]
        choices = units.numbers[stop - 1] - first
        chosen = units.bounds[first + 1 + (lots * choices).astype(np.int64)]
        middle = np.where(choices > 0, chosen, middle)
    return middle, choices > 0


def _elsewhere(
    corpus: Corpus,
    opening: np.ndarray,
    end: np.ndarray,
    near: np.ndarray,
    at_sentence: np.ndarray,
    random: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Where a random B starts, outside each document given, and where its own document ends.

    It starts as the true B would have, with a sentence or within one, or its first word would
    give the label away.
    """
    total = len(corpus.ids)
    if len(corpus.documents) > 2:
        places = random.integers(0, total - (end - opening))
        places += (places >= opening) * (end - opening)
    else:
        places = (near + random.integers(total // 4, total - total // 4, len(near))) % total
    starts = np.where(at_sentence, corpus.sentences.start_of(places), corpus.words.start_of(places))
    return starts, corpus.documents[np.searchsorted(corpus.documents, places, side="right")]
