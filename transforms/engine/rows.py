"""Takes a reader's batch through the steps and the recipe, and gives each row its split."""

import numpy as np
import pyarrow as pa

from corpusmill.schemas import lists
from corpusmill.schemas.hashing import hash_prompts, hash_rows
from corpusmill.schemas.manifest import TRAIN
from corpusmill.transforms.engine.origins import FILE, origin_columns
from corpusmill.transforms.engine.plan import Plan
from corpusmill.transforms.engine.prepared import Prepared
from corpusmill.transforms.engine.row_tracker import RowTracker
from corpusmill.transforms.engine.step import ANNOTATION
from corpusmill.transforms.readers.batch import Batch
from corpusmill.transforms.readers.helpers.columns import NO_COLUMN
from corpusmill.transforms.recipes.contract import SOURCE_ROW
from corpusmill.transforms.recipes.kit import Kit


def prepare_rows(
    batch: Batch, path: str, plan: Plan, kit: Kit, first: int = 0, *, checking: bool = False
) -> Prepared:
    """Takes a reader's batch through the first phase. `first` is the ROW of its first row.

    A bad row is an error, unless the plan skips them.
    """
    tracker = RowTracker(batch, batch.label(path), plan)
    prepared = run_phase(batch, tracker, plan, kit, first, checking)
    if prepared.rejects and not plan.reading.skip:
        # Skipping is no cure for what is wrong with every row: it would drop the whole file.
        reject, all_bad = prepared.rejects[0], len(prepared.rejects) >= len(batch)
        general = all_bad and (len(batch) > 1 or reject.reason.startswith(NO_COLUMN))
        raise reject.error(skippable=not general)
    return prepared


def run_phase(
    batch: Batch, tracker: RowTracker, plan: Plan, kit: Kit, first: int = 0, checking: bool = False
) -> Prepared:
    """Runs the row steps, then the recipe's `prepare`, and gives each row its origin and split.

    Where another phase follows, `plan.stager` keeps the rows whole, in the recipe's place.
    """
    for row_step in plan.row_steps:
        batch = tracker.apply(row_step, batch, kit, checking)
    if plan.row_steps and not len(batch):
        return tracker.close(batch, np.zeros(0, np.int64), first)[0]

    if not plan.carries:
        tracker.keys.require_ids(batch)
    # These come before `prepare`, since reading a column may reject rows.
    annotations = [step.annotate(batch, kit) for step in plan.corpus_steps]
    sides = _holdout_sides(batch, plan)
    table = plan.stager.prepare(batch, kit)
    if plan.carries:
        # `resume_rows` takes a table for one file's, and only tables with equal notes are joined.
        table = table.replace_schema_metadata(table.schema.metadata | {FILE: tracker.file})
    else:
        tracker.keys.finish(batch)
    _count_dropped_tokens(table, batch, plan)
    table, owners = sound_rows(table, batch)

    prepared, numbers = tracker.close(batch, owners, first)
    prepared.counts.tokens_read += int(plan.stager.count_tokens(table).sum())
    keys = tracker.keys.keys.take(owners)
    added = origin_columns(tracker.file, batch.lines[owners], numbers, keys, plan)
    for step, values in zip(plan.corpus_steps, annotations, strict=True):
        added[ANNOTATION + step.name] = step.fan_out(values, owners)
    for name, column in added.items():
        table = table.append_column(name, column)
    prepared.tables = {batch.split: table}
    if sides is not None:
        splits = enumerate([*(name for name, _ in plan.holdouts), TRAIN])
        prepared.tables = {name: table.filter(lists.mask(sides[owners] == n)) for n, name in splits}
    return prepared


def _count_dropped_tokens(table: pa.Table, batch: Batch, plan: Plan) -> None:
    """The tokens of a row that the recipe dropped were read, and go under the row's reason."""
    if not batch.dropped:
        return
    fanned = SOURCE_ROW in table.column_names
    owners = lists.to_numpy(table[SOURCE_ROW]) if fanned else np.arange(len(table))
    tokens = np.bincount(owners, plan.stager.count_tokens(table), len(batch))
    for row in batch.dropped.keys() - batch.problems.keys():
        batch.counts.tokens_read += int(tokens[row])
        batch.counts.drop(batch.dropped[row], tokens=tokens[row])


def sound_rows(table: pa.Table, batch: Batch) -> tuple[pa.Table, np.ndarray]:
    """The rows that were neither rejected nor dropped, and the batch's row behind each."""
    owners = np.arange(len(table))
    if SOURCE_ROW in table.column_names:
        owners = lists.to_numpy(table[SOURCE_ROW]).astype(np.int64)
        table = table.drop_columns([SOURCE_ROW])
    if marked := batch.marked():
        keep = ~np.isin(owners, marked)
        table, owners = table.filter(lists.mask(keep)), owners[keep]
    return table, owners


def _holdout_sides(batch: Batch, plan: Plan) -> np.ndarray | None:
    """For each row, the number of its holdout, or their count where it stays in train."""
    if not plan.holdouts or batch.split != TRAIN:
        return None
    if plan.holdout_key:
        hashes = hash_rows(batch.texts(plan.holdout_key))[:, 0]
    else:
        hashes = hash_prompts(plan.recipe.prompts(batch))
    edges = np.cumsum([fraction for _, fraction in plan.holdouts])
    return np.searchsorted(edges, hashes / 2.0**64, side="right")
