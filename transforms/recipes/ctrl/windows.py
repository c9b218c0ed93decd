"""Where CTRL's windows fall in a block, and what becomes of each row and token."""

from dataclasses import dataclass

import numpy as np

from corpusmill.schemas import lists
from corpusmill.transforms.recipes.block import Block, Placement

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

    def count(self, own: int, bounds: np.ndarray, begins: np.ndarray, block: Block) -> None:
        """Accounts for the first `own` windows. `bounds` are the rows'; some `begin` a document.

        A token that two records share is written by the later. Otherwise a shared token is the
        earlier window's, and a row goes with its first token.
        """
        firsts, stops = (self.starts + ~self.opens_file)[:own], self.stops[:own]
        full, kept, sizes = self.full[:own], self.kept[:own], stops - firsts
        skipped, goes_on = full & ~kept, self.next_kept[:own]
        block.counts.drop(SKIPPED, tokens=sizes[skipped].sum() - np.sum(skipped & goes_on))
        block.counts.drop(SHORT_TAIL, tokens=sizes[~full].sum())
        block.counts.note(SKIPPED_WINDOWS, skipped.sum())
        block.counts.note(UNKNOWN_TAILS, np.sum(~full & (self.unknowns[:own] > 1)))

        rows = np.union1d([0], np.flatnonzero(begins))
        bounds = np.append(bounds[rows], bounds[-1])
        pieces = Placement.of_windows(
            rows, bounds, self.starts[:own][kept], (stops - goes_on)[kept]
        )
        low, high = (firsts[0], stops[-1]) if own else (0, 0)
        mine = begins[rows] & (bounds[:-1] >= low) & (bounds[:-1] < high)
        rows, starts, ends = rows[mine], bounds[:-1][mine], bounds[1:][mine]
        records = self.starts[self.kept]
        before = np.searchsorted(records, starts - self.length + 1)
        # A row longer than a window may end out of sight, so only its tokens are ever dropped.
        written = (np.searchsorted(records, ends) > before) | (ends - starts > self.length)
        in_tail = ~full[np.searchsorted(stops, starts, side="right")]
        block.write(pieces, rows=written.sum())
        block.drop(rows[~written & ~in_tail], SKIPPED)
        block.drop(rows[~written & in_tail], SHORT_TAIL)
