"""The base class of readers, and their registry."""

import re
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, ClassVar, Self

from pydantic.fields import FieldInfo

from corpusmill.registry import Entry, Registry
from corpusmill.schemas.options import Options
from corpusmill.transforms.readers.batch import Batch, Reading
from corpusmill.transforms.readers.helpers.content import Content


class Reader(Options):
    """A file format. Its fields, which all need defaults, become flags and job keys."""

    suffixes: ClassVar[tuple[str, ...]] = ()  # in lower case, such as ".csv"
    magic: ClassVar[bytes | None] = None  # a regular expression that every such file starts with
    text: ClassVar[bool] = False  # whether it takes UTF-8 with no BOM, however the file was saved

    @classmethod
    def recognise(cls, content: Content, reading: Reading) -> bool:
        """Whether `content.head` shows this format, whatever the file's name."""
        return cls.magic is not None and re.match(cls.magic, content.head) is not None

    @abstractmethod
    def read(self, content: Content, reading: Reading) -> Iterator[Batch]:
        """The rows in order, about a megabyte at a time. Raises DataError for a damaged file."""

    def splittable(self, content: Content, reading: Reading) -> bool:
        """Whether the file can be divided into byte ranges.

        If so, `read` gives only the rows that start in `content.span()`, numbers their lines
        from 1, and sets `content.source.lines` to the lines that it passed.
        """
        return False

    @classmethod
    def given(cls, options: Mapping[str, Any]) -> Self:
        """The reader with those of a job's options that are its own."""
        return cls.checked({name: options[name] for name in cls.model_fields if name in options})


READERS: Registry[type[Reader]] = Registry(
    "reader",
    {
        "dataset": (
            "corpusmill.dataset.as_input:DatasetShard",
            "the decoded rows of a dataset's shards",
        ),
        "zip": (".archive:Zip", "the files in a zip archive"),
        "tar": (".archive:Tar", "the files in a tar archive"),
        "text": (".text:Text", "plain text"),
        "jsonl": (".json:Json", "an object on each line"),
        "json": (".json:Json", "an array of objects"),
        "csv": (".csv:Csv", "delimited cells under a header"),
        "tsv": (".csv:Tsv", "tab-separated cells under a header"),
        "csv-noheader": (".csv:Csv", "delimited cells"),
        "tsv-noheader": (".csv:Tsv", "tab-separated cells"),
        "conll": (".conll:Conll", "CoNLL columns and CoNLL-U"),
        "xlsx": (".xlsx:Workbook", "xlsx, xlsb, xls and ods workbooks"),
        "avro": (".avro:Avro", "Avro container files"),
        "parquet": (".parquet:Parquet", "Parquet files"),
        "warc": (".warc:Warc", "web pages in WARC and WET files"),
        "tfrecord": (".tfrecord:TFRecord", "Examples and SequenceExamples"),
    },
)


def reader_classes() -> dict[str, type[Reader]]:
    """By name, in the order in which they are tried."""
    return {name: _load(name, entry) for name, entry in READERS.items()}


@cache
def _load(name: str, _: Entry) -> type[Reader]:
    return READERS.load(name)


def reader_fields() -> dict[str, FieldInfo]:
    """The options of all the readers."""
    return {k: v for kind in reader_classes().values() for k, v in kind.model_fields.items()}


def reader_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """The readers' options among a job's, checked and fit for JSON.

    Defaults are left out, so that installing a reader changes no dataset's manifest.
    """
    found: dict[str, Any] = {}
    for kind in reader_classes().values():
        if kind.model_fields.keys() & options.keys():
            found |= kind.given(options).model_dump(mode="json", exclude_defaults=True)
    return found
