"""--label [NAME=]COLUMN: where a row's labels stand, in its columns or in its file's path."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from corpusmill.schemas import lists
from corpusmill.schemas.errors import UsageError
from corpusmill.schemas.strings import as_strings
from corpusmill.transforms.readers.batch import Batch
from corpusmill.transforms.readers.helpers import columns

FOLDER = "@folder"
_DEFAULT = "label"


def label_columns(given: Sequence[str]) -> dict[str, str | None]:
    """Each label's column, by the name of its feature. None leaves it to the input."""
    found: dict[str, str | None] = {}
    for each in given:
        name, column = each.split("=", 1) if "=" in each else (_name(each, len(given)), each)
        if not column or not re.fullmatch(r"[^\x00-\x1f]{1,200}", name):
            raise UsageError(f"--label cannot be {each!r}", "Write it as COLUMN or NAME=COLUMN.")
        if name in (*found, "text", "text[]", "_more"):
            fix = f"Give it another, as in --label NAME={column}."
            raise UsageError(f"a label cannot be called {name!r}: the name is taken", fix)
        found[name] = column
    return found or {_DEFAULT: None}


def _name(column: str, labels: int) -> str:
    if column != FOLDER and not columns.is_number(column):
        return column
    return _DEFAULT if labels == 1 else f"{_DEFAULT}_{column.lstrip('@')}"


def read_labels(batch: Batch, column: str | None) -> tuple[pa.LargeStringArray, np.ndarray]:
    """Each row's label, and whether it is the name of the row's folder."""
    from_folder = np.full(len(batch), column == FOLDER) if column else _lacks_column(batch)
    if not from_folder.any():
        return batch.strings(column or _DEFAULT), from_folder
    if batch.subfolder is None:
        fix = "Give a folder that has a subfolder for each label, or name a column with --label."
        for row in range(len(batch)):
            batch.reject(row, "the text has no label, and its file is in no subfolder", fix)
    folder = as_strings([batch.subfolder or ""])
    if from_folder.all():
        return folder.take(lists.from_numpy(np.zeros(len(batch), np.int64))), from_folder
    own = (columns.dig(row, _DEFAULT) for row in batch.objects())
    spelt = [batch.subfolder if each is columns.ABSENT else columns.spell(each, "") for each in own]
    return as_strings([each if isinstance(each, str) else "" for each in spelt]), from_folder


def _lacks_column(batch: Batch) -> np.ndarray:
    if batch.plain or batch.subfolder is None:
        return np.full(len(batch), batch.plain)
    if batch.form != "objects":
        return np.full(len(batch), columns.match(_DEFAULT, batch.names()) is None)
    return np.array([columns.match(_DEFAULT, row) is None for row in batch.objects()], bool)
