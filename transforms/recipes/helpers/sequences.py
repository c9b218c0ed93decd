"""The token ids of a block's rows, and what --length leaves of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import numpy as np
import pyarrow as pa

from corpusmill.schemas import lists
from corpusmill.schemas.counts import TRUNCATED, Counts
from corpusmill.schemas.errors import UsageError
from corpusmill.schemas.wording import plural
from corpusmill.transforms.recipes.block import Block
from corpusmill.transforms.recipes.kit import Kit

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
    # How many special ids `framed` put before and after each. They are not counted as tokens.
    opening: int = 0
    closing: np.ndarray | int = 0  # one for each list, where some were cut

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
        opening: Sequence[int],
        closing: Sequence[int],
        begins: np.ndarray | bool = True,
        ends: np.ndarray | bool = True,
    ) -> Self:
        """With `opening` before each list that begins a text, and `closing` after each that ends.

        The mask is 0 on the opening ids, and on the closing ones it is that of the token before.
        """
        if not opening and not closing:
            return self
        opened, closed = (np.broadcast_to(each, len(self)) for each in (begins, ends))
        sizes = self.sizes + opened * len(opening) + closed * len(closing)
        bounds = lists.bounds_of(sizes)
        firsts = bounds[:-1][opened, None] + np.arange(len(opening))
        lasts = bounds[1:][closed, None] + np.arange(-len(closing), 0)
        own = np.ones(bounds[-1], bool)
        own[firsts] = own[lasts] = False
        dtype = np.promote_types(self.ids.dtype, np.min_scalar_type(max([*opening, *closing])))
        ids, mask = np.empty(len(own), dtype), None
        ids[own], ids[firsts], ids[lasts] = self.ids, opening, closing
        if self.mask is not None:
            mask = np.zeros(len(own), np.uint8)
            mask[own] = self.mask
            mask[lasts] = mask[lasts[:, :1] - 1]
        return type(self)(self.rows, sizes, ids, mask, len(opening), len(closing))

    def unframed(
        self,
        opening: Sequence[int],
        closing: Sequence[int],
        begins: np.ndarray | bool = True,
        ends: np.ndarray | bool = True,
    ) -> Self:
        """Without those ids, where a list begins or ends with them."""
        bounds, every = self.bounds, np.arange(len(self))
        closed = len(closing) * (ends & self._holds(closing, bounds[1:] - len(closing), self.sizes))
        opened = len(opening) * (begins & self._holds(opening, bounds[:-1], self.sizes - closed))
        if not (closed.any() or opened.any()):
            return self
        return self.sliced(every, opened, self.sizes - opened - closed)

    def _holds(self, ids: Sequence[int], starts: np.ndarray, rooms: np.ndarray) -> np.ndarray:
        found = rooms >= len(ids)
        found[found] = (self.ids[starts[found, None] + np.arange(len(ids))] == ids).all(axis=1)
        return found

    def sliced(self, which: np.ndarray, offsets: np.ndarray | int, sizes: np.ndarray) -> Self:
        """So many ids of each of those lists, from an offset in it."""
        places = lists.spans(self.bounds[which] + offsets, sizes)
        mask = None if self.mask is None else self.mask[places]
        closing = self.closing[which] if isinstance(self.closing, np.ndarray) else self.closing
        return type(self)(self.rows[which], sizes, self.ids[places], mask, self.opening, closing)

    def followed_by(self, other: "Sequences") -> "Sequences":
        """Each list with the other's after it."""
        ids = other.ids.astype(np.promote_types(self.ids.dtype, other.ids.dtype))
        ids = np.insert(ids, np.repeat(other.bounds[:-1], self.sizes), self.ids)
        return Sequences(self.rows, self.sizes + other.sizes, ids)

    def take(self, which: np.ndarray) -> Self:
        return self.sliced(which, 0, self.sizes[which])

    def where(self, keep: np.ndarray) -> Self:
        return self if keep.all() else self.take(np.flatnonzero(keep))

    def truncated(self, length: int | None, *, trained: bool) -> Self:
        """A list that is cut keeps its closing ids, unless a model would learn to stop there."""
        if length is None or self.sizes.max(initial=0) <= length:
            return self
        sizes = np.minimum(self.sizes, length)
        closing = self.closing * (sizes == self.sizes) if trained else self.closing
        cut = lists.spans(self.bounds[:-1] + sizes - closing, self.sizes - sizes)
        mask = None if self.mask is None else np.delete(self.mask, cut)
        return replace(self, sizes=sizes, ids=np.delete(self.ids, cut), mask=mask, closing=closing)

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
    *,
    generated: bool = True,
) -> list[Sequences]:
    """What is to be written of rows that have a list on each side, with a length for each side.

    Rejected rows are left out. Those that are too long are truncated or dropped, and those with
    no token to train on are dropped. Everything but the written rows and tokens is counted.
    With `generated`, the last side is a text that the model learns to write.
    """
    rows = sides[0].rows
    pairs = zip(sides, lengths, strict=True)
    cut = [side.truncated(n, trained=generated and side is sides[-1]) for side, n in pairs]
    read, kept = (np.sum([side.tokens for side in each], axis=0) for each in (sides, cut))
    stays = block.sound()[rows]
    long = np.any([a.sizes < b.sizes for a, b in zip(cut, sides, strict=True)], axis=0)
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
    sides: Sequence[Lists],
    rooms: Sequence[int | None],
    too_long: str | None = "truncate",
    spare: int = 0,
) -> np.ndarray:
    """The tokens of each row that `admit` keeps, given the room for them on each side.

    A last side that is cut gains the `spare` places of its closing ids.
    """
    read = [lists.lengths(side) for side in sides]
    fitting = [sizes.clip(0, room) for sizes, room in zip(read, rooms, strict=True)]
    kept = np.sum(fitting, axis=0)
    if too_long == "drop":
        return np.where(kept < sum(read), 0, kept)
    return kept + np.minimum(read[-1] - fitting[-1], spare)


def bare(tokens: Lists, kit: Kit, opening: Sequence[int], closing: Sequence[int]) -> Lists:
    """Tokens without the special ones that the text itself spelt, which would then come twice."""
    if kit.tokenizer.splits_words or not (
        kit.spec and kit.spec.settings.get("parse_special_tokens")
    ):
        return tokens
    return Sequences.of(tokens).unframed(opening, closing).as_lists()


def check_room(length: int | None, opening: Sequence[int], closing: Sequence[int]) -> None:
    if length and length <= (specials := len(opening) + len(closing)):
        what = "--length leaves no room between the special tokens"
        raise UsageError(what, f"Give {specials + 1} or more.")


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
