"""Reads bytes as a build does, whole or by ranges."""

import contextlib
import io
from itertools import pairwise
from unittest import mock

import pytest
from hypothesis import strategies as st

from corpusmill.schemas.counts import Counts
from corpusmill.schemas.errors import DataError
from corpusmill.transforms import readers
from corpusmill.transforms.readers import batch
from corpusmill.transforms.readers.batch import Reading, Source
from corpusmill.transforms.readers.helpers import content, encoding, runs

CUTS = st.lists(st.floats(0, 1), max_size=5)
BATCH_SIZES = st.sampled_from([5, 16, 50, 1 << 20])


def source(data, name="file", start=0, stop=None):
    return Source(name, io.BytesIO(data), len(data), start, stop)


def batches(data, name="file", cuts=(), **options):
    """`cuts` are fractions of the file. Lines count from its start, as the pipeline makes them."""
    reading, found, lines = Reading(**options), [], 0
    places = sorted({0, len(data), *(int(cut * len(data)) for cut in cuts)})
    for start, stop in pairwise(places) if cuts and data else [(0, None)]:
        part = source(data, name, start, stop)
        for made in readers.read(part, reading):
            made.lines = made.lines + lines
            found.append(made)
        lines += part.lines
    return found


def rows(data, name="file", cuts=(), **options):
    """Dicts, or tuples of text where columns are named. A bad row is (its line, the reason)."""
    found = []
    for made in batches(data, name, cuts, **options):
        columns = [made.texts(column) for column in options.get("columns", ())]
        values = list(zip(*columns, strict=True)) if columns else made.objects()
        for row, value in enumerate(values):
            bad = made.problems.get(row)
            found.append((int(made.lines[row]), bad.what) if bad else value)
    return found


def lines(data, name="file", cuts=(), **options):
    return [line for made in batches(data, name, cuts, **options) for line in made.lines.tolist()]


def notes(data, name="file", **options):
    counts = Counts()
    for made in batches(data, name, **options):
        counts += made.counts
    return counts.notes


def refusal(data, name="file", cuts=(), **options):
    with pytest.raises(DataError) as caught:
        rows(data, name, cuts, **options)
    assert caught.value.fix
    return str(caught.value)


def splittable(data, name="file", **options):
    return readers.splittable(source(data, name), Reading(**options))


@contextlib.contextmanager
def batch_bytes(size):
    """Small batches and reads, so that a small file crosses their boundaries."""
    with (
        mock.patch.object(batch, "BATCH_BYTES", size),
        mock.patch.object(runs, "HEAD_BYTES", min(size, content.HEAD_BYTES)),
        mock.patch.object(encoding, "HEAD_BYTES", min(size, content.HEAD_BYTES)),
    ):
        yield
