"""Decoded rows to files. A new format is one module here and one line in FORMATS."""

import contextlib
from importlib import import_module
from typing import TYPE_CHECKING, BinaryIO, cast

from isal import igzip

if TYPE_CHECKING:
    from corpusmill.transforms.exporters.exporter import Exporter

# Name: (module and class, suffixes with the usual one first).
FORMATS = {
    "text": (".lines:Lines", (".txt", ".text")),
    "jsonl": (".jsonl:Jsonl", (".jsonl", ".ndjson", ".json")),
    "csv": (".delimited:Csv", (".csv",)),
    "avro": (".avro:Avro", (".avro",)),
    "parquet": (".parquet:Parquet", (".parquet", ".pq")),
}


def exporter_class(name: str) -> "type[Exporter]":
    """Any name that is not in FORMATS is a recipe's own format of lines."""
    module, _, attribute = FORMATS.get(name, FORMATS["text"])[0].partition(":")
    return getattr(import_module(module, __name__), attribute)


def suffixes(name: str) -> tuple[str, ...]:
    return FORMATS[name][1] if name in FORMATS else (f".{name}", f".{name.removeprefix('lib')}")


def compressed(file: BinaryIO, path: str) -> contextlib.AbstractContextManager[BinaryIO]:
    """Compresses what is written to the file where its name ends in .gz."""
    if not path.lower().endswith(".gz"):
        return contextlib.nullcontext(file)
    return cast(BinaryIO, igzip.IGzipFile("", "wb", fileobj=file, mtime=0))
