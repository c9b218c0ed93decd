"""The last stage: the staged files and their manifest become the dataset."""

import contextlib
import shutil
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import apache_beam as beam
import msgspec

from corpusmill import storage
from corpusmill.dataset.commit import conclude, decide, move_in
from corpusmill.dataset.pending import Move, Pending, last_build
from corpusmill.schemas.addresses import redacted
from corpusmill.schemas.counts import Counts
from corpusmill.schemas.errors import CorpusmillError
from corpusmill.schemas.manifest import (
    KEYS,
    REJECTS,
    STATE,
    Build,
    Input,
    LedgerFile,
    Manifest,
    Shard,
    StoredFile,
)
from corpusmill.schemas.schema import Schema
from corpusmill.transforms.containers import TFRECORD
from corpusmill.transforms.engine.checkpoint import supersede
from corpusmill.transforms.engine.checkpoint_file import FOLDER, save_last
from corpusmill.transforms.engine.chunks import Chunk
from corpusmill.transforms.engine.mixing.source_counts import add_sources, source_notices
from corpusmill.transforms.engine.plan import Plan
from corpusmill.transforms.engine.removing.rewriting import Rewritten, revised
from corpusmill.transforms.engine.sharing import Share
from corpusmill.transforms.engine.stage import Apply, Gather, batches
from corpusmill.transforms.engine.summaries import with_summaries
from corpusmill.transforms.engine.tally import BlockSummary, Facts, Tally
from corpusmill.transforms.engine.versions import versions
from corpusmill.transforms.inputs.digests import unpacked, with_digests
from corpusmill.transforms.read import list_inputs
from corpusmill.transforms.readers.opening import check_unchanged

Summary = Chunk | BlockSummary | Shard | LedgerFile | Rewritten
Chore = tuple[list[Move], list[str]]  # files to move in, and files to delete
_MOVES = 32


class Publish(beam.PTransform):
    """Chunks, blocks, their summaries, shards and ledger files in; the id of the build out.

    The counts must balance, and no other build may have published since launch.
    """

    def __init__(self, plan: Plan, facts: beam.PCollection[Facts]) -> None:
        super().__init__()
        self._plan, self._facts = plan, facts

    def expand(self, summaries: Any) -> beam.PCollection[str]:
        plan, facts = self._plan, beam.pvalue.AsSingleton(self._facts)
        checked = self._facts | Share(plan, list_inputs, check_inputs)  # all have been read by then
        path = plan.path(FOLDER, f"decided-{plan.launch}.json")
        supersede([*summaries, checked], path)
        return (
            (*summaries, checked, checked.pipeline | beam.Impulse())
            | Gather()
            | Share(plan, decide_publish, move_or_free, facts, path)
            | Apply(plan.work, conclude_publish, plan)
        )


def check_inputs(inputs: list[Input], _: Plan) -> None:
    storage.each(check_unchanged, inputs, *(each.path for each in inputs))


def decide_publish(gathered: list[Any], facts: Facts, path: str, plan: Plan) -> Iterator[Chore]:
    """`path` is the last checkpoint, which keeps nothing: the pending manifest has it all."""
    if not storage.stat(path):
        make = partial(_manifest_after, gathered, plan, facts)
        decide(plan.folder, plan.run, plan.after, make, adding=plan.build > 0)
    pending = Pending.read(plan.folder)[0]
    if not pending or last_build(pending.manifest) != plan.launch:
        yield [], []  # a rival's stands, or another process has finished ours
        return
    spent = []
    # The publish is decided, so another process may finish it and clear this folder at any time.
    with contextlib.suppress(OSError):
        spent = save_last(path, gathered, plan)
    yield from ((some, []) for some in batches(pending.to_move(), _MOVES))
    yield from (([], some) for some in batches(spent))


def move_or_free(chore: Chore, plan: Plan) -> None:
    move_in(plan.folder, plan.path(), chore[0], plan.after)
    with contextlib.suppress(OSError):  # the submitter tries again, and tells the user
        storage.delete(chore[1])


def conclude_publish(_: object, plan: Plan) -> Iterator[str]:
    conclude(plan.folder, plan.launch, moved=True)
    yield plan.launch


def _manifest_after(
    summaries: list[Summary], plan: Plan, facts: Facts, current: Manifest | None
) -> Manifest:
    manifest = _manifest(summaries, plan, facts, current if plan.build else None)
    return with_summaries(manifest, current, plan)


