"""Reasons for a drop whose place in a build's funnel is fixed, and examples of dropped rows."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

NOT_A_PAGE, NO_TEXT = "not a page", "no text"
CONTAMINATED, NEAR_DUPLICATE = "contaminated", "near duplicate"
EXAMPLES = 3  # of each reason


class Example(NamedTuple):
    file: str
    line: int
    detail: str | None


Examples = dict[str, list[Example]]  # by reason


def add_examples(found: Examples, drops: Iterable[Sequence[Any]]) -> None:
    """Each drop is a reason, a file, a line and a detail."""
    for reason, *example in drops:
        if len(some := found.setdefault(reason, [])) < EXAMPLES:
            some.append(Example(*example))
