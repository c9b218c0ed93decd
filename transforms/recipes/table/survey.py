"""What each column holds, in counts that add up to the same wherever the batches fall."""

from itertools import pairwise
from typing import Self

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.schemas import lists
from corpusmill.schemas.example import features as example
from corpusmill.transforms.recipes.helpers import numerals
from corpusmill.transforms.recipes.table import arrays, cells
from corpusmill.transforms.recipes.table.arrays import Runs
from corpusmill.transforms.recipes.table.cells import Form

_DECIMALS = Form.POINT, Form.COMMA, Form.EITHER, Form.NOT_FINITE
_EXACT = 1 << 24  # float32 holds every whole number up to here


class Seen(msgspec.Struct, omit_defaults=True):
    kinds: dict[str, int] = {}  # values by kind, in order of first appearance
    types: list[str] = []  # of single values
    rounded: bool = False  # float32 does not hold some float
    moved: float | None = None  # the first number that float32 would move by a whole unit
    fractions: bool = False  # some float is not a whole number that int64 holds
    forms: dict[int, int] = {}  # cells by Form
    samples: dict[int, str] = {}  # the first cell of each Form
    fields: "dict[str, Seen]" = {}
    hollow: bool = False  # some record holds no value
    item: "Seen | None" = None
    items: int = 0
    lengths: list[int] = []  # of the shortest list and the longest

    def __iadd__(self, later: Self) -> Self:
        for kind, count in later.kinds.items():
            self.kinds[kind] = self.kinds.get(kind, 0) + count
        for form, count in later.forms.items():
            self.forms[form] = self.forms.get(form, 0) + count
        self.types = sorted({*self.types, *later.types})
        self.samples = later.samples | self.samples
        self.rounded |= later.rounded
        self.moved = later.moved if self.moved is None else self.moved
        self.fractions |= later.fractions
        self.hollow |= later.hollow
        for key, field in later.fields.items():
            self.fields.setdefault(key, Seen())
            self.fields[key] += field
        if later.item is not None:
            self.item = Seen() if self.item is None else self.item
            self.item += later.item
        self.items += later.items
        both = self.lengths + later.lengths
        self.lengths = both and [min(both), max(both)]
        return self


def survey(rows: pa.StructArray, decimal: str | None, *, semicolons: bool) -> Seen:
    fields = arrays.fields_of(rows)
    spelt = {key: each for key, each in fields.items() if each.type == arrays.CELLS}
    found = dict(zip(spelt, _cells(list(spelt.values()), decimal, semicolons), strict=True))
    seen = {key: found[key] if key in found else _values(each) for key, each in fields.items()}
    return Seen(kinds={"record": len(rows)}, fields=seen)


def filled(array: pa.Array) -> np.ndarray:
    """Where there is a value, other than a record that holds none."""
    found = np.zeros(len(array), bool)
    for kind, values in arrays.members(array).items():
        for each in map(filled, values.flatten()) if kind == "record" else [example.valid(values)]:
            found |= each
    return found


def _values(array: pa.Array) -> Seen:
    seen, firsts = Seen(), []
    for kind, values in arrays.members(array).items():
        present = example.valid(values)
        if count := int(present.sum()):
            firsts.append((present.argmax(), kind, count))
        if kind == "record":
            seen.fields = {key: _values(each) for key, each in arrays.fields_of(values).items()}
            seen.hollow = bool((present & ~filled(values)).any())
        elif kind == "list":
            items, runs = Runs.of(values)
            sizes = runs.sizes[present]
            seen.item, seen.items = _values(items), len(items)
            seen.lengths = [int(sizes.min()), int(sizes.max())] if count else []
        elif kind != "null" and kind == arrays.kind_of(values.type):
            seen.types.append(str(values.type))
            if kind in ("int", "float"):
                _add_numbers(seen, arrays.numbers_of(values))
    seen.kinds = {kind: count for _, kind, count in sorted(firsts)}
    return seen


def _cells(columns: list[pa.Array], decimal: str | None, semicolons: bool) -> list[Seen]:
    """All the columns at once, since a kernel compiles its pattern at each call."""
    columns = list(map(arrays.present_only, columns))
    forms = cells.classify(pa.concat_arrays(columns), decimal) if columns else np.zeros(0)
    if semicolons:
        forms[forms == Form.EITHER] = Form.COMMA
    bounds = lists.bounds_of(np.array([len(each) for each in columns], np.int64))
    sizes = lists.to_numpy(pc.binary_length(pa.concat_arrays(columns))) if columns else bounds
    found = []
    for column, (start, stop) in zip(columns, pairwise(bounds), strict=True):
        seen, own = Seen(kinds={"cells": len(column)} if len(column) else {}), forms[start:stop]
        for form, count in enumerate(np.bincount(own).tolist()):
            if count:
                seen.forms[form] = count
                seen.samples[form] = column[int((own == form).argmax())].as_py()[:40]
        # A whole number of under eight digits has nothing to add.
        numeric = np.isin(own, _DECIMALS) | ((own == Form.INT) & (sizes[start:stop] > 7))
        if numeric.any():
            texts = column.filter(numeric)
            _add_numbers(seen, arrays.numbers_of(cells.read(texts, "float", decimal)))
        found.append(seen)
    return found


def _add_numbers(seen: Seen, values: np.ndarray) -> None:
    if values.dtype.kind == "f":
        seen.fractions |= not ((np.trunc(values) == values) & (np.abs(values) < 2.0**63)).all()
    if values.dtype.kind == "f" and values.itemsize < 8:
        return
    large = values[(values > _EXACT) | (values < -_EXACT)].astype(np.float64)
    with np.errstate(invalid="ignore"):
        narrow, beyond = numerals.narrow(large)
        moved = large[(np.abs(narrow - large) >= 1) & ~beyond]
    if len(moved) and seen.moved is None:
        seen.moved = float(moved[0])
    if values.dtype.kind == "f":
        seen.rounded |= not np.array_equal(numerals.narrow(values)[0], values, equal_nan=True)
