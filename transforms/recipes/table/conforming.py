"""Staged rows to their columns' types. A value that does not fit makes its row bad."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.schemas import limits, lists
from corpusmill.schemas.example import features as example
from corpusmill.transforms.readers.batch import Problem
from corpusmill.transforms.recipes.helpers import numerals
from corpusmill.transforms.recipes.table import arrays, cells
from corpusmill.transforms.recipes.table.arrays import TIMES, Runs, ticks
from corpusmill.transforms.recipes.table.cells import Form
from corpusmill.transforms.recipes.table.choices import Path, dotted
from corpusmill.transforms.recipes.table.column_types import NUMERIC, Node
from corpusmill.transforms.recipes.table.survey import filled

# Takes the values, which of them are wrong, and why. Gives the values with nulls for those.
Refuse = Callable[[pa.Array, np.ndarray, str], pa.Array]
TEXTS = ("string", "bytes", "json", "tokens")
BEYOND_INT64 = "which is beyond int64"
_CALLED = {
    "int": "integers",
    "float": "numbers",
    "bool": "booleans",
    "bytes": "bytes",
    "tokens": "texts",
    "null": "null",
}


@dataclass(frozen=True)
class _Place:
    """Where some values stand in their rows."""

    path: Path = ()
    lists: tuple[Runs, ...] = ()
    raw: str | None = None  # the type of the tensor that they are part of

    def within(self, runs: Runs) -> Self:
        return replace(self, lists=(*self.lists, runs))

    def rows(self, items: np.ndarray) -> np.ndarray:
        for runs in reversed(self.lists):
            items = runs.owners(items)
        return items


@dataclass
class Conformer:
    decimal: str | None
    ids: Mapping[str, pa.Array] = field(default_factory=dict)  # take the place of these texts
    problems: dict[int, Problem] = field(default_factory=dict)
    rounded: int = 0

    def rows(self, staged: pa.StructArray, root: Node) -> pa.StructArray:
        return self._record(staged, root, _Place())

    def texts(self, staged: pa.StructArray, name: str) -> list[str]:
        """A column that is to be tokenized, with "" for all that is no text."""
        column = next(_find(staged, name, ()), pa.nulls(len(staged)))
        texts = self._column(column, Node("", "tokens", asked=True), _Place())
        return texts.cast(pa.large_string()).fill_null("").to_pylist()

    def _column(self, array: pa.Array, node: Node, place: _Place) -> pa.Array:
        place = replace(place, raw=node.raw) if node.raw else place
        kinds = arrays.members(array)
        if node.kind not in ("record", "list"):
            return self._single(kinds, node, place)
        own = kinds.pop(node.kind, None)
        for kind, others in kinds.items():
            self._misfit(kind, others, node, place)
        if node.kind == "record":
            nulls = pa.nulls(len(array), pa.struct([]))
            return self._record(nulls if own is None else own, node, place)
        items, runs = Runs.of(
            pa.nulls(len(array), pa.large_list(pa.null())) if own is None else own
        )
        stored = runs.wrap(self._column(items, node.children[0], place.within(runs)))
        if node.raw:
            self._check_tensors(stored, place)
        return stored

    def _record(self, records: pa.StructArray, node: Node, place: _Place) -> pa.StructArray:
        fields, absent = arrays.fields_of(records), pa.nulls(len(records))
        for key in (key for key in node.refused if key in fields):
            what = f"the dataset has no column {dotted((*place.path, key))!r}, and cannot gain one"
            self._blame(filled(fields[key]), place, Problem(what, "Build it with --overwrite."))
        stored = {
            each.key: self._column(
                fields.get(each.key, absent), each, replace(place, path=(*place.path, each.key))
            )
            for each in node.children
        }
        return arrays.record_of(stored, example.valid(records))

    def _single(self, kinds: dict[str, pa.Array], node: Node, place: _Place) -> pa.Array:
        def refuse(some: pa.Array, wrong: np.ndarray, why: str) -> pa.Array:
            self._refuse(some, wrong, why, place)
            return pc.if_else(wrong, None, some) if wrong.any() else some

        wanted, found = stored_type(node, place.raw), []
        for kind, some in kinds.items():
            if some.null_count == len(some):
                continue
            if node.kind == "tokens" and some.type == pa.large_list(pa.large_binary()):
                kind, some = "bytes", self._only_items(some, place)
            wide = convert(kind, some, node, self.decimal, refuse)
            if wide is None:
                self._misfit(kind, some, node, place)
                continue
            if node.exact and not place.raw:
                wide = wide.cast(pa.large_string()).cast(wanted)
            narrow, rounded = narrowed(wide, wanted, refuse)
            found.append(narrow)
            self.rounded += rounded
        if len(found) != 1:
            found = [pc.coalesce(pa.nulls(len(some), wanted), *found)]
        if node.kind == "tokens" and (name := dotted(place.path)) in self.ids:
            ids = self.ids[name]
            return Runs(lists.offsets(ids), example.valid(found[0])).wrap(ids.flatten())
        return found[0]

    def _only_items(self, texts: pa.Array, place: _Place) -> pa.Array:
        """A TFRecord holds a text as a list of one."""
        items, runs = Runs.of(texts)
        self._refuse(texts, runs.sizes > 1, "and not one text", place)
        return items.take(pa.array(runs.bounds[:-1], mask=runs.sizes != 1))

    def _check_tensors(self, tensors: pa.Array, place: _Place) -> None:
        name, (items, runs) = dotted(place.path), Runs.of(tensors)
        fix = f"Store it as it is with --column {name}:ragged, or with --proto sequence."
        owners = np.repeat(np.arange(len(tensors)), runs.sizes)
        while True:
            wrong = np.zeros(len(tensors), bool)
            wrong[owners[~example.valid(items)]] = True
            self._blame(wrong, place, Problem(f"the tensor {name!r} holds a null", fix))
            if not pa.types.is_large_list(items.type):
                return
            items, runs = Runs.of(items)
            wrong[owners[1:][(np.diff(runs.sizes) != 0) & (np.diff(owners) == 0)]] = True
            what = f"the tensor {name!r} is ragged: its lists differ in length"
            self._blame(wrong, place, Problem(what, fix))
            owners = np.repeat(owners, runs.sizes)

    def _misfit(self, kind: str, some: pa.Array, node: Node, place: _Place) -> None:
        name, wrong = dotted(place.path), example.valid(some)
        fix = f"Mend the row, or keep the column as text with --column {name}:json."
        if node.kind == "tokens":
            fix = "Mend the row, or name another column with --text."
        if kind.startswith("deep"):
            what = f"the column {name!r} is nested deeper than the limit of {limits.TABLE_DEPTH}"
            self._blame(wrong, place, Problem(what, fix))
        elif kind in ("list", "record"):
            what = f"the column {name!r} holds a {kind}, {unlike(node)}"
            self._blame(wrong, place, Problem(what, fix))
        else:
            nested = node.kind in ("list", "record")
            self._refuse(some, wrong, unlike(node), place, fix if nested else None)

    def _refuse(
        self, some: pa.Array, wrong: np.ndarray, why: str, place: _Place, fix: str | None = None
    ) -> None:
        if not wrong.any():
            return
        name, at = dotted(place.path), np.flatnonzero(wrong)
        fix = fix or f"Mend the row, or keep the column as text with --column {name}:string."
        rows, firsts = np.unique(place.rows(at), return_index=True)
        for row, item in zip(rows.tolist(), at[firsts].tolist(), strict=True):
            what = f"the column {name!r} holds {_shown(some[item])}, {why}"
            self.problems.setdefault(row, Problem(what, fix))

    def _blame(self, wrong: np.ndarray, place: _Place, problem: Problem) -> None:
        for row in np.unique(place.rows(np.flatnonzero(wrong))).tolist():
            self.problems.setdefault(row, problem)


def _find(staged: pa.Array, name: str, path: Path) -> Iterator[pa.Array]:
    if path and dotted(path) == name:
        yield staged
    elif (records := arrays.members(staged).get("record")) is not None:
        for key, column in arrays.fields_of(records).items():
            yield from _find(column, name, (*path, key))


def _shown(value: pa.Scalar) -> str:
    if pa.types.is_temporal(value.type) or pa.types.is_decimal(value.type):
        return f"a {value.type}"
    text = repr(value.as_py())
    return text if len(text) <= 50 else f"{text[:47]}..."


def stored_type(node: Node, raw: str | None) -> pa.DataType:
    if (node.kind in NUMERIC or node.kind in TIMES) and (raw or not node.exact):
        return pa.type_for_alias(raw or ("float32" if node.kind == "float" else "int64"))
    return pa.large_binary()


def unlike(node: Node) -> str:
    others = _CALLED.get(node.kind, f"{node.kind}s")
    return f"but it is to hold {others}" if node.asked else f"but its other values are {others}"


def convert(
    kind: str, values: pa.Array, node: Node, decimal: str | None, refuse: Refuse
) -> pa.Array | None:
    """Staged values of one kind as int64, float64 or bytes. None where the kinds clash."""
    if kind in ("list", "record") or kind.startswith("deep"):
        return None
    if node.kind in TEXTS:
        fits = node.asked or kind in ("cells", "string", node.kind)
        return _bytes(kind, values, node, refuse) if fits else None
    if node.kind in NUMERIC:
        return _numbers(kind, values, node, decimal, refuse)
    if kind != node.kind:
        return None
    wanted = arrays.type_named(node.type or "")
    values = _cast(values, wanted, refuse, f"which {wanted} cannot hold")
    return _bytes(kind, values, node, refuse) if kind == "decimal" else ticks(values)


def narrowed(values: pa.Array, wanted: pa.DataType, refuse: Refuse) -> tuple[pa.Array, int]:
    """What `convert` gave, in its stored type, and how many values that rounded."""
    if values.type == wanted:
        return values, 0
    numbers, dtype = arrays.numbers_of(values), np.dtype(wanted.to_pandas_dtype())
    if dtype.kind == "f":
        narrow, wrong = numerals.narrow(numbers, dtype.name)
        rounded = int(np.count_nonzero((narrow != numbers) & ~np.isnan(numbers)))
    else:
        wrong, rounded = numbers.astype(dtype) != numbers, 0
    return refuse(values, wrong, f"which is beyond {dtype}").cast(wanted, safe=False), rounded


def _bytes(kind: str, values: pa.Array, node: Node, refuse: Refuse) -> pa.Array:
    if kind == "bytes" and node.kind != "bytes":
        values = _cast(values, pa.large_string(), refuse, "which is not UTF-8")
    elif values.type == pa.float64():  # Arrow would spell 1.0 as 1
        values = pa.array([None if x is None else repr(x) for x in values.to_pylist()], pa.string())
    elif kind != "bytes":
        values = values.cast(pa.large_string())
    return values.cast(pa.large_binary())


def _numbers(
    kind: str, values: pa.Array, node: Node, decimal: str | None, refuse: Refuse
) -> pa.Array | None:
    if node.asked and kind in TIMES:
        kind, values = "int", ticks(values)
    if kind == "huge" and node.kind != "bool" and not node.asked:
        return pa.nulls(len(refuse(values, example.valid(values), BEYOND_INT64)), _wide(node))
    if kind == "bool":
        return values.cast(_wide(node)) if node.asked or node.kind == "bool" else None
    if kind in ("int", "float") and node.kind != "bool":
        return _of_numbers(kind, values, node, refuse)
    if kind == "cells" and not node.unchecked:
        return _read(values, node, decimal, refuse)
    if kind == "cells" or node.asked:
        texts = _cast(values, arrays.CELLS, refuse, "which is not UTF-8")
        return _of_cells(texts, node, decimal if kind == "cells" else "point", refuse)
    return None


def _of_numbers(kind: str, values: pa.Array, node: Node, refuse: Refuse) -> pa.Array:
    if node.kind == "int" and (kind == "float" or values.type == pa.uint64()):
        values = values.cast(pa.float64()) if kind == "float" else values
        numbers = arrays.numbers_of(values)
        values = refuse(values, np.trunc(numbers) != numbers, unlike(node))
        values = refuse(values, (numbers >= 2**63) | (numbers < -(2**63)), BEYOND_INT64)
    return values.cast(_wide(node), safe=False)


def _of_cells(texts: pa.Array, node: Node, decimal: str | None, refuse: Refuse) -> pa.Array:
    spelt = cells.as_asked(texts, node.kind) if node.asked else texts
    forms = cells.classify(spelt.fill_null(""), decimal)
    known = cells.forms_for(node.kind, asked=node.asked, comma=node.comma)
    wrong = ~np.isin(forms, known) & example.valid(texts)
    refuse(texts, wrong & (forms == Form.HUGE), BEYOND_INT64)
    refuse(texts, wrong & (forms == Form.EITHER), "which needs --decimal comma or --decimal point")
    refuse(texts, wrong, unlike(node))
    return _read(pc.if_else(wrong, None, spelt), node, decimal, refuse)


def _read(texts: pa.Array, node: Node, decimal: str | None, refuse: Refuse) -> pa.Array:
    numbers = cells.read(texts, node.kind, decimal)
    if node.kind == "bool":
        return numbers.cast(pa.int64())
    if node.kind == "float" and (infinite := np.isinf(arrays.numbers_of(numbers))).any():
        refuse(texts, infinite & numerals.matches(texts, r".*\d.*"), "which is beyond float64")
    return numbers


def _wide(node: Node) -> pa.DataType:
    return pa.float64() if node.kind == "float" else pa.int64()


def _cast(values: pa.Array, wanted: pa.DataType, refuse: Refuse, why: str) -> pa.Array:
    try:
        return values.cast(wanted)
    except pa.ArrowInvalid:
        return refuse(values, _uncastable(values, wanted), why).cast(wanted)


def _uncastable(values: pa.Array, wanted: pa.DataType) -> np.ndarray:
    try:
        values.cast(wanted)
    except pa.ArrowInvalid:
        if len(values) == 1:
            return np.ones(1, bool)
        halves = values[: len(values) // 2], values[len(values) // 2 :]
        return np.concatenate([_uncastable(half, wanted) for half in halves])
    return np.zeros(len(values), bool)
