"""--id: follows each row's id through the row steps, and keeps out those that were removed."""

from functools import lru_cache

import numpy as np
import pyarrow as pa
import xxhash

from corpusmill import storage
from corpusmill.schemas import lists
from corpusmill.schemas.ledger import REMOVED
from corpusmill.schemas.manifest import STATE, StoredFile
from corpusmill.schemas.strings import as_strings
from corpusmill.transforms.plan import Plan
from corpusmill.transforms.readers.batch import Batch
from corpusmill.transforms.readers.helpers import columns
from corpusmill.transforms.steps.step import RowStep

Ids = np.ndarray | list[str | None]
KEPT_OUT = f"{STATE}/removed"  # files of ids, each hashed to a little-endian uint64


class RowIds:
    """A step may make the column, or leave it out. A row keeps the last value that it had."""

    def __init__(self, column: str, batch: Batch, plan: Plan) -> None:
        self._column, self._removed = column, _removed(tuple(plan.state(KEPT_OUT)))
        self.values = np.full(len(batch), None, object)
        if any(map(self._may_change, plan.row_steps)):
            self._look(batch)
        else:
            self.values[:] = batch.texts(column)
        self._drop_removed(batch)

    def keep(self, rows: np.ndarray) -> None:
        self.values = self.values[rows]

    def follow(self, step: RowStep, made: Batch) -> None:
        self.keep(made.parents)
        if self._may_change(step):
            self._look(made)
            self._drop_removed(made)

    def require(self, batch: Batch) -> None:
        """After the last step: a row that never had the column is bad."""
        if lacking := [row for row, value in enumerate(self.values) if value is None]:
            problem = columns.missing(self._column, batch.names())
            for row in lacking:
                batch.reject(row, problem.what, problem.fix)

    def _drop_removed(self, batch: Batch) -> None:
        if len(self._removed):
            hashes = _hashes(self.values)
            places = np.searchsorted(self._removed, hashes) % len(self._removed)
            batch.drop(self._removed[places] == hashes, REMOVED)

    def _may_change(self, step: RowStep) -> bool:
        made, name = step.makes(), columns.fold(self._column)
        return made is None or any(columns.fold(x) in (name, name.partition(".")[0]) for x in made)

    def _look(self, batch: Batch) -> None:
        for row, held in enumerate(batch.objects()):
            if (value := columns.dig(held, self._column)) is not columns.ABSENT:
                text = columns.spell(value, self._column)
                self.values[row] = text if isinstance(text, str) else None


def keep_out(ids: Ids, plan: Plan) -> StoredFile | None:
    """Stages a file by which later builds drop the rows that have these ids."""
    if not (data := np.unique(_hashes(ids)).tobytes()):
        return None
    sha256 = plan.keep_state(KEPT_OUT, data)
    return StoredFile(name=f"{KEPT_OUT}/{sha256}.bin", bytes=len(data), sha256=sha256)


@lru_cache(maxsize=1)
def _removed(paths: tuple[str, ...]) -> np.ndarray:
    return np.sort(np.frombuffer(b"".join(map(storage.read_bytes, paths)), "<u8"))


def _hashes(ids: Ids) -> np.ndarray:
    hashes = (xxhash.xxh3_64_intdigest((each or "").encode()) for each in ids)
    return np.fromiter(hashes, "<u8", len(ids))


def id_column(values: Ids) -> pa.Array:
    """An empty id is null."""
    texts = as_strings([each or "" for each in values])
    present = lists.mask(np.fromiter(map(bool, values), bool, len(values)))
    return pa.Array.from_buffers(
        texts.type, len(texts), [present.buffers()[1], *texts.buffers()[1:]]
    )
