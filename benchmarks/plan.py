"""The steps that one worker runs alone: on 200,000 real files, and in a simulated job of 10 TB.

python -m benchmarks.plan [SHARE]     # a SHARE of 20 runs a twentieth of the job

The job is `lm --dedup --near-dedup --shuffle`, with the ledger. Its serial steps are the real ones.
What its parallel stages would give them is made up, and the store is one in memory that waits.
"""

import contextlib
import io
import resource
import sys
import tempfile
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import msgspec
import numpy as np

from corpusmill import storage
from corpusmill.dataset.dataset import Dataset, read_manifest
from corpusmill.pipelines.addition import plan_addition
from corpusmill.pipelines.job.options import Job
from corpusmill.pipelines.job.planning import checked_kit, plan_launch, plan_rows
from corpusmill.runners.launch import Launch
from corpusmill.schemas.counts import Counts
from corpusmill.schemas.manifest import (
    MANIFEST,
    Build,
    Input,
    LedgerFile,
    Manifest,
    Shard,
    StoredFile,
)
from corpusmill.schemas.removals import Removals
from corpusmill.schemas.schema import Schema
from corpusmill.storage.store import FileInfo
from corpusmill.transforms import analyze, ledger, publish, read, serialize, shuffle, write
from corpusmill.transforms.engine import checkpoint, parts
from corpusmill.transforms.engine.chunks import Chunk, Extent, number_chunks
from corpusmill.transforms.engine.materials import fetch_materials
from corpusmill.transforms.engine.payloads import StagedBlock
from corpusmill.transforms.engine.plan import PART_SIZE, Plan
from corpusmill.transforms.engine.tally import BlockSummary
from corpusmill.transforms.inputs import list_inputs
from corpusmill.transforms.inputs.digests import RANGE_BYTES, PartialDigest, packed
from corpusmill.transforms.steps import near_dedup

FILES = 200_000
# As measured on the benchmarks' English with GPT-2.
BYTES_A_TOKEN, BYTES_A_RECORD = 2.58, 1980
BYTES_A_ROW, NEAR_COPIES = 5000, 0.05  # assumed; the share of rows
LATENCY, BYTES_A_SECOND, PAGE = 0.05, 100e6, 1000
_DIGEST = "0" * 64
Steps = Iterator[tuple[str, int]]


