"""What is predicted of a row, other than one class: several classes, or a number."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.schemas import limits, lists, wire
from corpusmill.schemas.errors import DataError
from corpusmill.transforms.readers.batch import Batch
from corpusmill.transforms.recipes.helpers.numerals import narrow, read_floats
from corpusmill.transforms.recipes.labels.label_counts import LabelCounts
from corpusmill.transforms.recipes.labels.numbering import HIDDEN, Labels

SINGLE = -1  # among the sizes of lists: a label that stood in none


def read_targets(batch: Batch, texts: pa.Array, column: str, *, optional: bool) -> pa.Array:
    """As float32. Where a target is optional, an empty one is NaN."""
    if optional and not wire.contents(texts):
        return lists.from_numpy(np.full(len(texts), np.nan, np.float32))
    texts = pc.utf8_trim_whitespace(texts)
    values, wrong = read_floats(texts)
    values, _ = narrow(values)
    lacking = (lists.to_numpy(pc.binary_length(texts)) == 0) | (np.isnan(values) & ~wrong)
    for row in np.flatnonzero((wrong | ~np.isfinite(values)) & ~(lacking & optional)).tolist():
        what = f"the target {column!r} is {texts[row].as_py()!r:.60}, which is no finite number"
        batch.reject(row, what, "Write it as 3.8 is written. For classes, use --label.")
    return lists.from_numpy(np.where(lacking, np.float32("nan"), values))


def has_single(labels: pa.Array, listed: np.ndarray) -> bool:
    """Whether a row gave one class that was no list."""
    singles = pc.unique(labels.filter(lists.mask(listed == 0)).flatten()).to_pylist()
    return bool(set(singles) - {"", HIDDEN})


def check_several(name: str, labels: Labels, counted: LabelCounts, sizes: set[int]) -> None:
    """`sizes` are those of the rows' lists."""
    if SINGLE in sizes:
        what = f"{name!r} holds a list in some rows, and one label in others"
        raise DataError(what, "For several classes a row, write each row's as a list.")
    flags = {each.lower() for each in counted.rows} <= {"0", "1", "false", "true"}
    if flags and len(sizes) == 1 and min(sizes) > 1:
        raise DataError(
            f"each list of {name!r} has {min(sizes)} values that are 0 or 1, and so names no class",
            "List the classes that apply, such as [0, 3], with --set or --map.",
        )
    if labels.classes > limits.LISTED_LABELS:
        raise DataError(
            f"{name!r} has {labels.classes:,} classes, and the limit for a list of labels is "
            f"{limits.LISTED_LABELS:,}",
            "Keep fewer classes, or store the lists as they are with the table recipe.",
        )


def as_flags(listed: pa.Array, labels: Labels) -> np.ndarray:
    """A 0 or 1 for each class. A row with no label has -1 for each."""
    ids, rows = (
        labels.ids(listed.flatten()),
        np.repeat(np.arange(len(listed)), lists.lengths(listed)),
    )
    flags = np.zeros((len(listed), labels.classes), np.int8)
    flags[rows[ids >= 0], ids[ids >= 0]] = 1
    flags[rows[ids < 0]] = -1
    return flags


def from_flags(flags: np.ndarray, labels: Labels) -> pa.Array:
    return lists.from_lengths(labels.decode(np.nonzero(flags > 0)[1]), (flags > 0).sum(axis=1))
