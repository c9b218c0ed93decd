"""Interleaves the sources: a row stands as far through its split as through its own source.

A source's rows run in input order, epoch after epoch. A window is a range of those places, so
the order does not depend on how many windows there are.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from corpusmill.schemas import lists
from corpusmill.schemas.counts import Counts
from corpusmill.schemas.errors import UsageError
from corpusmill.transforms.engine.chunks import Chunk
from corpusmill.transforms.engine.origins import COPY, FILE, LINE, SOURCE, own_columns
from corpusmill.transforms.engine.step import ROW
from corpusmill.transforms.recipes.recipe import Recipe


@dataclass(frozen=True, slots=True)
class Stretch:
    """A chunk's rows in one epoch of their source."""

    chunk: Chunk
    source: int
    epoch: int
    before: int  # the weight of what stands before them in the source
    total: int  # and of the whole source


@dataclass(frozen=True, slots=True)
class Window:
    """One of `count` equal ranges of a mixed split, and the rows that may fall in it."""

    split: str
    number: int
    count: int
    stretches: list[Stretch]


def divide_windows(
    split: str, sources: Sequence[Sequence[Sequence[Chunk]]], size: int
) -> Iterator[Window]:
    """`sources` has, for each source and each of its chunks in order, the rows of each epoch."""
    stretches = [each for n, some in enumerate(sources) for each in _stretches(split, n, some)]
    count = 1 + sum(each.chunk.extents[split].weight for each in stretches) // size
    windows = [Window(split, number, count, []) for number in range(count)]
    for each in stretches:
        for number in _reach(each.before, each.chunk.extents[split].weight, each.total, count):
            windows[number].stretches.append(each)
    return (window for window in windows if window.stretches)


def _stretches(split: str, source: int, chunks: Sequence[Sequence[Chunk]]) -> Iterator[Stretch]:
    found = [(n, each) for some in chunks for n, each in enumerate(some) if split in each.extents]
    before, total = 0, sum(chunk.extents[split].weight for _, chunk in found)
    for epoch, chunk in sorted(found, key=lambda pair: pair[0]):
        yield Stretch(replace(chunk, counts=Counts(), digests=[]), source, epoch, before, total)
        before += chunk.extents[split].weight


def _reach(before: int, weight: int, total: int, count: int) -> range:
    """The windows in which a run of rows may have some."""
    return range(
        int(before / total * count), min(int((before + weight) / total * count) + 1, count)
    )


def load_window(window: Window, recipe: Recipe, names: Sequence[str]) -> pa.Table | None:
    """Its rows in order, with the columns SOURCE and COPY."""
    found = [each for stretch in window.stretches for each in _rows(stretch, window, recipe)]
    if not found:
        return None
    sources, tables, places = zip(*found, strict=True)
    check_alike({names[n]: own_columns(t).schema for n, t in zip(sources, tables, strict=True)})
    order = np.argsort(np.concatenate(places), kind="stable")
    joined = pa.concat_tables(map(_apart_by_type, tables), promote_options="default")
    return joined.combine_chunks().take(lists.from_numpy(order))


def _apart_by_type(table: pa.Table) -> pa.Table:
    """Rows that are staged with all their columns differ in type, so each type gets a column."""
    names = (f"{x.name}:{x.type}" if pa.types.is_struct(x.type) else x.name for x in table.schema)
    return table.rename_columns(list(names))


def _rows(
    stretch: Stretch, window: Window, recipe: Recipe
) -> Iterator[tuple[int, pa.Table, np.ndarray]]:
    before = stretch.before
    for stored in stretch.chunk.footer().tables:
        if stored.split != window.split:
            continue
        if window.number in _reach(before, stored.extent.weight, stretch.total, window.count):
            table = stretch.chunk.read(stored.place)
            weights = recipe.weights(own_columns(table))
            places = (before + np.cumsum(weights) - weights / 2) / stretch.total
            start, stop = np.searchsorted(places * window.count, [window.number, window.number + 1])
            names = [*own_columns(table).schema.names, FILE, LINE, ROW]
            table = table.select(names).slice(start, stop - start)
            for name, value in (SOURCE, stretch.source), (COPY, stretch.epoch):
                column = lists.from_numpy(np.full(len(table), value, np.int32))
                table = table.append_column(name, column)
            yield stretch.source, table, places[start:stop]
        before += stored.extent.weight


def check_alike(staged: Mapping[str, pa.Schema]) -> None:
    """Refuses sources whose rows a recipe stages differently, by name."""
    flat = {k: [x for x in v if not pa.types.is_struct(x.type)] for k, v in staged.items()}
    kinds = [next(same) for _, same in groupby(staged, flat.__getitem__)]
    if len(kinds) > 1:
        a, b = (f"{name!r} gives {', '.join(staged[name].names)}" for name in kinds[:2])
        raise UsageError(
            f"the sources do not make rows of one kind: {a}, and {b}",
            "Give each the same options for columns, though the columns' names may differ. "
            "A label is named alike by NAME=COLUMN.",
        )
