"""What a container does: encode a batch of records, write a shard, and open a shard."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any, BinaryIO, ClassVar

import pyarrow as pa

from corpusmill import storage
from corpusmill.schemas.errors import DataError, UsageError
from corpusmill.schemas.example.codec import encode_records
from corpusmill.schemas.manifest import Compression
from corpusmill.schemas.schema import Records, Schema

if TYPE_CHECKING:
    from corpusmill.dataset.record_file import RecordFile
    from corpusmill.transforms.recipes.kit import Kit
    from corpusmill.transforms.recipes.recipe import Recipe

RESTORE = "Restore it from a copy, or build the dataset again. `corpusmill verify` checks it all."


class OpenShard(ABC):
    """A shard's records by their numbers. Threads and forked processes may share one."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def take(self, numbers: Sequence[int]) -> list[bytes]:
        """These records, whose numbers rise, as serialized Examples. Damage is a DataError."""


@dataclass(frozen=True)
class Container(ABC):
    """A file format for shards. No byte of a shard may depend on where its batches begin."""

    recipe: str
    schema: Schema
    kit: "Kit"
    compression: Compression = "none"
    layout: "Recipe | None" = None  # the recipe itself, with its options
    rules: int = 2  # the dataset's; see pipelines/rules.py

    suffix: ClassVar[str]
    index_suffix: ClassVar[str | None] = None  # of a second file that each shard has
    recipe_defaults: ClassVar[Mapping[str, Mapping[str, Any]]] = {}  # options, by recipe

    @classmethod
    def check(cls, recipe: str, given: Mapping[str, Any]) -> None:
        """Raises, before launch, where it cannot hold what a job with these options would write."""
        if given.get("compression", "none") != "none":
            raise UsageError("--compression is for TFRecord shards", "Leave it out.")

    @classmethod
    def suffixes(cls, compression: Compression) -> tuple[str, str | None]:
        return cls.suffix, cls.index_suffix

    def encode(self, records: Records) -> pa.LargeBinaryArray:
        """One value for each record. The values are staged and shuffled, and go to `write`."""
        return encode_records(self.schema, records)

    @abstractmethod
    def write(
        self, batches: Iterable[pa.LargeBinaryArray], shard: BinaryIO, index: BinaryIO | None
    ) -> None:
        """Writes one whole shard, which may be empty, to streams that cannot seek."""

    @classmethod
    @abstractmethod
    def open(cls, file: "RecordFile") -> OpenShard:
        """The file has a `path`, the path of its `index`, and its `dataset`."""


def damaged_index(path: str) -> DataError:
    return DataError("the index is damaged, or is another shard's", RESTORE, file=path)


def read_ranges(path: str, ranges: Sequence[Sequence[int]]) -> list[bytes]:
    """The bytes of each (start, size) of a file. Those that adjoin are read together."""
    joined: list[list[int]] = []
    for start, size in ranges:
        if joined and sum(joined[-1]) == start:
            joined[-1][1] += size
        else:
            joined.append([start, size])
    if storage.is_remote(path):
        data = b"".join(storage.each(lambda each: storage.read_bytes(path, *each), joined, path))
    else:
        with open(path, "rb", buffering=0) as file:
            data = b"".join([os.pread(file.fileno(), size, start) for start, size in joined])
    bounds = list(accumulate((size for _, size in ranges), initial=0))
    if len(data) != bounds[-1]:
        raise DataError("the file is cut short", RESTORE, file=path)
    return [data[start:end] for start, end in pairwise(bounds)]
