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
from corpusmill.pipelines.addition import plan_addition
from corpusmill.pipelines.job import Job
from corpusmill.pipelines.planning import (
    checked_kit,
    job_inputs,
    outside_modules,
    plan_launch,
    plan_rows,
    try_first_rows,
)
from corpusmill.pipelines.room import check_room
from corpusmill.runners.events import Listener
from corpusmill.runners.launch import Launch
from corpusmill.schemas.errors import CorpusmillError
from corpusmill.schemas.ledger import REMOVED, REPLACED
from corpusmill.schemas.manifest import PENDING, Manifest
from corpusmill.schemas.wording import counted
from corpusmill.transforms.materials import fetch_materials
from corpusmill.transforms.plan import Plan
from corpusmill.transforms.staging.checkpoints import discard_unsound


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
    inputs = job_inputs(job, notices)
    with writing(folder, notices, overwrite=job.overwrite) as session:
        previous = session.previous
        base = Dataset(folder, previous) if previous and not job.overwrite else None
        materials = fetch_materials(job.layout, job.encoding, base, job.steps)
        refresh = None
        if base:
            addition = plan_addition(job, materials, inputs, base, notices)
            if addition.moved:
                session.update(addition.moved)
            if not (inputs := addition.inputs):
                return Outcome("unchanged", addition.moved or previous, notices)
            refresh = addition.refresh
        elif previous and (removed := previous.counts.rows_dropped.get(REMOVED)):
            notices.append(
                f"{counted(removed, 'rows were')} removed from the dataset that this replaces. "
                "--overwrite forgets that: whatever the inputs still hold comes back."
            )

        plan = plan_rows(
            job, [each.split for each in inputs], base.manifest if base else None, inputs
        )
        kit = checked_kit(plan, materials, base)
        try_first_rows(inputs, plan, kit)
        claim(folder, plan.splits, plan.suffixes, previous)
        plan = plan_launch(job, plan, inputs, materials, kit, previous, launch)
        plan = refresh.choice.staged(plan, REPLACED, refresh.paths) if refresh else plan
        session.launch = plan.launch
        check_room(job, plan, inputs, kit)
        discard_unsound(plan)
        effort = plan.recipe.effort + sum(step.effort for step in job.steps)
        with _cleanup(plan):
            job_id = launch.run(
                partial(_graph, plan),
                size=plan.size * effort + (refresh.choice.size if refresh else 0),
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
