"""A stream of ids, with an end-of-text id after each document, back to the documents."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from corpusmill.schemas import lists
from corpusmill.schemas.schema import Records
from corpusmill.transforms.recipes.helpers.packing import Packer
from corpusmill.transforms.recipes.helpers.sequences import Sequences
from corpusmill.transforms.recipes.helpers.texts import text_rows
from corpusmill.transforms.recipes.optional.decoding import Span
from corpusmill.transforms.tokenizers.tokenizer import Tokenizer

_HELD = 1 << 20  # ids of one document, beyond which its text is given out in steps


@dataclass(frozen=True)
class Documents:
    """Ids go as a matrix, with a second row where a mask divides prompts from answers."""

    tokenizer: Tokenizer
    eos: int
    opening: tuple[int, ...] = ()
    paired: bool = False
    cut: bool = False  # each is one segment, and has no end-of-text id if it was cut

    def of_span(self, span: Span, packer: Packer) -> Iterator[pa.Table]:
        unpadded = packer.unpack if packer.packing == "best-fit" else packer.stored
        if self.cut or not span.ordered:
            for found in map(unpadded, span.records):
                ends = np.union1d(np.flatnonzero(found.ids == self.eos) + 1, found.bounds[1:])
                yield self.decode(found, ends)
            return

        held: list[np.ndarray] = []
        step: Callable[[np.ndarray, bool], str] | None = None
        for matrix in self._own(span, lambda records: self._matrix(unpadded(records))):
            ends = np.flatnonzero(matrix[0] == self.eos) + 1
            if step and len(ends):
                yield text_rows([step(matrix[0, : ends[0] - 1], True)])
                step, matrix, ends = None, matrix[:, ends[0] :], ends[1:] - ends[0]
            if len(ends):
                before = sum(each.shape[1] for each in held)
                whole = np.concatenate([*held, matrix[:, : ends[-1]]], axis=1)
                yield self._decoded(whole, ends + before)
                held, matrix = [], matrix[:, ends[-1] :]
            held.append(matrix)
            if len(matrix) == 1 and (step or sum(each.size for each in held) > _HELD):
                ids, held = np.concatenate(held, axis=1)[0], []
                if step is None:
                    step, ids = self.tokenizer.decoder(), self._after_opening(ids)
                yield text_rows([step(ids, False)], more=True)

    def _after_opening(self, ids: np.ndarray) -> np.ndarray:
        count = len(self.opening)
        return ids[count:] if tuple(ids[:count]) == self.opening else ids

    def _own(self, span: Span, unpadded: Callable[[Records], np.ndarray]) -> Iterator[np.ndarray]:
        """The documents that start in the span. The last id is always an end-of-text."""
        foreign = span.before is not None and unpadded(span.before)[0, -1] != self.eos
        matrix = None
        for found in map(unpadded, span.records):
            if foreign:
                ends = np.flatnonzero(found[0] == self.eos)
                foreign = not len(ends)
                found = found[:, :0] if foreign else found[:, ends[0] + 1 :]
            if found.size:
                yield (matrix := found)
        if matrix is None or matrix[0, -1] == self.eos:
            return
        for found in map(unpadded, span.after):
            if len(ends := np.flatnonzero(found[0] == self.eos)):
                yield found[:, : ends[0] + 1]
                return
            yield found
        yield np.full((len(matrix), 1), self.eos)  # the tail was dropped

    def decode(self, found: Sequences, ends: np.ndarray) -> pa.Table:
        """The documents that end at those places."""
        return self._decoded(self._matrix(found), ends)

    def _decoded(self, matrix: np.ndarray, ends: np.ndarray) -> pa.Table:
        ids, bounds = matrix[0], np.concatenate([[0], ends])
        added, starts, stops = (ends - 1)[ids[ends - 1] == self.eos], bounds[:-1], ends
        for number in self.opening:
            opened = starts < stops
            opened[opened] = ids[starts[opened]] == number
            added = np.union1d(added, starts[opened])
            starts, stops = starts[opened] + 1, stops[opened]
        text = np.ones(len(ids), bool)
        text[added] = False
        sizes = np.diff(bounds - np.searchsorted(added, bounds))
        real = sizes > 0  # no document is empty, so one that is only its end-of-text is padding
        if len(matrix) == 1:
            return text_rows(self.tokenizer.decode(lists.from_lengths(ids[text], sizes[real])))
        sides = {}
        for name, side in ("inputs", text & (matrix[1] == 0)), ("targets", text & (matrix[1] == 1)):
            counts = np.diff(lists.bounds_of(side)[bounds])
            sides[name] = lists.from_lengths(ids[side], counts[real])
        prompts, answers = sides.values()
        texts = self.tokenizer.decode(prompts), self.tokenizer.decode_after(prompts, answers)
        return pa.table(list(texts), list(sides))

    def _matrix(self, found: Sequences) -> np.ndarray:
        paired = self.paired and found.mask is not None
        return np.stack([found.ids, np.asarray(found.mask)]) if paired else found.ids[None]
