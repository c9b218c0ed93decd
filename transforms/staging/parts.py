"""The first plan: input files to parts."""

import contextlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from corpusmill import storage
from corpusmill.runners import events
from corpusmill.schemas.errors import DataError
from corpusmill.schemas.manifest import Input
from corpusmill.transforms import readers
from corpusmill.transforms.input_digests import PartialDigest, partial_digests
from corpusmill.transforms.readers.batch import Reading, Source
from corpusmill.transforms.staging.work import Work, digest

READING = "Reading"
PART_SIZE = 8 << 20
_BUNDLE_FILES = 500


@dataclass(frozen=True, slots=True)
class Part:
    """A bundle of whole files, a byte range of one file, or a lane of one.

    Lanes share a file that cannot be split: each reads all of it, which is cheap, and prepares
    only its own turns of the batches, which is not.
    """

    number: int  # the lanes of a file have the same
    inputs: tuple[Input, ...]
    start: int = 0
    stop: int | None = None
    lane: int = 0
    lanes: int = 1

    @property
    def size(self) -> int:
        if self.stop is not None:
            return self.stop - self.start
        return sum(each.bytes for each in self.inputs) // self.lanes

    def name(self, key: str) -> str:
        inputs = [each.model_dump() for each in self.inputs]
        return digest(key, inputs, self.start, self.stop, self.lane, self.lanes)


def plan_parts(_: object, work: Work) -> Iterator[Part]:
    inputs = work.inputs()
    events.begin(work.root, READING, sum(each.bytes for each in inputs))
    reading = work.rules.reading_with(work.kit("launch"))
    return divide_inputs(inputs, reading, work.part_size, work.lanes)


def digest_part(part: Part) -> list[PartialDigest]:
    return partial_digests(part.inputs, part.start, part.stop, part.lane, part.lanes)


def divide_inputs(
    inputs: Sequence[Input], reading: Reading, size: int, lanes: int
) -> Iterator[Part]:
    large = [each for each in inputs if each.bytes > size and not each.twin]
    with ThreadPoolExecutor(16) as pool:
        answers = pool.map(lambda each: _splittable(each, reading), large)
        ranged = {each.path for each, yes in zip(large, answers, strict=True) if yes}
    return divide(inputs, ranged, size, lanes)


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


@contextlib.contextmanager
def opened(file: Input, start: int = 0, stop: int | None = None) -> Iterator[Source]:
    """Fails where the file is not as it was listed, which also explains any other fault."""
    try:
        with contextlib.ExitStack() as stack:
            stream = stack.enter_context(storage.open_read(file.path))
            twin = stack.enter_context(opened(file.twin)) if file.twin else None
            yield Source(file.path, stream, file.bytes, start, stop, twin)
    except Exception as error:
        check_unchanged(file)
        if isinstance(error, DataError) and error.file is None:
            error.file = file.path
        raise
    check_unchanged(file)


def check_unchanged(file: Input) -> None:
    now = storage.stat(file.path)
    if now is None or (now.size, now.modified) != (file.bytes, file.modified):
        what = f"the file {'changed' if now else 'went away'} while the build ran"
        fix = "Nothing was published. Let its writer finish, then run the build again."
        raise DataError(what, fix, file=file.path)
