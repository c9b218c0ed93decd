"""The records that `load`, `records` and `stream` are asked for, checked before any is served."""

import os
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import NamedTuple, Self, TypeAlias

from corpusmill import storage
from corpusmill.dataset.dataset import Dataset
from corpusmill.dataset.record_file import RecordFile, TFRecordFile
from corpusmill.dataset.record_files import RecordSource, of_split
from corpusmill.schemas.errors import DataError, UsageError
from corpusmill.schemas.manifest import TRAIN
from corpusmill.schemas.schema import Schema

Paths: TypeAlias = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
SAMPLE_BYTES = 256 << 20


class FileSlice(NamedTuple):
    file: RecordFile
    skip: int = 0
    take: int | None = None  # None: all the rest


@dataclass(frozen=True)
class TrainingSet:
    files: tuple[RecordFile, ...]
    schema: Schema
    records: int | None  # None: other people's files, of which only a sample was read
    dataset: Dataset | None = None

    @classmethod
    def open(
        cls, path: Paths, split: str | None, *, scan_all: bool = False, build: int | None = None
    ) -> Self:
        given = [path] if isinstance(path, str | os.PathLike) else path
        names = [storage.absolute(os.fspath(each)) for each in given]
        source = RecordSource.open(names)
        if dataset := source.dataset:
            source = RecordSource.of(dataset if build is None else dataset.as_of(build), split)
            source.check_sizes()  # TensorFlow reads some cut files in silence
            records = sum(file.count() for file in source.files)
            return cls(source.files, dataset.schema, records, dataset)
        if build is not None:
            raise UsageError("only a dataset has builds", "Give its folder, or leave out build.")
        # One file that is named by itself is the user's choice, whatever its name says.
        chosen = split == TRAIN and [file.path for file in source.files] == names[:1] == names
        files = source.files if chosen else tuple(of_split(list(source.files), split))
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

    def share(self, rank: int, world_size: int) -> tuple[list[FileSlice], int | None]:
        """One host's records, and their number. The shares differ by one record at most.

        Files too large to have been counted are dealt whole, where there are enough of them.
        """
        check_rank(rank, world_size)
        if world_size == 1 or (self.records is None and len(self.files) >= world_size):
            return list(map(FileSlice, self.files[rank::world_size])), self.records
        counts = [file.count() for file in self.files]
        start, stop = (sum(counts) * each // world_size for each in (rank, rank + 1))
        if sum(counts) < world_size:
            what = f"{sum(counts)} records cannot be shared among {world_size} hosts"
            raise UsageError(what, "Give a smaller world_size.")
        return list(_slices(self.files, counts, start, stop)), stop - start

    @property
    def suits_tensorflow(self) -> bool:
        """Whether TensorFlow's own reader may read the files.

        It has no S3 file system, and passes some cuts in silence, in compressed files above all.
        """
        return self.records is not None and all(
            isinstance(file, TFRecordFile)
            and not storage.is_remote(file.path)
            and (file.shard or file.compression == "none")
            for file in self.files
        )


def check_numbers(least: int, **arguments: object) -> None:
    for name, value in arguments.items():
        if not (isinstance(value, Integral) and int(value) >= least):
            raise UsageError(f"{name} cannot be {value!r}", f"Give a whole number from {least}.")


def check_rank(rank: int, world_size: int) -> None:
    if (
        not isinstance(rank, Integral)
        or not isinstance(world_size, Integral)
        or not 0 <= rank < world_size
    ):
        what = f"there is no rank {rank!r} in a world_size of {world_size!r}"
        raise UsageError(what, "Ranks are whole numbers, from 0 up to world_size - 1.")


def _slices(
    files: Sequence[RecordFile], counts: list[int], start: int, stop: int
) -> Iterator[FileSlice]:
    for file, count in zip(files, counts, strict=True):
        if (first := max(start, 0)) < (last := min(stop, count)):
            yield FileSlice(file, first, last - first)
        start, stop = start - count, stop - count
