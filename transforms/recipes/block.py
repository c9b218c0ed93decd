"""A block: the fixed run of a split's rows that a recipe shapes at one time."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from corpusmill.schemas import lists
from corpusmill.schemas.counts import BAD_ROW, Counts
from corpusmill.schemas.errors import UsageError
from corpusmill.transforms.readers.batch import Problem


@dataclass(frozen=True)
class Cut:
    """Where a split's stream may be cut, in the units of `Recipe.weights`.

    Block n starts at n times the size, and the last block takes the remainder too. Packing and
    random choices stay within a block, so the size is part of the format.
    """

    size: int = 1 << 22
    multiple: int = 1  # the size is rounded down to a multiple of this, and is at least this
    # False: a block has the rows that start in it, whose weights must be 1 or more.
    # True: it has every row that reaches into it, or into the `overlap` units after it.
    within_rows: bool = False
    overlap: int = 0


@dataclass(frozen=True)
class Placement:
    """Where rows lie in records: an entry for each piece of a row, by record and then by start.

    In packed or cut text, places count the ids of the first token feature. Elsewhere they count
    a record's rows, and `size` is 1. A row's pieces come in the order of its text, but in `bert`.
    """

    row: np.ndarray  # in the block; for a document in fragments, the first of them there
    record: np.ndarray  # counted from the block's first
    start: np.ndarray  # in the record
    size: np.ndarray
    offset: np.ndarray  # in the row, or in what the block has of a document in fragments
    tokens: np.ndarray  # those that `Counts.tokens_written` has for the piece

    @classmethod
    def of_rows(cls, rows: np.ndarray, tokens: np.ndarray | int = 0, per_record: int = 1) -> Self:
        """Whole rows, in order."""
        record, start = np.divmod(np.arange(len(rows)), per_record)
        zeros = np.zeros(len(rows), np.int64)
        return cls(rows, record, start, zeros + 1, zeros, zeros + tokens)

    @classmethod
    def of_windows(
        cls, rows: np.ndarray, bounds: np.ndarray, starts: np.ndarray, stops: np.ndarray
    ) -> Self:
        """Rows that lie between `bounds` in a stream, and a record for each window on it."""
        firsts = np.searchsorted(bounds, starts, side="right") - 1
        counts = np.searchsorted(bounds, stops) - firsts
        which, record = lists.spans(firsts, counts), np.repeat(np.arange(len(starts)), counts)
        low = np.maximum(bounds[which], starts[record])
        size = np.minimum(bounds[which + 1], stops[record]) - low
        pieces = cls(rows[which], record, low - starts[record], size, low - bounds[which], size)
        return pieces.take(size > 0)

    @classmethod
    def at(cls, record: np.ndarray, pieces: np.ndarray) -> Self:
        """The ledger's pieces, in those records. It keeps no offsets."""
        row, start, size, tokens = (
            pieces[name].astype(np.int64) for name in ("row", "start", "size", "tokens")
        )
        return cls(row, record, start, size, np.zeros_like(row), tokens)

    def __len__(self) -> int:
        return len(self.row)

    def take(self, which: np.ndarray | slice) -> Self:
        return type(self)(*(column[which] for column in vars(self).values()))

    def renumbered(self) -> Self:
        """Without the records that hold no piece."""
        return replace(self, record=np.unique(self.record, return_inverse=True)[1])

    def closed_up(self) -> Self:
        """As `renumbered`, and each record's pieces follow each other from its start."""
        bounds = lists.bounds_of(self.size)[:-1]
        start = bounds - bounds[np.searchsorted(self.record, self.record)]
        return replace(self.renumbered(), start=start)


@dataclass
class Block:
    """The rows that `Recipe.shape` lays out in records, and its account of what became of each."""

    split: str
    tables: list[pa.Table]  # its rows; their Arrow schemas differ only where `prepare`'s did
    random: np.random.Generator  # seeded by the job's seed, the split and the block's number
    size: int  # the units of the stream that are this block's
    skip: int = 0  # within rows: the units of the first row that come before the block
    last: bool = True  # the split ends here
    # A number for each row, the same for the rows of one input file.
    files: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    file_offset: int = 0  # the units of the first row's file that come before that row
    counts: Counts = field(default_factory=Counts)
    problems: dict[int, Problem] = field(default_factory=dict)
    shown: dict[int, str] = field(default_factory=dict)
    # The recipe may list its records, counted from the block's first, that begin a new text.
    starts: list[int] = field(default_factory=list)
    placement: Placement | None = None
    dropped: dict[str, np.ndarray] = field(default_factory=dict)  # rows, by reason
    unknown_id: int | None = None
    unknown: int | None = None  # the unknown tokens written, if the recipe counts them

    @cached_property
    def rows(self) -> pa.Table:
        return pa.concat_tables(self.tables)

    def reject(self, row: int, what: str, fix: str, shown: str | None = None) -> None:
        """Marks a row that only the whole input shows to be bad. The pipeline counts it.

        The recipe leaves it out of its records and its counts. `shown` is for rejects.jsonl.
        """
        if shown is not None:
            self.shown.setdefault(int(row), shown)
        self.problems.setdefault(int(row), Problem(what, fix))

    def sound(self) -> np.ndarray:
        """Which rows were not rejected."""
        sound = np.ones(sum(map(len, self.tables)), bool)
        sound[list(self.problems)] = False
        return sound

    def write(self, placement: Placement, rows: int | None = None) -> None:
        """Counts all that the block's records hold, and keeps where it lies. Call it once.

        `rows` is needed where some rows are counted by another block, or have no first piece.
        """
        self.placement = placement
        rows = int(np.count_nonzero(placement.offset == 0)) if rows is None else rows
        self.counts.write(rows=rows, tokens=placement.tokens.sum())

    def drop(self, rows: np.ndarray, reason: str, *, tokens: int = 0) -> None:
        """Counts sound rows, given by number, that make no record, and keeps the reason."""
        self.counts.drop(reason, rows=len(rows), tokens=tokens)
        if len(rows):
            self.dropped[reason] = np.union1d(self.dropped.get(reason, rows), rows)

    def count_unknown(self, written: np.ndarray) -> None:
        """Takes ids that are written. If it is never called, all the rows' ids are counted."""
        found = 0 if self.unknown_id is None else np.count_nonzero(written == self.unknown_id)
        self.unknown = (self.unknown or 0) + int(found)

    def provenance(self) -> tuple[Placement, dict[str, np.ndarray]]:
        """Once the block is shaped: where its rows lie in records, and the other rows by reason."""
        if self.placement is None and self.counts.rows_written:
            what = "the recipe wrote rows, and did not say which records hold them"
            raise UsageError(what, "Call block.write(Placement.of_rows(rows, tokens)) in shape.")
        reasons = self.dropped | {BAD_ROW: np.flatnonzero(~self.sound())}
        placement = self.placement or Placement.of_rows(np.zeros(0, np.int64))
        return placement, {reason: rows for reason, rows in reasons.items() if len(rows)}
