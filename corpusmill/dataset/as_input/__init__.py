"""The shards of one of corpusmill's own datasets, as the rows that they decode to."""

import re
from collections.abc import Iterator
from functools import lru_cache

from corpusmill import storage
from corpusmill.dataset.dataset import Dataset, has_manifest
from corpusmill.schemas.errors import DataError
from corpusmill.schemas.manifest import MANIFEST, StoredFile
from corpusmill.transforms.containers import TFRECORD
from corpusmill.transforms.readers.batch import Batch, Reading
from corpusmill.transforms.readers.helpers.content import Content
from corpusmill.transforms.readers.reader import Reader

_LEDGER = re.compile(r"(.+)/(ledger/rows-\d+\.parquet)")
_SHARD = re.compile(r"(.+)/([^/]+-\d{5,}\.[\w.]+)")


class DatasetShard(Reader):
    @classmethod
    def recognise(cls, content: Content, reading: Reading) -> bool:
        dataset = None if reading.format else _owner(content)
        if dataset is None:
            return False
        if (dataset.manifest.recipe, dataset.container) == ("documents", "parquet"):
            return False  # its shards are plain Parquet
        return (
            _is_ledger(content) or dataset.container != TFRECORD or not _as_stored(dataset, reading)
        )

    def splittable(self, content: Content, reading: Reading) -> bool:
        return not _is_ledger(content)

    def read(self, content: Content, reading: Reading) -> Iterator[Batch]:
        from corpusmill.dataset.as_input import decoded

        if not (dataset := _owner(content)):
            raise DataError("this is not a shard of a dataset", "Leave out --format dataset.")
        if _is_ledger(content):
            return decoded.whole_rows(dataset, content)
        stored = not reading.format and _as_stored(dataset, reading)
        return (decoded.features if stored else decoded.rows)(dataset, content, reading)


def files_of(dataset: Dataset, reading: Reading) -> list[tuple[str, StoredFile]]:
    """The files that stand for a dataset as an INPUT, each with its split.

    They are its shards, unless those hold its texts in shuffled pieces. Then they are the files of
    its ledger, from which the rows are joined again.
    """
    if dataset.manifest.job.get("shuffle") and not _as_stored(dataset, reading):
        from corpusmill.dataset.as_input import decoded

        if decoded.decoding_of(dataset).mends():
            files = [file for build in dataset.manifest.builds for file in build.ledger or ()]
            return [
                (x, file) for x in dataset.manifest.splits for file in files if x in file.records
            ]
    return [(shard.split, shard) for shard in dataset.shards()]


def _is_ledger(content: Content) -> bool:
    return bool(content.source.of_dataset and _LEDGER.fullmatch(content.source.path))


def _as_stored(dataset: Dataset, reading: Reading) -> bool:
    """Whether the recipe takes features, or names only features that hold one plain value."""
    found = list(map(dataset.manifest.record_schema.find, reading.columns))
    plain = all(each and each.length == 1 and not each.tokens for each in found)
    return reading.stored or (dataset.manifest.recipe == "table" and bool(found) and plain)


def _owner(content: Content) -> Dataset | None:
    """The dataset whose manifest lists this file."""
    pattern = _LEDGER if _is_ledger(content) else _SHARD
    named = None if content.depth else pattern.fullmatch(content.source.path)
    if not named or not (manifest := storage.stat(storage.join(named[1], MANIFEST))):
        return None
    dataset = _opened(named[1], manifest)
    listed = dataset and (pattern is _LEDGER or any(x.name == named[2] for x in dataset.shards()))
    return dataset if listed else None


@lru_cache(maxsize=4)
def _opened(folder: str, manifest: storage.FileInfo) -> Dataset | None:
    """`manifest` keeps apart the datasets that have had one folder."""
    return Dataset.find(folder) if has_manifest(folder) else None
