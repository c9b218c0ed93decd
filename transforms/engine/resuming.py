"""Takes rows that were staged whole, by `Carrier`, through a later phase."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from corpusmill.schemas import lists
from corpusmill.schemas.errors import UsageError
from corpusmill.transforms.engine.carrying import carried_batch
from corpusmill.transforms.engine.origins import FILE, HASHES, ID, LINE
from corpusmill.transforms.engine.plan import Plan
from corpusmill.transforms.engine.prepared import Prepared
from corpusmill.transforms.engine.row_keys import Keys
from corpusmill.transforms.engine.row_tracker import RowTracker
from corpusmill.transforms.engine.rows import run_phase
from corpusmill.transforms.engine.step import ANNOTATION, ROW, Editing
from corpusmill.transforms.readers.helpers.content import naming
from corpusmill.transforms.recipes.kit import Kit


def resume_rows(staged: pa.Table, split: str, plan: Plan, kit: Kit) -> Prepared:
    """As `prepare_rows`, but the rows keep the split and the ROW that they were given first."""
    batch, file = carried_batch(staged, lists.to_numpy(staged[LINE])), staged[FILE][0].as_py()
    if plan.steps and isinstance(plan.steps[0], Editing):  # it is told which parts to take out
        batch.parsed = staged[ANNOTATION + plan.steps[0].name].to_pylist()
    with naming(file):
        tracker = RowTracker(batch, file, plan, _keys(staged, plan))
        prepared = run_phase(batch, tracker, replace(plan, holdouts=()), kit)
    if prepared.counts.rows_read != len(staged):
        what = "a row becomes several after a step that compares rows, such as dedup"
        raise UsageError(what, "Put that step after all the others.", file=file)

    numbers = lists.to_numpy(staged[ROW])
    prepared.counts.rows_read = 0  # the first phase has counted them
    if prepared.tables:  # with no holdouts, there is one
        prepared.tables = {split: _renumbered(prepared.tables[batch.split], numbers)}
    prepared.dropped = prepared.dropped and _renumbered(prepared.dropped, numbers)
    for reject in prepared.rejects:
        reject.ledger_row = int(numbers[reject.ledger_row])
    return prepared


def _keys(staged: pa.Table, plan: Plan) -> Keys:
    count = len(staged)
    ids = np.array(staged[ID].to_pylist() if plan.id else [None] * count, object)
    hashes = (lists.to_numpy(staged[x]) if plan.ledger else np.zeros(count, "u8") for x in HASHES)
    return Keys(ids, *map(np.array, hashes))


def _renumbered(table: pa.Table, numbers: np.ndarray) -> pa.Table:
    """`run_phase` numbers rows by their place in the batch. `numbers` has the ROW for each."""
    own = lists.from_numpy(numbers[lists.to_numpy(table[ROW])])
    return table.set_column(table.schema.get_field_index(ROW), ROW, own)
