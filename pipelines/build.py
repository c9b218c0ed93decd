"""A build, as its submitter sees it: decide what is to be done, stage it, launch it."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from corpusmill import storage
from corpusmill.dataset.commit import finish_publish
from corpusmill.dataset.dataset import Dataset, read_manifest
from corpusmill.dataset.folder import claim, clear_work, locked
from corpusmill.pipelines.addition import plan_addition
from corpusmill.pipelines.job import Job
from corpusmill.pipelines.setting import (
    Setting,
    checked_kit,
    rules_of,
    stage_setting,
    try_first_rows,
)
from corpusmill.runners.events import Listener
from corpusmill.runners.launch import Launch
from corpusmill.schemas.errors import CorpusmillError
from corpusmill.schemas.manifest import MANIFEST, PENDING, Manifest
from corpusmill.transforms.inputs import list_inputs
from corpusmill.transforms.materials import fetch_materials
from corpusmill.transforms.staging.work import Work

_MOST_LANES = 4  # each lane reads the whole file, so more gain little


@dataclass(frozen=True)
class Outcome:
    status: Literal["built", "added", "unchanged", "submitted"]
    manifest: Manifest | None  # None for a job that was not waited for
    notices: list[str]
    job_id: str | None = None


def run_build(job: Job, *, wait: bool = True, listener: Listener | None = None) -> Outcome:
    launch = Launch(job.beam, job.workers, wait)
    folder = storage.absolute(job.output)
    launch.check([*(name for _, name in job.sources), job.output])
    notices: list[str] = []
    inputs = list_inputs(job.sources, folder, notices, job.exclude)
    with locked(folder):
        if finish_publish(folder):
            notices.append("An earlier build was stopped while publishing. That is finished now.")
        previous = read_manifest(folder)
        base = Dataset(folder, previous) if previous and not job.overwrite else None
        materials = fetch_materials(job.layout, job.encoding, base)
        if base:
            addition = plan_addition(job, materials, inputs, base, notices)
            if addition.moved:
                path = storage.join(folder, MANIFEST)
                storage.write_bytes(path, addition.moved.to_bytes(), durable=True)
            if not (inputs := addition.inputs):
                return Outcome("unchanged", addition.moved or previous, notices)

        rules = rules_of(job, inputs, base.manifest if base else None)
        kit = checked_kit(rules, materials, base)
        notices += kit.tokenizer.notices() if kit.spec else []
        try_first_rows(inputs, rules, kit)
        claim(folder, rules.splits, previous)
        lanes = min(launch.most_workers or _MOST_LANES, _MOST_LANES)
        setting = stage_setting(job, folder, inputs, rules, materials, kit, previous, lanes)
        with _tidying(setting.work, launch):
            job_id = execute(setting, launch, listener)
        manifest = read_manifest(folder)
    if manifest and manifest.builds[-1].id == setting.work.launch:
        status: Any = "added" if base else "built"
        return Outcome(status, manifest, notices + manifest.builds[-1].notices, job_id)
    if wait and not launch.makes_template:
        what = "the runner says that the job is done, but it published nothing here"
        raise CorpusmillError(what, "Check that the workers see this folder.", file=folder)
    return Outcome("submitted", None, notices, job_id)


def execute(setting: Setting, launch: Launch, listener: Listener | None) -> str | None:
    work = setting.work
    graph = partial(_graph, setting, launch.local)
    size = work.size * work.rules.recipe.effort
    return launch.run(graph, size=size, work=work.root, listener=listener)


def _graph(setting: Setting, local: bool, pipeline: Any) -> None:
    from corpusmill.pipelines.build_graph import Passes  # Beam's import is the launcher's to time

    _ = pipeline | Passes(setting, by_reference=local)


@contextlib.contextmanager
def _tidying(work: Work, launch: Launch) -> Iterator[None]:
    """A failed job keeps its work for the next run, unless too little was at stake."""
    try:
        yield
    except CorpusmillError:
        alone = launch.local and not storage.is_remote(work.folder)
        pending = alone and storage.stat(storage.join(work.folder, PENDING))
        if alone and not pending and work.size <= work.part_size:
            clear_work(work.folder)
        raise
