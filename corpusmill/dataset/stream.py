"""`corpusmill.stream`: shuffled batches for any trainer, which resume in the same order."""

import copy
import math
import os
import sys
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from fractions import Fraction
from itertools import chain, pairwise
from numbers import Real
from typing import Any, Self, TypeAlias

import numpy as np
import pyarrow as pa

from corpusmill.dataset import stream_state
from corpusmill.dataset.arrays import as_batch
from corpusmill.dataset.random_access import RecordSequence
from corpusmill.dataset.stream_order import Order
from corpusmill.dataset.training_set import TrainingSet, check_numbers, check_rank
from corpusmill.schemas import lists, tensors
from corpusmill.schemas.errors import DataError, UsageError
from corpusmill.schemas.manifest import ASSETS
from corpusmill.schemas.tensors import Selection

Path: TypeAlias = str | os.PathLike[str]
Batch: TypeAlias = dict[str, np.ndarray]
_AHEAD_BYTES = 2 << 20
_AHEAD_STEPS = 64


def stream(
    data: Path | Mapping[Any, float],
    split: str | None = "train",
    *,
    batch_size: int,
    seed: int = 0,
    rank: int = 0,
    world_size: int = 1,
    start: int = 0,
    epochs: int | None = None,
    build: int | Mapping[Any, int | None] | None = None,
    features: Sequence[str] | None = None,
    pad_to: int | Mapping[str, int] | None = None,
    pad_value: float | Mapping[str, float] | None = None,
    state: Mapping[str, Any] | None = None,
) -> "Stream":
    """Shuffled batches, as dicts of NumPy arrays. Step k depends on the data and the seed alone.

    Args:
        data: A dataset's folder, or a dict of folders and their shares of the records.
        batch_size: Records in the global batch, of which each rank gets a consecutive slice.
        start: The first step, from 0.
        epochs: Ends before any dataset would be read more often than this. None never ends.
        build: Pins the dataset as it stood after this build; a dict has a build for each folder.
        state: What `state_dict` gave. It takes the place of `start` and `build`.

    The other arguments are those of `load`.
    """
    check_numbers(1, batch_size=batch_size, epochs=1 if epochs is None else epochs)
    check_numbers(0, seed=seed, start=start)
    check_rank(rank, world_size)
    if batch_size % world_size:
        what = f"a batch of {batch_size} cannot be shared evenly among {world_size} ranks"
        raise UsageError(what, "batch_size is the global batch: give a multiple of world_size.")
    weights = _weights(data)
    if state is not None:
        if start or build is not None:
            raise UsageError("state has the step and the builds", "Leave out start and build.")
        start, build = stream_state.resumed(state, list(weights))
    builds = _builds(build, list(weights))
    sets = {path: TrainingSet.open(path, split, build=builds[path]) for path in weights}
    begun = stream_state.describe(sets, builds, weights, split, seed, batch_size)
    if state is not None:
        stream_state.check_same(state, begun)
    elif start:
        stream_state.check_one_order(sets, builds)
    sequences = {path: RecordSequence(each, features) for path, each in sets.items()}
    if empty := [path for path, each in sequences.items() if not len(each)]:
        raise DataError("there are no records to stream", "Check the split.", file=empty[0])
    selection = tensors.padded(_shared_selection(sets, features), pad_to, pad_value)
    order = Order(list(map(len, sequences.values())), list(weights.values()), int(seed))
    stop = sys.maxsize // int(batch_size)
    if epochs is not None:
        stop = (
            bisect_right(
                range(stop), Fraction(int(epochs)), key=lambda n: order.epochs(n * int(batch_size))
            )
            - 1
        )
    own = int(batch_size) // int(world_size)
    size = max(sum(file.size for file in sets[p].files) / len(sequences[p]) for p in sets)
    batches = _Batches(
        sequences, selection, order, int(batch_size), slice(rank * own, rank * own + own)
    )
    ahead = min(math.ceil(_AHEAD_BYTES / (size * own)), _AHEAD_STEPS)
    return Stream(batches, range(int(start), stop), ahead, begun)


class Stream(Iterator[Batch]):
    """An iterator of batches. `stream[n]` is the nth from its start, for PyTorch's DataLoader."""

    def __init__(
        self, batches: "_Batches", steps: range, ahead: int, state: dict[str, Any]
    ) -> None:
        self.step = steps.start  # of the next batch
        self._batches, self._steps, self._ahead = batches, steps, ahead
        self._state = state
        self._reading: Iterator[Batch] | None = None

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Batch:
        # Put back only after a batch, so that an error does not end the stream.
        reading = self._reading or self._batches.read_ahead(
            self.step, self._steps.stop, self._ahead
        )
        self._reading = None
        batch = next(reading)
        self._reading, self.step = reading, self.step + 1
        return batch

    def __len__(self) -> int:
        return len(self._steps)

    def __getitem__(self, index: int) -> Batch:
        return self._batches.read(self._steps[index], 1)[0]

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_reading": None}

    def state_dict(self, step: int | None = None) -> dict[str, Any]:
        """A small JSON value from which `stream(..., state=)` carries on in the same order.

        Give the `step` where the batches were taken by index, as PyTorch's DataLoader does.
        """
        check_numbers(0, step=self.step if step is None else step)
        return {"step": int(self.step if step is None else step), **copy.deepcopy(self._state)}

    def records_at(self, step: int) -> list[tuple[str, int]]:
        """The folder and the number in its split of each record in a step's global batch."""
        check_numbers(0, step=step)
        return self._batches.records_at(int(step))


