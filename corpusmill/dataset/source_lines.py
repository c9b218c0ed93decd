"""Finds traced rows again in their input files, to show how they start."""

import contextlib
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from corpusmill.dataset.dataset import Dataset
from corpusmill.dataset.ledger import parents
from corpusmill.dataset.trace import Traced
from corpusmill.schemas.errors import CorpusmillError
from corpusmill.schemas.ledger import REPLACED
from corpusmill.transforms.readers.batch import Reading
from corpusmill.transforms.readers.opening import check_unchanged, open_batches
from corpusmill.transforms.readers.reader import reader_options

_SECONDS = 2  # a line is reached only by reading all those before it


def source_lines(dataset: Dataset, rows: Sequence[Traced]) -> dict[tuple[str, int], str]:
    """By file and line, for those that are soon found, in inputs that are as they were read."""
    inputs = {each.path: each for each in dataset.manifest.inputs}
    wanted: dict[str, set[tuple[str, int]]] = {}
    for row in rows:
        if row.fate != REPLACED and (path := next(filter(inputs.get, parents(row.file)), None)):
            wanted.setdefault(path, set()).add((row.file, row.line))
    found, deadline = {}, time.monotonic() + _SECONDS
    for path, places in wanted.items():
        with contextlib.suppress(CorpusmillError, OSError):
            check_unchanged(inputs[path])
            whole = inputs[path].model_copy(update={"archive": None})
            with open_batches(whole, stored_reading(dataset, "line")) as (_, batches):
                for batch in batches:
                    for place in [each for each in places if each[0] == batch.label(path)]:
                        for at in np.flatnonzero(batch.lines == place[1])[:1].tolist():
                            found[place] = batch.show(at)
                    if places <= found.keys() or time.monotonic() > deadline:
                        break
    return found


def stored_reading(dataset: Dataset, document: Any = None) -> Reading:
    """About as the dataset's inputs were read. A manifest's steps are never run, or asked."""
    job = dataset.manifest.job
    reading = Reading(
        job.get("format"),
        job.get("encoding"),
        document or job.get("document", "file"),
        keys=tuple(filter(None, (job.get("holdout_key"), job.get("id")))),
        sheet=job.get("sheet"),
        skip=True,
        options=reader_options(job),
    )
    return dataset.recipe.reading(reading)
