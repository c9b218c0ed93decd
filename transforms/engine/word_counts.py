"""The words of some texts, for a tokenizer's training. A word is a match of its pattern."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex

from corpusmill.schemas import lists, wire
from corpusmill.schemas.counts import Counts
from corpusmill.schemas.strings import strings

PATTERNS = {
    "gpt4": r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
    "gpt2": r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+",
}
RESULT = "words.json"


class Counted(NamedTuple):
    """The result of counting a corpus's words."""

    counts: Counts  # of the rows
    files: list[str]  # Arrow streams of words and their counts
    least: int  # the count below which a word is pruned
    words: int
    pruned: int


def count_words(texts: pa.LargeStringArray, pattern: str) -> Counter[str]:
    """The matches, and what lies between them."""
    if pattern in PATTERNS.values():
        counted = pc.value_counts(_cut_at_spaces(texts))
        runs = zip(counted.field(0).to_pylist(), counted.field(1).to_pylist(), strict=True)
        split = regex.compile(pattern).findall
    else:
        runs, split = ((text, 1) for text in texts.to_pylist()), _splitter(pattern)  # type: ignore[assignment]
    words: dict[str, int] = {}
    for run, count in runs:
        for word in split(run):
            words[word] = words.get(word, 0) + count
    return Counter(words)


def _cut_at_spaces(texts: pa.LargeStringArray) -> pa.Array:
    """Cuts before each space that follows no white space, which no match of PATTERNS crosses.

    Most such runs repeat, and the slow pattern then sees each only once.
    """
    texts = texts.cast(pa.large_binary())
    data = np.frombuffer(wire.contents(texts), np.uint8)
    cuts = np.flatnonzero((data[1:] == 32) & (data[:-1] > 32)) + 1
    wide = cuts[data[cuts - 1] > 127]  # in UTF-8, all other white space begins in one of these ways
    first, second = data[wide - 3], data[wide - 2]
    doubtful = (second == 0xC2) | (np.isin(first, (0xE1, 0xE2, 0xE3)) & (second <= 0x9A))
    edges = np.zeros(len(data) + 1, bool)
    edges[cuts] = True
    edges[wide[doubtful]] = False
    edges[lists.bounds_of(wire.sizes(texts))] = True
    return strings(data, np.flatnonzero(edges))


def _splitter(pattern: str) -> Any:
    def split(text: str) -> Iterator[str]:
        edges = [0, *(at for found in compiled.finditer(text) for at in found.span()), len(text)]
        return (text[a:b] for a, b in pairwise(edges) if a < b)

    compiled = regex.compile(pattern)
    return split
