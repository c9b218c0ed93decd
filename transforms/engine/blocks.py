"""Cuts a split's stream of staged rows into blocks, and loads a block's rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from corpusmill.schemas import lists
from corpusmill.schemas.counts import Counts
from corpusmill.transforms.engine.chunks import Chunk, Extent
from corpusmill.transforms.engine.files import digest
from corpusmill.transforms.engine.origins import FILE, own_columns
from corpusmill.transforms.engine.plan import Plan
from corpusmill.transforms.engine.shaping import Shaper, random_for
from corpusmill.transforms.recipes.block import Block, Cut
from corpusmill.transforms.recipes.kit import Kit


@dataclass(frozen=True, slots=True)
class BlockRange:
    """One block's range in its split's stream of rows, and the chunks that hold those rows."""

    split: str
    number: int
    start: int
    stop: int
    last: bool
    chunks: tuple[tuple[Chunk, Extent], ...]  # each with what stands before it in the stream

    def name(self, key: str) -> str:
        """Returns the name of its staged file, which changes with the content of its chunks."""
        sources = [(c.checksum, c.lines_before, c.first_row, repr(e)) for c, e in self.chunks]
        return digest(key, self.split, self.number, self.start, self.stop, self.last, sources)


def divide_stream(chunks: Sequence[Chunk], split: str, cut: Cut) -> Iterator[BlockRange]:
    placed, ends, before, uncounted = [], [], Extent(), Counts()
    for chunk in chunks:
        if split in chunk.extents:
            placed.append((replace(chunk, extents={}, counts=uncounted, digests=b""), before))
            before += chunk.extents[split]
            ends.append(before.weight)
    total = before.weight
    count = max(total // cut.size, 1) if total else 0
    first = after = 0
    for number in range(count):
        last = number == count - 1
        start, stop = number * cut.size, total if last else (number + 1) * cut.size
        while ends[first] <= start:
            first += 1
        while after < len(placed) and placed[after][1].weight < stop + cut.overlap:
            after += 1
        yield BlockRange(split, number, start, stop, last, tuple(placed[first:after]))


def load_block(span: BlockRange, plan: Plan, kit: Kit) -> Shaper:
    recipe, cut = plan.recipe, plan.cut(kit)
    random = random_for(plan.seed, span.split, span.number)
    block = Block(span.split, [], random, span.stop - span.start, last=span.last)
    shaper = Shaper(block, recipe, kit)
    for table, before in _tables(span, cut.overlap):
        weights = recipe.weights(own_columns(table))
        bounds = before.weight + lists.bounds_of(weights)
        own, beyond = np.searchsorted(bounds[:-1], [span.start, span.stop]).tolist()
        first, stop = own, beyond
        if cut.within_rows:
            first = int(np.searchsorted(bounds[1:], span.start, side="right"))
            stop = int(np.searchsorted(bounds[:-1], span.stop + cut.overlap))
        if first >= stop:
            continue
        if not block.tables:
            block.skip = max(span.start - int(bounds[first]), 0)
            earlier = before + Extent.of(table.slice(0, first), weights[:first])
            same_file = earlier.last_file == table[FILE][first].as_py()
            block.file_offset = earlier.tail if same_file else 0
        shaper.add(table.slice(first, stop - first), max(own - first, 0), beyond - first)
    return shaper


def _tables(span: BlockRange, overlap: int) -> Iterator[tuple[pa.Table, Extent]]:
    for chunk, before in span.chunks:
        for stored in chunk.footer().tables:
            if stored.split != span.split:
                continue
            after = before + stored.extent
            if after.weight > span.start and before.weight < span.stop + overlap:
                yield chunk.read(stored.place), before
            before = after
