"""Stages a chunk again, with some of its rows dropped or changed."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from corpusmill.schemas import lists
from corpusmill.schemas.errors import DataError
from corpusmill.transforms.engine.chunks import Chunk, ChunkWriter
from corpusmill.transforms.engine.origins import FILE, LINE, dropped_table, origins_of, own_columns
from corpusmill.transforms.engine.plan import Plan
from corpusmill.transforms.engine.prepared import Prepared
from corpusmill.transforms.engine.stage import report
from corpusmill.transforms.engine.step import ANNOTATION, ROW, Drops

_SIDES: tuple[Any, ...] = "left", "right"


def restaged(
    chunk: Chunk, change: Callable[[str, pa.Table], Prepared], folder: str, plan: Plan
) -> Chunk:
    """Stages the chunk again in that folder, with what `change` makes of each table of a split."""
    stored = replace(chunk, lines_before=0, first_row=0)  # as the file counts them
    writer = ChunkWriter(plan.stager, plan.kit())
    writer.add(Prepared(rejects=stored.bad_rows(), counts=chunk.counts))
    for earlier in stored.dropped():
        writer.add(Prepared(dropped=earlier))
    for split, table in stored.tables():
        writer.add(prepared := change(split, table))
        report(prepared.counts)
    writer.rejects.sort(key=lambda reject: reject.ledger_row or 0)
    new = writer.write(plan.path(folder, plan.launch), chunk.number)
    changed = ("path", "extents", "counts", "rejects", "size", "checksum")
    return replace(chunk, **{name: getattr(new, name) for name in changed})


def without_rows(chunk: Chunk, drops: Drops, reason: str, folder: str, plan: Plan) -> Chunk:
    """Stages the chunk again in that folder. `drops` has some of its rows, in order."""
    if not len(drops.rows):
        return chunk
    all_twins = np.full(len(drops.rows), -1) if drops.twins is None else drops.twins

    def drop(split: str, table: pa.Table) -> Prepared:
        rows = lists.to_numpy(table[ROW]) + chunk.first_row
        goes = np.isin(rows, drops.rows)
        gone = table.filter(lists.mask(goes))
        origins = origins_of(gone)
        twins = all_twins[np.searchsorted(drops.rows, rows[goes])]
        left = Prepared({split: table.filter(lists.mask(~goes))})
        if len(gone):
            left.dropped = dropped_table(origins, [reason] * len(gone), [None] * len(gone), twins)
            tokens = plan.stager.count_tokens(own_columns(gone)).sum()
            left.counts.drop(reason, rows=len(gone), tokens=tokens)
            if drops.leaks is not None and split not in dict(plan.holdouts):
                leaks = drops.leaks[np.searchsorted(drops.rows, rows[goes])]
                _refuse_leaks(gone.filter(lists.mask(leaks)), split, reason, chunk)
        return left

    return restaged(chunk, drop, folder, plan)


def with_edits(chunk: Chunk, drops: Drops, step: str, plan: Plan) -> Chunk:
    """Puts the parts that each row is to lose in place of the step's annotation."""

    def note(split: str, table: pa.Table) -> Prepared:
        assert drops.parts is not None
        rows = lists.to_numpy(table[ROW]) + chunk.first_row
        starts, stops = (drops.rows.searchsorted(rows, side) for side in _SIDES)
        parts = lists.from_lengths(drops.parts[lists.spans(starts, stops - starts)], stops - starts)
        name = ANNOTATION + step
        return Prepared({split: table.set_column(table.column_names.index(name), name, parts)})

    return restaged(chunk, note, step, plan)


def _refuse_leaks(rows: pa.Table, split: str, reason: str, chunk: Chunk) -> None:
    """Refuses a held-out row that duplicates a stored row of train.

    An evaluation set must not lose a row. A --holdout may, since it is drawn by chance.
    """
    if len(rows):
        raise DataError(
            f"this row of the split {split} is a {reason} of one that the dataset has in train",
            "Nothing was published. Add --overwrite, to build afresh without the copy in train.",
            file=rows[FILE][0].as_py(),
            line=rows[LINE][0].as_py() + chunk.lines_before,
        )
