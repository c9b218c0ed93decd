"""Lays sequences of ids out in records, with masks, segment ids and positions, and back."""

from bisect import bisect_left, insort
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from corpusmill.schemas import lists
from corpusmill.schemas.counts import PADDING
from corpusmill.schemas.schema import Feature, Padding, Records
from corpusmill.transforms.recipes.block import Block, Placement
from corpusmill.transforms.recipes.helpers.sequences import Sequences
from corpusmill.transforms.recipes.optional.decoding import misfit

LOSS_MASK = "loss_mask"
BATCH_TOKENS = 1 << 18  # about the ids in each batch of records


@dataclass(frozen=True)
class Packer:
    """The layout of one token feature, with the features that run beside it."""

    feature: str
    packing: Literal["none", "concat", "best-fit"]
    length: int  # of a window; "none" has no windows
    padding: int = 0
    masked: bool = False

    def features(self, batch_padding: int = 0, *, opens: bool = False) -> tuple[Feature, ...]:
        """`opens` says that the id which pads the windows begins each text too."""
        names = [self.feature, *[LOSS_MASK] * self.masked]
        if self.packing == "best-fit":
            names += [self._segment_ids, self._positions]
        length = None if self.packing == "none" else self.length
        padding = {
            "none": Padding(batch_padding),
            "best-fit": Padding(batch_padding, zero_in=self._segment_ids),
            "concat": Padding(batch_padding, repeats=self.padding, opens=opens or None),
        }[self.packing]
        ids = Feature(self.feature, "int64", length, tokens=True, padding=padding)
        return ids, *(Feature(name, "int64", length) for name in names[1:])

    @property
    def _segment_ids(self) -> str:
        return f"{self.feature}_segment_ids"

    @property
    def _positions(self) -> str:
        return f"{self.feature}_positions"

    def pack(self, block: Block, sequences: Sequences) -> Iterator[Records]:
        """All of a block's records, for "none" and "best-fit", from what `admit` gave."""
        if self.packing == "none":
            pieces = Placement.of_rows(np.arange(len(sequences)), sequences.tokens)
            pieces = replace(pieces, size=sequences.sizes)
        else:
            pieces = self._fitted(sequences)
            windows = pieces.record.max(initial=-1) + 1
            block.counts.note(PADDING, windows * self.length - len(sequences.ids))
        block.write(replace(pieces, row=sequences.rows[pieces.row]))
        bounds = sequences.bounds
        for some in batches(pieces, 0 if self.packing == "none" else self.length):
            yield self.fill(sequences, bounds[some.row] + some.offset, some)

    def _fitted(self, sequences: Sequences) -> Placement:
        """A sequence that is longer than a window has a piece in each of several."""
        sizes = sequences.sizes
        counts = -(-sizes // self.length)
        row = np.repeat(np.arange(len(sizes)), counts)
        offset = lists.spans(np.zeros_like(counts), counts) * self.length
        size = np.minimum(sizes[row] - offset, self.length)
        record, start = np.divmod(best_fit(sizes, self.length)[row] + offset, self.length)
        closing = np.broadcast_to(sequences.closing, len(sizes))[row]
        added = np.clip(sequences.opening - offset, 0, size)
        added += np.clip(offset + size - (sizes[row] - closing), 0, size)
        pieces = Placement(row, record, start, size, offset, size - added)
        return pieces.take(np.argsort(record * self.length + start))

    def fill(self, source: Sequences, firsts: np.ndarray, pieces: Placement) -> Records:
        """The records of the pieces, whose ids begin at `firsts` in the source's."""
        positions = lists.spans(np.zeros(len(pieces), np.int64), pieces.size)
        taken = np.repeat(firsts, pieces.size) + positions
        values = {self.feature: source.ids[taken]}
        if source.mask is not None:
            values[LOSS_MASK] = source.mask[taken]
        if self.packing == "none":
            return {name: lists.from_lengths(each, pieces.size) for name, each in values.items()}
        if self.packing == "best-fit":
            segments = np.arange(1, len(pieces) + 1) - np.searchsorted(pieces.record, pieces.record)
            values[self._segment_ids] = np.repeat(segments.astype(np.int32), pieces.size)
            values[self._positions] = positions.astype(np.int32)
        starts = (pieces.record - pieces.record[0]) * self.length + pieces.start
        places, size = np.repeat(starts, pieces.size) + positions, starts[-1] // self.length + 1
        records = {}
        for name, each in values.items():
            flat = np.full(size * self.length, self._padding(name), each.dtype)
            flat[places] = each
            records[name] = lists.from_matrix(flat.reshape(-1, self.length))
        return records

    def cut(self, stream: Sequences, start: int, stop: int) -> Iterator[Records]:
        """For "concat": the ids between two places in windows, of which the last is padded."""
        step = max(BATCH_TOKENS // self.length, 1) * self.length
        values = {self.feature: stream.ids, LOSS_MASK: stream.mask}
        for first in range(start, stop, step):
            records = {}
            for name, each in values.items():
                if each is not None:
                    own = each[first : min(first + step, stop)]
                    own = np.pad(
                        own, (0, -len(own) % self.length), constant_values=self._padding(name)
                    )
                    records[name] = lists.from_matrix(own.reshape(-1, self.length))
            yield records

    def _padding(self, name: str) -> int:
        return self.padding if name == self.feature else 0

    def stored(self, records: Records) -> Sequences:
        """Each record's ids as they are, with any padding."""
        return Sequences.of(records[self.feature], records[LOSS_MASK] if self.masked else None)

    def segments(self, records: Records) -> Placement:
        """Where the segments lie. A record with no segment ids is one. `row` is the segment id."""
        sizes = lists.lengths(records[self.feature])
        if self.packing != "best-fit":
            return replace(Placement.of_rows(np.ones(len(sizes), np.int64)), size=sizes)
        if not np.array_equal(sizes, lists.lengths(records[self._segment_ids])):
            raise misfit("packed records", f"{self._segment_ids} has the wrong length")
        numbers, bounds = lists.values(records[self._segment_ids]), lists.bounds_of(sizes)
        edges = np.union1d(np.flatnonzero(np.diff(numbers)) + 1, bounds)
        pieces = Placement.of_windows(numbers[edges[:-1]], edges, bounds[:-1], bounds[1:])
        return pieces.take(pieces.row > 0)

    def unpack(self, records: Records, pieces: Placement | None = None) -> Sequences:
        """A sequence for each piece, or else each segment. Its `rows` are their records."""
        pieces = self.segments(records) if pieces is None else pieces
        return self.stored(records).sliced(pieces.record, pieces.start, pieces.size)

    def keep_only(self, records: Records, pieces: Placement) -> tuple[Records, Placement]:
        """As `Recipe.keep_only`. In "concat" no piece moves, since texts run across windows."""
        stored = self.stored(records)
        moved = pieces.renumbered() if self.packing == "concat" else pieces.closed_up()
        return self.fill(stored, stored.bounds[pieces.record] + pieces.start, moved), moved


def batches(pieces: Placement, width: int = 0) -> Iterator[Placement]:
    """The pieces of a batch of records at a time. `width` is the ids in each, if it is fixed."""
    places = pieces.record * width if width else lists.bounds_of(pieces.size)[:-1]
    firsts = np.flatnonzero(np.diff(places // BATCH_TOKENS, prepend=-1)).tolist()
    for first, stop in zip(firsts, [*firsts[1:], None], strict=False):
        yield pieces.take(slice(first, stop))


def best_fit(sizes: np.ndarray, length: int) -> np.ndarray:
    """Where each document starts, in the windows laid end to end. The longest are placed first.

    A document longer than a window fills new ones, and others may join its last.
    """
    starts = [0] * len(sizes)
    rooms: list[int] = []  # the distinct amounts of room that windows have left, sorted
    with_room: dict[int, list[int]] = {}
    windows = 0
    order = np.argsort(-sizes, kind="stable")
    for document, size in zip(order.tolist(), sizes[order].tolist(), strict=True):
        place = bisect_left(rooms, size)
        if place < len(rooms):
            room = rooms[place]
            window = with_room[room].pop()
            if not with_room[room]:
                del rooms[place], with_room[room]
            starts[document], left = (window + 1) * length - room, room - size
        else:
            starts[document], left = windows * length, -size % length
            windows += (size + left) // length
            window = windows - 1
        if left:
            if left not in with_room:
                insort(rooms, left)
            with_room.setdefault(left, []).append(window)
    return np.array(starts, np.int64)


def best_fit_pairs(sizes: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Each pair's window, where `sizes` has a row for each side and no pair is too long.

    Windows are numbered by their earliest pair, so that they do not come sorted by length.
    """
    scale = lengths[::-1]  # makes the two sides' shares of a window comparable
    order = np.lexsort((*sizes, -(sizes * scale[:, None]).max(axis=0)))
    firsts = np.flatnonzero(np.diff(sizes[:, order], prepend=0).any(axis=0))
    rooms = np.repeat(lengths.astype(np.int32)[:, None], len(order), axis=1)
    windows, used = np.zeros(len(order), np.int64), 0
    # Pairs of one size go in together: the tightest window stays so until it takes no more.
    for equal in np.split(order, firsts[1:]):
        size = sizes[:, equal[:1]]
        left, right = size.ravel().tolist()
        fitting = np.flatnonzero((rooms[0, :used] >= left) & (rooms[1, :used] >= right))
        tightest = fitting[np.argsort(scale @ rooms[:, fitting], kind="stable")[: len(equal)]]
        chosen = np.append(tightest, np.arange(used, used + len(equal)))[: len(equal)]
        taken = np.minimum(lists.bounds_of((rooms[:, chosen] // size).min(axis=0)), len(equal))
        counts = np.diff(taken)
        windows[equal] = np.repeat(chosen, counts)
        rooms[:, chosen] -= size * counts
        used = max(used, int(windows[equal[-1]]) + 1)
    earliest = np.unique(windows, return_index=True)[1]
    return np.argsort(np.argsort(earliest))[windows]
