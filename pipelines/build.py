"""A build, as its submitter sees it: decide what is to be done, stage it, launch it."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from corpusmill import storage
from corpusmill.dataset.commit import writing
from corpusmill.dataset.dataset import Dataset
from corpusmill.dataset.folder import claim, clear_old_work
from corpusmill.pipelines.addition import check_addition, plan_addition
from corpusmill.pipelines.credentials import without_credentials
from corpusmill.pipelines.disk_space import check_room
from corpusmill.pipelines.job.options import Job
from corpusmill.pipelines.job.planning import (
    checked_kit,
    job_inputs,
    job_materials,
    outside_modules,
    plan_launch,
    plan_rows,
    try_first_rows,
    work_size,
)
from corpusmill.pipelines.removals.kept_out import removals_in, removals_of, without_removed
from corpusmill.pipelines.removals.remove import take_over_removals
from corpusmill.runners.events import Listener
from corpusmill.runners.launch import Launch
from corpusmill.schemas.errors import CorpusmillError, DataError
from corpusmill.schemas.ledger import REPLACED
from corpusmill.schemas.manifest import PENDING, Manifest
from corpusmill.transforms.engine.checkpoint_file import discard_unsound
from corpusmill.transforms.engine.plan import Plan


@dataclass(frozen=True)
class Outcome:
    status: Literal["built", "added", "unchanged", "submitted"]
    manifest: Manifest | None  # None for a job that was not waited for
    notices: list[str]
    job_id: str | None = None


def run_build(job: Job, *, wait: bool = True, listener: Listener | None = None) -> Outcome:
    launch = Launch(job.beam, job.workers, wait)
    folder = storage.absolute(job.output)
    launch.check([*(name for _, name in job.split_inputs), job.output])
    notices: list[str] = []
    others = removals_in(job.without)
    with writing(folder, notices, overwrite=job.overwrite) as session:
        there = Dataset(folder, session.previous) if session.previous else None
        base = None if job.overwrite else there
        inputs = job_inputs(job, notices, base.manifest.inputs if base else ())
        materials = job_materials(job, base)
        if base:
            check_addition(job, materials, base)
            base = without_credentials(session, base)
            there = base = take_over_removals(session, base, others, launch, listener, notices)
        previous, refresh = session.previous, None
        removals = removals_of(there) | others if there else others
        if base:
            addition = plan_addition(job, inputs, base, removals, notices)
            if addition.moved:
                session.update(addition.moved)
            if not (inputs := addition.inputs):
                return Outcome("unchanged", addition.moved or previous, notices)
            refresh = addition.refresh
        elif not (inputs := without_removed(inputs, removals, notices)):
            fix = "Give other inputs, or lift the removal with `corpusmill remove --forget`."
            raise DataError("every input file was removed", fix, file=folder)

        plan = plan_rows(
            job, [each.split for each in inputs], base.manifest if base else None, inputs
        )
        kit = checked_kit(plan, materials, base)
        try_first_rows(inputs, plan, kit)
        claim(folder, plan.splits, plan.suffixes, previous)
        plan = plan_launch(job, plan, inputs, materials, kit, previous, launch, removals)
        plan = refresh.choice.staged(plan, REPLACED, refresh.paths) if refresh else plan
        session.launch = plan.launch
        check_room(job, plan, inputs, kit)
        discard_unsound(plan)
        with _cleanup(plan):
            job_id = launch.run(
                partial(_graph, plan),
                size=work_size(job, plan, inputs) + (refresh.choice.size if refresh else 0),
                work=plan.work,
                listener=listener,
                modules=outside_modules(job),
            )
        manifest = session.outcome()
    if manifest:
        status: Any = "added" if base else "built"
        return Outcome(status, manifest, notices + manifest.builds[-1].notices, job_id)
    if wait and not launch.makes_template:
        raise session.unpublished()
    return Outcome("submitted", None, notices, job_id)


def _graph(plan: Plan, pipeline: Any) -> None:
    # Beam's import is the launcher's to time.
    from corpusmill.pipelines.build_graph import Build
    from corpusmill.transforms.read import PlanParts

    _ = pipeline | PlanParts(plan) | Build(plan)


@contextlib.contextmanager
def _cleanup(plan: Plan) -> Iterator[None]:
    """A failed job keeps its work for the next run, unless too little was at stake."""
    try:
        yield
    except CorpusmillError:
        alone = plan.local and not storage.is_remote(plan.folder)
        pending = alone and storage.stat(storage.join(plan.folder, PENDING))
        if alone and not pending and plan.size <= plan.part_size:
            storage.delete_tree(plan.work)
            clear_old_work(plan.folder)
        raise
