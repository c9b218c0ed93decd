"""Follows a batch's rows through the steps, so that each is counted and numbered once."""

from typing import NamedTuple

import numpy as np

from corpusmill.schemas.counts import BAD_ROW
from corpusmill.schemas.ledger import REMOVED
from corpusmill.transforms.engine.origins import dropped_table, origin_columns
from corpusmill.transforms.engine.plan import Plan
from corpusmill.transforms.engine.prepared import Prepared, Reject
from corpusmill.transforms.engine.row_keys import Keys, RowKeys
from corpusmill.transforms.engine.step import RowStep
from corpusmill.transforms.readers.batch import Batch
from corpusmill.transforms.readers.derived import select
from corpusmill.transforms.recipes.kit import Kit

_SHOWN = 10_000  # characters of a rejected row


class _Gone(NamedTuple):
    """A row that a step or the recipe dropped or rejected."""

    origin: int  # its place in the batch that the reader gave
    line: int
    fate: str
    detail: str | None
    reject: Reject | None


class RowTracker:
    """A step marks rows as dropped or bad, or makes several of one. The tracker takes the marked
    rows out after each step, and remembers them for the counts and the ledger.
    """

    def __init__(self, batch: Batch, file: str, plan: Plan, carried: Keys | None = None) -> None:
        """`carried` are the rows' keys, where an earlier phase has found them."""
        self.file, self.keys, self._plan = file, RowKeys(batch, plan, carried), plan
        self._origins = np.arange(len(batch))  # the reader's row behind each that is left
        self._gone: list[_Gone] = []
        self._gone_keys: list[Keys] = []

    def apply(self, step: RowStep, batch: Batch, kit: Kit, checking: bool) -> Batch:
        """The rows that are left after the step. It sees no row that is bad or dropped."""
        if not len(batch := self._without_marked(batch)):
            return batch
        if checking:
            step.check(batch)
        batch.parents = np.arange(len(batch))
        made = step.apply(batch, kit)
        if made is not batch:
            batch.drop(np.bincount(made.parents, minlength=len(batch)) == 0, step.name)
            marked = self._record_marked(batch)
            made = select(made, np.flatnonzero(~np.isin(made.parents, marked)))
            self._origins = self._origins[made.parents]
            self.keys.follow(step, made)
        return self._without_marked(made)

    def close(self, batch: Batch, owners: np.ndarray, first: int) -> tuple[Prepared, np.ndarray]:
        """Counts the rows, and numbers them in input order from `first`, gone or not.

        `owners` has the batch's row behind each staged row. Returns a `Prepared` that lacks only
        its tables, and the ROW of each staged row.
        """
        # A row that fans out counts as the rows that it makes; a document, at its last fragment.
        made = np.maximum(np.bincount(owners, minlength=len(batch)), 1) * batch.ends
        prepared = Prepared()
        prepared.counts += batch.counts
        prepared.counts.rows_read += int(made.sum()) + len(self._gone)
        self._record_marked(batch)
        ends = batch.ends[owners]
        if not self._gone:
            return prepared, first + np.cumsum(ends) - ends

        origins, lines, fates, details, rejects = zip(*self._gone, strict=True)
        order = np.argsort(np.concatenate([origins, self._origins[owners]]), kind="stable")
        counted = np.concatenate([np.ones(len(origins), bool), ends])[order]
        numbers = np.empty(len(order), np.int64)
        numbers[order] = first + np.cumsum(counted) - counted
        gone, staged = np.split(numbers, [len(origins)])
        for place in np.argsort(gone, kind="stable").tolist():
            if reject := rejects[place]:
                reject.ledger_row = int(gone[place])
                prepared.rejects.append(reject)
        for fate in fates:
            prepared.counts.drop(fate, rows=1)
        keys = Keys(*map(np.concatenate, zip(*self._gone_keys, strict=True)))
        columns = origin_columns(self.file, np.array(lines), gone, keys, self._plan)
        prepared.dropped = dropped_table(columns, fates, details, np.full(len(fates), -1))
        return prepared, staged

    def _without_marked(self, batch: Batch) -> Batch:
        rows = np.delete(np.arange(len(batch)), self._record_marked(batch))
        self._origins = self._origins[rows]
        self.keys.keep(rows)
        return select(batch, rows)

    def _record_marked(self, batch: Batch) -> list[int]:
        """Adds the batch's bad and dropped rows to those that are gone, and returns them."""
        self.keys.hide_bad_rows(batch)
        marked = batch.marked()
        ended = [row for row in marked if batch.ends[row] or row in batch.problems]
        for row in ended:
            line, reject = int(batch.lines[row]), None
            # The text of a row that was removed must not come back in rejects.jsonl.
            if problem := batch.dropped.get(row) != REMOVED and batch.problems.get(row):
                shown = batch.show(row)[:_SHOWN].encode(errors="backslashreplace").decode()
                reject = Reject(self.file, line, problem.what, problem.fix, shown)
            fate, detail = BAD_ROW if problem else batch.dropped[row], batch.details.get(row)
            self._gone.append(_Gone(int(self._origins[row]), line, fate, detail, reject))
        if ended:
            self._gone_keys.append(self.keys.keys.take(ended))
        return marked
