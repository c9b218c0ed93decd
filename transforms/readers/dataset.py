"""The shards of one of corpusmill's own datasets, as the rows that they decode to."""

import re
from collections.abc import Iterator
from functools import lru_cache

from corpusmill import storage
from corpusmill.dataset.dataset import Dataset, has_manifest
from corpusmill.schemas.errors import DataError
from corpusmill.schemas.manifest import MANIFEST
from corpusmill.transforms.containers import TFRECORD
from corpusmill.transforms.readers.batch import Batch, Reading
from corpusmill.transforms.readers.helpers.content import Content
from corpusmill.transforms.readers.reader import Reader

_SHARD = re.compile(r"(.+)/([^/]+-\d{5,}\.[\w.]+)")


class DatasetShard(Reader):
    @classmethod
    def recognise(cls, content: Content, reading: Reading) -> bool:
        dataset = None if reading.format else _owner(content)
        if dataset is None:
            return False
        return dataset.container != TFRECORD or not _as_stored(dataset, reading)

    def splittable(self, content: Content, reading: Reading) -> bool:
        return True

    def read(self, content: Content, reading: Reading) -> Iterator[Batch]:
        from corpusmill.transforms.readers.helpers import decoded

        if not (dataset := _owner(content)):
            raise DataError("this is not a shard of a dataset", "Leave out --format dataset.")
        stored = not reading.format and _as_stored(dataset, reading)
        return (decoded.features if stored else decoded.rows)(dataset, content, reading)


def _as_stored(dataset: Dataset, reading: Reading) -> bool:
    """Whether the recipe takes features, or names only features that hold one plain value."""
    found = list(map(dataset.manifest.record_schema.find, reading.columns))
    plain = all(each and each.length == 1 and not each.tokens for each in found)
    return reading.stored or (dataset.manifest.recipe == "table" and bool(found) and plain)


def _owner(content: Content) -> Dataset | None:
    """The dataset whose manifest lists this file as a shard."""
    named = None if content.depth else _SHARD.fullmatch(content.source.path)
    if not named or not (manifest := storage.stat(storage.join(named[1], MANIFEST))):
        return None
    dataset = _opened(named[1], manifest)
    return dataset if dataset and any(x.name == named[2] for x in dataset.manifest.shards) else None


@lru_cache(maxsize=4)
def _opened(folder: str, manifest: storage.FileInfo) -> Dataset | None:
    """`manifest` keeps apart the datasets that have had one folder."""
    return Dataset.find(folder) if has_manifest(folder) else None
