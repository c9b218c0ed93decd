"""The quality rules of Gopher, C4 and FineWeb, with the thresholds that datatrove gives them."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import regex

from corpusmill.transforms.steps.helpers import words as splitting
from corpusmill.transforms.steps.helpers.repetition import repeated_ngrams, repeated_pieces
from corpusmill.transforms.steps.helpers.words import LETTER, UNSPACED, Words, written_words

_STOP_WORDS = "the be to of and that have with"
_ELLIPSES = ("...", "…")
_TERMINAL = regex.compile(r"\p{Sentence_Terminal}")
_CITATION = re.compile(r"\[(?:\d*|edit|citation needed)]")
_BOILERPLATE = (
    *("javascript", "terms of use", "privacy policy", "cookie policy"),
    *("uses cookies", "use of cookies", "use cookies"),
)
# A full stop after a title or an initial, or within a word, ends no sentence.
_SENTENCE_BREAK = regex.compile(
    rf"\p{{Sentence_Terminal}}(?<!(?:\.|{splitting.ABBREVIATED})\.)(?!(?<=\.)\w)"
    r"[^\w\n\p{Sentence_Terminal}]*+\w"
)


class Texts:
    """A batch's texts. What several rules need is worked out once, when the first asks."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.texts = texts

    def each(self, measure: Callable[[str], object]) -> np.ndarray:
        return np.array([measure(text) for text in self.texts], float)

    def share_of_lines(self, test: Callable[[str], object], *, blank: bool) -> np.ndarray:
        def share(text: str) -> float:
            lines = text.splitlines() if blank else _filled_lines(text)
            return sum(map(bool, map(test, lines))) / max(len(lines), 1)

        return self.each(share)

    def per_word(self, values: np.ndarray) -> np.ndarray:
        return values / np.maximum(self.words.total(), 1)

    @cached_property
    def words(self) -> Words:
        return written_words(self.texts)

    @cached_property
    def unspaced(self) -> np.ndarray:
        """Which texts are mostly in a script without spaces."""
        classes = self.words.classes
        return 2 * self.words.total(classes & UNSPACED != 0) > self.words.total(
            classes & LETTER != 0
        )

    @cached_property
    def proper(self) -> np.ndarray:
        """Which words are more than punctuation."""
        return self.words.classes & (LETTER | splitting.DIGIT | splitting.SYMBOL) != 0

    @cached_property
    def paragraph_repeats(self) -> np.ndarray:
        return self.each(lambda text: _repeats(re.split(r"\n\n+", text.strip()), text))

    @cached_property
    def line_repeats(self) -> np.ndarray:
        return self.each(lambda text: _repeats(re.split(r"\n\n*", text), text))

    @cached_property
    def ngram_repeats(self) -> dict[int, np.ndarray]:
        sizes = np.maximum(self.each(len), 1)
        return {n: each / sizes for n, each in repeated_ngrams(self.words, range(2, 5), 10).items()}


@dataclass(frozen=True)
class Rule:
    name: str  # starts with min_ or max_, and is the key that sets the threshold
    threshold: float
    measure: Callable[[Texts], np.ndarray]
    spaced: bool = False  # it presumes words between spaces, so it passes Chinese and the like

    def breaks(self, values: np.ndarray, threshold: float) -> np.ndarray:
        return values < threshold if self.name.startswith("min_") else values > threshold


def _repeats(pieces: list[str], text: str) -> tuple[float, float]:
    count, characters = repeated_pieces(pieces)
    return count / len(pieces), characters / max(len(text), 1)


def _filled_lines(text: str) -> list[str]:
    return [line for line in text.split("\n") if line.strip()]


def _ngram_rule(n: int, threshold: float) -> Rule:
    name = f"max_{'top' if n < 5 else 'repeated'}_{n}grams"
    return Rule(name, threshold, lambda texts: texts.ngram_repeats[n], spaced=n < 10)


def _word_count(texts: Texts) -> np.ndarray:
    return texts.words.total(texts.proper)


def _word_length(texts: Texts) -> np.ndarray:
    return texts.words.total(texts.words.lengths * texts.proper) / np.maximum(_word_count(texts), 1)


def _stop_words(texts: Texts) -> np.ndarray:
    stops = written_words([_STOP_WORDS]).hashes
    rows, hashes = texts.words.rows, texts.words.hashes
    return np.sum(
        [np.bincount(rows[hashes == stop], None, texts.words.texts) > 0 for stop in stops], 0
    )


def _sentences(text: str) -> int:
    return len(_filled_lines(text)) + len(_SENTENCE_BREAK.findall(text))


def _repeated_line_characters(text: str) -> float:
    return repeated_pieces(_filled_lines(text))[1] / max(len(text) - text.count("\n"), 1)