class _Batches:
    def __init__(
        self,
        sequences: dict[str, RecordSequence],
        selection: Selection,
        order: Order,
        size: int,
        own: slice,
    ) -> None:
        self._sequences, self._selection, self._order = sequences, selection, order
        self._size, self._own = size, own
        # Every rank pads to the global batch's longest list, which takes reading all of it.
        self._reads_all = any(each.varies and not each.pad_to for each in selection.outputs)

    def records_at(self, step: int) -> list[tuple[str, int]]:
        paths = list(self._sequences)
        datasets, numbers = self._order.records(step * self._size, self._size)
        return [(paths[each], int(n)) for each, n in zip(datasets, numbers, strict=True)]

    def read_ahead(self, start: int, stop: int, together: int) -> Iterator[Batch]:
        pool = ThreadPoolExecutor(1)
        # The first step is read alone, so that a run resumes without delay.
        edges = chain(range(start, stop)[:1], range(start + 1, stop, together), [stop])
        futures = (pool.submit(self.read, first, end - first) for first, end in pairwise(edges))
        try:
            future = next(futures, None)
            while future:
                batches, future = future.result(), next(futures, None)
                yield from batches
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def read(self, step: int, steps: int) -> list[Batch]:
        read, kept = (slice(None), self._own) if self._reads_all else (self._own, slice(None))
        found = self._order.records(step * self._size, steps * self._size)
        datasets, numbers = (each.reshape(steps, -1)[:, read].ravel() for each in found)
        parsed = [
            sequence.columns(numbers[datasets == n].tolist())
            for n, sequence in enumerate(self._sequences.values())
            if (datasets == n).any()
        ]
        columns = {key: pa.concat_arrays([each[key] for each in parsed]) for key in parsed[0]}
        batches = []
        for places in np.argsort(np.argsort(datasets, kind="stable")).reshape(steps, -1):
            own = {key: each.take(lists.from_numpy(places)) for key, each in columns.items()}
            batches.append({name: x[kept] for name, x in as_batch(self._selection, own).items()})
        return batches


def _weights(data: Path | Mapping[Any, float]) -> dict[str, float]:
    if isinstance(data, list | tuple):
        raise UsageError("several datasets need weights", 'Give a dict, as in {"a": 3, "b": 1}.')
    given = data if isinstance(data, Mapping) else {data: 1}
    weights = {os.fspath(path): weight for path, weight in given.items()}
    sound = all(isinstance(each, Real) and 0 <= each < math.inf for each in weights.values())
    if not sound or not any(weights.values()):
        fix = "Give each folder a number from 0, and at least one a number above it."
        raise UsageError(f"the weights cannot be {list(weights.values())}", fix)
    return {path: float(weight) for path, weight in weights.items() if weight}


def _builds(
    build: int | Mapping[Any, int | None] | None, paths: list[str]
) -> Mapping[str, int | None]:
    if not isinstance(build, Mapping):
        return dict.fromkeys(paths, build)
    builds = {os.fspath(path): number for path, number in build.items()}
    if missing := [path for path in paths if path not in builds]:
        raise UsageError("build lacks this dataset", "Give a build for each.", file=missing[0])
    return builds


def _shared_selection(sets: dict[str, TrainingSet], features: Sequence[str] | None) -> Selection:
    """Refuses datasets whose records could not share a batch, or whose ids mean other things."""
    layouts: set[object] = set()
    meanings: dict[str, object] = {}
    for path, each in sets.items():
        selection = tensors.select(each.schema, features, join_sparse=False)
        layouts.add(frozenset(replace(f, longest=None) for f in selection.schema.features))
        if len(layouts) > 1:
            what = f"its features or their lengths are not those of {next(iter(sets))}"
            fix = "Build them with the same options, or name the features that they share."
            raise UsageError(what, fix, file=path)
        if manifest := each.dataset and each.dataset.manifest:
            assets = {f.name: f.sha256 for f in manifest.files if f.name.startswith(f"{ASSETS}/")}
            kind = {"tokenizer": manifest.tokenizer.kind} if manifest.tokenizer else {}
            for name, value in (assets | kind).items():
                if meanings.setdefault(name, value) != value:
                    what = f"its {name} is not that of the other datasets, so the ids differ"
                    raise UsageError(what, "Build them with the same one.", file=path)
    return selection
