"""From a job and its inputs to its Plan, with the checks that need no launch."""

import uuid
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from corpusmill import storage
from corpusmill.dataset.dataset import Dataset
from corpusmill.dataset.pending import last_build
from corpusmill.pipelines.job.borrowed_vocabulary import check_borrowed_vocabulary
from corpusmill.pipelines.job.like import lender_of
from corpusmill.pipelines.job.options import Job
from corpusmill.pipelines.rules import RULES
from corpusmill.runners.code import code_digest
from corpusmill.runners.launch import Launch
from corpusmill.runners.user_code import package_digest
from corpusmill.schemas.errors import UsageError
from corpusmill.schemas.manifest import KEYS, STATE, Input, Manifest, is_train
from corpusmill.schemas.removals import FOLDER, Removals
from corpusmill.transforms.containers import CONTAINERS
from corpusmill.transforms.engine.facts import needs_vocabulary
from corpusmill.transforms.engine.files import digest
from corpusmill.transforms.engine.materials import Materials, fetch_materials, modules_of
from corpusmill.transforms.engine.mixing.interleaving import check_alike
from corpusmill.transforms.engine.origins import own_columns
from corpusmill.transforms.engine.parts import Part
from corpusmill.transforms.engine.plan import PART_SIZE, Plan
from corpusmill.transforms.engine.rows import prepare_rows
from corpusmill.transforms.engine.step import RowStep
from corpusmill.transforms.inputs import list_inputs, text_size
from corpusmill.transforms.readers.batch import Reading
from corpusmill.transforms.readers.helpers.columns import fold, is_number
from corpusmill.transforms.readers.helpers.partitions import integer_partitions
from corpusmill.transforms.readers.opening import PATH, open_batches
from corpusmill.transforms.readers.reader import READERS
from corpusmill.transforms.recipes.kit import Kit
from corpusmill.transforms.tokenizers import TOKENIZERS

# Past this much input, larger parts keep the plan small.
_HUGE, _HUGE_PART_SIZE = 32 << 30, 32 << 20
_FILE_BYTES = 8 << 10  # opening a file takes about as long as reading so much of it
_MOST_LANES = 4  # each lane reads the whole file, so more gain little


def job_inputs(job: Job, notices: list[str], earlier: Sequence[Input] = ()) -> list[Input]:
    """The files that it reads; in a mixture, source by source. `earlier` are the dataset's."""
    if not job.source:
        named: list[tuple[str | None, str]] = [(None, each) for each in job.input]
        named += job.split_inputs[len(job.input) :]
        # The recipe's own reading says whether a plain file is one document or holds rows.
        reading = job.layout.reading(Reading(job.format, job.encoding, job.document))
        reading = replace(reading, paths=job.takes(PATH, job.steps))
        folder = storage.absolute(job.output)
        return list_inputs(named, folder, notices, job.exclude, reading, earlier)
    return [
        file.model_copy(update={"source": name})
        for name, source in job.source_jobs.items()
        for file in job_inputs(source, notices, _of(name, earlier))
    ]


def plan_rows(
    job: Job, splits: Sequence[str], base: Manifest | None = None, inputs: Sequence[Input] = ()
) -> Plan:
    """What decides the records. `splits` are those of the inputs."""
    if job.source:
        sources = {}
        for name, each in job.source_jobs.items():
            earlier = base and base.model_copy(update={"inputs": _of(name, base.inputs)})
            sources[name] = plan_rows(each, splits, earlier, _of(name, inputs))
        texts = {each.recipe.text_columns() for each in sources.values()}
        if len(texts) > 1 and not job.layout.token_columns():
            what = "the sources have their text in columns of different names, and these are stored"
            raise UsageError(what, 'Give each the same, with a step such as set = "text=content".')
        return replace(
            next(iter(sources.values())),
            splits=tuple(dict.fromkeys(n for each in sources.values() for n in each.splits)),
            holdouts=tuple(job.holdouts.items()),
            sources=sources,
            weights=job.weights,
            epochs=job.epochs,
            tokens=job.tokens,
        )
    integers = integer_partitions([*(base.inputs if base else ()), *inputs])
    shared = ("holdout_key", "shuffle", "seed", "shards", "shard_size", "container", "compression")
    return Plan(
        job.layout,
        replace(_reading(job), integer_partitions=integers),
        tuple(dict.fromkeys([*(base.splits if base else ()), *splits, *job.holdouts])),
        tuple(job.steps),
        holdouts=tuple(job.holdouts.items()),
        id=job.id,
        ledger=not job.no_ledger,
        **{name: getattr(job, name) for name in (*shared, "max_rejects", "block_size")},
    )


def _of(source: str, inputs: Sequence[Input]) -> list[Input]:
    return [file for file in inputs if file.source == source]


