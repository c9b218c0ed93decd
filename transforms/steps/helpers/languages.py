"""A text's language, by CLD2, under its ISO 639-1 code."""

from functools import cache
from typing import NamedTuple

import regex

UNKNOWN = "unknown"
# Codes that CLD2 spells otherwise, and those of varieties that it does not tell apart.
_ALIASES = {"iw": "he", "jw": "jv", "zh-hant": "zh", "un": UNKNOWN, "nb": "no", "fil": "tl"}
_REFUSED = regex.compile(r"[\p{Cc}\p{Noncharacter_Code_Point}]")


def iso_code(code: str) -> str:
    return _ALIASES.get(code.lower(), code.lower())


@cache
def known_languages() -> dict[str, str]:
    """Each code, by the language's name in lower case."""
    import pycld2

    found = set(pycld2.DETECTED_LANGUAGES)
    return {name.lower(): iso_code(code) for name, code in pycld2.LANGUAGES if name in found}


class Detected(NamedTuple):
    code: str  # the main language
    sure: bool
    share: float  # of the text that is in it


def detect(text: str) -> Detected:
    import pycld2

    try:
        found = pycld2.detect(text, isPlainText=True, bestEffort=True)
    except pycld2.error:
        found = pycld2.detect(_REFUSED.sub(" ", text), isPlainText=True, bestEffort=True)
    return Detected(iso_code(found[2][0][1]), found[0], found[2][0][2] / 100)
