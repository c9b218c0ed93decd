"""Where CTRL's windows fall in a block, and what becomes of each row and token."""

from dataclasses import dataclass

import numpy as np

from corpusmill.schemas import lists
from corpusmill.schemas.counts import Counts

SHORT_TAIL = "short tail"
SKIPPED = "skipped window"
SKIPPED_WINDOWS = "windows skipped for unknown tokens"
UNKNOWN_TAILS = "short tails with unknown tokens"
# To count its last rows and tokens, a block looks this many windows beyond its end.
LOOKAHEAD = 3


@dataclass(frozen=True)
class Windows:
    """Every window that starts in a run of ids. The next starts on a window's last token."""

    length: int
    starts: np.ndarray
    stops: np.ndarray
    opens_file: np.ndarray
    unknowns: np.ndarray

    @classmethod
    def find(cls, files: np.ndarray, offset: int, unknown: np.ndarray, length: int) -> "Windows":
        """`files` bounds each file's ids, and `offset` of the first file's come before them."""
        stride = length - 1
        firsts = files[:-1].copy()
        firsts[0] += -offset % stride
        counts = np.maximum(-((firsts - files[1:]) // stride), 0)
        file = np.repeat(np.arange(len(counts)), counts)
        turn = lists.spans(np.zeros_like(counts), counts)
        starts = firsts[file] + turn * stride
        stops = np.minimum(starts + length, files[1:][file])
        unknowns = np.searchsorted(unknown, stops) - np.searchsorted(unknown, starts)
        return cls(length, starts, stops, (turn == 0) & ((file > 0) | (offset == 0)), unknowns)

    @property
    def full(self) -> np.ndarray:
        return self.stops - self.starts == self.length

    @property
    def kept(self) -> np.ndarray:
        return self.full & (self.unknowns <= 1)

    @property
    def next_kept(self) -> np.ndarray:
        """Whether the window after each, in the same file, is kept."""
        return np.append((self.kept & ~self.opens_file)[1:], False)

    def count(self, own: int, rows: np.ndarray, counts: Counts) -> None:
        """Accounts for the first `own` windows. `rows` bounds each row's ids.

        A token that two windows share is the earlier one's, and a row goes with its first token.
        """
        firsts, stops = (self.starts + ~self.opens_file)[:own], self.stops[:own]
        full, kept, sizes = self.full[:own], self.kept[:own], stops - firsts
        skipped = full & ~kept
        saved = np.count_nonzero(skipped & self.next_kept[:own])
        counts.write(tokens=sizes[kept].sum() + saved)
        counts.drop(SKIPPED, tokens=sizes[skipped].sum() - saved)
        counts.drop(SHORT_TAIL, tokens=sizes[~full].sum())
        counts.note(SKIPPED_WINDOWS, skipped.sum())
        counts.note(UNKNOWN_TAILS, np.sum(~full & (self.unknowns[:own] > 1)))

        mine = (rows[:-1] >= firsts[0]) & (rows[:-1] < stops[-1])
        begins, ends = rows[:-1][mine], rows[1:][mine]
        records = self.starts[self.kept]
        touched = np.searchsorted(records, ends) > np.searchsorted(
            records, begins - self.length + 1
        )
        # A row longer than a window may end out of sight, so only its tokens are ever dropped.
        written = touched | (ends - begins > self.length)
        in_tail = ~full[np.searchsorted(stops, begins, side="right")]
        counts.write(rows=written.sum())
        counts.drop(SKIPPED, rows=np.sum(~written & ~in_tail))
        counts.drop(SHORT_TAIL, rows=np.sum(~written & in_tail))
