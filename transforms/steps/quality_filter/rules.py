"""The quality rules of Gopher, C4 and FineWeb, with the thresholds that datatrove gives them.

Those were set on English. A row in another language gets rules and thresholds that suit any, much
as FineWeb-2 found them, and the stop words of its own.
"""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Literal, NamedTuple

import numpy as np
import regex

from corpusmill.transforms.steps.helpers import languages
from corpusmill.transforms.steps.helpers import words as splitting
from corpusmill.transforms.steps.helpers.words import LETTER, Words, written_words
from corpusmill.transforms.steps.quality_filter.repetition import repeated_ngrams, repeated_pieces

_STOP_WORDS = "the be to of and that have with"
_DETECTED = 2000  # the characters by which a text's language is told
_NO_FULL_STOPS = regex.compile(r"[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]+")
_ENDED = regex.compile(r"[\p{Sentence_Terminal}\p{Pi}\p{Pf}\"'」』]")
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


class Language(NamedTuple):
    code: str = "en"
    full_stops: bool = True  # its script marks the end of a sentence

    @classmethod
    def of(cls, text: str) -> "Language":
        """Text in no clear language, such as a list of keywords, is held to the English rules."""
        start = text[:_DETECTED]
        code, sure, _ = languages.detect(start)
        if code == "en" or (start.isascii() and (code == languages.UNKNOWN or not sure)):
            return cls()
        unmarked = sum(map(len, _NO_FULL_STOPS.findall(start)))
        return cls(code, 3 * unmarked < len(start))

    @property
    def english(self) -> bool:
        return self.code == "en"


class Texts:
    """A batch's texts. What several rules need is worked out once, when the first asks."""

    def __init__(self, texts: Sequence[str], languages: Sequence["Language"]) -> None:
        self.texts, self.languages = texts, languages

    def take(self, rows: np.ndarray) -> "Texts":
        return Texts([self.texts[row] for row in rows], [self.languages[row] for row in rows])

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
    elsewhere: float | Literal["same", "off"] = "same"  # the threshold outside English
    full_stops: bool = False  # it presumes them, so it passes Thai and the like
    # A quick figure that is never better than `measure`'s, so only texts that fail it are measured.
    bound: Callable[[str], float] | None = None

    def values(self, texts: Texts, thresholds: np.ndarray) -> np.ndarray:
        if self.bound is None:
            return self.measure(texts)
        values = texts.each(self.bound)
        if len(doubtful := np.flatnonzero(self.breaks(values, thresholds))):
            values[doubtful] = self.measure(texts.take(doubtful))
        return values

    def breaks(self, values: np.ndarray, threshold: np.ndarray) -> np.ndarray:
        return values < threshold if self.name.startswith("min_") else values > threshold


def _repeats(pieces: list[str], text: str) -> tuple[float, float]:
    count, characters = repeated_pieces(pieces)
    return count / len(pieces), characters / max(len(text), 1)


def _filled_lines(text: str) -> list[str]:
    return [line for line in text.split("\n") if line.strip()]


def _ngram_rule(n: int, threshold: float) -> Rule:
    name = f"max_{'top' if n < 5 else 'repeated'}_{n}grams"
    return Rule(name, threshold, lambda texts: texts.ngram_repeats[n])


def _word_count(texts: Texts) -> np.ndarray:
    return texts.words.total(texts.proper)


def _word_length(texts: Texts) -> np.ndarray:
    return texts.words.total(texts.words.lengths * texts.proper) / np.maximum(_word_count(texts), 1)


def _english_stop_words(texts: Texts) -> np.ndarray:
    stops = written_words([_STOP_WORDS]).hashes
    rows, hashes = texts.words.rows, texts.words.hashes
    found = [np.bincount(rows[hashes == stop], None, texts.words.texts) > 0 for stop in stops]
    return np.where([each.english for each in texts.languages], np.sum(found, 0), np.inf)


def _stop_words(texts: Texts) -> np.ndarray:
    """Infinite for English, which has a rule of its own, and for a language with no list."""
    found, words = np.full(len(texts.texts), np.inf), texts.words
    bounds = np.searchsorted(words.rows, np.arange(words.texts + 1))
    for row, language in enumerate(texts.languages):
        if not language.english and (listed := _stop_list(language.code)):
            script, hashes = listed
            if script.search(texts.texts[row], endpos=_DETECTED):
                found[row] = len(
                    np.intersect1d(words.hashes[bounds[row] : bounds[row + 1]], hashes)
                )
    return found


@cache
def _stop_list(code: str) -> tuple[re.Pattern[str], np.ndarray] | None:
    """The words' hashes, and a pattern for their script: a language may be written in several."""
    from stopwordsiso import stopwords

    if not (words := sorted(each for each in stopwords(code) if each[0].isalpha())):
        return None
    letters = "".join(letter for letter, _ in Counter("".join(words)).most_common(10))
    return re.compile(f"[{re.escape(letters)}]"), written_words(words).hashes


def _sentences(text: str) -> int:
    return len(_filled_lines(text)) + len(_SENTENCE_BREAK.findall(text))


def _repeated_line_characters(text: str) -> float:
    return repeated_pieces(_filled_lines(text))[1] / max(len(text) - text.count("\n"), 1)


def _line_lengths(text: str) -> list[int]:
    return list(map(len, text.splitlines())) or [0]


