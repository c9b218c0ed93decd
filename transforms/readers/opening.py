"""Opens an input file as batches, and fails where it is not as it was listed."""

import contextlib
from collections.abc import Iterator

from corpusmill import storage
from corpusmill.schemas.errors import DataError
from corpusmill.schemas.manifest import Input
from corpusmill.transforms import readers
from corpusmill.transforms.readers.batch import Batch, Reading, Source
from corpusmill.transforms.readers.derived import with_annotation
from corpusmill.transforms.readers.helpers.partitions import add_partitions

PATH = "path"  # the column of a plain file's path below its INPUT


@contextlib.contextmanager
def open_batches(
    file: Input, reading: Reading, start: int = 0, stop: int | None = None
) -> Iterator[tuple[Source, Iterator[Batch]]]:
    """The batches of a file's byte range. An error raised within gets its file and line."""

    def batches(source: Source) -> Iterator[Batch]:
        for batch in readers.read(source, reading):
            batch.subfolder = batch.subfolder or file.subfolder
            batch.split = file.split
            add_partitions(batch, file, reading)
            if batch.plain and file.below:
                batch = with_annotation(batch, PATH, [batch.label(file.below)] * len(batch))
            yield batch

    with opened(file, start, stop) as source:
        try:
            yield source, batches(source)
        except DataError as error:
            if error.line is not None and start:  # only a failing part counts the lines before it
                with opened(file, 0, start) as before:
                    for _ in readers.read(before, reading):
                        pass
                    error.line += before.lines
            raise


@contextlib.contextmanager
def opened(file: Input, start: int = 0, stop: int | None = None) -> Iterator[Source]:
    """Fails where the file is not as it was listed, which also explains any other fault."""
    try:
        with contextlib.ExitStack() as stack:
            stream = stack.enter_context(storage.open_read(file.path))
            twin = stack.enter_context(opened(file.twin)) if file.twin else None
            source = Source(file.path, stream, file.bytes, start, stop, twin)
            source.split, source.archive, source.of_dataset = file.split, file.archive, file.dataset
            yield source
    except Exception as error:
        check_unchanged(file)
        if isinstance(error, DataError) and error.file is None:
            error.file = file.path
        raise
    check_unchanged(file)


def is_as_listed(file: Input, now: storage.FileInfo) -> bool:
    same = (now.size, now.modified) == (file.bytes, file.modified)
    return same and file.etag in (None, now.version)


def check_unchanged(file: Input) -> None:
    now = storage.stat(file.path)
    if now is None or not is_as_listed(file, now):
        what = f"the file {'changed' if now else 'went away'} while the build ran"
        fix = "Nothing was published. Let its writer finish, then run the build again."
        raise DataError(what, fix, file=file.path)
