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


def label_columns(given: Sequence[str], noun: str) -> dict[str, str]:
    """Each column, by the name of its feature. `noun` is the option's name."""
    found: dict[str, str] = {}
    for each in given:
        name, column = each.split("=", 1) if "=" in each else (_name(each, len(given), noun), each)
        if not column or not re.fullmatch(r"[^\x00-\x1f]{1,200}", name):
            raise UsageError(f"--{noun} cannot be {each!r}", "Write it as COLUMN or NAME=COLUMN.")
        if name in (*found, "text", "text[]", "_more"):
            fix = f"Give it another, as in --{noun} NAME={column}."
            raise UsageError(f"a {noun} cannot be called {name!r}: the name is taken", fix)
        found[name] = column
    return found


def _name(column: str, count: int, noun: str) -> str:
    if column != FOLDER and not columns.is_number(column):
        return column
    return noun if count == 1 else f"{noun}_{column.lstrip('@')}"


def read_labels(
    batch: Batch, column: str | None, *, optional: bool = False
) -> tuple[pa.LargeListArray, np.ndarray, np.ndarray]:
    """Each row's labels, whether it gave them as a list, and whether they are its folder's name.

    Where labels are optional, a row that has none gets "".
    """
    from_folder = np.full(len(batch), column == FOLDER) if column else _lacks_column(batch)
    from_folder &= not (optional and batch.subfolder is None)
    column = column or _DEFAULT
    if from_folder.any():
        labels = _with_folder(batch, from_folder)
    elif batch.holds_lists(column):
        return *_listed(batch, column, optional), from_folder
    else:
        labels = optional_strings(batch, column) if optional else batch.strings(column)
    ones = np.ones(len(batch), np.int64)
    return lists.from_lengths(labels, ones), np.zeros(len(batch), bool), from_folder


def optional_strings(batch: Batch, column: str) -> pa.LargeStringArray:
    """As `Batch.strings`, with "" for a row that lacks the column."""
    if batch.form == "objects":
        found = (columns.dig(row, column) for row in batch.objects())
        values = [None if each is columns.ABSENT else each for each in found]
        return as_strings(columns.spell_rows(batch, values, column, ""))
    names = batch.names()
    there = columns.match(column, names) or columns.split_path(column, names)[0]
    if there or (columns.is_number(column) and int(column) <= len(names) and not batch.plain):
        return batch.strings(column)
    return as_strings([""] * len(batch))


def _listed(batch: Batch, column: str, optional: bool) -> tuple[pa.LargeListArray, np.ndarray]:
    values = [columns.dig(row, column) for row in batch.objects()]
    labels = []
    for row, value in enumerate(values):
        if value is columns.ABSENT and not optional:
            problem = columns.missing(column, batch.names())
            batch.reject(row, problem.what, problem.fix)
        items = value if isinstance(value, list) else [None if value is columns.ABSENT else value]
        spelt = [columns.spell(each, column) for each in items]
        for wrong in (each for each in spelt if not isinstance(each, str)):
            batch.reject(row, wrong.what, "Give a label, or a list of labels.")
        labels.append([each if isinstance(each, str) else "" for each in spelt])
    listed = np.array([isinstance(each, list) for each in values], bool)
    return pa.array(labels, pa.large_list(pa.large_string())), listed


def _with_folder(batch: Batch, from_folder: np.ndarray) -> pa.LargeStringArray:
    if batch.subfolder is None:
        fix = "Give a folder that has a subfolder for each label, or name a column with --label."
        for row in range(len(batch)):
            batch.reject(row, "the text has no label, and its file is in no subfolder", fix)
    folder = as_strings([batch.subfolder or ""])
    if from_folder.all():
        return folder.take(lists.from_numpy(np.zeros(len(batch), np.int64)))
    own = (columns.dig(row, _DEFAULT) for row in batch.objects())
    spelt = [batch.subfolder if each is columns.ABSENT else columns.spell(each, "") for each in own]
    return as_strings([each if isinstance(each, str) else "" for each in spelt])


def _lacks_column(batch: Batch) -> np.ndarray:
    if batch.plain or batch.subfolder is None:
        return np.full(len(batch), batch.plain)
    if batch.form != "objects":
        return np.full(len(batch), columns.match(_DEFAULT, batch.names()) is None)
    return np.array([columns.match(_DEFAULT, row) is None for row in batch.objects()], bool)
