"""Staged rows to the settled types. A value that does not fit makes its row bad."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.schemas import limits, lists
from corpusmill.schemas.example import features as example
from corpusmill.transforms.readers.batch import Problem
from corpusmill.transforms.recipes.helpers.table import arrays, values
from corpusmill.transforms.recipes.helpers.table.arrays import Runs
from corpusmill.transforms.recipes.helpers.table.choices import Path, dotted
from corpusmill.transforms.recipes.helpers.table.nodes import Node
from corpusmill.transforms.recipes.helpers.table.survey import filled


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

        wanted, found = values.stored_type(node, place.raw), []
        for kind, some in kinds.items():
            if some.null_count == len(some):
                continue
            if node.kind == "tokens" and some.type == pa.large_list(pa.large_binary()):
                kind, some = "bytes", self._only_items(some, place)
            wide = values.convert(kind, some, node, self.decimal, refuse)
            if wide is None:
                self._misfit(kind, some, node, place)
                continue
            narrow, rounded = values.narrowed(wide, wanted, refuse)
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
            what = f"the column {name!r} holds a {kind}, {values.unlike(node)}"
            self._blame(wrong, place, Problem(what, fix))
        else:
            nested = node.kind in ("list", "record")
            self._refuse(some, wrong, values.unlike(node), place, fix if nested else None)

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