class SlowStore:
    """Stands in for `storage.object_store`."""

    def __init__(self, latency: float) -> None:
        self.files: dict[str, bytes] = {}
        self._latency = latency

    def _wait(self, requests: int = 1, size: int = 0) -> None:
        time.sleep(self._latency * (requests + size / BYTES_A_SECOND / LATENCY))

    def _info(self, path: str) -> FileInfo:
        return FileInfo(path, len(self.files[path]), 0, str(id(self.files[path])))

    def stat(self, path: str) -> FileInfo | None:
        self._wait()
        return self._info(path) if path in self.files else None

    def list_files(self, folder: str) -> list[FileInfo]:
        prefix = storage.join(folder, "")
        found = [self._info(path) for path in list(self.files) if path.startswith(prefix)]
        self._wait(1 + len(found) // PAGE)
        return found

    def read_bytes(self, path: str, *_: int) -> bytes:
        self._wait(size=len(self.files[path]))
        return self.files[path]

    @contextlib.contextmanager
    def create(self, path: str) -> Iterator[io.BytesIO]:
        yield (stream := io.BytesIO())
        self.write_if(path, stream.getvalue())

    def write_if(self, path: str, data: bytes, _: str = "") -> bool:
        self._wait(size=len(data))
        self.files[path] = data
        return True

    def delete(self, paths: list[str]) -> None:
        self._wait(1 + len(paths) // 8)  # one at a time in 8 threads, as on Cloud Storage
        self.drop(paths)

    def delete_if(self, path: str, _: str) -> None:
        self.delete([path])

    def heeds_conditions(self, _: str) -> bool:
        self._wait(2)
        return True

    def put(self, paths: Any) -> None:
        """This and `drop` stand for the work of many workers, and take no time."""
        self.files.update(dict.fromkeys(paths, b""))

    def drop(self, paths: Any) -> None:
        for path in paths:
            self.files.pop(path, None)


def manifest_of(job: Job, inputs: list[Input], written: list[Shard]) -> Manifest:
    build = Build(id="0", time="", inputs=len(inputs), counts=Counts())
    fields = {"schema": Schema(()), "counts": Counts(), "builds": [build], "shards": written}
    return Manifest(recipe="lm", job=job.deciding(), inputs=inputs, **fields)


def real_files(folder: Path, count: int) -> Iterator[tuple[str, int]]:
    for n in range(count):
        path = folder / "in" / f"{n // 1000:03}" / f"{n}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("a few words")
    yield "files written", count
    job = Job(recipe="lm", input=folder / "in", output=folder / "out", tokenizer="bytes")
    inputs = list_inputs(job.split_inputs, job.output, [])
    yield "files listed", len(inputs)
    yield "parts", len(list(parts.divide(inputs, set(), PART_SIZE, 1)))
    dataset = Dataset(job.output, manifest_of(job, inputs[:-1], []))
    storage.write_bytes(storage.join(job.output, MANIFEST), dataset.manifest.to_bytes())
    yield "new files", len(plan_addition(job, inputs, dataset, Removals(), []).inputs)


def simulated(size: int, count: int, latency: float = LATENCY) -> Steps:
    """A name that begins with "(" is of work that the workers share."""
    store = SlowStore(latency)
    with mock.patch.object(storage, "object_store", store):
        yield from _job(store, size, count)


def _job(store: SlowStore, size: int, count: int) -> Steps:
    options = {"tokenizer": "bytes", "length": 1024, "part_size": 32 << 20}
    options |= {"dedup": True, "near_dedup": True, "shuffle": True}
    job = Job.checked({"recipe": "lm", "input": "gs://b/raw", "output": "gs://b/lm", **options})
    paths = [f"gs://b/raw/2026-01-01/crawl-{n:06}.jsonl" for n in range(count)]
    store.put(paths)
    yield "(inputs)", count
    listed = storage.list_files("gs://b/raw")
    inputs = [Input(path=x.path, split="train", bytes=size // count, modified=1e9) for x in listed]
    materials, plan = fetch_materials(job.layout, None), plan_rows(job, ["train"], inputs=inputs)
    kit = checked_kit(plan, materials)
    with mock.patch("corpusmill.pipelines.job.planning.text_size", lambda _: size):
        plan = plan_launch(job, plan, inputs, materials, kit, None, Launch(()), Removals())
    store.drop(paths)
    yield "launch: files", len(inputs)
    planned = list(read.plan_parts([(None, path) for path in paths], plan))
    yield "parts", len(planned)

    chunks = [_chunk(part, plan) for part in planned]
    del planned, inputs, listed
    yield "(tokenize)", len(chunks)
    chunks = number_chunks(chunks)
    yield "number: chunks", len(chunks)
    yield from _cluster(chunks[0].job_rows, store, plan)
    yield from _checkpoint(1, store, plan, chunks, chunks=chunks)

    survey = zlib.compress(b'[["train",[1,true]]]')
    surveyed = [analyze.Surveyed(chunk, survey) for chunk in chunks]
    [facts] = analyze.settle_facts(surveyed, [], plan)
    yield "analyze: surveys", len(surveyed)
    spans = [(x.number, x.stop - x.start) for x in serialize.plan_blocks(chunks, plan, facts)]
    yield "blocks", len(spans)
    yield "(tokens left out)", sum(x.counts.tokens_read for x in chunks) - sum(n for _, n in spans)

    blocks, summaries = [], []
    for number, tokens in spans:
        records, path = -(-tokens // 1024), plan.path("blocks", f"{number:024}.records")
        blocks.append(StagedBlock("train", number, path, records, records * (BYTES_A_RECORD - 16)))
        counts = Counts(tokens_written=tokens, records=records)
        summaries.append(BlockSummary("train", number, counts, {"text": 1024}))
    summaries[0].counts.rows_written = chunks[0].job_rows
    yield "(serialize)", len(blocks)
    kept = {"chunks": chunks, "facts": [facts], "summaries": summaries}
    yield from _checkpoint(2, store, plan, chunks, blocks=blocks, **kept)
    yield "shuffle: blocks", len(shuffle.count_buckets(blocks, plan))
    yield from _checkpoint(3, store, plan, blocks, blocks=blocks, **kept)

    shards = [_shard(each) for each in write.plan_shards(blocks, plan)]
    yield "shards", len(shards)
    yield "(records left out)", sum(x.records for x in blocks) - sum(x.records for x in shards)
    senders = list(ledger.plan_ledger([*chunks, *blocks, *summaries], plan))
    yield "ledger: files", len(firsts := senders[0].firsts)
    stored = {"bytes": 1, "sha256": _DIGEST, "rows": firsts.step, "records": {"train": (0, 1)}}
    book = [LedgerFile(name=f"ledger/{n:012}.parquet", first_row=n, **stored) for n in firsts]
    store.put(staged := [plan.path(x.name) for x in (*shards, *book)])
    store.put(_exchanged(len(blocks), plan))
    del senders
    yield "(write)", len(staged)

    known = [*chunks, *summaries, *shards, *blocks, *book]
    chores = list(publish.decide_publish(known, facts, plan.path("decided"), plan))
    yield "decide: files to move", sum(len(moves) for moves, _ in chores)
    for moves, spent in chores:
        store.drop([*(plan.path(name) for name, _ in moves), *spent])
    yield "(move and free)", len(chores)
    list(publish.conclude_publish(None, plan))
    yield "conclude: files left", sum(path.startswith(plan.work) for path in store.files)
    assert read_manifest(plan.folder)
    yield "(bytes of manifest)", len(store.files[storage.join(plan.folder, MANIFEST)])


def _chunk(part: parts.Part, plan: Plan) -> Chunk:
    tokens, file = int(part.size / BYTES_A_TOKEN), part.inputs[0]
    counts = Counts(part.size // BYTES_A_ROW, tokens_read=tokens)
    path = storage.join(plan.work, "parts", f"{part.number:024}-0.rows")
    chunk = Chunk(path, {"train": Extent(tokens, file.path, file.path, tokens)}, counts)
    ranges = 0 if part.start else -(-file.bytes // RANGE_BYTES)
    chunk.part = part.number
    chunk.digests = packed([PartialDigest((*file.identity, file.path), ranges, "0")])
    return chunk


def _cluster(rows: int, store: SlowStore, plan: Plan) -> Steps:
    """The pairs come as `thin_pairs` leaves them: a parcel in the store for each range of rows."""
    random, size = np.random.default_rng(0), near_dedup._RANGE

    def parcel(start: int) -> bytes:
        stop = min(start + size, rows)
        copies = random.integers(start + 1, stop, size=int((stop - start) * NEAR_COPIES))
        pairs = np.stack([copies, random.integers(copies)], axis=1)
        store.files["pairs"] = (pairs | near_dedup.NEW | near_dedup.TRAINED).tobytes()
        return store.read_bytes("pairs")

    parcels, count = map(parcel, range(0, rows - 1, size)), int(rows * NEAR_COPIES)
    step = next(each for each in plan.corpus_steps if isinstance(each, near_dedup.NearDedup))
    for _ in near_dedup.cluster_pairs(("0", parcels), step, plan):
        store.drop([path for path in store.files if "/twins/" in path])
    yield "near-dedup: pairs", count


def _exchanged(senders: int, plan: Plan) -> Iterator[str]:
    return (plan.path("exchange", f"{n % 16:x}", f"{n:031x}") for n in range(senders))


def _checkpoint(number: int, store: SlowStore, plan: Plan, spent: list[Any], **kept: Any) -> Steps:
    gone = [msgspec.structs.replace(each, path=f"{each.path}.old") for each in spent]
    named = [
        (name, x) for name, some in {**kept, "spent": gone, "start": [0]}.items() for x in some
    ]
    store.put(_exchanged(len(spent), plan))
    yield "(exchange)", len(spent)
    path = plan.path("checkpoints", f"{number}.json")
    freed = [each for batch in checkpoint.save_checkpoint(named, path, plan) for each in batch]
    yield f"checkpoint {number}: files to free", len(freed)
    yield f"checkpoint {number}: restored", sum(1 for _ in checkpoint.restore(None, path))
    store.drop([*freed, path])


def _shard(planned: Any) -> Shard:
    held = sum(stop - start for _, start, stop in planned.slices)
    index = StoredFile(name=f"{planned.stem}.tfindex", bytes=held * 15, sha256=_DIGEST)
    file = {"name": f"{planned.stem}.tfrecord", "bytes": held * BYTES_A_RECORD, "sha256": _DIGEST}
    return Shard(**file, split="train", records=held, build=0, index=index)


if __name__ == "__main__":
    share = int(sys.argv[1]) if sys.argv[1:] else 1
    with tempfile.TemporaryDirectory() as scratch:
        files = FILES // share
        for steps in real_files(Path(scratch), files), simulated(10**13 // share, files):
            began, cpu = time.monotonic(), time.process_time()
            for what, count in steps:
                peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
                times = (
                    f"{time.monotonic() - began:7.1f} s {time.process_time() - cpu:7.1f} s of CPU"
                )
                print(f"{count:15,} {what:30}{times} {peak:6.0f} MB", flush=True)
                began, cpu = time.monotonic(), time.process_time()
