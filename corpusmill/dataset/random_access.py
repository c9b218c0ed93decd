"""`corpusmill.records`: any record by its number, with no TensorFlow."""

import hashlib
import operator
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain
from typing import Any, overload

import pyarrow as pa

from corpusmill import storage
from corpusmill.dataset.arrays import as_rows
from corpusmill.dataset.record_file import TFRecordFile
from corpusmill.dataset.training_set import Paths, TrainingSet
from corpusmill.schemas import tensors, wire
from corpusmill.schemas.errors import DataError, UsageError
from corpusmill.schemas.example.parsing import BadRecord, parse_records
from corpusmill.schemas.schema import Records
from corpusmill.transforms.containers.container import OpenShard

Record = dict[str, Any]
_INFLATED_BYTES = 256 << 20


def records(
    path: Paths,
    split: str | None = "train",
    *,
    features: Sequence[str] | None = None,
    scan_all: bool = False,
    build: int | None = None,
) -> "RecordSequence":
    """A dataset's records, or anyone's TFRecord files, as a sequence of dicts of NumPy values.

    It can be pickled and forked, so it suits PyTorch's and Grain's workers.
    The arguments are those of `load`.
    """
    return RecordSequence(TrainingSet.open(path, split, scan_all=scan_all, build=build), features)


class RecordSequence(Sequence[Record]):
    def __init__(self, source: TrainingSet, features: Sequence[str] | None) -> None:
        self._files, self._dataset = source.files, source.dataset
        self._selection = tensors.select(source.schema, features, join_sparse=False)
        self._opened: dict[int, OpenShard] = dict(self._inflated())
        counts = [
            len(self._open(number)) if file.records is None else file.records
            for number, file in enumerate(self._files)
        ]
        self._firsts = list(accumulate(counts, initial=0))

    def __len__(self) -> int:
        return self._firsts[-1]

    @overload
    def __getitem__(self, index: int) -> Record: ...
    @overload
    def __getitem__(self, index: slice) -> list[Record]: ...
    def __getitem__(self, index: int | slice) -> Record | list[Record]:
        if isinstance(index, slice):
            return self.__getitems__(range(len(self))[index])
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[Record]:
        """Several records, parsed together. PyTorch's loader asks for its batches so."""
        return as_rows(self._selection, self.columns(indices))

    def __iter__(self) -> Iterator[Record]:
        for file in self._files:
            for batch in file.read():
                try:
                    columns = parse_records(self._selection.schema, batch.payloads)
                except BadRecord as error:
                    raise batch.error(error.index, error.reason, error.fix) from None
                yield from as_rows(self._selection, columns)

    def __repr__(self) -> str:
        # Grain compares this when it restores a checkpoint, so it names content and not a place.
        files = [
            file.shard.sha256 if file.shard else (file.path.rpartition("/")[2], file.size)
            for file in self._files
        ]
        digest = hashlib.sha256(repr(files).encode()).hexdigest()[:16]
        return f"<corpusmill.records: {len(self)} records, {digest}>"

    def __getstate__(self) -> dict[str, Any]:
        """Keeps what took a reading of whole files to find."""
        files = enumerate(self._files)
        scanned = {n for n, file in files if isinstance(file, TFRecordFile) and not file.index}
        return self.__dict__ | {"_opened": {n: x for n, x in self._opened.items() if n in scanned}}

    def columns(self, indices: Sequence[int]) -> Records:
        """The records of these numbers, in that order, parsed."""
        places = list(map(self._place, indices))
        wanted, requests = sorted(set(places)), defaultdict(list)
        for file, number in wanted:
            requests[file].append(number)
        taken = storage.each(lambda n: self._take(n, requests[n]), requests, self._files[0].path)
        if self._dataset:
            self._dataset.watch.check(each for n in requests for each in self._files[n].stored)
        found = dict(zip(wanted, chain.from_iterable(taken), strict=True))
        try:
            return parse_records(
                self._selection.schema, wire.from_bytes([found[x] for x in places])
            )
        except BadRecord as error:
            file, number = places[error.index]
            what = f"record {number} {error.reason}"
            raise DataError(what, error.fix, file=self._files[file].path) from None

    def _place(self, index: int) -> tuple[int, int]:
        """A record's file, and its number there."""
        index, count = operator.index(index), self._firsts[-1]
        if not -count <= index < count:
            raise IndexError(f"there is no record {index}: there are {count}")
        file = bisect_right(self._firsts, index % count) - 1
        return file, index % count - self._firsts[file]

    def _take(self, file: int, numbers: list[int]) -> list[bytes]:
        with self._files[file].explaining():
            return self._open(file).take(numbers)

    def _open(self, file: int) -> OpenShard:
        if file not in self._opened:
            self._opened[file] = self._files[file].open()
        return self._opened[file]

    def _inflated(self) -> Iterator[tuple[int, OpenShard]]:
        total = 0
        for number, file in enumerate(self._files):
            if file.compression == "none":
                continue
            batches = [wire.from_bytes([])]
            for batch in file.read():
                if (total := total + batch.size) > _INFLATED_BYTES:
                    raise UsageError(
                        "a compressed file cannot be read from the middle, and these hold more "
                        f"than the {_INFLATED_BYTES >> 20} MB that are kept in memory",
                        "Build with --compression none, or read them in order with `load`.",
                        file=file.path,
                    )
                batches.append(batch.payloads)
            yield number, _InMemory(pa.concat_arrays(batches))


class _InMemory(OpenShard):
    def __init__(self, payloads: pa.LargeBinaryArray) -> None:
        self._payloads = payloads

    def __len__(self) -> int:
        return len(self._payloads)

    def take(self, numbers: Sequence[int]) -> list[bytes]:
        return [self._payloads[n].as_py() for n in numbers]
