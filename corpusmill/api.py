"""`corpusmill.build`."""

import os
import warnings
from collections.abc import Mapping
from typing import Any

from corpusmill.pipelines.build import run_build
from corpusmill.pipelines.job import Job
from corpusmill.pipelines.job_file import read_job
from corpusmill.runners import failure
from corpusmill.schemas.errors import UsageError
from corpusmill.schemas.manifest import Manifest


def build(
    job: Job | Mapping[str, Any] | str | os.PathLike[str] | None = None, /, **options: Any
) -> Manifest:
    """Builds a dataset, or adds to it, as `corpusmill build` does. Returns its manifest.

    The job is a Job, a mapping of its options, or a job file's path. Keywords add to it:

        corpusmill.build(recipe="lm", input="books/", output="data", tokenizer="bytes")

    Notices are warnings. Every expected failure is a CorpusmillError.
    """
    try:
        outcome = run_build(_job(job, options))
    except (OSError, MemoryError) as error:
        raise failure.explained(error) from error
    for notice in outcome.notices:
        warnings.warn(notice, stacklevel=2)
    if outcome.manifest is None:
        raise UsageError(
            "the job was stored as a template, and not run", "Use the command for that."
        )
    return outcome.manifest


def _job(job: Any, options: dict[str, Any]) -> Job:
    if isinstance(job, str | os.PathLike):
        return read_job(os.fspath(job), options, options.get("beam", ()))
    given = job.model_dump(exclude_unset=True) if isinstance(job, Job) else dict(job or {})
    return Job.checked(given | options)
