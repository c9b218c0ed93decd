"""The last step: staged files become the dataset."""

import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from corpusmill import storage
from corpusmill.dataset.commit import commit
from corpusmill.pipelines.versions import versions
from corpusmill.schemas.counts import Counts
from corpusmill.schemas.errors import CorpusmillError
from corpusmill.schemas.manifest import (
    REJECTS,
    Build,
    Input,
    Manifest,
    Shard,
    StoredFile,
)
from corpusmill.schemas.schema import Schema
from corpusmill.schemas.tfrecord.tfds import tfds_files
from corpusmill.transforms.input_digests import PartialDigest, with_digests
from corpusmill.transforms.staging.dedup import KEYS
from corpusmill.transforms.staging.parts import check_unchanged
from corpusmill.transforms.staging.shards import staged_file
from corpusmill.transforms.staging.tally import Tally
from corpusmill.transforms.staging.work import Known, Work


@dataclass(frozen=True)
class Heading:
    """What the manifest says of the job itself."""

    recipe: str
    job: dict[str, Any]
    sources: dict[str, str]
    after: str | None  # the last build of the dataset that stood there at launch


def publish(made: Iterable[Shard | PartialDigest], work: Work, heading: Heading) -> Iterator[str]:
    def make(current: Manifest | None) -> Manifest:
        both = list(made)
        shards = [each for each in both if isinstance(each, Shard)]
        inputs = with_digests(work.inputs(), (each for each in both if not isinstance(each, Shard)))
        manifest = _manifest(shards, inputs, work, heading, current if work.adding else None)
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(check_unchanged, work.inputs()))
        return manifest

    commit(work.folder, work.run, work.launch, heading.after, make, adding=work.adding)
    yield work.launch


def _manifest(
    new: list[Shard], inputs: list[Input], work: Work, heading: Heading, base: Manifest | None
) -> Manifest:
    rules, kit = work.rules, work.kit("settled")
    tally = work.load("records.json", Tally)
    shards = [*(base.shards if base else ()), *new]
    shards.sort(key=lambda each: (rules.splits.index(each.split), len(each.name), each.name))
    schema = _with_longest(rules.recipe.record_schema(kit), tally.longest, base)
    if (written := sum(shard.records for shard in new)) != tally.counts.records:
        what = f"the shards hold {written} records, and {tally.counts.records} were made"
        raise CorpusmillError(what, "Nothing was published. Run the build again.")

    metadata = tfds_files(schema, shards, rules.compression)
    staged = Known([work.stage_file(name, data) for name, data in metadata.items()], {}).files()
    earlier = base.files if base else []
    files = [
        *work.load("settled.json", Known).files(),
        *(file for file in earlier if file.name.startswith(f"{KEYS}/")),
        *_keys(work),
        *_rejects(tally, work, next((file for file in earlier if file.name == REJECTS), None)),
        *staged,
    ]
    notices = rules.recipe.notices(tally.counts, kit)
    notices = [each for each in notices if not (rules.shuffle and "--shuffle" in each)]
    filled = {shard.split for shard in shards}
    notices += [f"The split {name} is empty." for name in rules.splits if name not in filled]
    build = Build(
        id=work.launch,
        time=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        inputs=len(inputs),
        versions=versions(work.spec),
        counts=tally.counts,
        notices=notices,
        starts=tally.starts,
    )
    counts = Counts()
    for each in (base.counts, tally.counts) if base else (tally.counts,):
        counts += each
    return Manifest(
        recipe=heading.recipe,
        job=heading.job,
        sources=heading.sources,
        tokenizer=work.spec,
        facts=dict(kit.facts),
        record_schema=schema,
        compression=rules.compression,
        counts=counts,
        builds=[*(base.builds if base else ()), build],
        shards=shards,
        files=files,
        inputs=[*(base.inputs if base else ()), *inputs],
    )


def _with_longest(schema: Schema, found: dict[str, int], base: Manifest | None) -> Schema:
    before = {each.key: each.longest or 0 for each in base.record_schema.features} if base else {}
    longest = {f.key: max(found.get(f.key, 0), before.get(f.key, 0)) for f in schema.features}
    return replace(
        schema, features=tuple(replace(f, longest=longest[f.key]) for f in schema.features)
    )


def _keys(work: Work) -> Iterator[StoredFile]:
    for info in storage.list_files(work.path(KEYS)):
        name = info.path.rpartition("/")[2]
        if not name.startswith("."):
            yield StoredFile(name=f"{KEYS}/{name}", bytes=info.size, sha256=name.partition(".")[0])


def _rejects(tally: Tally, work: Work, earlier: StoredFile | None) -> Iterator[StoredFile]:
    if not (tally.rows.rejecting or tally.rejecting):
        yield from [earlier] if earlier else []
        return
    with staged_file(REJECTS, work) as file:
        if earlier:
            with storage.open_read(storage.join(work.folder, REJECTS)) as stream:
                while chunk := stream.read(1 << 20):
                    file.write(chunk)
        for reject in tally.rejects():
            file.write(msgspec.json.encode(reject) + b"\n")
    yield file.stored()
