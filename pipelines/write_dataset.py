"""WriteDataset: a user's own rows are put in a fixed order, and built as any input is."""

import os
import uuid
from bisect import bisect
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import accumulate, groupby
from typing import Any, TypeAlias

import apache_beam as beam
import msgspec
import xxhash

from corpusmill import storage
from corpusmill.dataset.commit import finish_publish
from corpusmill.dataset.dataset import read_manifest
from corpusmill.dataset.folder import claim
from corpusmill.pipelines.build_graph import Build
from corpusmill.pipelines.job.options import Job
from corpusmill.pipelines.job.planning import checked_kit, job_materials, plan_launch, plan_rows
from corpusmill.pipelines.removals.kept_out import removals_in
from corpusmill.runners.launch import Launch
from corpusmill.schemas.errors import DataError, UsageError
from corpusmill.schemas.manifest import TRAIN, Input
from corpusmill.transforms.engine.buckets import Parcels
from corpusmill.transforms.engine.exchange import Exchange
from corpusmill.transforms.engine.parts import Part
from corpusmill.transforms.engine.plan import Plan
from corpusmill.transforms.engine.stage import Apply
from corpusmill.transforms.public import ROWS, as_line, reading_of_rows
from corpusmill.transforms.readers.batch import Reading

_FOR_FILES = ("input", "split", "source", "exclude", "format", "encoding", "sheet", "refresh")
_FOR_LAUNCH = ("beam", "workers")
_SAMPLES = 8  # for each part's worth of rows
# Whether the order's value is text, that value, the line's hash, and the line.
Row: TypeAlias = tuple[bool, int | float | str, bytes, bytes]
Sample: TypeAlias = tuple[tuple[Any, ...], int]  # a row's key, and the bytes that it stands for


class WriteDataset(beam.PTransform):
    """Dicts of JSON values in; a whole dataset in `output`, and the id of its build out.

    The options are those of `corpusmill.build`. Rows are ordered by the column `order_by`, and
    then by their content's hash, so the bytes do not depend on the runner.
    """

    def __init__(
        self,
        output: str | os.PathLike[str],
        recipe: str,
        order_by: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        for name in options.keys() & {*_FOR_FILES, *_FOR_LAUNCH}:
            what = f"WriteDataset has no option {name!r}"
            raise UsageError(what, "Your pipeline reads the files, and chooses the runner.")
        self._job = Job.checked({"recipe": recipe, "input": "-", "output": output, **options})
        self._order_by = order_by

    def expand(self, rows: beam.PCollection[dict[str, Any]]) -> beam.PCollection[str]:
        plan = self._plan(Launch((f"--runner={type(rows.pipeline.runner).__name__}",)))
        work, size = plan.work, plan.part_size
        spills = (
            rows
            | beam.WindowInto(beam.window.GlobalWindows())
            | Apply(work, key_row, self._order_by, plan.reading)
            | beam.BatchElements(size, size, element_size_fn=lambda row: len(row[-1]) + 100)
            | Apply(work, spill_rows, plan)
        )
        sampled = beam.pvalue.AsIter(spills)
        bounds = rows.pipeline | beam.Impulse() | Apply(work, choose_bounds, sampled, plan)
        return (
            spills
            | beam.Reshuffle()
            | Apply(work, scatter_rows, beam.pvalue.AsSingleton(bounds))
            | Exchange(plan)
            | Apply(work, sort_part, plan)
            | Build(plan)
        )

    def _plan(self, launch: Launch) -> Plan:
        job, folder = self._job, storage.absolute(self._job.output)
        finish_publish(folder)
        if (previous := read_manifest(folder)) and not job.overwrite:
            what = "this folder holds a dataset, and a pipeline's rows cannot be told from its own"
            raise UsageError(what, "Give overwrite=True, or another folder.", file=folder)
        materials = job_materials(job)
        plan = plan_rows(job, [TRAIN])
        plan = replace(plan, reading=reading_of_rows(plan.reading))
        kit = checked_kit(plan, materials)
        claim(folder, plan.splits, plan.suffixes, previous)
        removals = removals_in([*job.without, *[folder] * bool(previous)])
        return plan_launch(job, plan, [], materials, kit, previous, launch, removals)


def key_row(row: Mapping[str, Any], order_by: str | None, reading: Reading) -> Iterator[Row]:
    line = as_line(row, reading)
    value: Any = row.get(order_by) if order_by else 0
    value = value.isoformat() if hasattr(value, "isoformat") else value
    value = value.item() if hasattr(value, "item") else value
    if not isinstance(value, int | float | str) or value != value:
        what = f"a row has {value!r} in {order_by!r}, by which the rows are ordered"
        raise DataError(what, "Give every row a number, a text or a date there.")
    yield isinstance(value, str), value, xxhash.xxh3_128_digest(line), line


def spill_rows(rows: list[Row], plan: Plan) -> Iterator[tuple[str, list[Sample]]]:
    rows = sorted(rows)
    path = plan.path("unsorted", uuid.uuid4().hex)
    storage.write_bytes(path, msgspec.msgpack.encode(rows))
    step = -(-len(rows) // _SAMPLES)
    runs = (rows[start : start + step] for start in range(0, len(rows), step))
    yield path, [(run[0][:3], sum(len(row[-1]) for row in run)) for run in runs]


def choose_bounds(
    _: object, spills: Iterable[tuple[str, list[Sample]]], plan: Plan
) -> Iterator[list[tuple[Any, ...]]]:
    """The keys at which parts begin. They change no byte."""
    samples = sorted(sample for _, some in spills for sample in some)
    if not samples:
        raise DataError("the pipeline gave no rows", "Nothing was published.", file=plan.folder)
    ends = accumulate(size for _, size in samples)
    yield list(
        {end // plan.part_size: key for (key, _), end in zip(samples, ends, strict=True)}.values()
    )


def scatter_rows(spill: tuple[str, Any], bounds: list[tuple[Any, ...]]) -> Iterator[Parcels]:
    rows = msgspec.msgpack.decode(storage.read_bytes(spill[0]), type=list[Row])
    homes = groupby(rows, lambda row: bisect(bounds, row[:3]))
    yield [(str(home), msgspec.msgpack.encode(list(some))) for home, some in homes]


def sort_part(bucket: tuple[str, Iterable[bytes]], plan: Plan) -> Iterator[Part]:
    rows = [row for parcel in bucket[1] for row in msgspec.msgpack.decode(parcel, type=list[Row])]
    path = plan.path("sorted", uuid.uuid4().hex)
    storage.write_bytes(path, b"".join(row[-1] for row in sorted(rows)))
    stored = storage.stat(path)
    assert stored
    file = Input(path=path, split=TRAIN, bytes=stored.size, modified=stored.modified)
    yield Part(int(bucket[0]), (file,), label=ROWS)
