"""From a job and its inputs to what the steps are told, with the checks that need no launch."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace

from corpusmill.dataset.dataset import Dataset
from corpusmill.pipelines.job import Job
from corpusmill.pipelines.publish import Heading
from corpusmill.runners.code import code_digest
from corpusmill.schemas.errors import UsageError
from corpusmill.schemas.manifest import Input, Manifest
from corpusmill.transforms.inputs import text_size
from corpusmill.transforms.materials import Materials
from corpusmill.transforms.readers.batch import Reading
from corpusmill.transforms.recipes.recipe import Kit
from corpusmill.transforms.staging.dedup import KEYS, count_buckets
from corpusmill.transforms.staging.parts import PART_SIZE, opened
from corpusmill.transforms.staging.rows import prepare_rows
from corpusmill.transforms.staging.settling import feeds_vocabulary, needs_vocabulary
from corpusmill.transforms.staging.staging import batches, label_of, rejects_of
from corpusmill.transforms.staging.work import Known, Rules, Work, digest

# Past this much input, larger parts keep the plan small.
_HUGE, _HUGE_PART_SIZE = 32 << 30, 32 << 20


@dataclass(frozen=True)
class Setting:
    """All that a build's pipeline is made from."""

    work: Work
    heading: Heading
    shards: dict[str, int]  # how many each split has already
    number: int  # of this build in the dataset
    earlier_keys: tuple[str, ...]
    buckets: int


def rules_of(job: Job, inputs: Sequence[Input], base: Manifest | None = None) -> Rules:
    skip, key = job.on_error == "skip", job.holdout_key
    reading = Reading(job.format, job.encoding, job.document, skip=skip, key=key, sheet=job.sheet)
    legacy = base is not None and base.builds[0].versions is None
    reading = replace(reading, options=job.reader_options, legacy=legacy)
    splits = [*(base.splits if base else ()), *(each.split for each in inputs), *job.holdouts]
    shared = ("holdout_key", "dedup", "shuffle", "seed", "shards", "shard_size", "compression")
    return Rules(
        job.layout,
        job.layout.reading(reading),
        tuple(dict.fromkeys(splits)),
        tuple(job.holdouts.items()),
        **{name: getattr(job, name) for name in (*shared, "max_rejects", "block_size")},
    )


def checked_kit(rules: Rules, materials: Materials, base: Dataset | None = None) -> Kit:
    assets = dict(base.assets) if base else materials.assets
    facts = base.manifest.facts if base else {}
    kit = Kit(materials.spec, assets, facts, rules.splits, rules.reading.document)
    if kit.spec:
        kit.tokenizer.check_encodes()
    rules.recipe.check(kit)
    if needs_vocabulary(kit) and not any(map(feeds_vocabulary, rules.splits)):
        what = f"a vocabulary is built from train, and the splits are {', '.join(rules.splits)}"
        raise UsageError(what, "Give a plain INPUT or a split TASK.train, or else --vocab FILE.")
    return kit


def try_first_rows(inputs: Sequence[Input], rules: Rules, kit: Kit) -> None:
    """A wrong column or format shows in the first batch of a split, with no runner started."""
    for file in {each.split: each for each in reversed(inputs)}.values():
        with opened(file) as source:
            for batch in batches(file, source, rules.reading_with(kit)):
                prepare_rows(batch, file.path, file.split, rules, kit)
                rejects_of(batch, label_of(file, batch), rules.reading.skip)
                break


def stage_setting(
    job: Job,
    folder: str,
    inputs: list[Input],
    rules: Rules,
    materials: Materials,
    kit: Kit,
    previous: Manifest | None,
    lanes: int,
) -> Setting:
    base = None if job.overwrite else previous
    options, size = job.deciding(), text_size(inputs)
    after = previous.builds[-1].id if previous else None
    spec = materials.spec.model_dump() if materials.spec else None
    # The earlier builds settle the vocabulary and the facts with which this one reads.
    key = digest(job.recipe, options, spec, materials.digests, base and after, code_digest())
    key = digest(key, rules.splits)
    work = Work(
        folder,
        rules,
        materials.spec,
        key,
        run=digest(key, [each.model_dump() for each in inputs]),
        launch=uuid.uuid4().hex[:16],
        adding=base is not None,
        size=size,
        part_size=job.part_size or (PART_SIZE if size < _HUGE else _HUGE_PART_SIZE),
        lanes=lanes,
    )
    work.save_inputs(inputs)
    work.save("launch.json", Known(work.stage_assets(kit.assets), dict(kit.facts)))
    work.remember(kit)

    if base and base.job.get("on_error") == "skip":
        options["on_error"] = "skip"
    shards: dict[str, int] = {}
    for shard in base.shards if base else ():
        shards[shard.split] = shards.get(shard.split, 0) + 1
    keys = [file for file in base.files if file.name.startswith(f"{KEYS}/")] if base else []
    return Setting(
        work,
        Heading(job.recipe, options, materials.digests, after),
        shards,
        len(base.builds) if base else 0,
        tuple(f"{folder}/{file.name}" for file in keys),
        count_buckets(size, sum(file.bytes for file in keys)),
    )
