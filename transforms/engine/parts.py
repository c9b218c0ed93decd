"""Parts: the shares of the input that workers take."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress

from corpusmill import storage
from corpusmill.schemas.manifest import Input
from corpusmill.transforms import readers
from corpusmill.transforms.engine.files import digest
from corpusmill.transforms.readers.batch import Reading
from corpusmill.transforms.readers.opening import opened

_BUNDLE_FILES = 500


@dataclass(frozen=True, slots=True)
class Part:
    """What one worker reads at a time: a bundle of files, a byte range of one, or a lane of one.

    Lanes share a file that cannot be split, such as gzip. Each lane reads all of it, which is
    cheap, and tokenizes only its own share of the batches.
    """

    number: int  # the lanes of a file have the same
    inputs: tuple[Input, ...]
    start: int = 0
    stop: int | None = None
    lane: int = 0
    lanes: int = 1
    label: str | None = None  # stands for the path, where the parts are one file in all but name

    @property
    def size(self) -> int:
        if self.stop is not None:
            return self.stop - self.start
        return sum(each.bytes for each in self.inputs) // self.lanes

    def name(self, key: str) -> str:
        """Names its staged work. A copy can forge a file's size and mtime, but not its ctime."""
        paths = [file.path for each in self.inputs for file in each.files]
        changed = [os.stat(path).st_ctime_ns for path in paths if os.path.exists(path)]
        inputs = [each.model_dump_json() for each in self.inputs]
        return digest(key, inputs, changed, self.start, self.stop, self.lane, self.lanes)


def divide_inputs(
    inputs: Sequence[Input], reading: Reading, size: int, lanes: int
) -> Iterator[Part]:
    return divide(inputs, splittable_paths(inputs, reading, size), size, lanes)


def splittable_paths(inputs: Sequence[Input], reading: Reading, size: int) -> set[str]:
    large = [each for each in inputs if each.bytes > size and not each.twin]
    paths = [each.path for each in large]
    answers = storage.each(lambda each: _splittable(each, reading), large, *paths)
    return set(compress(paths, answers))


def divide(inputs: Sequence[Input], ranged: set[str], size: int, lanes: int) -> Iterator[Part]:
    total = sum(each.bytes for each in inputs)
    number = 0
    for bundle in _bundles(inputs, size):
        length = bundle[0].bytes
        if bundle[0].path in ranged:
            count = -(-length // size)
            for n in range(count):
                yield Part(number + n, bundle, n * length // count, (n + 1) * length // count)
            number += count
        else:
            # Lanes pay only for a file that would leave the other workers idle.
            shared = max(1, round(lanes * length / total)) if length > size else 1
            yield from (Part(number, bundle, lane=n, lanes=shared) for n in range(shared))
            number += 1


def _bundles(inputs: Sequence[Input], size: int) -> Iterator[tuple[Input, ...]]:
    bundle: list[Input] = []
    held = 0
    for each in inputs:
        if bundle and (held + each.bytes > size or len(bundle) == _BUNDLE_FILES):
            yield tuple(bundle)
            bundle, held = [], 0
        bundle.append(each)
        held += each.bytes
    if bundle:
        yield tuple(bundle)


def _splittable(file: Input, reading: Reading) -> bool:
    with opened(file) as source:
        return readers.splittable(source, reading)
