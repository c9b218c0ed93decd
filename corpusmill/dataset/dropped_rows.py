"""The first rows that each reason dropped, from the ledger."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from corpusmill.dataset.dataset import Dataset
from corpusmill.dataset.ledger import Ledger
from corpusmill.dataset.trace import traced
from corpusmill.schemas import ledger, lists
from corpusmill.schemas.errors import DataError
from corpusmill.schemas.funnel import EXAMPLES, Example, Examples
from corpusmill.schemas.manifest import Build, LedgerFile

_MOST_FILES = 16  # so a rare reason in a large dataset may get no example


def first_dropped(dataset: Dataset, builds: Sequence[Build]) -> Examples:
    """A ledger that is missing or damaged gives none: that is for `verify` to report."""
    found: Examples = {reason: [] for build in builds for reason in build.counts.rows_dropped}
    with suppress(DataError):
        for file in [file for build in builds for file in build.ledger or ()][:_MOST_FILES]:
            if any(len(some) < EXAMPLES for some in found.values()):
                _add(found, Ledger(dataset), file)
    return found


def _add(found: Examples, book: Ledger, file: LedgerFile) -> None:
    codes, fates = ledger.codes(book.read(file, "fate")["fate"])
    rows = [
        row
        for code, fate in enumerate(fates)
        if fate in found
        for row in np.flatnonzero(codes == code)[: EXAMPLES - len(found[fate])]
    ]
    if rows:
        for each in traced(book, file, book.read(file).take(lists.from_numpy(np.array(rows)))):
            found[each.fate].append(Example(each.file, each.line, each.detail))
