"""`verify`: every record's checksums, and a dataset's files against its manifest."""

import hashlib
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import takewhile
from threading import Event
from typing import BinaryIO, cast

import numpy as np

from corpusmill import storage
from corpusmill.dataset.dataset import RESTORE, Dataset
from corpusmill.dataset.ledger_check import ledger_faults
from corpusmill.dataset.record_file import RecordFile, TFRecordFile
from corpusmill.dataset.record_files import RecordSource, named_as_shard
from corpusmill.runners import failure
from corpusmill.runners.events import Listener
from corpusmill.runners.launch import cores
from corpusmill.schemas.errors import CorpusmillError, DataError
from corpusmill.schemas.manifest import CARD, MANIFEST, WORK, StoredFile
from corpusmill.schemas.tfrecord import framing
from corpusmill.schemas.tfrecord.scanning import read_payloads
from corpusmill.transforms.containers import container_class

_STAGE = "Checking"
_NUMBERED = re.compile(r"(.*)-(\d+)-of-(\d+)(.*)")


@dataclass(frozen=True)
class Checked:
    records: int = 0
    fault: CorpusmillError | None = None


def check_source(source: RecordSource, listener: Listener = lambda _: None) -> list[Checked]:
    """One result for each file, in order, and one for each other fault."""
    dataset = source.dataset
    faults = (*_count_faults(dataset), *_strays(dataset)) if dataset else ()
    listener({"stage": _STAGE, "total": sum(file.size for file in source.files), "unit": "bytes"})
    # Threads suffice, since reading, hashing and inflating all release the GIL.
    threads = storage.REQUESTS if storage.is_remote(source.files[0].path) else cores()
    pool, checker = ThreadPoolExecutor(threads), _Checker(dataset, listener)
    try:
        results = [Checked(fault=each) for each in faults]
        results += pool.map(checker.check, [*source.files, *_others(source)])
    finally:
        checker.stopped.set()
        pool.shutdown(cancel_futures=True)
    if dataset and not any(each.fault for each in results):
        results += [Checked(fault=each) for each in ledger_faults(dataset)]
    if dataset and any(each.fault for each in results):
        moved = any(not storage.stat(x.fault.file) for x in results if x.fault and x.fault.file)
        (dataset.watch.check_missing if moved else dataset.watch.check)(dataset.manifest.shards)
        if Dataset.find(dataset.folder) != dataset:
            what = "the dataset was changed while it was being checked"
            raise DataError(what, "Run verify again.", file=dataset.folder)
    return results


def absent_shards(source: RecordSource) -> Iterator[str]:
    """What other people's names, such as x-00001-of-00003, say should be there too."""
    found: dict[tuple[str, str, str], set[int]] = {}
    for file in source.files:
        if named := _NUMBERED.fullmatch(file.path):
            found.setdefault((named[1], named[3], named[4]), set()).add(int(named[2]))
    for (stem, total, rest), numbers in found.items():
        if len(numbers) < int(total):
            yield f"{stem}-*-of-{total}{rest}: {len(numbers)} of the {int(total)} shards are here"


def _others(source: RecordSource) -> list[StoredFile]:
    indexes = [file.shard.index for file in source.files if file.shard and file.shard.index]
    manifest = source.dataset and source.dataset.manifest
    others = [*indexes, *manifest.files, *manifest.ledger] if manifest else []
    return [file for file in others if file.name != CARD]


class _Checker:
    def __init__(self, dataset: Dataset | None, listener: Listener) -> None:
        self._dataset, self._listener = dataset, listener
        self.stopped = Event()

    def check(self, file: RecordFile | StoredFile) -> Checked:
        try:
            if isinstance(file, TFRecordFile):
                return Checked(self._check_tfrecords(file))
            if isinstance(file, RecordFile):
                return Checked(self._check_shard(file))
            self._check_digest(file, "file")
            return Checked()
        except (DataError, OSError) as error:
            return Checked(fault=failure.explained(error))

    def _check_digest(self, file: StoredFile, noun: str) -> None:
        assert self._dataset
        with _open(self._dataset.path(file), noun) as stream:
            _Hashing(stream).check(file, self._dataset.path(file))

    def _check_shard(self, file: RecordFile) -> int:
        assert file.shard
        self._check_digest(file.shard, "shard")
        records = sum(map(len, takewhile(lambda _: not self.stopped.is_set(), file.read())))
        self._listener({"stage": _STAGE, "done": file.size})
        return records

    def _check_tfrecords(self, file: RecordFile) -> int:
        shard, records, reached, shown = file.shard, 0, 0, 0
        index = hashlib.sha256()
        with _open(file.path, "shard") as stream:
            hashing = _Hashing(stream)
            read = cast(BinaryIO, hashing) if shard else stream
            for batch in read_payloads(read, file.path, file.compression):
                if self.stopped.is_set():
                    return records
                records, reached = records + len(batch), batch.end
                if file.index and batch.bounds is not None:
                    index.update(framing.index_lines(np.diff(batch.bounds), batch.bounds[0]))
                self._listener({"stage": _STAGE, "done": stream.tell() - shown})
                shown = stream.tell()
            if shard:
                file.check_count(records, f"at offset {reached} ")
                hashing.check(shard, file.path)
        if shard and shard.index and shard.index.sha256 != index.hexdigest():
            raise DataError(
                "the index does not give this shard's records", RESTORE, file=file.index
            )
        return records


def _open(path: str, noun: str) -> BinaryIO:
    try:
        return storage.open_read(path)
    except FileNotFoundError:
        raise DataError(f"the {noun} is missing", RESTORE, file=path) from None


class _Hashing:
    """A stream that hashes what is read from it, so that a file is read once."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream, self._digest, self._size = stream, hashlib.sha256(), 0

    def read(self, size: int) -> bytes:
        data = self._stream.read(size)
        self._digest.update(data)
        self._size += len(data)
        return data

    def check(self, stored: StoredFile, path: str) -> None:
        while self.read(1 << 20):
            pass
        if self._size != stored.bytes:
            what = f"the file has {self._size:,} bytes, and the manifest says {stored.bytes:,}"
            raise DataError(what, RESTORE, file=path)
        if self._digest.hexdigest() != stored.sha256:
            raise DataError("the file's sha256 is not the manifest's", RESTORE, file=path)


def _count_faults(dataset: Dataset) -> Iterator[DataError]:
    manifest, path = dataset.manifest, storage.join(dataset.folder, MANIFEST)
    try:
        manifest.counts.check_balance()
    except CorpusmillError as error:
        yield DataError(error.what, RESTORE, file=path)
    listed = sum(manifest.splits.values())
    if listed != manifest.counts.records:
        what = f"the counts say {manifest.counts.records:,} records, and the shards have {listed:,}"
        yield DataError(what, RESTORE, file=path)


def _strays(dataset: Dataset) -> Iterator[DataError]:
    """A trainer that globs the folder would read these too."""
    known = {file.name for file in dataset.manifest.stored()} | dataset.in_transit
    root = storage.join(dataset.folder, "")
    suffix = container_class(dataset.container).suffix
    for info in storage.list_files(dataset.folder):
        name = info.path.removeprefix(root)
        beside = "/" not in name and not name.startswith((".", WORK))
        if beside and name not in known and (named_as_shard(name) or name.endswith(suffix)):
            what = "this is a stray shard: the manifest does not list it"
            yield DataError(what, "Move it out of the dataset's folder.", file=info.path)
