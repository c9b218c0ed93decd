"""`corpusmill.build`."""

import os
import warnings
from collections.abc import Mapping
from typing import Any

from corpusmill.pipelines.build import run_build
from corpusmill.pipelines.job.in_memory import rows_as_files
from corpusmill.pipelines.job.options import Job
from corpusmill.pipelines.job.toml_file import read_job
from corpusmill.runners import failure
from corpusmill.schemas.errors import UsageError
from corpusmill.schemas.manifest import Manifest


def build(
    job: Job | Mapping[str, Any] | str | os.PathLike[str] | None = None, /, **options: Any
) -> Manifest:
    """Builds a dataset, or adds to it, as `corpusmill build` does. Returns its manifest.

    The job is a Job, a mapping of its options, or a job file's path. Keywords add to it:

        corpusmill.build(recipe="lm", input="books/", output="data", tokenizer="bytes")

    An input may be rows in memory: a list of dicts, a DataFrame, an Arrow table or a Dataset.
    Notices are warnings. Every expected failure is a CorpusmillError.
    """
    try:
        if isinstance(job, Mapping | Job):
            given = job.model_dump(exclude_unset=True) if isinstance(job, Job) else dict(job)
            job, options = None, given | options
        with rows_as_files(options) as values:
            outcome = run_build(
                read_job(os.fspath(job), values, values.get("beam", ()))
                if job
                else Job.checked(values)
            )
    except (OSError, MemoryError) as error:
        raise failure.explained(error) from error
    for notice in outcome.notices:
        warnings.warn(notice, stacklevel=2)
    if outcome.manifest is None:
        raise UsageError(
            "the job was stored as a template, and not run", "Use the command for that."
        )
    return outcome.manifest