def _manifest(
    summaries: list[Summary], plan: Plan, facts: Facts, base: Manifest | None
) -> Manifest:
    published = base.files if base else []
    if base and plan.removing:
        base = revised(base, summaries, plan)
    kit, tally = facts.kit(plan), Tally()
    tally.add_chunks(chunks := [each for each in summaries if isinstance(each, Chunk)], plan)
    tally.add_blocks(blocks := [x for x in summaries if isinstance(x, BlockSummary)], plan)
    if plan.sources:
        add_sources(tally.counts, chunks, ((each.split, each.sources) for each in blocks), plan)
    new = [each for each in summaries if isinstance(each, Shard)]
    if (written := sum(shard.records for shard in new)) != tally.counts.records:
        what = f"the shards hold {written} records, and {tally.counts.records} were made"
        raise CorpusmillError(what, "Nothing was published. Run the build again.")
    inputs = with_digests(plan.each_input(), chain.from_iterable(map(unpacked, tally.digests)))

    shards = [*(base.shards if base else ()), *new]
    shards.sort(key=lambda each: (plan.splits.index(each.split), len(each.name), each.name))
    schema = _with_longest(plan.recipe.record_schema(kit), tally.longest, base)
    schema = schema.padded_with(kit.tokenizer.padding) if kit.spec else schema
    files = [
        *facts.assets,
        *plan.earlier_state,
        *filter(None, [plan.kept_out]),
        *_new_state(plan),
        *_rejects(
            tally, plan, [f for f in (base.files if base else ()) if f.name == REJECTS], published
        ),
    ]
    notices = plan.recipe.notices(tally.counts, kit) + (kit.tokenizer.notices() if kit.spec else [])
    notices = [each for each in notices if not (plan.shuffle and "--shuffle" in each)]
    for step in plan.steps:
        notices += step.notices(tally.counts)
    notices = list(dict.fromkeys([*notices, *source_notices(tally.counts, plan)]))
    filled = {shard.split for shard in shards}
    notices += [f"The split {name} is empty." for name in plan.splits if name not in filled]
    ledger = sorted((x for x in summaries if isinstance(x, LedgerFile)), key=lambda x: x.first_row)
    build = Build.now(
        id=plan.launch,
        inputs=len(inputs),
        versions=versions(plan.tokenizer, _libraries(plan, tally)),
        counts=tally.counts,
        notices=list(map(redacted, notices)),
        starts=tally.starts,
        ledger=ledger if plan.ledger else None,
        removal=plan.removing.removal if plan.removing else None,
    )
    counts = Counts()
    for each in (base.counts, tally.counts) if base else (tally.counts,):
        counts += each
    return Manifest(
        **plan.heading,
        tokenizer=plan.tokenizer,
        facts=dict(kit.facts),
        record_schema=schema,
        container=None if plan.container == TFRECORD else plan.container,
        compression=plan.compression,
        counts=counts,
        builds=[*(base.builds if base else ()), build],
        shards=shards,
        files=list(dict.fromkeys(files)),
        inputs=[*(base.inputs if base else ()), *inputs],
    )


def _libraries(plan: Plan, tally: Tally) -> set[str]:
    plans = [plan, *plan.sources.values()]
    steps = (step for each in plans for step in each.steps)
    return tally.libraries.union(*(step.libraries for step in steps))


def _with_longest(schema: Schema, found: dict[str, int], base: Manifest | None) -> Schema:
    before = {each.key: each.longest or 0 for each in base.record_schema.features} if base else {}
    longest = {f.key: max(found.get(f.key, 0), before.get(f.key, 0)) for f in schema.features}
    return replace(
        schema, features=tuple(replace(f, longest=longest[f.key]) for f in schema.features)
    )


def _new_state(plan: Plan) -> Iterator[StoredFile]:
    """The files of `Plan.keep_state`, whose names hold their digests."""
    for folder in (KEYS, STATE) if plan.corpus_steps else ():
        for info in storage.list_files(plan.path(folder)):
            if "/." not in (name := info.path.removeprefix(plan.path(""))):
                sha256 = name.rpartition("/")[2].split(".")[-2]
                yield StoredFile(name=name, bytes=info.size, sha256=sha256)


def _rejects(
    tally: Tally, plan: Plan, earlier: list[StoredFile], published: list[StoredFile]
) -> list[StoredFile]:
    if not (tally.bad_chunks or tally.bad_blocks):
        return earlier
    with plan.create(REJECTS) as file:
        if earlier:
            folder = plan.folder if earlier[0] in published else plan.path()  # as --refresh left it
            with storage.open_read(storage.join(folder, REJECTS)) as stream:
                shutil.copyfileobj(stream, file)
        steps = [step for each in plan.sources.values() or [plan] for step in each.steps]
        for reject in tally.rejects():
            for step in steps:
                reject.reason = step.conceal(reject.reason)
                reject.row = reject.row and step.conceal(reject.row)
            file.write(msgspec.json.encode(reject) + b"\n")
    return [file.stored()]
