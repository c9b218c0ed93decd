"""The words of a batch of texts, as arrays with one item a word.

Text in a script that has no spaces, such as Chinese or Thai, is split by ICU's dictionaries.
"""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial, reduce

import numpy as np
import regex

from corpusmill.schemas.scrambling import scramble

# The classes of a character, as bits. A word's `classes` are the union of its characters'.
SPACE, LETTER, DIGIT, UNSPACED, ACCENT, SYMBOL, PUNCTUATION, _SEEN = (1 << n for n in range(8))
_UNSPACED = (
    r"(?=[\pL\pM\p{Nl}])[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
    r"\p{Tibetan}]"
)
_UNSPACED_RUN = regex.compile(rf"{_UNSPACED}(?:{_UNSPACED}|\pM){{0,999}}")
_MAY_BE_UNSPACED = re.compile(
    "[\u0e00-\u109f\u1780-\u17ff\u2e80-\ua9ff\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff]"
)
_ASCII = bytes(range(128))
_OPERATORS = "+*/=<>^%×÷−≠≤≥"
_PATTERNS = {
    SPACE: r"[\s\x1c-\x1f]",
    # The accents of Latin, Greek and Cyrillic. In other scripts a mark is a vowel or a tone.
    ACCENT: r"[\p{Cf}\p{Variation_Selector}\u0300-\u036f\u0483-\u0489\u1ab0-\u1aff\u1dc0-\u1dff"
    r"\u20d0-\u20ff\ufe20-\ufe2f]",
    LETTER | UNSPACED: _UNSPACED,
    LETTER: r"[\pL\pM]",
    DIGIT: r"\pN",
    PUNCTUATION: r"[\pP\p{Cc}$+<=>^`|~´►]",
    SYMBOL: r"(?s).",
}
_CLASSES = np.zeros(0x110000, np.uint8)  # filled in as characters are met
# What stands before the full stop of an abbreviation.
ABBREVIATED = (
    r"\b(?:[A-Za-z]|Mrs?|Ms|Dr|Prof|St|Jr|Inc|Corp|Co|Ltd|vs|Gov|Sen|Rep|Gen"
    r"|Jan|Feb|Aug|Sept?|Oct|Nov|Dec)"
)
_ABBREVIATION = regex.compile(rf"\.(?<={ABBREVIATED}\.)")
_SLICE = 1 << 16  # characters that are split at once, which bounds the memory for a long text
_BASE = 0x9E3779B97F4A7C15

