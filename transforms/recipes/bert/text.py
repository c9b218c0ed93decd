"""Documents as tokens, with the places where their sentences and words begin."""

import re
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Self

import numpy as np
import pyarrow as pa

from corpusmill.schemas import lists
from corpusmill.schemas.counts import Counts
from corpusmill.transforms.recipes.bert.vocabulary import HAN, continuing
from corpusmill.transforms.tokenizers.tokenizer import Tokenizer

# A staged token's mark, where it has one.
_OPENS_SENTENCE, _IN_CHINESE_WORD = 1, 2
_HAS_HAN = re.compile(f"[{HAN}]")


class Units:
    """Tokens divided into words or sentences. One more, empty, stands after the last."""

    def __init__(self, opens: np.ndarray) -> None:
        opens = np.append(opens, True)
        self.bounds = np.flatnonzero(opens)
        self.numbers = np.cumsum(opens, dtype=np.int32) - 1  # each token's unit

    def start_of(self, places: np.ndarray) -> np.ndarray:
        return self.bounds[self.numbers[places]]


@dataclass(frozen=True)
class Corpus:
    """A block's ids, end to end."""

    ids: np.ndarray
    documents: np.ndarray  # where each starts, and where the last ends
    sentences: Units
    words: Units

    @classmethod
    def of(cls, rows: pa.Table, tokenizer: Tokenizer) -> Self:
        ids, marks = lists.values(rows["text"]), lists.values(rows["marks"])
        sentences = marks == _OPENS_SENTENCE
        words = sentences | ~(continuing(tokenizer)[ids] | (marks == _IN_CHINESE_WORD))
        return cls(ids, lists.offsets(rows["text"]), Units(sentences), Units(words))


def tokenize(documents: list[str], tokenizer: Tokenizer, counts: Counts | None = None) -> pa.Table:
    """Each document's tokens as "text", and a mark for each token as "marks"."""
    lines = [document.split("\n") for document in documents]
    sentences = list(map(str.strip, chain.from_iterable(lines)))
    tokens = tokenizer.encode(sentences, counts)
    starts = lists.offsets(tokens)
    marks = np.zeros(starts[-1] + 1, np.uint8)
    marks[_within_chinese_words(sentences, starts, tokenizer)] = _IN_CHINESE_WORD
    marks[starts] = _OPENS_SENTENCE
    bounds = starts[lists.bounds_of(_lengths(lines))]
    columns = [lists.from_offsets(each, bounds) for each in (tokens.flatten(), marks[:-1])]
    return pa.Table.from_arrays(columns, ["text", "marks"])


def _within_chinese_words(
    sentences: list[str], starts: np.ndarray, tokenizer: Tokenizer
) -> np.ndarray:
    """The tokens that carry on one of jieba's words.

    Tokenizers give no offsets, so the text is tokenized again in stretches, to count their tokens.
    """
    rows = np.flatnonzero(
        [not each.isascii() and bool(_HAS_HAN.search(each)) for each in sentences]
    )
    if not len(rows):
        return rows
    stretches, is_word, firsts = _stretches([sentences[row] for row in rows.tolist()])
    sizes = lists.lengths(tokenizer.encode(stretches))
    bounds, counts = lists.bounds_of(sizes), np.diff(firsts)
    places = bounds[:-1] + np.repeat(starts[rows] - bounds[firsts[:-1]], counts)
    # Where tokens reach across jieba's words, the counts differ, and each token stands alone.
    agrees = np.diff(bounds[firsts]) == np.diff(starts)[rows]
    words = is_word & np.repeat(agrees, counts) & (sizes > 1)
    return lists.spans(places[words] + 1, sizes[words] - 1)


def _stretches(sentences: list[str]) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Chinese words and the text between them; which are words; each sentence's first."""
    import rjieba  # loads its dictionary, which other languages do not need

    text = " ".join([*sentences, ""])
    # Each Chinese character becomes a NUL, and nothing else is one.
    shadow = _HAS_HAN.sub("\0", text.replace("\0", " ")).encode("ascii", "replace")
    han = np.frombuffer(shadow, np.uint8) == 0
    words = lists.bounds_of(_lengths(rjieba.cut(text)))[:-1]
    rows = lists.bounds_of(_lengths(sentences) + 1)
    cuts = np.append(np.diff(han, prepend=False), True)
    cuts[words[han[words]]] = cuts[rows] = True
    bounds = np.flatnonzero(cuts)
    stretches = [text[start:stop] for start, stop in pairwise(bounds.tolist())]
    return stretches, han[bounds[:-1]], np.searchsorted(bounds, rows)


def _lengths(items: list[str] | list[list[str]]) -> np.ndarray:
    return np.fromiter(map(len, items), np.int64, len(items))
