"""The rules by which rows become records, and which datasets a change in them closes to additions.

A manifest's `rules` says which made it. An addition goes on only where today's rules mean the same
for that dataset, since no old rule is kept and no dataset may mix two. When a default changes the
records, raise RULES, add a Change with the new number, and give its step in CHANGELOG.md.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

import orjson

from corpusmill.dataset.dataset import Dataset
from corpusmill.pipelines.job.options import Job
from corpusmill.schemas.errors import CorpusmillError
from corpusmill.schemas.manifest import is_train
from corpusmill.transforms.engine.materials import Materials
from corpusmill.transforms.recipes.labels.numbering import canonical
from corpusmill.transforms.tokenizers.helpers.special import SIDES, around_text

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


def _cuts_trained_text(dataset: Dataset) -> bool:
    job = dataset.manifest.job
    if dataset.manifest.recipe == "seq2seq":
        return job["packing"] != "none" or bool(job["length"] and job["too_long"] == "truncate")
    unpacked = job.get("packing") == "none" and job.get("length") and not job.get("too_long")
    return dataset.manifest.recipe == "lm" and bool(unpacked or job.get("too_long") == "truncate")


def _recuts_pairs(dataset: Dataset) -> bool:
    manifest = dataset.manifest
    return manifest.recipe == "lm" and bool(manifest.job.get("inputs"))


def _spells_labels_twice(dataset: Dataset) -> bool:
    facts = dataset.manifest.facts
    found = [*facts.get("labels", {}).values(), *facts.get("tasks", {}).values()]
    names = (name for each in found if not each.get("given") for name in each.get("names", ()))
    return any(canonical(name) != name for name in names)


def _calls_hash(dataset: Dataset) -> bool:
    return any(re.search(r"(?is)^(where|set)=.*\bhash\s*\(", x) for x in dataset.manifest.steps)


def _has_other_columns(dataset: Dataset) -> bool:
    renamed = "classify", "tag", "seq2seq", "preference", "table"
    return dataset.container == "parquet" and dataset.manifest.recipe in renamed


CHANGES = (
    Change(2, "Parquet has the names and types that trainers take", _has_other_columns),
    Change(2, "inputs are known by their content", lambda d: not d.manifest.builds[0].versions),
    Change(2, "--holdout hashes a row's prompt", _holds_out_by_content),
    Change(2, "--dedup keeps the held-out copy of a row", _dedups_across_splits),
    Change(2, "--near-dedup compares rows differently", lambda d: _has_step(d, "near_dedup")),
    Change(2, "--decontaminate finds other overlaps", lambda d: _has_step(d, "decontaminate")),
    Change(2, "--filter judges each language by its own rules", lambda d: _has_step(d, "filter")),
    Change(2, "hash() is another function", _calls_hash),
    Change(2, "a trained text that is cut gets no end token", _cuts_trained_text),
    Change(2, "a prompt and its answer are tokenized as one text", _recuts_pairs),
    Change(2, "1 and 1.0 are one label, whatever spaces stand by them", _spells_labels_twice),
    Change(
        2,
        "special tokens that a text spells are not added again",
        lambda d: d.manifest.job.get("parse_special_tokens"),
    ),
    Change(
        2,
        "conversations are read as transformers and TRL read them",
        lambda d: d.manifest.recipe in ("chat", "preference"),
    ),
)


def _lacks_special_tokens(dataset: Dataset, job: Job, materials: Materials) -> bool:
    """Whether a new build would put ids around a text that the dataset's texts do not have."""
    spec, options, manifest = materials.spec, job.layout.tokenizer_options(), dataset.manifest
    if not (spec and options):
        return False
    # A tokenizer from the hub is the stored one, which does not have these settings.
    file = orjson.loads(materials.assets.get("tokenizer.json", b"{}"))
    stored = around_text(file.get("post_processor")) or {}
    around = {} if options.no_special_tokens else stored | spec.settings
    opening, closing = (around.get(side, []) for side in SIDES)
    changed = {
        "lm": opening and not (manifest.job.get("bos_token") or manifest.job.get("ids")),
        "seq2seq": opening or len(closing) > 1,
        "classify": opening or closing,
        "table": opening or closing,
        "tag": [opening, closing] != manifest.facts.get("special_ids"),
    }
    return bool(changed.get(manifest.recipe))


def check_rules(dataset: Dataset, job: Job, materials: Materials) -> None:
    """Refuses an addition that would mix two rules in the dataset."""
    rules = dataset.manifest.rules
    if rules > RULES:
        what = "the dataset there was made by a later corpusmill"
        raise CorpusmillError(what, "Upgrade corpusmill.", file=dataset.folder)
    changes = [each.what for each in CHANGES if each.rules > rules and each.affects(dataset)]
    way_on = ""
    if rules < 2 and _lacks_special_tokens(dataset, job, materials):
        if not changes and dataset.manifest.recipe != "tag":
            way_on = " --no-special-tokens adds to it with the ids as they were."
        changes.append("a text gets the tokenizer's own special tokens")
    if changes:
        raise CorpusmillError(
            "the dataset there was made by earlier rules, and takes no addition: now "
            + "; ".join(changes),
            "It still opens. Add --overwrite to build it afresh, which keeps its removals, or give "
            f"-o another folder.{way_on} CHANGELOG.md says what has changed.",
            file=dataset.folder,
        )
