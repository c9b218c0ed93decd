"""What became of every row and token."""

from dataclasses import asdict, dataclass, field, fields
from typing import Any, Self

from corpusmill.schemas.errors import CorpusmillError

# Reasons and notes that more than one step uses. Each is a phrase that a person reads.
BAD_ROW = "bad row"
DUPLICATE = "duplicate"
EMPTY = "empty"
TRUNCATED = "truncated"
SHORT_TAIL = "short tail"
PADDING = "padding tokens"
TRAINED = "trained tokens"
UNKNOWN = "unknown tokens"
NOT_SAMPLED = "not sampled"
REPEATED_ROWS, REPEATED_TOKENS = "repeated rows", "repeated tokens"


@dataclass
class Counts:
    """Read equals written plus dropped, for rows and for tokens.

    A mixture's repeats are noted, and add to what was read. Other notes stand outside the sum.
    """

    rows_read: int = 0
    rows_written: int = 0
    rows_dropped: dict[str, int] = field(default_factory=dict)
    tokens_read: int = 0
    tokens_written: int = 0
    tokens_dropped: dict[str, int] = field(default_factory=dict)
    records: int = 0
    notes: dict[str, int] = field(default_factory=dict)
    sources: "dict[str, SourceCounts] | None" = None  # of a mixture, by name

    def write(self, *, rows: int = 0, tokens: int = 0) -> None:
        self.rows_written += int(rows)
        self.tokens_written += int(tokens)

    def drop(self, reason: str, *, rows: int = 0, tokens: int = 0) -> None:
        _add(self.rows_dropped, reason, rows)
        _add(self.tokens_dropped, reason, tokens)

    def note(self, what: str, count: int) -> None:
        _add(self.notes, what, count)

    def __iadd__(self, other: "Counts") -> Self:
        for name in _FIELDS:
            mine, theirs = getattr(self, name), getattr(other, name)
            if isinstance(mine, dict):
                for key, count in theirs.items():
                    _add(mine, key, count)
            else:
                setattr(self, name, mine + theirs)
        for name, more in (other.sources or {}).items():
            self.sources = self.sources or {}
            source = self.sources.setdefault(name, SourceCounts())
            source += more
            source.train_tokens += more.train_tokens
            source.epochs = max(source.epochs, more.epochs)
        return self

    def shares(self) -> dict[str, float]:
        """Each source's share of the tokens written to train."""
        tokens = {name: each.train_tokens for name, each in (self.sources or {}).items()}
        return {name: count / (sum(tokens.values()) or 1) for name, count in tokens.items()}

    def as_json(self) -> dict[str, Any]:
        return asdict(self, dict_factory=lambda pairs: {k: v for k, v in pairs if v is not None})

    def unaccounted(self) -> tuple[int, int]:
        """The rows and the tokens that are neither written nor dropped."""
        rows = self.rows_read + self.notes.get(REPEATED_ROWS, 0) - self.rows_written
        tokens = self.tokens_read + self.notes.get(REPEATED_TOKENS, 0) - self.tokens_written
        return rows - sum(self.rows_dropped.values()), tokens - sum(self.tokens_dropped.values())

    def check_balance(self) -> None:
        rows, tokens = self.unaccounted()
        for left, unit, read, written, dropped in (
            (rows, "rows", self.rows_read, self.rows_written, self.rows_dropped),
            (tokens, "tokens", self.tokens_read, self.tokens_written, self.tokens_dropped),
        ):
            if left:
                raise CorpusmillError(
                    f"the counts do not balance: {read} {unit} read, {written} written, "
                    f"{dropped or 'none'} dropped",
                    "Nothing was published. This is a fault in corpusmill: please report it.",
                )


@dataclass
class SourceCounts(Counts):
    """A record may hold several sources, so a source counts none."""

    train_tokens: int = 0  # of those written
    epochs: float = 0  # the tokens taken for train, over those that it has


_FIELDS = [each.name for each in fields(Counts) if each.name != "sources"]


def _add(counts: dict[str, int], key: str, count: int) -> None:
    if count:
        counts[key] = counts.get(key, 0) + int(count)
