"""Mixes sources: each is sampled or repeated to its share, and all are interleaved."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from corpusmill.schemas import lists
from corpusmill.schemas.counts import NOT_SAMPLED, REPEATED_ROWS, REPEATED_TOKENS, Counts
from corpusmill.schemas.manifest import TRAIN
from corpusmill.transforms.engine.chunks import Chunk, ChunkWriter
from corpusmill.transforms.engine.mixing.interleaving import Window, divide_windows, load_window
from corpusmill.transforms.engine.mixing.sampling import Draw, bands_of, draws, histogram, targets
from corpusmill.transforms.engine.origins import own_columns
from corpusmill.transforms.engine.plan import Plan
from corpusmill.transforms.engine.prepared import Prepared
from corpusmill.transforms.engine.restaging import without_rows
from corpusmill.transforms.engine.stage import Apply, Gather, PlanTransform
from corpusmill.transforms.engine.step import ROW, Drops

_TABLE_BYTES = 1 << 19
Measured = tuple[Chunk, np.ndarray]  # with its histogram


@dataclass(frozen=True)
class Drawn:
    """The rows of one chunk that the mixture takes."""

    chunk: Chunk  # without the rows that are not sampled
    epochs: list[Chunk]  # what it gives to train in each epoch


class Mix(PlanTransform):
    """Chunks in; two collections of chunks out.

    The first has the same rows in input order, with the sample and the repeats counted. The
    second has the rows as they are to be written, and no counts.
    """

    def expand(self, chunks: beam.PCollection[Chunk]) -> Any:
        plan, work = self._plan, self._plan.work
        drawn = (
            chunks
            | "Share chunks" >> beam.Reshuffle()
            | Apply(work, measure_chunk, plan)
            | "Gather sizes" >> Gather()
            | Apply(work, plan_draws, plan)
            | "Share draws" >> beam.Reshuffle()
            | Apply(work, draw_rows, plan)
        )
        mixed = (
            drawn
            | "Gather epochs" >> Gather()
            | Apply(work, plan_windows, plan)
            | "Share windows" >> beam.Reshuffle()
            | Apply(work, interleave, plan)
        )
        return drawn | Apply(work, counted_chunk), mixed


def measure_chunk(chunk: Chunk, plan: Plan) -> Iterator[Measured]:
    _, bands, sizes = _train_rows(chunk, plan)
    yield replace(chunk, held=int(sizes.sum())), histogram(bands, sizes)


def plan_draws(gathered: Iterable[Measured], plan: Plan) -> Iterator[tuple[Chunk, Draw]]:
    sources: dict[str, list[Measured]] = {name: [] for name in plan.sources}
    for chunk, tokens in sorted(gathered, key=lambda each: each[0].number):
        sources[chunk.source].append((chunk, tokens))
    held = {name: sum(chunk.held for chunk, _ in some) for name, some in sources.items()}
    wanted = targets(held, plan.weights, plan.tokens, plan.epochs)
    for name, some in sources.items():
        found = draws([tokens for _, tokens in some], wanted.get(name, 0))
        yield from zip((chunk for chunk, _ in some), found, strict=True)


def draw_rows(element: tuple[Chunk, Draw], plan: Plan) -> Iterator[Drawn]:
    chunk, draw = element
    if not chunk.held or draw == Draw(1):
        yield Drawn(replace(chunk, taken=chunk.held), [chunk])
        return
    recipe = plan.recipe
    rows, bands, sizes = _train_rows(chunk, plan)
    # A row that the recipe will drop is there once, so that it is counted under its own reason.
    taken, long, room = draw.sample(bands, sizes)
    taken = np.where(sizes > 0, taken, not draw.epochs)
    sample = rows.filter(lists.mask(taken))
    if long is not None and (short := recipe.shorten(rows.slice(long, 1), room)) is not None:
        taken[long], place = True, int(taken[:long].sum())
        sample = rows.filter(lists.mask(taken))
        sample = pa.concat_tables([sample[:place], short, sample[place + 1 :]])
    again = rows if sizes.all() else rows.filter(lists.mask(sizes > 0))

    def tokens(table: pa.Table) -> int:
        return int(recipe.count_tokens(own_columns(table)).sum())

    counts, repeats = Counts(), max(draw.epochs - 1, 0)
    epochs = [chunk] * min(draw.epochs, 1)
    if repeats:
        repeat = chunk if again is rows else _stage(again, TRAIN, "again", chunk.number, plan)
        epochs += [repeat] * repeats
    epochs.append(_stage(sample, TRAIN, "sample", chunk.number, plan))
    if draw.epochs:
        counts.note(REPEATED_ROWS, repeats * len(again) + len(sample))
        counts.note(REPEATED_TOKENS, repeats * tokens(again) + tokens(sample))
    else:
        whole = recipe.count_tokens(own_columns(rows))[taken].sum()
        counts.drop(NOT_SAMPLED, tokens=whole - tokens(sample))
        drops = Drops(lists.to_numpy(rows[ROW])[~taken])
        chunk = without_rows(chunk, drops, NOT_SAMPLED, "sampled", plan)
    counts += chunk.counts
    total = draw.epochs * chunk.held + int(recipe.tokens_kept(sample, plan.kit()).sum())
    yield Drawn(replace(chunk, counts=counts, taken=total), epochs)


def counted_chunk(drawn: Drawn) -> Iterator[Chunk]:
    yield drawn.chunk


def plan_windows(gathered: Iterable[Drawn], plan: Plan) -> Iterator[Window]:
    ordered = sorted(gathered, key=lambda drawn: drawn.chunk.number)
    for split in plan.splits:
        sources: dict[str, list[list[Chunk]]] = {name: [] for name in plan.sources}
        for each in ordered:
            sources[each.chunk.source].append(each.epochs if split == TRAIN else [each.chunk])
        yield from divide_windows(split, list(sources.values()), max(plan.part_size // 4, 256))


def interleave(window: Window, plan: Plan) -> Iterator[Chunk]:
    if rows := load_window(window, plan.recipe, list(plan.sources)):
        yield _stage(rows, window.split, "mixed", window.number, plan)


def _train_rows(chunk: Chunk, plan: Plan) -> tuple[pa.Table, np.ndarray, np.ndarray]:
    """Its rows of train, with the band and the tokens of each."""
    if TRAIN not in chunk.extents:
        return pa.table({}), np.zeros(0, np.int64), np.zeros(0, np.int64)
    rows = pa.concat_tables(table for split, table in chunk.tables() if split == TRAIN)
    sizes = plan.recipe.tokens_kept(own_columns(rows), plan.kit())
    return rows, bands_of(lists.to_numpy(rows[ROW]), plan.seed), sizes


def _stage(rows: pa.Table, split: str, folder: str, number: int, plan: Plan) -> Chunk:
    """In several tables, so that a window or a block reads little more than it needs."""
    writer = ChunkWriter(plan.recipe, plan.kit())
    step = 1 + len(rows) * _TABLE_BYTES // max(rows.nbytes, 1)
    for start in range(0, len(rows), step):
        writer.add(Prepared({split: rows.slice(start, step)}))
    return replace(writer.write(plan.path(folder, f"{plan.launch}-{split}"), number), number=number)
