"""Files to batches of rows. A new format is one module here and one line in reader.READERS."""

from collections.abc import Iterator

from corpusmill.transforms.readers.aligned import read_aligned
from corpusmill.transforms.readers.batch import Batch, Reading, Source
from corpusmill.transforms.readers.helpers.content import Content, naming
from corpusmill.transforms.readers.helpers.detect import identify, read_content


def read(source: Source, reading: Reading) -> Iterator[Batch]:
    """The rows that start in the source's range. The first range has all, unless `splittable`."""
    with naming(source.path):
        if source.twin is None:
            yield from read_content(Content.of(source), reading)
        elif source.start == 0:
            yield from read_aligned(source, source.twin, reading)


def splittable(source: Source, reading: Reading) -> bool:
    """Whether any byte range of the file can be read alone."""
    if source.twin:
        return False
    with naming(source.path):
        reader, content = identify(Content.of(source), reading)
        return content.direct and reader.splittable(content, reading)
