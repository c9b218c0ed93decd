"""Follows each row's id and hashes through the row steps, and keeps out the removed rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from corpusmill.schemas import lists
from corpusmill.schemas.hashing import hash_texts
from corpusmill.schemas.ledger import REMOVED
from corpusmill.schemas.manifest import Input
from corpusmill.schemas.removals import Name
from corpusmill.schemas.strings import as_strings
from corpusmill.transforms.engine.plan import Plan
from corpusmill.transforms.engine.step import RowStep
from corpusmill.transforms.readers.batch import Batch, Reading
from corpusmill.transforms.readers.helpers import columns
from corpusmill.transforms.readers.opening import open_batches


class Keys(NamedTuple):
    """What the ledger keeps of some rows, by which `remove` finds them. A hash of 0 is none."""

    ids: np.ndarray  # of str or None
    row_hashes: np.ndarray
    text_hashes: np.ndarray

    def take(self, rows: np.ndarray | list[int]) -> "Keys":
        return Keys(*(column[rows] for column in self))


class RowKeys:
    """A step may make the id's column, or leave it out. A row keeps the last id that it had."""

    def __init__(self, batch: Batch, plan: Plan, carried: Keys | None = None) -> None:
        """`carried` are the keys that the rows had at the end of an earlier phase."""
        self._plan, self._removals = plan, plan.removals()
        self._hashing = plan.ledger or len(self._removals) > 0
        if carried:
            self.keys, self._text_is_row = carried, False
            return
        zeros = np.zeros(len(batch), np.uint64)
        hashes = batch.hashes() * batch.begins if self._hashing else zeros
        self.keys = Keys(np.full(len(batch), None, object), hashes, zeros)
        self._text_is_row = batch.plain and not plan.row_steps and bool(batch.begins.all())
        if plan.id and (plan.carries or any(map(self._may_change_id, plan.row_steps))):
            self._look_for_ids(batch)
        elif plan.id:
            self.keys.ids[:] = batch.texts(plan.id)
        self._drop(batch, self._removals.holds(hashes))

    def keep(self, rows: np.ndarray) -> None:
        self.keys = self.keys.take(rows)

    def follow(self, step: RowStep, made: Batch) -> None:
        """Where one row became several, each is known by its own content from now on."""
        self.keep(made.parents)
        if self._may_change_id(step):
            self._look_for_ids(made)
        if self._hashing and (several := np.bincount(made.parents)[made.parents] > 1).any():
            self.keys.row_hashes[several] = made.hashes()[several]
            self._drop(made, self._removals.holds(self.keys.row_hashes))

    def require_ids(self, batch: Batch) -> None:
        """After the last step: a row that never had the id's column is bad."""
        column = self._plan.id
        if column and (lacking := [row for row, x in enumerate(self.keys.ids) if x is None]):
            problem = columns.missing(column, batch.names())
            for row in lacking:
                batch.reject(row, problem.what, problem.fix)

    def finish(self, batch: Batch) -> None:
        """After the last step: drops the rows whose final id or text was removed."""
        recipe = self._plan.recipe
        if self._hashing and recipe.is_known_by_text():
            hashes = self.keys.row_hashes
            if not self._text_is_row:
                hashes = hash_texts(recipe.plain_texts(batch))
                hashes[~batch.begins] = batch.continued
            self.keys = self.keys._replace(text_hashes=hashes)
            self._drop(batch, self._removals.holds(hashes))
        if self._plan.id and len(self._removals):
            self._drop(batch, self._removals.names(Name.ID, self.keys.ids.tolist()))

    def hide_bad_rows(self, batch: Batch) -> None:
        """A bad row goes no further, so its id is final. If removed, it is not a reject."""
        for row in batch.problems if len(self._removals) else ():
            if self._removals.names(Name.ID, [self.keys.ids[row]])[0]:
                batch.dropped[row] = REMOVED

    def _drop(self, batch: Batch, removed: np.ndarray) -> None:
        batch.dropped.update(dict.fromkeys(np.flatnonzero(removed).tolist(), REMOVED))

    def _may_change_id(self, step: RowStep) -> bool:
        made, name = step.makes(), columns.fold(self._plan.id or "")
        changes = made is None or any(columns.fold(x) in (name, name.split(".")[0]) for x in made)
        return bool(name) and changes

    def _look_for_ids(self, batch: Batch) -> None:
        column = self._plan.id or ""
        for row, held in enumerate(batch.objects()):
            if (value := columns.dig(held, column)) is not columns.ABSENT:
                text = columns.spell(value, column)
                self.keys.ids[row] = text if isinstance(text, str) else None


def with_continued(
    batches: Iterator[Batch], file: Input, reading: Reading, plan: Plan
) -> Iterator[Batch]:
    """Sets `Batch.continued`, so that every fragment of a removed document is kept out."""
    if not (reading.find_cut and len(plan.removals())):
        yield from batches
        return
    opening = None
    for batch in batches:
        if len(batch) and not batch.begins[0]:
            if opening is None:  # this range starts within the file's one document
                with open_batches(file, reading) as (_, whole):
                    opening = hash_texts(plan.recipe.plain_texts(next(whole)))[0]
            batch.continued = opening
        elif len(batch) and not batch.ends[-1]:
            opening = hash_texts(plan.recipe.plain_texts(batch))[-1]
        yield batch


def id_column(values: np.ndarray) -> pa.Array:
    """Returns the ids as an Arrow column, with null for an empty one."""
    texts = as_strings([each or "" for each in values])
    present = lists.mask(np.fromiter(map(bool, values), bool, len(values)))
    return pa.Array.from_buffers(
        texts.type, len(texts), [present.buffers()[1], *texts.buffers()[1:]]
    )