def _alphanumeric(text: str) -> float:
    return len(re.sub(r"[\W_]+", "", text)) / max(len(text), 1)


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
        Rule("min_word_length", 3, _word_length, "off"),
        Rule("max_word_length", 10, _word_length, 25),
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
            0.6,
        ),
        Rule("min_english_stop_words", 2, _english_stop_words),
        Rule("min_stop_words", 2, _stop_words),
    ),
    "c4": (
        Rule(
            "max_lorem_ipsum", 0, lambda texts: texts.each(lambda t: t.lower().count("lorem ipsum"))
        ),
        Rule("max_curly_brackets", 0, lambda texts: texts.each(lambda t: t.count("{"))),
        Rule(
            "min_sentences",
            5,
            lambda texts: texts.each(_sentences),
            full_stops=True,
            bound=lambda t: len(_filled_lines(t)),
        ),
    ),
    "fineweb": (
        Rule(
            "min_punctuated_lines",
            0.12,
            lambda texts: texts.share_of_lines(lambda t: _TERMINAL.match(t[-1]), blank=False),
            full_stops=True,
        ),
        Rule(
            "max_short_lines",
            0.67,
            lambda texts: texts.share_of_lines(lambda t: len(t) <= 30, blank=False),
            "off",
        ),
        Rule(
            "max_duplicate_line_chars",
            0.01,
            lambda texts: texts.each(_repeated_line_characters),
            0.1,
        ),
        Rule(
            "max_newlines",
            0.3,
            lambda texts: texts.per_word(texts.each(lambda t: t.count("\n"))),
            bound=lambda t: t.count("\n") / max(len(t.replace("\0", " ").split()), 1),
        ),
    ),
    # StarCoder's, for source files.
    "code": (
        Rule("max_line_length", 1000, lambda texts: texts.each(lambda t: max(_line_lengths(t)))),
        Rule(
            "max_mean_line_length",
            100,
            lambda texts: texts.each(lambda t: np.mean(_line_lengths(t))),
        ),
        Rule("min_alphanumeric", 0.25, lambda texts: texts.each(_alphanumeric)),
    ),
}
WEB = "gopher-repetition", "gopher-quality", "c4", "fineweb"
# C4 removes lines before its rules see the text.
LINE_SETTINGS: dict[str, float | None] = {
    "min_line_words": 3.0,
    "max_line_word_length": 1000.0,
    "end_marks": 1.0,
}


def clean_lines(text: str, language: Language, settings: Mapping[str, float | None]) -> str:
    """The lines that C4 keeps, without their citation marks."""
    fewest, longest = settings["min_line_words"] or 0, settings["max_line_word_length"]
    ended = settings["end_marks"] and language.full_stops
    lower = text.lower()
    phrases = [phrase for phrase in _BOILERPLATE if phrase in lower]
    kept = []
    for line in text.splitlines():
        spaced = line if language.english else splitting.spaced(line)
        if len(spaced.split(None, int(min(fewest, len(spaced))))) < fewest:
            continue
        if longest and len(line) > longest < max(map(len, spaced.split()), default=0):
            continue
        line = _CITATION.sub("", line.strip())
        if ended and (line.endswith("...") or not _ends_sentence(line, language)):
            continue
        if not (phrases and any(phrase in line.lower() for phrase in phrases)):
            kept.append(line)
    return "\n".join(kept).strip()


def _ends_sentence(line: str, language: Language) -> bool:
    return line.endswith(tuple(".?!\"'")) if language.english else bool(_ENDED.match(line[-1:]))


@dataclass
class Verdicts:
    texts: list[str]  # with C4's lines removed
    dropped: dict[int, tuple[str, str]] = field(default_factory=dict)  # the reason, and the figure


def defaults(name: str) -> dict[str, float | None]:
    """Each key that a filter takes. `web` takes those of all four."""
    if name == "web":
        return {key: value for each in WEB for key, value in defaults(each).items()} | {
            "end_marks": None
        }
    return {rule.name: rule.threshold for rule in RULES[name]} | (
        LINE_SETTINGS if name == "c4" else {}
    )


def judge(texts: Sequence[str], name: str, given: Mapping[str, float | None]) -> Verdicts:
    """Each text goes under the first rule that it breaks.

    A threshold that is `given` holds for every language, and None turns its rule off.
    """
    settings, found = defaults(name) | dict(given), [Language()] * len(texts)
    if name != "code":
        found = list(map(Language.of, texts))
    verdicts, rows, batch = Verdicts(list(texts)), np.arange(len(texts)), Texts(texts, found)
    english, full_stops = (
        np.array([getattr(x, key) for x in found], bool) for key in ("english", "full_stops")
    )
    for each in WEB if name == "web" else [name]:
        if each == "c4":
            rows = np.setdiff1d(rows, list(verdicts.dropped)).astype(int)
            for row in rows.tolist():
                verdicts.texts[row] = clean_lines(texts[row], found[row], settings)
            batch = Texts(verdicts.texts, found).take(rows)
        for rule in RULES[each] if len(rows) else ():
            if (threshold := settings[rule.name]) is None:
                continue
            thresholds = np.full(len(rows), float(threshold))
            if rule.name not in given and rule.elsewhere != "same":
                thresholds[~english[rows]] = np.nan if rule.elsewhere == "off" else rule.elsewhere
            if rule.full_stops:
                thresholds[~full_stops[rows]] = np.nan
            values = rule.values(batch, thresholds)
            for at in np.flatnonzero(rule.breaks(values, thresholds)):
                side = "under" if values[at] < thresholds[at] else "over"
                figure = f"{round(values[at], 4):g}, {side} {thresholds[at]:g}"
                verdicts.dropped.setdefault(int(rows[at]), (f"{each}: {rule.name}", figure))
    return verdicts