# A slice's code points, and where each of its words starts and stops.
_Split = tuple[np.ndarray, np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Words:
    texts: int  # how many there are
    rows: np.ndarray  # the text that each word is in, ascending
    hashes: np.ndarray
    lengths: np.ndarray
    classes: np.ndarray

    def total(self, values: np.ndarray | None = None) -> np.ndarray:
        """For each text, the sum of its words' values, or the number of its words."""
        return np.bincount(self.rows, values, self.texts)

    def ngrams(self, n: int) -> tuple[np.ndarray, np.ndarray]:
        """Each run of n words within one text: the index of its first word, and its hash."""
        count = max(len(self.rows) - n + 1, 0)
        hashes = self.hashes[:count].copy()
        for offset in range(1, n):
            hashes *= _BASE
            hashes += self.hashes[offset : offset + count]
        starts = np.flatnonzero(self.rows[:count] == self.rows[n - 1 :])
        return starts, hashes[starts]


def written_words(texts: Sequence[str]) -> Words:
    """Words as the quality rules count them: case is kept, and a punctuation mark is a word."""
    return _words(list(map(spaced, texts)), _split_written)


def plain_words(texts: Sequence[str], *, operators: bool = False) -> Words:
    """Words without case, accents or punctuation. With `operators`, a sum's signs are words.

    Datasets store hashes of these, so a change here hides their rows from later additions.
    """
    folded = [_fold(spaced(text)) for text in texts]
    return _words(folded, partial(_split_plain, operators=operators))


def spaced(text: str) -> str:
    """With a space around each word of an unspaced script."""
    if text.isascii():
        return text
    # Deleting the ASCII first is several times as quick as searching it.
    if not _MAY_BE_UNSPACED.search(text.encode(errors="ignore").translate(None, _ASCII).decode()):
        return text
    from icu4py.breakers import WordBreaker

    return _UNSPACED_RUN.sub(lambda run: f" {' '.join(WordBreaker(run[0], 'und'))} ", text)


def _fold(text: str) -> str:
    """By short pieces, since normalizing a run of accents takes quadratic time."""
    pieces = (text[at : at + 512] for at in range(0, len(text), 512))
    return "".join(unicodedata.normalize("NFKD", piece) for piece in pieces).casefold()


def _words(texts: Sequence[str], split: Callable[[np.ndarray], _Split]) -> Words:
    found = []
    powers, inverses = _powers()
    for rows, pieces in _slices(texts):
        # Each piece follows a NUL, so that its words can be told after characters are removed.
        joined = "".join(f"\0{piece.replace(chr(0), ' ')}" for piece in pieces) + "\0"
        codes, starts, stops = split(np.frombuffer(joined.encode("utf-32-le", "replace"), "<u4"))
        sums = np.cumsum(codes * powers[: len(codes)])
        owners = np.searchsorted(np.flatnonzero(codes == 0), starts) - 1
        spans = np.stack([starts, stops], axis=1).ravel()
        found.append(
            (
                np.array(rows, np.int32)[owners],
                scramble((sums[stops - 1] - sums[starts - 1]) * inverses[starts]),
                (stops - starts).astype(np.int32),
                np.bitwise_or.reduceat(_classes(codes), spans)[::2],
            )
        )
    return Words(len(texts), *map(np.concatenate, zip(*found, strict=True)))


def _slices(texts: Sequence[str]) -> Iterator[tuple[list[int], list[str]]]:
    """Pieces of texts, with their rows. Where a text is cut depends on that text alone."""
    rows: list[int] = []
    pieces: list[str] = []
    size = 0
    for row, text in enumerate(texts):
        start = 0
        while start < len(text):
            stop = start + _SLICE
            if stop < len(text):
                stop = text.rfind(" ", start + _SLICE // 2, stop) + 1 or stop
            rows.append(row)
            pieces.append(text[start:stop])
            size, start = size + len(pieces[-1]) + 1, stop
            if size >= _SLICE:
                yield rows, pieces
                rows, pieces, size = [], [], 0
    yield rows, pieces


@cache
def _powers() -> tuple[np.ndarray, np.ndarray]:
    """A word's hash is a polynomial in its characters, taken from the slice's running sum."""
    base, inverse = _BASE + 2, pow(_BASE + 2, -1, 1 << 64)
    size = 2 * _SLICE + 2
    return np.full(size, base, np.uint64).cumprod(), np.full(size, inverse, np.uint64).cumprod()


def _classes(codes: np.ndarray) -> np.ndarray:
    classes = _CLASSES.take(codes)
    if classes.all():
        return classes
    for code in np.unique(codes[classes == 0]).tolist():
        fits = (bits for bits, pattern in _PATTERNS.items() if regex.match(pattern, chr(code)))
        _CLASSES[code] = _SEEN | (next(fits) if code else SPACE)
    return _CLASSES.take(codes)


def _spans(codes: np.ndarray, inside: np.ndarray, joined: np.ndarray) -> _Split:
    """`inside` marks the characters of words, and `joined` those that go on the one before."""
    return codes, np.flatnonzero(inside & ~joined), np.flatnonzero(inside & ~_next(joined)) + 1


def _previous(values: np.ndarray) -> np.ndarray:
    return np.roll(values, 1)


def _next(values: np.ndarray) -> np.ndarray:
    return np.roll(values, -1)


def _among(codes: np.ndarray, characters: str) -> np.ndarray:
    return reduce(np.logical_or, (codes == ord(each) for each in characters))


def _split_written(codes: np.ndarray) -> _Split:
    """Near to spaCy's English words, on which the rules' thresholds were set."""
    classes = _classes(codes)
    inside, digit = classes & SPACE == 0, classes & DIGIT != 0
    core = classes & (LETTER | DIGIT | ACCENT) != 0
    # A mark within a word binds it (example.com, 1,000, COVID-19), but for these.
    parting = _among(codes, "-–—,:/=<>…") & ~_next(digit)
    parting |= _among(codes, "-+*") & _previous(digit)
    within = inside & ~core & _previous(core) & _next(core)
    clitic = within & _among(codes, "'’")  # the second half of it's
    prefix = _among(codes, "@-/") & ~_previous(inside) & _next(core)
    core |= (within & ~parting) | prefix | _in_addresses(codes, inside)
    text = codes.tobytes().decode("utf-32-le")
    core[[found.start() for found in _ABBREVIATION.finditer(text)]] = True
    run = _among(codes, ".-=") & (codes == _previous(codes))
    run |= _among(codes, ":)") & _among(_previous(codes), ":)")
    return _spans(codes, inside, (core & _previous(core) & ~clitic) | run)


def _in_addresses(codes: np.ndarray, inside: np.ndarray) -> np.ndarray:
    slash = codes == ord("/")
    marks = np.flatnonzero(slash & _next(slash) & (_previous(codes) == ord(":")))
    if not len(marks):
        return np.zeros_like(inside)
    runs = np.cumsum(~inside, dtype=np.int32)
    return inside & np.isin(runs, runs[marks], kind="table")


def _split_plain(codes: np.ndarray, operators: bool) -> _Split:
    codes = codes[_classes(codes) & ACCENT == 0]
    classes = _classes(codes)
    inside = core = classes & (LETTER | DIGIT) != 0
    if operators:
        digit = classes & DIGIT != 0
        near_digit = _next(digit) | _previous(digit) | (_next(_next(digit)) & ~_next(core))
        inside = core | _among(codes, _OPERATORS) | (_among(codes, "-") & near_digit)
    return _spans(codes, inside, core & _previous(core))
