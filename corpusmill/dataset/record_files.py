"""SOURCE arguments to an ordered list of record files."""

import io
import os
import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from corpusmill import storage
from corpusmill.dataset.dataset import Dataset
from corpusmill.dataset.record_file import RecordFile
from corpusmill.schemas.compression import Compression, sniff
from corpusmill.schemas.errors import DataError, UsageError, suggest
from corpusmill.schemas.example.inference import Survey
from corpusmill.schemas.manifest import WORK
from corpusmill.schemas.schema import Schema
from corpusmill.schemas.tfrecord import framing, salvage
from corpusmill.schemas.tfrecord.scanning import Payloads
from corpusmill.schemas.tfrecord.window import Window

_SHARD_NAME = re.compile(r"\.tfr(ec(ords?)?)?(-\d+(-of-\d+)?)?(\.(gz|zlib|zz?))?$", re.IGNORECASE)
_SPLITS = "train|test|validation|valid|val|dev|eval"
_SPLIT_IN_NAME = (
    re.compile(r"^[^-]+-(\w+)\.tfrecord-\d+-of-\d+$"),  # TFDS
    re.compile(r"^([^\W_][\w.-]*)(?<!-of)-\d{5}\.tfrecord(?:\.gz|\.zlib)?$"),  # ours
    re.compile(rf"(?<![^\W_])({_SPLITS})(?![^\W\d_])"),
)
_PEEK = 1 << 16


@dataclass(frozen=True)
class RecordSource:
    files: tuple[RecordFile, ...]
    dataset: Dataset | None = None  # None for other people's files
    passed_over: tuple[str, ...] = ()  # files of a folder or glob that hold no records

    @classmethod
    def open(cls, sources: str | Sequence[str], split: str | None = None) -> Self:
        """One dataset folder, or any files, folders and globs. With no split, every record."""
        names = [sources] if isinstance(sources, str) else list(sources)
        files: list[RecordFile] = []
        passed_over: list[str] = []
        for name in names:
            info = storage.stat(name)
            if dataset := None if info else Dataset.find(name):
                if len(names) > 1:
                    fix = "Give one dataset at a time, or name shards with a glob."
                    raise UsageError("a dataset cannot be read with other sources", fix, file=name)
                return cls(tuple(_shards(dataset, split)), dataset)
            if info:
                files.append(_foreign(info, sniff(storage.read_bytes(name, 0, framing.HEADER))))
            else:
                files += _search(name, passed_over)
        if not files:
            raise UsageError("no source was given", "Name a dataset folder, or TFRecord files.")
        return cls(tuple(of_split(files, split)), None, tuple(passed_over))

    @property
    def splits(self) -> list[str]:
        return list(dict.fromkeys(file.split for file in self.files if file.split))

    @property
    def passed_over_notice(self) -> str:
        names = [path.rpartition("/")[2] for path in self.passed_over]
        more = f" and {len(names) - 3:,} more" if len(names) > 3 else ""
        return f"Passed over, for holding no records: {', '.join(names[:3])}{more}"

    def read(self, at: int = 0) -> Iterator[Payloads]:
        """The records from number `at` on, counted through all the files."""
        for file in self.files:
            if not at:
                yield from file.read()
            elif file.records is not None and at >= file.records:
                at -= file.records
            else:
                at = yield from file.read_from(at)

    def check_sizes(self) -> None:
        """Raises where a dataset's shard is missing, or is not of the manifest's size."""
        if not self.dataset:
            return
        folder = self.dataset.folder
        listing = storage.list_files(folder) if storage.is_remote(folder) else []
        listed = {info.path: info for info in listing}
        for file in self.files:
            found = listed.get(file.path) or storage.stat(file.path)
            if found and found.size != file.size:
                deque(file.read(), maxlen=0)  # its error, if it has one, names the record
            file.check_size(found)

    def survey(self, sample_bytes: int | None = None) -> Survey:
        """Of all records, or of about so many bytes from the starts of evenly spaced files."""
        survey, files, share = Survey(), self.files, None
        if sample_bytes is not None and sum(file.size for file in files) > sample_bytes:
            files = files[:: -(-len(files) // 16)]
            share = sample_bytes // len(files)
        for file in files:
            for batch in file.read(end=share):
                survey.add(batch.payloads)
        return survey

    def schema(self, sample_bytes: int | None = None) -> Schema:
        """The manifest's, or else the one that fits the surveyed records."""
        if self.dataset:
            return self.dataset.manifest.record_schema
        return self.survey(sample_bytes).schema(self.files[0].path if not self.files[1:] else None)


def named_as_shard(path: str) -> bool:
    return _SHARD_NAME.search(path) is not None


def _shards(dataset: Dataset, split: str | None) -> Iterator[RecordFile]:
    for shard in dataset.shards(split):
        index = dataset.path(shard.index) if shard.index else None
        compression = dataset.manifest.compression
        path = dataset.path(shard)
        yield RecordFile(path, shard.bytes, compression, shard.split, shard.records, index, shard)


def _foreign(info: storage.FileInfo, compression: Compression) -> RecordFile:
    name = info.path.rpartition("/")[2]
    split = next((found[1] for pattern in _SPLIT_IN_NAME if (found := pattern.search(name))), None)
    return RecordFile(info.path, info.size, compression, split)


def _search(name: str, passed_over: list[str]) -> list[RecordFile]:
    """The record files of a folder or a glob."""
    wild = re.search(r"[*?\[]", name)
    found, root = storage.list_files(name), name
    if not found and wild:
        found, root = storage.match(name), name[: wild.start()].rpartition("/")[0]
    if not found:
        if os.path.exists(name) and not os.path.isdir(name):
            raise UsageError("this is a pipe or a device", "Save it as a file first.", file=name)
        what = "the folder is empty" if os.path.isdir(name) else "there is no such file or folder"
        raise UsageError("no file matches" if wild else what, "Check the path.", file=name)
    files = []
    for info in found:
        below = info.path.removeprefix(root).split("/")
        if any(part == WORK or re.match(r"\.[^.]", part) for part in below):
            continue
        start = storage.read_bytes(info.path, 0, _PEEK)
        if named_as_shard(info.path) or _holds_records(start):
            files.append(_foreign(info, sniff(start)))
        else:
            passed_over.append(info.path)
    if not files:
        raise DataError("no file here holds TFRecords", "Check the path.", file=name)
    return files


def _holds_records(start: bytes) -> bool:
    """Whether a file begins as a shard does, even one whose first header is damaged."""
    window = Window(io.BytesIO(start), sniff(start), thorough=True)
    window.fill(_PEEK)
    data = window.data[:_PEEK]
    if framing.stated_length(data) is not None:
        return True
    if len(data) < framing.OVERHEAD or data[257:262] == b"ustar" or data.startswith(b"PK\x03\x04"):
        return False  # an archive may hold shards, and is not one
    # One half of a damaged header still agrees with the other, but for a byte.
    stated = data[:8]
    implied = framing.length_from_checksum(data, 0).to_bytes(8, "little")
    if sum(a != b for a, b in zip(stated, implied, strict=True)) == 1:
        return True
    return bool(len(framing.find_headers(data)) or salvage.damaged_size(window))


def of_split(files: list[RecordFile], split: str | None) -> list[RecordFile]:
    if split is None:
        return files
    splits = list(dict.fromkeys(file.split for file in files if file.split))
    if split not in splits:
        known = f"The files' names give {', '.join(splits)}." if splits else "No file names one."
        fix = f"{suggest(split, splits)}{known} Name the files themselves to read any others."
        raise UsageError(f"there is no split {split!r}", fix)
    return [file for file in files if file.split == split]
