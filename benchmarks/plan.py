"""What the planners hold: on 200,000 real files, and on the summaries of a 10 TB job.

python -m benchmarks.plan
"""

import resource
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from corpusmill import storage
from corpusmill.dataset.dataset import Dataset
from corpusmill.pipelines.addition import plan_addition
from corpusmill.pipelines.job import Job
from corpusmill.pipelines.planning import plan_rows
from corpusmill.schemas.counts import Counts
from corpusmill.schemas.manifest import MANIFEST, Build, Input, Manifest, Shard, StoredFile
from corpusmill.schemas.schema import Schema
from corpusmill.transforms.inputs import list_inputs
from corpusmill.transforms.materials import Materials
from corpusmill.transforms.plan import PART_SIZE
from corpusmill.transforms.recipes.block import Cut
from corpusmill.transforms.staging import blocks, parts, shards
from corpusmill.transforms.staging.chunks import Chunk, Extent, number_chunks
from corpusmill.transforms.staging.payloads import StagedBlock

FILES = 200_000
# As measured on the benchmarks' English with GPT-2.
BYTES_A_TOKEN, BYTES_A_RECORD = 2.58, 1980
WORK = "gs://a-bucket/datasets/lm/_work/0123456789abcdef01234567"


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
    yield "new files", len(plan_addition(job, Materials(None, {}), inputs, dataset, []).inputs)


def simulated(size: int, count: int) -> Iterator[tuple[str, int]]:
    job = Job(recipe="lm", input="gs://a-bucket/raw", output=WORK, tokenizer="bytes")
    paths = [f"gs://a-bucket/raw/2026-01-01/crawl-{n:06}.jsonl" for n in range(count)]
    inputs = [Input(path=p, split="train", bytes=size // count, modified=1.8e9) for p in paths]
    planned = list(parts.divide(inputs, set(paths), 32 << 20, 1))
    yield "parts", len(planned)

    chunks = []
    for part in planned:
        tokens, path = int(part.size / BYTES_A_TOKEN), part.inputs[0].path
        extents = {"train": Extent(tokens, path, path, tokens)}
        staged = f"{WORK}/{part.number:024}-0.rows"
        chunks.append(Chunk(staged, extents, Counts(1, tokens_read=tokens), 0, part=part.number))
    del planned
    cut = blocks.divide_stream(number_chunks(chunks), "train", Cut(within_rows=True))
    sizes = [block.stop - block.start for block in cut]
    yield "blocks", len(sizes)
    yield "tokens left out", sum(piece.counts.tokens_read for piece in chunks) - sum(sizes)

    del chunks
    staged_blocks = []
    for n, records in enumerate(-(-tokens // 1024) for tokens in sizes):
        block = StagedBlock(
            "train", n, f"{WORK}/blocks/train-{n}.records", records, records * (BYTES_A_RECORD - 16)
        )
        staged_blocks.append(block)
    records, written = sum(block.records for block in staged_blocks), []
    yield "records", records
    plan = plan_rows(job, ["train"])
    for n, slices in enumerate(each.slices for each in shards.divide_records(staged_blocks, plan)):
        held, digest = sum(stop - start for _, start, stop in slices), "0" * 64
        index = StoredFile(name=f"train-{n:05}.tfindex", bytes=held * 15, sha256=digest)
        file = {"name": f"train-{n:05}.tfrecord", "bytes": held * BYTES_A_RECORD, "sha256": digest}
        written.append(Shard(**file, split="train", records=held, build=0, index=index))
    yield "shards", len(written)
    yield "records left out", records - sum(shard.records for shard in written)
    yield "bytes of manifest", len(manifest_of(job, inputs, written).to_bytes())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for steps in real_files(Path(scratch), FILES), simulated(10**13, FILES):
            began = time.process_time()
            for what, count in steps:
                peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
                print(f"{count:15,} {what:18}{time.process_time() - began:6.1f} s {peak:6.0f} MB")
                began = time.process_time()
