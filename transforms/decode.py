"""The steps of `decode -o`: parts are decoded to staged files, and those are joined in order."""

import contextlib
import hashlib
import pickle
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import BinaryIO, Self, cast

import pyarrow as pa
from isal import igzip

from corpusmill import storage
from corpusmill.dataset.decoding import parts
from corpusmill.dataset.decoding.parts import RecordPart
from corpusmill.dataset.decoding.rows import Decoding
from corpusmill.runners import events
from corpusmill.schemas.errors import CorpusmillError
from corpusmill.schemas.tfrecord.salvage import Lost
from corpusmill.transforms.staging import work

_DECODING, _WRITING = "Decoding", "Writing"


@dataclass(frozen=True)
class Plan:
    decoding: Decoding
    targets: list[str]
    per_file: bool
    part_size: int


@dataclass
class Decoded:
    records: int = 0
    rows: int = 0
    lost: list[Lost] = field(default_factory=list)


@dataclass(frozen=True)
class Job:
    """All that the job graph holds. The plan is a file, since it lists every source."""

    work: str
    digest: str

    @classmethod
    def save(cls, folder: str, plan: Plan) -> Self:
        data = pickle.dumps(plan)
        storage.write_bytes(storage.join(folder, "plan"), data)
        return cls(folder, hashlib.sha256(data).hexdigest())

    def outcome(self) -> Decoded:
        return work.load(storage.join(self.work, "outcome.json"), Decoded)


@dataclass(frozen=True)
class Staged:
    order: tuple[int, int]
    path: str
    size: int
    schema: bytes | None
    decoded: Decoded


@dataclass(frozen=True)
class Output:
    path: str
    schema: bytes | None
    staged: list[tuple[str, int]]


def plan_bundles(_: object, job: Job) -> Iterator[RecordPart]:
    plan = _plan(job)
    files = plan.decoding.source.records.files
    events.begin(job.work, _DECODING, sum(file.size for file in files))
    yield from parts.bundles(files, 0 if plan.per_file else plan.part_size)


def plan_ranges(bundle: RecordPart, job: Job) -> list[RecordPart]:
    plan = _plan(job)
    if plan.decoding.salvage:  # damage may have moved any record from where the index has it
        return [bundle]
    return parts.divide(bundle, plan.decoding.source.records.files, plan.part_size)


def decode_part(part: RecordPart, job: Job) -> Iterator[Staged]:
    decoding, decoded, size = _plan(job).decoding, Decoded(), 0
    reader, writer = decoding.reader(part, decoded.lost.append), decoding.writer()
    path = storage.join(job.work, "{}-{}".format(*part.order))
    with storage.create(path) as stream:
        for data in writer.encode(decoding.tables(reader)):
            stream.write(data)
            size += len(data)
    decoded.records, decoded.rows = reader.records, writer.count
    events.advance(job.work, _DECODING, part.size(decoding.source.records.files))
    schema = None if writer.schema is None else writer.schema.serialize().to_pybytes()
    yield Staged(part.order, path, size, schema, decoded)


def plan_outputs(summaries: Iterable[Staged], job: Job) -> list[Output]:
    plan, total = _plan(job), Decoded()
    staged = sorted(summaries, key=lambda each: each.order)
    schema = next((each.schema for each in staged if each.schema), None)
    outputs = [Output(path, schema, []) for path in plan.targets]
    for each in staged:
        outputs[each.order[0] if plan.per_file else 0].staged.append((each.path, each.size))
        total.records += each.decoded.records
        total.rows += each.decoded.rows
        total.lost += each.decoded.lost
    work.save(storage.join(job.work, "outcome.json"), total)
    events.begin(job.work, _WRITING, sum(each.size for each in staged))
    return outputs


def write_output(output: Output, job: Job) -> Iterator[str]:
    def staged() -> Iterator[BinaryIO]:
        for path, size in output.staged:
            with storage.open_read(path) as stream:
                yield stream
            events.advance(job.work, _WRITING, size)

    schema = pa.ipc.read_schema(pa.py_buffer(output.schema)) if output.schema else pa.schema([])
    with storage.create(output.path) as file, _compressed(file, output.path) as stream:
        _plan(job).decoding.writer().join(schema, staged(), stream)
    yield output.path


def _compressed(file: BinaryIO, path: str) -> contextlib.AbstractContextManager[BinaryIO]:
    if not path.lower().endswith(".gz"):
        return contextlib.nullcontext(file)
    return cast(BinaryIO, igzip.IGzipFile("", "wb", fileobj=file, mtime=0))


@lru_cache(maxsize=1)
def _plan(job: Job) -> Plan:
    path = storage.join(job.work, "plan")
    data = storage.read_bytes(path)
    # Only the submitter's own bytes may be unpickled, whoever else can write to the folder.
    if hashlib.sha256(data).hexdigest() != job.digest:
        raise CorpusmillError("the job's plan has changed", "Run it again.", file=path)
    return pickle.loads(data)
