"""Columns that stand in a file's path, as the NAME=VALUE folders of Hive and Spark."""

import re
from collections.abc import Iterable
from urllib.parse import unquote

from corpusmill.schemas.manifest import Input
from corpusmill.transforms.readers.batch import Batch, Reading
from corpusmill.transforms.readers.helpers import columns

_NULL = "__HIVE_DEFAULT_PARTITION__"
_INTEGER = re.compile(r"-?[0-9]{1,18}")


def integer_partitions(inputs: Iterable[Input]) -> tuple[str, ...]:
    """The names whose every value is an integer."""
    integer: dict[str, bool] = {}
    for name, value in {pair for file in inputs for pair in _values(_folders(file)).items()}:
        integer[name] = integer.get(name, True) and bool(value is None or _INTEGER.fullmatch(value))
    return tuple(sorted(name for name in integer if integer[name]))


def add_partitions(batch: Batch, file: Input, reading: Reading) -> None:
    """Gives a batch those that the job takes. A column of the file's own comes first."""
    wanted = set(map(columns.fold, columns.wanted(reading)))
    folders = _folders(file) + (batch.member or "").split("/")[:-1]
    for name, value in _values(folders).items():
        if not wanted or columns.fold(name) in wanted:
            integer = name in reading.integer_partitions and _INTEGER.fullmatch(value or "")
            batch.add_constant(name, int(integer[0]) if integer else value)


def _folders(file: Input) -> list[str]:
    """Those below the INPUT that named the file."""
    if file.subfolder is None:
        return []
    _, found, below = file.path.rpartition(f"/{file.subfolder}/")
    return [file.subfolder, *(below.split("/")[:-1] if found else ())]


def _values(folders: list[str]) -> dict[str, str | None]:
    pairs = (folder.split("=", 1) for folder in folders if "=" in folder[1:])
    return {unquote(name): None if value == _NULL else unquote(value) for name, value in pairs}
