"""Batches that steps make of other batches."""

import json
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from corpusmill.schemas import lists
from corpusmill.transforms.readers.batch import Batch, Reading
from corpusmill.transforms.readers.helpers import columns
from corpusmill.transforms.readers.helpers.json_batch import JsonBatch

Values: TypeAlias = pa.Array | list[Any]


def select(batch: Batch, rows: np.ndarray) -> Batch:
    """Those rows, in order, with their marks."""
    return batch if len(rows) == len(batch) else _Derived(batch, rows, {})


def with_column(batch: Batch, name: str, values: Values) -> Batch:
    """The same rows, with a column added or replaced."""
    if len(values) != len(batch):
        raise ValueError(f"{len(values)} values for {len(batch)} rows")
    return _Derived(batch, np.arange(len(batch)), {name: values})


def with_rows(batch: Batch, made: Sequence[Sequence[dict[str, Any]]]) -> Batch:
    """Any number of dicts in the place of each row. One that gets none is dropped."""
    lines, parents = [], []
    for row, dicts in enumerate(made):
        try:
            lines += [to_json(each).encode() + b"\n" for each in dicts]
            parents += [row] * len(dicts)
        except (TypeError, ValueError, RecursionError) as error:
            fix = "Leave that value out, or convert it, in a --map function."
            batch.reject(row, f"the row is not fit for JSON: {error}", fix)
    rows = np.array(parents, np.int64)
    result = json_batch(batch.lines[rows], lines)
    _inherit(result, batch, rows)
    return result


def json_batch(lines: np.ndarray, rows: list[bytes]) -> Batch:
    """Each row is a JSON object on one line."""
    bounds = lists.bounds_of(np.array(list(map(len, rows))))
    spans = bounds[:-1], bounds[1:]
    return JsonBatch(lines, b"".join(rows), spans, "utf-8", Reading(), braced=True)


def with_annotation(batch: Batch, name: str, values: Values, *, yielding: bool = True) -> Batch:
    """Adds a column that says something about each row. If `yielding`, a row's own comes first."""
    if yielding and (own := values_of(batch, name)) is not None:
        if batch.form != "objects":
            return batch
        pairs = zip(own, as_list(values), strict=True)
        return with_column(batch, name, [new if old is None else old for old, new in pairs])
    made = with_column(batch, name, values)
    made.plain, made.annotations = batch.plain, [*batch.annotations, name]
    made.form = "typed" if batch.plain else made.form  # or a number would be spelt out
    return made


def values_of(batch: Batch, name: str) -> Values | None:
    """A top-level column as it is stored, with None where a row lacks it. None if all do."""
    if batch.form == "objects":
        rows = batch.objects()
        keys = [name if name in row else columns.match(name, row) for row in rows]
        values = [None if key is None else row[key] for key, row in zip(keys, rows, strict=True)]
        return None if keys.count(None) == len(keys) else values
    found = columns.match(name, batch.names())
    if found is None:
        return None
    # A cell of text that is empty is no NULL, or joining columns would lose the others.
    return batch.strings(found) if batch.form == "strings" else lists.whole(batch.table()[found])


def as_list(values: Values) -> list[Any]:
    if isinstance(values, list):
        return values
    return values.to_pylist(maps_as_pydicts="lossy" if pa.types.is_nested(values.type) else None)


class _Derived(Batch):
    """Some rows of a batch, under columns of its own. The source parses each column once."""

    def __init__(self, source: Batch, rows: np.ndarray, made: dict[str, Values]) -> None:
        super().__init__(source.lines[rows])
        self._source, self._rows, self._made = source, rows, made
        _inherit(self, source, rows)
        self.form, self.listed = source.form, source.listed
        self.plain = source.plain and set(made) <= {"text", *source.annotations}
        self.delimiter = getattr(source, "delimiter", None)
        for new, old in self._among(source.dropped):
            self.dropped[new] = source.dropped[old]
        for new, old in self._among(source.details):
            self.details[new] = source.details[old]
        self._taken(None)

    def names(self) -> list[str]:
        if self.form == "objects":
            return list(dict.fromkeys(name for row in self.objects() for name in row))
        names = self._source.names()
        return names + [name for name in self._made if columns.match(name, names) is None]

    def texts(self, column: str) -> list[str]:
        name, path = columns.match(column, self._made), ""
        if name is None:
            name, path = columns.split_path(column, self._made)
        if name is None:
            texts = self._source.texts(column)
            return self._taken([texts[row] for row in self._rows.tolist()])
        return columns.spell_rows(self, as_list(self._made[name]), column, path)

    def holds_lists(self, column: str) -> bool:
        if columns.match(column.partition(".")[0], self._made) is None:
            return self._source.holds_lists(column)
        return columns.any_list(self.objects(), column)

    def objects(self) -> list[Any]:
        whole = self._source.objects()
        rows = [whole[row] for row in self._rows.tolist()]
        for name, made in self._made.items():
            values = as_list(made)
            if self.form == "objects" and not all(type(each) is str for each in values):
                values = json.loads(to_json(values))
            pairs = zip(rows, values, strict=True)
            rows = [{**row, columns.match(name, row) or name: value} for row, value in pairs]
        return self._taken(rows)

    def table(self) -> pa.Table:
        table = self._source.table().take(lists.from_numpy(self._rows))
        for name, values in self._made.items():
            if self.form == "strings":
                values = pa.array([text or None for text in self.texts(name)], pa.large_string())
            elif isinstance(values, list):
                values = pa.array(values)
            if (old := columns.match(name, table.column_names)) is None:
                table = table.append_column(name, values)
            else:
                table = table.set_column(table.column_names.index(old), old, values)
        return self._taken(table)

    def hashes(self) -> np.ndarray:
        return self._source.hashes()[self._rows]

    def show(self, row: int) -> str:
        return self._source.show(int(self._rows[row]))

    def _taken(self, value: Any) -> Any:
        """Reading the source may have rejected some of these rows."""
        for new, old in self._among(self._source.problems):
            self.problems.setdefault(new, self._source.problems[old])
        return value

    def _among(self, marks: dict[int, Any]) -> list[tuple[int, int]]:
        found = np.flatnonzero(np.isin(self._rows, list(marks))) if marks else ()
        return [(int(row), int(self._rows[row])) for row in found]


def _inherit(batch: Batch, source: Batch, rows: np.ndarray) -> None:
    batch.member, batch.subfolder, batch.split = source.member, source.subfolder, source.split
    batch.excerpts, batch.annotations = source.excerpts, source.annotations
    batch.begins, batch.ends = source.begins[rows], source.ends[rows]
    batch.continued = source.continued
    batch.counts, batch.parents = source.counts, source.parents[rows]


def to_json(value: Any, *, escaped: bool = False) -> str:
    return json.dumps(value, ensure_ascii=escaped, default=_plain)


def _plain(value: Any) -> Any:
    """Dates, decimals and bytes are spelt as the readers spell them."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if type(value).__module__ not in ("datetime", "decimal", "uuid") and type(value) is not bytes:
        raise TypeError(f"it holds a {type(value).__name__}")
    if not isinstance(text := columns.spell(value, "a column"), str):
        raise TypeError(text.what)
    return text
