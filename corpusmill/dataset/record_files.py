"""SOURCE arguments to an ordered list of record files."""

import io
import os
import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

from corpusmill import storage
from corpusmill.dataset.dataset import Dataset
from corpusmill.dataset.record_file import Range, RecordFile, TFRecordFile
from corpusmill.schemas.addresses import unmarked
from corpusmill.schemas.compression import sniff
from corpusmill.schemas.errors import DataError, UsageError, suggest
from corpusmill.schemas.example.inference import Survey
from corpusmill.schemas.manifest import TRAIN, WORK, Compression
from corpusmill.schemas.payloads import Payloads
from corpusmill.schemas.schema import Schema
from corpusmill.schemas.splits import WORDS, deciding_name, split_names
from corpusmill.schemas.tfrecord import framing, salvage
from corpusmill.schemas.tfrecord.scanning import BATCH_BYTES
from corpusmill.schemas.tfrecord.window import Window
from corpusmill.schemas.wording import some
from corpusmill.transforms.containers import TFRECORD
from corpusmill.transforms.containers.container import RESTORE

_SHARD_NAME = re.compile(r"\.tfr(ec(ords?)?)?(-\d+(-of-\d+)?)?(\.(gz|zlib|zz?))?$", re.IGNORECASE)
_TFDS_NAME = re.compile(r"[^-]+-(\w+)\.tfrecord-\d+-of-\d+")
_OUR_NAME = re.compile(r"([^\W_][\w.-]*)(?<!-of)-\d{5}\.tfrecord(?:\.gz|\.zlib)?")
_PEEK = 1 << 16
_SAMPLED_FILES = 16
_FEATURE_BYTES = 1 << 10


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
                return cls.of(dataset, split)
            if info:
                compression = sniff(storage.read_bytes(name, 0, framing.HEADER))
                files.append(_foreign(info, compression, _below(unmarked(info.path), names)))
            else:
                files += _search(name, passed_over)
        if not files:
            raise UsageError("no source was given", "Name a dataset folder, or TFRecord files.")
        return cls(tuple(of_split(_with_other_splits(files), split)), None, tuple(passed_over))

    @classmethod
    def of(cls, dataset: Dataset, split: str | None = None) -> Self:
        kind = TFRecordFile if dataset.container == TFRECORD else RecordFile
        compression, files = dataset.manifest.compression, []
        for each in dataset.shards(split):
            index = dataset.path(each.index) if each.index else None
            facts = each.bytes, compression, each.split, each.records
            files.append(kind(dataset.path(each), *facts, index, each, dataset))
        return cls(tuple(files), dataset).batched_for(dataset.manifest.record_schema)

    def batched_for(self, schema: Schema) -> Self:
        """Each feature has a cost in each batch, so records with many come in larger batches."""
        size = len(schema.features) * _FEATURE_BYTES
        if size <= BATCH_BYTES:
            return self
        return replace(self, files=tuple(replace(each, batch_bytes=size) for each in self.files))

    @property
    def splits(self) -> list[str]:
        return list(dict.fromkeys(file.split for file in self.files if file.split))

    @property
    def passed_over_notice(self) -> str:
        names = [path.rpartition("/")[2] for path in self.passed_over]
        return f"Passed over, for holding no records: {some(names, 3)}"

    def read(self, at: int = 0) -> Iterator[Payloads]:
        """The records from number `at` on, counted through all the files."""
        for file in self.files:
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
            if found and found.size == file.size:
                continue
            file.check_current()
            if found is None:
                self.dataset.watch.check_missing(file.stored)
                raise DataError("the shard is missing", RESTORE, file=file.path)
            what = f"the shard has {found.size:,} bytes, and the manifest says {file.size:,}"
            try:
                deque(file.read(), maxlen=0)
            except DataError as error:
                what += f": {error.what}"
            fix = f"{RESTORE} `corpusmill decode --on-error skip` keeps whole TFRecords."
            raise DataError(what, fix, file=file.path)

    def survey(
        self,
        sample_bytes: int | None = None,
        on_damage: Literal["fail", "stop", "skip"] = "fail",
        most_values: int | None = None,
    ) -> Survey:
        """Of all records, or of about so many bytes from the starts of evenly spaced files.

        "stop" ends a file's sample at damage, and leaves it for the reading to report.
        """
        survey, files, share = Survey(), self.files, None
        if sample_bytes is not None:
            files = files[:: -(-len(files) // _SAMPLED_FILES)]
            share = sample_bytes // len(files)
        for file in files:
            # Salvage may have to go far into a file to find its first good record.
            salvage = on_damage == "skip"
            batches = file.read(on_lost=lambda _: None) if salvage else file.read(Range(0, share))
            try:
                for batch in batches:
                    survey.add(batch.payloads, most_values)
                    if share is not None and batch.end >= share:
                        break
            except DataError as error:
                if on_damage == "fail" or not survey.records or error.file is None:
                    raise
        return survey


def named_as_shard(path: str) -> bool:
    return _SHARD_NAME.search(path) is not None


def _named_split(below: str) -> str | None:
    """The split that a file's path below its SOURCE names, spelt as it is there."""
    own = below.rpartition("/")[2]
    if found := _TFDS_NAME.fullmatch(own):
        return found[1]
    name, ours = deciding_name(split_names(below)), _OUR_NAME.fullmatch(own)
    if name and ours and name.depth == below.count("/"):
        return ours[1]  # such as ace.dev
    return name and name.word


def _with_other_splits(files: list[RecordFile]) -> list[RecordFile]:
    """Beside `train-00000.tfrecord`, `NAME-00000.tfrecord` is of the split NAME."""
    names = [_OUR_NAME.fullmatch(file.path.rpartition("/")[2]) for file in files]
    if not any(name and name[1] == TRAIN for name in names):
        return files
    pairs = zip(files, names, strict=True)
    return [replace(x, split=name[1]) if name and not x.split else x for x, name in pairs]


def _foreign(info: storage.FileInfo, compression: Compression, below: str) -> RecordFile:
    return TFRecordFile(info.path, info.size, compression, _named_split(below))


def _below(path: str, names: Sequence[str]) -> str:
    """A listed file's path below the folder that all the list shares."""
    shared = os.path.commonprefix(list(names)).rpartition("/")[0]  # noqa: RUF071 (URLs too)
    return path.rpartition("/")[2] if len(names) == 1 else path.removeprefix(shared)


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
            files.append(_foreign(info, sniff(start), "/".join(below)))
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
    """Any of a split's words finds it. Files that are named for no split are train."""
    if split is None:
        return files
    splits = list(dict.fromkeys(file.split for file in files if file.split))
    if split in splits and split != TRAIN:
        return [file for file in files if file.split == split]

    def meaning(name: str | None) -> str:
        found = deciding_name(split_names(name or TRAIN))
        return found.split if found else name or TRAIN

    wanted = WORDS.get(split, split)
    if not (chosen := [file for file in files if meaning(file.split) == wanted]):
        known = f"The files' names give {', '.join(splits)}." if splits else "No file names one."
        fix = f"{suggest(split, splits)}{known} Ask for one, or in Python give split=None for all."
        raise UsageError(f"there is no split {split!r}", fix)
    return chosen
