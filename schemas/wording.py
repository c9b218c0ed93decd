"""Numbers and lists as they stand in messages."""

import re
from collections.abc import Sequence

_FIRST_PLURAL = re.compile(r"\b(\w*?)(ies|(?<=ch|sh|ss)es|(?<![sui'])s)(?![\w'])")
_VERBS = {"are": "is", "were": "was", "have": "has", "look": "looks", "lack": "lacks"}
_VERBS |= {"overlap": "overlaps"}


def plural(count: int, noun: str) -> str:
    """`plural(2, "row")` is "2 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def counted(count: int, phrase: str) -> str:
    """A count before a plural phrase: `counted(1, "rows were cut")` is "1 row was cut"."""
    if count == 1:
        phrase = _FIRST_PLURAL.sub(lambda s: s[1] + "y" * (s[2] == "ies"), phrase, count=1)
        phrase = " ".join(_VERBS.get(word, word) for word in phrase.split(" "))
    return f"{count:,} {phrase}"


def some(names: Sequence[str], shown: int = 1) -> str:
    """The first names, and how many more there are."""
    more = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return ", ".join(names[:shown]) + more
