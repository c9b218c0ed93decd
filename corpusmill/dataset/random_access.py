"""`corpusmill.records`: any record by its number, with no TensorFlow."""

import hashlib
import operator
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any, overload

import numpy as np
import pyarrow as pa

from corpusmill import storage
from corpusmill.dataset.training_set import Paths, TrainingSet
from corpusmill.schemas import lists, tensors, wire
from corpusmill.schemas.errors import DataError, UsageError
from corpusmill.schemas.example import features as example
from corpusmill.schemas.example.parsing import BadRecord, parse_records
from corpusmill.schemas.schema import Feature, Raw, Records
from corpusmill.schemas.tfrecord import framing
from corpusmill.schemas.tfrecord.scanning import Payloads

Record = dict[str, Any]
_INFLATED_BYTES = 256 << 20
_DTYPES = {pa.int64(): np.int64, pa.float32(): np.float32}
_VERIFY = "Run `corpusmill verify`, and restore the file from a copy."


def records(
    path: Paths,
    split: str | None = "train",
    *,
    features: Sequence[str] | None = None,
    scan_all: bool = False,
) -> "RecordSequence":
    """A dataset's records, or anyone's TFRecord files, as a sequence of dicts of NumPy values.

    It can be pickled, and holds no open file, so it suits PyTorch's and Grain's workers.
    The arguments are those of `load`.
    """
    return RecordSequence(TrainingSet.open(path, split, scan_all=scan_all), features)


class RecordSequence(Sequence[Record]):
    def __init__(self, source: TrainingSet, features: Sequence[str] | None) -> None:
        self._files = source.files
        self._selection = tensors.select(source.schema, features, join_sparse=False)
        self._bounds: dict[int, np.ndarray] = {}
        self._inflated = self._inflate()
        counts = (
            len(self._bounds_of(number)) - 1 if file.records is None else file.records
            for number, file in enumerate(self._files)
        )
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
        found = [self._read(operator.index(index)) for index in indices]
        payloads = [each.framed[framing.HEADER : -framing.FOOTER] for each in found]
        try:
            return self._parse(wire.from_bytes(payloads))
        except BadRecord as error:
            raise found[error.index].error(0, error.reason, error.fix) from None

    def __iter__(self) -> Iterator[Record]:
        for file in self._files:
            for batch in file.read():
                try:
                    yield from self._parse(batch.payloads)
                except BadRecord as error:
                    raise batch.error(error.index, error.reason, error.fix) from None

    def __repr__(self) -> str:
        # Grain compares this when it restores a checkpoint, so it names content and not a place.
        files = [
            file.shard.sha256 if file.shard else (file.path.rpartition("/")[2], file.size)
            for file in self._files
        ]
        digest = hashlib.sha256(repr(files).encode()).hexdigest()[:16]
        return f"<corpusmill.records: {len(self)} records, {digest}>"

    def __getstate__(self) -> dict[str, Any]:
        unindexed = {n: each for n, each in self._bounds.items() if not self._files[n].index}
        return self.__dict__ | {"_bounds": unindexed}

    def _inflate(self) -> dict[int, bytes]:
        inflated, total = {}, 0
        for number, file in enumerate(self._files):
            if file.compression == "none":
                continue
            pieces, bounds = [], [np.zeros(1, np.int64)]
            for batch in file.read():
                if (total := total + len(batch.framed)) > _INFLATED_BYTES:
                    raise UsageError(
                        "a compressed file cannot be read from the middle, and these hold more "
                        f"than the {_INFLATED_BYTES >> 20} MB that `records` keeps in memory",
                        "Build with --compression none, or read them in order with `load`.",
                        file=file.path,
                    )
                pieces.append(batch.framed)
                bounds.append(batch.bounds[1:])
            inflated[number], self._bounds[number] = b"".join(pieces), np.concatenate(bounds)
        return inflated

    def _bounds_of(self, number: int) -> np.ndarray:
        if number not in self._bounds:
            self._bounds[number] = self._files[number].bounds()
        return self._bounds[number]

    def _read(self, index: int) -> Payloads:
        if not -len(self) <= index < len(self):
            raise IndexError(f"there is no record {index}: there are {len(self)}")
        index %= len(self)
        number = bisect_right(self._firsts, index) - 1
        path, within = self._files[number].path, index - self._firsts[number]
        bounds = self._bounds_of(number)[within : within + 2]
        start, end = bounds.tolist()
        if number in self._inflated:
            data = self._inflated[number][start:end]
        else:
            data = storage.read_bytes(path, start, end - start)
        found, length = (
            Payloads(path, within, bounds, memoryview(data)),
            end - start - framing.OVERHEAD,
        )
        if framing.stated_length(data) != length or not framing.payload_holds(data, 0, length):
            raise found.error(0, "is damaged: its length or its checksum is wrong", _VERIFY)
        return found

    def _parse(self, payloads: pa.LargeBinaryArray) -> list[Record]:
        columns = parse_records(self._selection.schema, payloads)
        rows: list[Record] = [{} for _ in range(len(payloads))]
        for output in self._selection.outputs:
            for row, value in zip(rows, _values(output.feature, columns), strict=True):
                row[output.name] = value
            if output.present:
                flags = example.valid(columns[output.feature.key])
                for row, flag in zip(rows, flags, strict=True):
                    row[output.present] = flag
        return rows


def _values(feature: Feature, columns: Records) -> list[Any]:
    """Each record's value, in the shape that `load` gives it."""
    column = columns[feature.key]
    if feature.sequence and feature.length != 1:
        steps, groups = _arrays(column.flatten()), pairwise(lists.offsets(column).tolist())
        if feature.length is None:
            return [steps[start:end] for start, end in groups]
        matrix = _flat(column.flatten()).reshape(-1, feature.length)
        return [matrix[start:end].copy() for start, end in groups]
    arrays = _arrays(column)
    if feature.raw:
        named = feature.raw.shape_feature
        shapes = columns[named].to_pylist() if named else [None] * len(arrays)
        return [
            _tensor(feature.name, feature.raw, *pair) for pair in zip(arrays, shapes, strict=True)
        ]
    if feature.sequence or feature.length is None:
        return arrays
    if column.null_count:
        blank = np.full(feature.length, b"" if feature.kind == "bytes" else 0, arrays[0].dtype)
        arrays = [each if len(each) else blank.copy() for each in arrays]
    return [each[0] for each in arrays] if feature.scalar else arrays


def _flat(column: pa.Array) -> np.ndarray:
    items = column.flatten()
    if pa.types.is_large_binary(items.type):
        return np.array(items.to_pylist(), object)
    return lists.to_numpy(items) if len(items) else np.zeros(0, _DTYPES[items.type])


def _arrays(column: pa.Array) -> list[np.ndarray]:
    # Copies, since PyTorch wants arrays that it may write to.
    flat = _flat(column)
    return [flat[start:end].copy() for start, end in pairwise(lists.offsets(column).tolist())]


def _tensor(name: str, raw: Raw, stored: np.ndarray, shape: list[int] | None) -> np.ndarray:
    if not len(stored):
        return np.zeros([0 if raw.shape_feature else max(n, 0) for n in raw.shape], raw.dtype)
    try:
        return tensors.unpack(raw, stored[0], shape).copy()
    except ValueError as error:
        raise DataError(f"the feature {name!r} is wrong: {error}", _VERIFY) from None