RULES = {
    "gopher-repetition": (
        Rule("max_repeated_paragraphs", 0.3, lambda texts: texts.paragraph_repeats[:, 0]),
        Rule("max_repeated_paragraph_chars", 0.2, lambda texts: texts.paragraph_repeats[:, 1]),
        Rule("max_repeated_lines", 0.3, lambda texts: texts.line_repeats[:, 0]),
        Rule("max_repeated_line_chars", 0.2, lambda texts: texts.line_repeats[:, 1]),
        *map(_ngram_rule, range(2, 11), (0.2, 0.18, 0.16, 0.15, 0.14, 0.13, 0.12, 0.11, 0.1)),
    ),
    "gopher-quality": (
        Rule("min_words", 50, _word_count),
        Rule("max_words", 100_000, _word_count),
        Rule("min_word_length", 3, _word_length, spaced=True),
        Rule("max_word_length", 10, _word_length, spaced=True),
        Rule("max_hashes", 0.1, lambda texts: texts.per_word(texts.each(lambda t: t.count("#")))),
        Rule(
            "max_ellipses",
            0.1,
            lambda texts: texts.per_word(texts.each(lambda t: sum(map(t.count, _ELLIPSES)))),
        ),
        Rule(
            "max_bullet_lines",
            0.9,
            lambda texts: texts.share_of_lines(re.compile(r"\s*[•-]").match, blank=True),
        ),
        Rule(
            "max_ellipsis_lines",
            0.3,
            lambda texts: texts.share_of_lines(
                lambda t: t.rstrip().endswith(_ELLIPSES), blank=True
            ),
        ),
        Rule(
            "min_alphabetic_words",
            0.8,
            lambda texts: texts.per_word(texts.words.total(texts.words.classes & LETTER != 0)),
            spaced=True,
        ),
        Rule("min_english_stop_words", 2, _stop_words, spaced=True),
    ),
    "c4": (
        Rule(
            "max_lorem_ipsum", 0, lambda texts: texts.each(lambda t: t.lower().count("lorem ipsum"))
        ),
        Rule("max_curly_brackets", 0, lambda texts: texts.each(lambda t: t.count("{"))),
        Rule("min_sentences", 5, lambda texts: texts.each(_sentences)),
    ),
    "fineweb": (
        Rule(
            "min_punctuated_lines",
            0.12,
            lambda texts: texts.share_of_lines(lambda t: _TERMINAL.match(t[-1]), blank=False),
        ),
        Rule(
            "max_short_lines",
            0.67,
            lambda texts: texts.share_of_lines(lambda t: len(t) <= 30, blank=False),
            spaced=True,
        ),
        Rule("max_duplicate_line_chars", 0.01, lambda texts: texts.each(_repeated_line_characters)),
        Rule(
            "max_newlines", 0.3, lambda texts: texts.per_word(texts.each(lambda t: t.count("\n")))
        ),
    ),
}
# C4 removes lines before its rules see the text.
LINE_SETTINGS: dict[str, float | None] = {
    "min_line_words": 3.0,
    "max_line_word_length": 1000.0,
    "end_marks": 1.0,
}


def clean_lines(text: str, unspaced: bool, settings: Mapping[str, float | None]) -> str:
    """The lines that C4 keeps, without their citation marks."""
    fewest, longest = settings["min_line_words"] or 0, settings["max_line_word_length"]
    ends = tuple(".?!\"'。？！”」" if unspaced else ".?!\"'")
    lower = text.lower()
    phrases = [phrase for phrase in _BOILERPLATE if phrase in lower]
    kept = []
    for line in text.splitlines():
        words = line.split()
        if (len("".join(words)) if unspaced else len(words)) < fewest:
            continue
        if longest and not unspaced and len(line) > longest < max(map(len, words), default=0):
            continue
        line = _CITATION.sub("", line.strip())
        if settings["end_marks"] and (not line.endswith(ends) or line.endswith("...")):
            continue
        if not (phrases and any(phrase in line.lower() for phrase in phrases)):
            kept.append(line)
    return "\n".join(kept).strip()


@dataclass
class Verdicts:
    texts: list[str]  # with C4's lines removed
    dropped: dict[int, tuple[str, str]] = field(default_factory=dict)  # the reason, and the figure
    exempt: set[int] = field(default_factory=set)  # rows that a rule for spaced text passed over


def defaults(name: str) -> dict[str, float | None]:
    """Each key that a filter takes. `web` takes those of all four."""
    if name == "web":
        return {key: value for each in RULES for key, value in defaults(each).items()} | {
            "end_marks": None
        }
    return {rule.name: rule.threshold for rule in RULES[name]} | (
        LINE_SETTINGS if name == "c4" else {}
    )


def judge(texts: Sequence[str], name: str, settings: Mapping[str, float | None]) -> Verdicts:
    """Each text goes under the first rule that it breaks. A rule set to None is off."""
    verdicts, rows, batch = Verdicts(list(texts)), np.arange(len(texts)), Texts(texts)
    unspaced = batch.unspaced
    for each in RULES if name == "web" else [name]:
        if each == "c4":
            rows = np.setdiff1d(rows, list(verdicts.dropped)).astype(int)
            for row in rows.tolist():
                verdicts.texts[row] = clean_lines(texts[row], unspaced[row], settings)
            batch = Texts([verdicts.texts[row] for row in rows])
        for rule in RULES[each] if len(rows) else ():
            if (threshold := settings[rule.name]) is None:
                continue
            exempt = unspaced[rows] & rule.spaced
            verdicts.exempt.update(rows[exempt].tolist())
            values = rule.measure(batch)
            for at in np.flatnonzero(rule.breaks(values, threshold) & ~exempt):
                side = "under" if values[at] < threshold else "over"
                figure = f"{round(values[at], 4):g}, {side} {threshold:g}"
                verdicts.dropped.setdefault(int(rows[at]), (f"{each}: {rule.name}", figure))
    return verdicts
