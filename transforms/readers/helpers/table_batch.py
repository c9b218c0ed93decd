"""Rows whose columns are fixed for the whole file, in Arrow."""

import json
from collections.abc import Callable, Iterator
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from corpusmill.schemas import limits, lists
from corpusmill.schemas.errors import DataError
from corpusmill.schemas.hashing import hash_bytes, hash_table
from corpusmill.transforms.readers.batch import Batch, Problem
from corpusmill.transforms.readers.helpers import columns
from corpusmill.transforms.readers.helpers.runs import too_long


class TableBatch(Batch):
    """`lines` has each row's line, or its number from 1."""

    delimiter: str | None = None  # of CSV and TSV; where it is not ",", a comma may be decimal

    def __init__(
        self,
        lines: np.ndarray,
        rows: pa.Table,
        form: Literal["strings", "typed"] = "typed",
        show: Callable[[int], str] | None = None,
    ) -> None:
        super().__init__(lines)
        self.form = form
        self._rows = rows
        self._show = show

    def drop_empty_end(self, least: int) -> None:
        """Drops the last columns that hold no value, but keeps `least` columns."""
        filled = (n for n, each in enumerate(self._rows.columns, 1) if each.null_count < len(each))
        self._rows = self._rows.select(range(max([least, *filled])))

    def names(self) -> list[str]:
        return self._rows.column_names

    def texts(self, column: str) -> list[str]:
        values, path = self._find(column)
        if _is_text(values.type) and not path:
            return self.strings(column).to_pylist()
        return columns.spell_rows(self, self._values(values), column, path)

    def strings(self, column: str) -> pa.LargeStringArray:
        values, path = self._find(column)
        if path or not _is_text(values.type):
            return super().strings(column)
        values = values.cast(pa.large_string())
        return values.fill_null("") if values.null_count else values

    def holds_lists(self, column: str) -> bool:
        nested = any(pa.types.is_nested(each.type) for each in self.table().schema)
        return nested and not self.listed and columns.any_list(self.objects(), column)

    def objects(self) -> list[Any]:
        names = self.names()
        rows = zip(range(len(self)), *map(self._values, self._rows.columns), strict=True)
        return [
            {} if row in self.problems else dict(zip(names, values, strict=True))
            for row, *values in rows
        ]

    def table(self) -> pa.Table:
        return self._rows

    def add_constant(self, name: str, value: str | int | None) -> None:
        if columns.match(name, self.names()) is None:
            cell = value if value is None or self.form == "typed" else str(value)
            self._rows = self.table().append_column(name, pa.repeat(self._scalar(cell), len(self)))

    def _scalar(self, value: str | int | None) -> pa.Scalar:
        return pa.scalar(value, pa.large_string() if self.form == "strings" else None)

    def hashes(self) -> np.ndarray:
        hashes, bad = hash_table(self.table()), list(self.problems)
        hashes[bad] = hash_bytes(self.show(row).encode(errors="replace") for row in bad)
        return hashes

    def show(self, row: int) -> str:
        if self._show:
            return self._show(row)
        values = [self._values(each)[0] for each in self._rows.slice(row, 1).columns]
        named = dict(zip(self.names(), values, strict=True))
        return json.dumps(named, ensure_ascii=False, default=str)

    def _values(self, column: pa.Array | pa.ChunkedArray) -> list[Any]:
        maps = "lossy" if pa.types.is_nested(column.type) else None
        try:
            return column.to_pylist(maps_as_pydicts=maps)
        except OverflowError:
            what = f"a value of type {column.type} lies outside the years 1 to 9999"
            raise DataError(what, "Store that column as integers or as text.") from None

    def _find(self, column: str) -> tuple[pa.Array, str]:
        """The column, and what is left of a dotted path that goes on into lists or maps."""
        names = self.names()
        name, path = columns.match(column, names), ""
        if name is None and columns.is_number(column) and 0 < int(column) <= len(names):
            return lists.whole(self._rows.column(int(column) - 1)), ""
        if name is None:
            name, path = columns.split_path(column, names)
        if name is None:
            problem = columns.missing(column, names)
            raise DataError(problem.what, problem.fix)
        if names.count(name) > 1:
            raise DataError(f"several columns are named {name!r}", "Rename all but one of them.")
        values = lists.whole(self._rows[name])
        while path and pa.types.is_struct(values.type):
            fields = [field.name for field in values.type]
            inner = columns.match(path, fields)
            inner, path = (inner, "") if inner is not None else columns.split_path(path, fields)
            if inner is None:
                problem = columns.missing(column, [f"{name}.{field}" for field in fields])
                raise DataError(problem.what, problem.fix)
            name, values = f"{name}.{inner}", values.flatten()[fields.index(inner)]
        return values, path


def typed_batch(first: int, rows: pa.Table) -> TableBatch:
    """Rows numbered from `first`. One that is too large, or whose text is not UTF-8, is bad."""
    problems = dict(_faults(rows, 0))
    if problems:
        bad = np.isin(np.arange(len(rows)), list(problems))
        rows = rows.take(pa.array(np.arange(len(rows)), mask=bad))
    made = TableBatch(np.arange(len(rows)) + first, rows)
    made.problems.update(problems)
    return made


def _faults(rows: pa.Table, first: int) -> Iterator[tuple[int, Problem]]:
    try:
        rows.validate(full=True)
        problem = too_long("row") if rows.nbytes > limits.ROW_BYTES else None
    except pa.ArrowInvalid as error:
        reason = str(error).rpartition("Invalid: ")[2]
        problem = Problem(f"a value does not fit its column's type: {reason}", "Mend the row.")
    if problem and len(rows) > 1:
        half = len(rows) // 2
        yield from _faults(rows[:half], first)
        yield from _faults(rows[half:], first + half)
    elif problem:
        yield first, problem


def _is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)
