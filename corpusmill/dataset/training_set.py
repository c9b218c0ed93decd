"""The records that `load` and `records` are asked for, checked before any is served."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self, TypeAlias

from corpusmill import storage
from corpusmill.dataset.record_file import RecordFile
from corpusmill.dataset.record_files import RecordSource, of_split
from corpusmill.schemas.errors import DataError
from corpusmill.schemas.schema import Schema

Paths: TypeAlias = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
SAMPLE_BYTES = 256 << 20


@dataclass(frozen=True)
class TrainingSet:
    files: tuple[RecordFile, ...]
    schema: Schema
    records: int | None  # None: other people's files, of which only a sample was read

    @classmethod
    def open(cls, path: Paths, split: str | None, *, scan_all: bool) -> Self:
        given = [path] if isinstance(path, str | os.PathLike) else path
        names = [storage.absolute(os.fspath(each)) for each in given]
        source = RecordSource.open(names)
        files = _chosen(source, split, named=all(file.path in names for file in source.files))
        if source.dataset:
            _check_sizes(source.dataset.folder, files)
            return cls(files, source.schema(), sum(file.records or 0 for file in files))
        sampled = not scan_all and sum(file.size for file in files) > SAMPLE_BYTES
        survey = replace(source, files=files).survey(SAMPLE_BYTES if sampled else None)
        place = names[0] if len(names) == 1 else None
        schema = survey.schema(place)
        if not schema.features:
            raise DataError("there is no record with a feature", "Check the path.", file=place)
        if sampled:
            warnings.warn(
                f"The features were inferred from a sample of {survey.records:,} records, and "
                "any others are left out. Pass scan_all=True to look at every record.",
                stacklevel=3,
            )
        return cls(files, schema, None if sampled else survey.records)

    @property
    def suits_tensorflow(self) -> bool:
        """Whether TensorFlow's own reader may read the files.

        It has no S3 file system, and passes some cuts in silence, in compressed files above all.
        """
        checked = (file.shard or file.compression == "none" for file in self.files)
        local = not any(storage.is_remote(file.path) for file in self.files)
        return self.records is not None and local and all(checked)


def _chosen(source: RecordSource, split: str | None, *, named: bool) -> tuple[RecordFile, ...]:
    if source.dataset and split is not None:
        source.dataset.shards(split)  # raises where there is no such split
    elif split == "train" and (named or not source.splits):
        return source.files  # as in a build, plain inputs are `train`
    return tuple(of_split(list(source.files), split))


def _check_sizes(folder: str, files: Sequence[RecordFile]) -> None:
    """TensorFlow reads some cut files in silence, and fails on the rest hours later."""
    listing = storage.list_files(folder) if storage.is_remote(folder) else []
    found = {info.path: info for info in listing}
    for file in files:
        file.check_size(found.get(file.path) or storage.stat(file.path))
