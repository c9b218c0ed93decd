"""The rules by which rows become records, and which datasets a change in them closes to additions.

A manifest's `rules` says which made it. An addition goes on only where today's rules mean the same
for that dataset, since no old rule is kept and no dataset may mix two. When a default changes the
records, raise RULES, add a Change with the new number, and give its step in CHANGELOG.md.
"""

from collections.abc import Callable
from typing import NamedTuple

from corpusmill.dataset.dataset import Dataset
from corpusmill.schemas.errors import CorpusmillError
from corpusmill.schemas.manifest import is_train

RULES = 2


class Change(NamedTuple):
    rules: int  # the first that have it
    what: str
    affects: Callable[[Dataset], object]


def _has_step(dataset: Dataset, *names: str) -> bool:
    return any(step.partition("=")[0] in names for step in dataset.manifest.steps)


def _holds_out_by_content(dataset: Dataset) -> bool:
    job = dataset.manifest.job
    keys = [source.get("holdout_key", job.get("holdout_key")) for source in job.get("source", ())]
    return bool(job.get("holdout")) and not all(keys or [job.get("holdout_key")])


def _dedups_across_splits(dataset: Dataset) -> bool:
    job, inputs = dataset.manifest.job, dataset.manifest.inputs
    return job.get("dedup", False) and (
        job.get("holdout") or not all(is_train(x.split) for x in inputs)
    )


CHANGES = (
    Change(2, "inputs are known by their content", lambda d: not d.manifest.builds[0].versions),
    Change(2, "--holdout hashes a row's prompt", _holds_out_by_content),
    Change(2, "--dedup keeps the held-out copy of a row", _dedups_across_splits),
    Change(2, "--near-dedup compares rows differently", lambda d: _has_step(d, "near_dedup")),
    Change(2, "--decontaminate finds other overlaps", lambda d: _has_step(d, "decontaminate")),
)


def check_rules(dataset: Dataset) -> None:
    """Refuses an addition that would mix two rules in the dataset."""
    rules = dataset.manifest.rules
    if rules > RULES:
        what = "the dataset there was made by a later corpusmill"
        raise CorpusmillError(what, "Upgrade corpusmill.", file=dataset.folder)
    if changes := [each for each in CHANGES if each.rules > rules and each.affects(dataset)]:
        raise CorpusmillError(
            "the dataset there was made by earlier rules, and takes no addition: now "
            + "; ".join(each.what for each in changes),
            "It still opens. Add --overwrite to build it afresh, which keeps its removals, or give "
            "-o another folder. CHANGELOG.md says what has changed.",
            file=dataset.folder,
        )
