"""What became of every row and token."""

from dataclasses import dataclass, field, fields
from typing import Self

from corpusmill.schemas.errors import CorpusmillError

# Reasons and notes that more than one step uses. Each is a phrase that a person reads.
BAD_ROW = "bad row"
DUPLICATE = "duplicate"
EMPTY = "empty"
TRUNCATED = "truncated"
PADDING = "padding tokens"
TRAINED = "trained tokens"
UNKNOWN = "unknown tokens"


@dataclass
class Counts:
    """Read equals written plus dropped, for rows and for tokens. Notes stand outside the sum."""

    rows_read: int = 0
    rows_written: int = 0
    rows_dropped: dict[str, int] = field(default_factory=dict)
    tokens_read: int = 0
    tokens_written: int = 0
    tokens_dropped: dict[str, int] = field(default_factory=dict)
    records: int = 0
    notes: dict[str, int] = field(default_factory=dict)

    def write(self, *, rows: int = 0, tokens: int = 0) -> None:
        self.rows_written += int(rows)
        self.tokens_written += int(tokens)

    def drop(self, reason: str, *, rows: int = 0, tokens: int = 0) -> None:
        _add(self.rows_dropped, reason, rows)
        _add(self.tokens_dropped, reason, tokens)

    def note(self, what: str, count: int) -> None:
        _add(self.notes, what, count)

    def __iadd__(self, other: Self) -> Self:
        for name in _FIELDS:
            mine, theirs = getattr(self, name), getattr(other, name)
            if isinstance(mine, dict):
                for key, count in theirs.items():
                    _add(mine, key, count)
            else:
                setattr(self, name, mine + theirs)
        return self

    def check_balance(self) -> None:
        for unit, read, written, dropped in (
            ("rows", self.rows_read, self.rows_written, self.rows_dropped),
            ("tokens", self.tokens_read, self.tokens_written, self.tokens_dropped),
        ):
            if read != written + sum(dropped.values()):
                raise CorpusmillError(
                    f"the counts do not balance: {read} {unit} read, {written} written, "
                    f"{dropped or 'none'} dropped",
                    "Nothing was published. This is a fault in corpusmill: please report it.",
                )


_FIELDS = [each.name for each in fields(Counts)]


def _add(counts: dict[str, int], key: str, count: int) -> None:
    if count:
        counts[key] = counts.get(key, 0) + int(count)
