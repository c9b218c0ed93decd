"""Reasons for a drop whose place in a build's funnel is fixed, and examples of dropped rows."""

from typing import NamedTuple

NOT_A_PAGE, NO_TEXT = "not a page", "no text"
CONTAMINATED, NEAR_DUPLICATE = "contaminated", "near duplicate"
BLOCKED_URL, REPEATED_LINES = "blocked url", "repeated lines"
EXAMPLES = 3  # of each reason


class Example(NamedTuple):
    file: str
    line: int
    detail: str | None
    text: str | None = None  # its start, in a dry run


Examples = dict[str, list[Example]]  # by reason
