"""What each column holds, in counts that add up to the same wherever the batches fall."""

from itertools import pairwise
from typing import Self

import msgspec
import numpy as np
import pyarrow as pa

from corpusmill.schemas import lists
from corpusmill.schemas.example import features as example
from corpusmill.transforms.recipes.helpers import numerals
from corpusmill.transforms.recipes.helpers.table import arrays, cells
from corpusmill.transforms.recipes.helpers.table.arrays import Runs
from corpusmill.transforms.recipes.helpers.table.cells import Form


class Seen(msgspec.Struct, omit_defaults=True):
    kinds: dict[str, int] = {}  # values by kind, in order of first appearance
    types: list[str] = []  # of single values
    rounded: bool = False  # float32 does not hold some float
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
            seen.rounded |= values.type == pa.float64() and _rounds(values)
    seen.kinds = {kind: count for _, kind, count in sorted(firsts)}
    return seen


def _cells(columns: list[pa.Array], decimal: str | None, semicolons: bool) -> list[Seen]:
    """All the columns at once, since a kernel compiles its pattern at each call."""
    columns = list(map(arrays.present_only, columns))
    forms = cells.classify(pa.concat_arrays(columns), decimal) if columns else np.zeros(0)
    if semicolons:
        forms[forms == Form.EITHER] = Form.COMMA
    bounds = lists.bounds_of(np.array([len(each) for each in columns], np.int64))
    found = []
    for column, (start, stop) in zip(columns, pairwise(bounds), strict=True):
        seen, own = Seen(kinds={"cells": len(column)} if len(column) else {}), forms[start:stop]
        for form, count in enumerate(np.bincount(own).tolist()):
            if count:
                seen.forms[form] = count
                seen.samples[form] = column[int((own == form).argmax())].as_py()[:40]
        if seen.forms.keys() & {Form.POINT, Form.COMMA, Form.EITHER}:
            decimals = column.filter(np.isin(own, [Form.POINT, Form.COMMA, Form.EITHER]))
            tries = (cells.read(each, "float", decimal) for each in (decimals[:4], decimals))
            seen.rounded = any(map(_rounds, tries))
        found.append(seen)
    return found


def _rounds(floats: pa.Array) -> bool:
    values = arrays.numbers_of(floats)
    return not np.array_equal(numerals.narrow(values)[0], values, equal_nan=True)