def _reading(job: Job) -> Reading:
    """The files must have the columns that no step makes."""
    skip, keys = job.on_error == "skip", tuple(filter(None, (job.holdout_key, job.id)))
    reading = Reading(job.format, job.encoding, job.document, skip=skip, keys=keys, sheet=job.sheet)
    reading = job.layout.reading(replace(reading, options=job.reader_options))
    if job.like and (labels := job.layout.label_columns()):
        needed = tuple(name for name in reading.columns if name not in labels)
        reading = replace(reading, columns=needed, optional=(*reading.optional, *labels))
    for step in reversed(job.steps):
        reads, makes = step.columns(), step.makes() if isinstance(step, RowStep) else ()
        if reads is None or makes is None or not reading.columns:
            # A column's number still says that the files have no header.
            reading = replace(reading, columns=tuple(filter(is_number, reading.columns)))
        else:
            made = set(map(fold, makes))
            kept = [name for name in reading.columns if fold(name.partition(".")[0]) not in made]
            reading = replace(reading, columns=tuple(dict.fromkeys([*kept, *reads])))
    offered = {PATH, *(name for step in job.steps for name in step.asked)} - {*job.layout.columns()}
    return replace(
        reading,
        columns=tuple(name for name in reading.columns if name not in offered),
        optional=(*reading.optional, *sorted(offered.intersection(reading.columns))),
    )


def job_materials(job: Job, base: Dataset | None = None) -> Materials:
    like = lender_of(job.like, job.output)
    return fetch_materials(job.layout, job.encoding, base, job.steps, like)


def checked_kit(plan: Plan, materials: Materials, base: Dataset | None = None) -> Kit:
    assets = dict(base.assets) if base else materials.assets
    facts = base.manifest.facts if base else materials.facts
    kit = Kit(materials.spec, assets, facts, plan.splits, plan.reading.document)
    if kit.spec:
        kit.tokenizer.check_encodes()
    plan.recipe.check(kit)
    if needs_vocabulary(kit) and not any(map(is_train, plan.splits)):
        what = f"a vocabulary is built from train, and the splits are {', '.join(plan.splits)}"
        raise UsageError(what, "Give a plain INPUT or a split TASK.train, or else --vocab FILE.")
    return kit


def try_first_rows(inputs: Sequence[Input], plan: Plan, kit: Kit) -> None:
    """A wrong column, format or step shows in the first batch of a split, before any launch."""
    staged = {}
    for file in {(each.source, each.split): each for each in reversed(inputs)}.values():
        with open_batches(file, plan.of(file.source).reading_with(kit)) as (_, batches):
            for batch in batches:
                own = plan.of(file.source)
                prepared = prepare_rows(own.sampled(batch), file.path, own, kit, checking=True)
                for table in prepared.tables.values():
                    staged[file.source or ""] = own_columns(table).schema
                break
    check_alike({name: staged[name] for name in plan.sources if name in staged})


def plan_launch(
    job: Job,
    plan: Plan,
    inputs: list[Input],
    materials: Materials,
    kit: Kit,
    previous: Manifest | None,
    launch: Launch,
    removals: Removals,
) -> Plan:
    """The whole plan, with its files in the work folder."""
    after = last_build(previous)
    base = None if job.overwrite else previous
    options, size = job.deciding(), text_size(inputs)
    spec = materials.spec.model_dump() if materials.spec else None
    code = [code_digest(), materials.code, list(map(package_digest, outside_modules(job)))]
    # The earlier builds settle the vocabulary and the facts with which this one reads.
    key = digest(job.recipe, options, spec, materials.digests, base and after, code, plan.splits)
    key = digest(
        key, materials.facts, plan.reading.integer_partitions, removals.as_file()[0].sha256
    )
    if base and base.job.get("on_error") == "skip":
        options["on_error"] = "skip"
    replaced = previous and (previous.replaced_builds or 0) + len(previous.builds) * job.overwrite
    heading = {"rules": RULES, "recipe": job.recipe, "job": options, "sources": materials.digests}
    launched = uuid.uuid4().hex[:16]
    plan = replace(
        plan,
        tokenizer=materials.spec,
        borrowed_labels={}
        if base or job.like
        else check_borrowed_vocabulary(job.layout, materials),
        heading=heading | {"code": materials.code or None, "replaced_builds": replaced or None},
        folder=storage.absolute(job.output),
        after=after,
        key=key,
        run=Part(0, tuple(inputs)).name(key) if inputs else digest(launched),
        launch=launched,
        size=size,
        part_size=job.part_size or (PART_SIZE if size < _HUGE else _HUGE_PART_SIZE),
        lanes=min(launch.most_workers or _MOST_LANES, _MOST_LANES),
        local=launch.local,
    )
    for step in () if launch.local else job.steps:
        step.send(storage.join(plan.work, plan.run, "sent"))
    if base:
        state = (x for x in base.files if x.name.startswith((f"{KEYS}/", f"{STATE}/")))
        plan = replace(
            plan,
            build=len(base.builds),
            first_row=sum(build.counts.rows_read for build in base.builds),
            earlier_shards=Counter(shard.split for shard in base.shards),
            earlier_records=base.splits,
            replaced=tuple(r for b in base.builds if b.removal for r in b.removal.ranges or ()),
            earlier_state=tuple(file for file in state if not file.name.startswith(FOLDER)),
        )
    return plan.staged(inputs, kit).keeping_out(removals)


def work_size(job: Job, plan: Plan, inputs: Sequence[Input]) -> int:
    """The job's work, as the bytes that plain `lm` reads in that time. It decides on workers."""
    effort = plan.recipe.effort + sum(step.effort for step in job.steps)
    return plan.size * effort + _FILE_BYTES * len(inputs)


def outside_modules(job: Job) -> list[str]:
    """Those that workers may import. Any installed reader may be the one to recognise a file."""
    slots = READERS, TOKENIZERS, CONTAINERS
    installed = [point.module for slot in slots for point in slot.plugins.values()]
    return sorted({*modules_of(job.layout, job.steps), *installed})
