"""--rows PATH: makes a row of each item under a dotted path, with the fields of its parents."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from corpusmill.schemas.counts import EMPTY
from corpusmill.schemas.errors import DataError
from corpusmill.transforms.engine.step import RowStep
from corpusmill.transforms.readers.batch import Batch
from corpusmill.transforms.readers.derived import with_rows
from corpusmill.transforms.readers.helpers import columns
from corpusmill.transforms.recipes.kit import Kit


class NestedRows(RowStep):
    metavar = "PATH"

    def columns(self) -> None:
        return None

    def makes(self) -> None:
        return None

    def apply(self, batch: Batch, kit: Kit) -> Batch:
        made: list[list[dict[str, Any]]] = []
        for row, fields in enumerate(batch.objects()):
            try:
                made.append(list(_items(fields, self.argument.split("."), {})))
            except DataError as error:
                batch.reject(row, f"--rows: {error.what}", error.fix)
                made.append([])
        batch.drop(np.array([not items for items in made]), EMPTY)
        return with_rows(batch, made)


def _items(fields: dict[str, Any], path: list[str], above: dict[str, Any]) -> Iterator[dict]:
    """The nearest field of a name wins. An item that is no record keeps its list's name."""
    if not path:
        yield above | fields
        return
    if (name := columns.match(path[0], fields)) is None:
        problem = columns.missing(path[0], list(fields))
        raise DataError(problem.what, problem.fix)
    inherited = above | {key: value for key, value in fields.items() if key != name}
    for item in _flat(fields[name]):
        yield from _items(item if isinstance(item, dict) else {name: item}, path[1:], inherited)


def _flat(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
