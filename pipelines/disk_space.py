"""The disk space that a build needs in its output folder."""

import contextlib
import shutil

from corpusmill import storage
from corpusmill.pipelines.job.options import Job
from corpusmill.schemas.errors import CorpusmillError
from corpusmill.schemas.manifest import Input
from corpusmill.transforms.containers import TFRECORD
from corpusmill.transforms.engine.plan import Plan
from corpusmill.transforms.engine.step import CorpusStep
from corpusmill.transforms.recipes.kit import Kit

_AMPLE = 100  # times the input; with that much free, nothing is sampled
_SURELY = 0.8  # of an estimate


def peak_room(job: Job, rows: int, records: int) -> int:
    """Of a large job, from the sizes of its staged rows and of its records."""
    restaged = job.source or any(isinstance(step, CorpusStep) for step in job.steps)
    peak = max(rows + records, 2 * rows if restaged else 0, records * (3 if job.shuffle else 2))
    return max(peak, rows + 2 * records) if job.source else peak


def check_room(job: Job, plan: Plan, inputs: list[Input], kit: Kit) -> None:
    """Refuses a large job that surely cannot fit on a local disk."""
    if not plan.large or storage.is_remote(plan.folder):
        return
    free = shutil.disk_usage(plan.folder).free
    if free > _AMPLE * plan.size:
        return
    free += sum(info.size for info in storage.list_files(plan.work))  # a rerun uses it
    from corpusmill.pipelines.preview import sample_inputs

    rows = records = 0
    for source in dict.fromkeys(each.source for each in inputs):
        own = [each for each in inputs if each.source == source]
        with contextlib.suppress(CorpusmillError):  # the job itself will say what is wrong
            found = sample_inputs(own, plan.of(source), kit)
            rows += round(found.row_bytes * found.scale)
            records += round(found.record_bytes * found.scale)
    # What a corpus step, a mixture or compression will leave is not known yet.
    least = peak = peak_room(job, rows, records)
    if plan.corpus_steps or plan.sources:
        least = rows
    elif plan.compression != "none" or plan.container != TFRECORD:
        least = max(rows, records)
    if free < _SURELY * least:
        raise CorpusmillError(
            f"the build needs about {peak / 1e6:,.0f} MB while it runs, "
            f"and this disk has {free / 1e6:,.0f} MB for it",
            "Free some space, or give -o a folder on a larger disk. Or build from some of the "
            "files, and then add the rest.",
            file=plan.folder,
        )
