"""The token ids of a block's rows, and what --length leaves of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import numpy as np
import pyarrow as pa

from corpusmill.schemas import lists
from corpusmill.schemas.counts import TRUNCATED, Counts
from corpusmill.schemas.wording import plural
from corpusmill.transforms.recipes.block import Block

TOO_LONG, UNTRAINED = "too long", "no trained token"  # reasons for a drop
TRUNCATED_ROWS = "truncated rows"  # a note
Lists: TypeAlias = pa.Array | pa.ChunkedArray


@dataclass(frozen=True)
class Sequences:
    """Lists of ids, end to end."""

    rows: np.ndarray  # the block's row that each came from
    sizes: np.ndarray
    ids: np.ndarray
    mask: np.ndarray | None = None  # the loss mask, beside `ids`
    # The special ids that `framed` put before and after each. They are not counted as tokens.
    opening: int = 0
    closing: int = 0

    @classmethod
    def of(cls, ids: Lists, mask: Lists | None = None) -> Self:
        sizes = lists.lengths(ids)
        flags = None if mask is None else lists.values(mask)
        return cls(np.arange(len(sizes)), sizes, lists.values(ids), flags)

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def bounds(self) -> np.ndarray:
        return lists.bounds_of(self.sizes)

    @property
    def tokens(self) -> np.ndarray:
        return self.sizes - self.opening - self.closing

    def as_lists(self) -> pa.LargeListArray:
        return lists.from_lengths(self.ids, self.sizes)

    def as_columns(self, name: str) -> dict[str, pa.LargeListArray]:
        """The ids under the name, and any mask as "mask"."""
        columns = {name: self.ids, "mask": self.mask}
        return {n: lists.from_lengths(x, self.sizes) for n, x in columns.items() if x is not None}

    def framed(
        self,
        bos: int | None,
        eos: int | None,
        begins: np.ndarray | bool = True,
        ends: np.ndarray | bool = True,
    ) -> Self:
        """With `bos` before each list that begins a text, and `eos` after each that ends one.

        The mask is 0 on `bos`, and on `eos` it is that of the token before.
        """
        opened = np.broadcast_to(begins & (bos is not None), len(self))
        closed = np.broadcast_to(ends & (eos is not None), len(self))
        sizes = self.sizes + opened + closed
        bounds = lists.bounds_of(sizes)
        firsts, lasts = bounds[:-1][opened], bounds[1:][closed] - 1
        own = np.ones(bounds[-1], bool)
        own[firsts] = own[lasts] = False
        dtype = np.promote_types(self.ids.dtype, np.min_scalar_type(max(bos or 0, eos or 0)))
        ids, mask = np.empty(len(own), dtype), None
        ids[own], ids[firsts], ids[lasts] = self.ids, bos or 0, eos or 0
        if self.mask is not None:
            mask = np.zeros(len(own), np.uint8)
            mask[own] = self.mask
            mask[lasts] = mask[lasts - 1]
        return type(self)(self.rows, sizes, ids, mask, int(bos is not None), int(eos is not None))

    def sliced(self, which: np.ndarray, offsets: np.ndarray | int, sizes: np.ndarray) -> Self:
        """So many ids of each of those lists, from an offset in it."""
        places = lists.spans(self.bounds[which] + offsets, sizes)
        mask = None if self.mask is None else self.mask[places]
        return replace(self, rows=self.rows[which], sizes=sizes, ids=self.ids[places], mask=mask)

    def take(self, which: np.ndarray) -> Self:
        return self.sliced(which, 0, self.sizes[which])

    def where(self, keep: np.ndarray) -> Self:
        return self if keep.all() else self.take(np.flatnonzero(keep))

    def truncated(self, length: int | None) -> Self:
        """A list that is cut keeps its closing id."""
        if length is None or self.sizes.max(initial=0) <= length:
            return self
        sizes = np.minimum(self.sizes, length)
        cut = lists.spans(self.bounds[:-1] + sizes - self.closing, self.sizes - sizes)
        mask = None if self.mask is None else np.delete(self.mask, cut)
        return replace(self, sizes=sizes, ids=np.delete(self.ids, cut), mask=mask)

    def trained(self) -> np.ndarray:
        """Which lists have a token to learn, other than their closing id."""
        if self.mask is None:
            return np.ones(len(self), bool)
        ones, bounds = lists.bounds_of(self.mask), self.bounds
        return ones[bounds[1:] - self.closing] > ones[bounds[:-1]]


def admit(
    block: Block,
    sides: Sequence[Sequences],
    lengths: Sequence[int | None],
    too_long: str | None = "truncate",
) -> list[Sequences]:
    """What is to be written of rows that have a list on each side, with a length for each side.

    Rejected rows are left out. Those that are too long are truncated or dropped, and those with
    no token to train on are dropped. Everything but the written rows and tokens is counted.
    """
    rows = sides[0].rows
    cut = [side.truncated(length) for side, length in zip(sides, lengths, strict=True)]
    read, kept = (np.sum([side.tokens for side in each], axis=0) for each in (sides, cut))
    stays, long = block.sound()[rows], kept < read
    untrained = ~np.all([side.trained() for side in cut], axis=0)
    for reason, goes in (TOO_LONG, long & (too_long == "drop")), (UNTRAINED, untrained):
        block.drop(rows[stays & goes], reason, tokens=read[stays & goes].sum())
        stays &= ~goes
    block.counts.drop(TRUNCATED, tokens=(read - kept)[stays].sum())
    block.counts.note(TRUNCATED_ROWS, long[stays].sum())
    admitted = [side.where(stays) for side in cut]
    for side in admitted:
        block.count_unknown(side.ids)
    return admitted


def tokens_admitted(
    sides: Sequence[Lists], rooms: Sequence[int | None], too_long: str | None = "truncate"
) -> np.ndarray:
    """The tokens of each row that `admit` keeps, given the room for them on each side."""
    read = [lists.lengths(side) for side in sides]
    kept = np.sum([sizes.clip(0, room) for sizes, room in zip(read, rooms, strict=True)], axis=0)
    return np.where((kept < sum(read)) & (too_long == "drop"), 0, kept)


def too_long_notices(counts: Counts, noun: str, length: str) -> list[str]:
    """A notice where --length cut or dropped more than one row in twenty."""
    cut, dropped = counts.notes.get(TRUNCATED_ROWS, 0), counts.rows_dropped.get(TOO_LONG, 0)
    if (cut + dropped) * 20 <= counts.rows_read:
        return []
    return [
        f"{cut + dropped:,} of {plural(counts.rows_read, noun)} "
        f"{'was' if cut + dropped == 1 else 'were'} {'cut' if cut else 'dropped'}, as longer than "
        f"--length {length}. A greater length keeps them whole."
    ]


def truncated(rows: Lists, length: int | None) -> pa.LargeListArray:
    """Lists of any type, cut to the length."""
    rows, sizes = lists.whole(rows), lists.lengths(rows)
    if length is None or sizes.max(initial=0) <= length:
        return rows
    kept = np.minimum(sizes, length)
    places = lists.spans(lists.offsets(rows)[:-1], kept)
    return lists.from_lengths(rows.flatten().take(lists.from_numpy(places)), kept)
