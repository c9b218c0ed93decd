"""The columns' types, chosen from the survey of the whole input and checked."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import msgspec
import numpy as np
import pyarrow as pa

from corpusmill.schemas import limits
from corpusmill.schemas.errors import DataError, UsageError
from corpusmill.schemas.schema import Schema
from corpusmill.transforms.readers.batch import Batch
from corpusmill.transforms.readers.helpers.columns import missing
from corpusmill.transforms.recipes.table import arrays, cells
from corpusmill.transforms.recipes.table.cells import Form
from corpusmill.transforms.recipes.table.choices import Choices, Path, dotted
from corpusmill.transforms.recipes.table.staging import LEFT_OUT_NAMES
from corpusmill.transforms.recipes.table.survey import Seen

NUMERIC = ("bool", "int", "float")
_NUMBERS = ("int", "float", "huge")


class Node(msgspec.Struct, omit_defaults=True):
    """A column, a field within one, or the items of a list."""

    key: str
    kind: str  # a kind of staged values; or "json" or "tokens"; "null" where there was no value
    optional: bool = False
    children: "list[Node]" = []  # a record's fields, or a list's item
    type: str | None = None  # the Arrow type that the values had
    length: int | None = None  # of every list
    hollow: bool = False  # some record holds no value
    raw: str | None = None  # a tensor's NumPy type, on its outermost list
    steps: bool = False  # it was a TFRecord's feature list, and stays one
    asked: bool = False  # an option gave the kind, so values of other kinds are converted
    rounded: bool = False
    exact: bool = False  # a float that is stored as its digits, and so is never rounded
    comma: bool = False  # its cells have decimal commas
    unchecked: bool = False  # some cells may not spell values of its kind
    text_like: str | None = None  # a cell that keeps a column of numbers as text
    refused: list[str] = []  # fields that came too late to be stored

    @property
    def name(self) -> str:
        return self.key.removesuffix("[]") if self.steps else self.key

    @property
    def chain(self) -> "list[Node]":
        """It and the lists within it, down to the items that are no lists."""
        return [self, *self.children[0].chain] if self.kind == "list" else [self]

    def walk(self, path: Path = ()) -> "Iterator[tuple[Path, Node]]":
        """All within it."""
        for child in self.children:
            inner = path if self.kind == "list" else (*path, child.key)
            yield inner, child
            yield from child.walk(inner)


@dataclass(frozen=True)
class TypeChooser:
    choices: Choices
    proto: str | None
    batched: bool
    exact: bool = False  # no number is rounded, and no list becomes a tensor

    def root(self, seen: Seen, earlier: Node | None) -> Node:
        """`earlier` is the root of the dataset that is added to. Its types stay."""
        rows = seen.kinds.get("record", 0)
        node = Node("", "record")
        self._fields(node, seen, earlier, (), rows, listed=False)
        return node

    def _fields(
        self, node: Node, seen: Seen, earlier: Node | None, path: Path, places: int, listed: bool
    ) -> None:
        known = {each.key: each for each in earlier.children} if earlier else {}
        for key in dict.fromkeys([*known, *(earlier.refused if earlier else ()), *seen.fields]):
            inner = (*path, key)
            if not self.choices.takes(inner):
                continue
            before = known.get(key)
            # Earlier records can lack a feature, but not their share of one that others align with.
            if earlier and not before and (listed or self.batched):
                node.refused.append(key)
                continue
            before = before or (earlier and Node(key, "null", optional=True))
            child = self._node(key, seen.fields.get(key, Seen()), before, inner, places, listed)
            if self.choices.keeps(inner) or child.chain[-1].children:
                child.steps = not path and self._stays_steps(child)
                self._mark_tensor(child, inner, before)
                node.children.append(child)

    def _node(
        self, key: str, seen: Seen, earlier: Node | None, path: Path, places: int, listed: bool
    ) -> Node:
        optional = sum(seen.kinds.values()) < places or bool(earlier and earlier.optional)
        if earlier and earlier.kind == "null" and not (listed or self.batched):
            earlier = None
        asked = self.choices.kinds.get(dotted(path))
        kind = earlier.kind if earlier else _elect(seen)
        if asked and (kind != "list" or asked == "tokens"):
            self._check_asked(asked, kind, path, listed)
            kind = asked
        whole = bool(earlier and earlier.asked)
        if (
            kind == "float"
            and seen.moved is not None
            and not (asked or self.exact)
            and dotted(path) not in self.choices.raw
        ):
            if seen.fractions or earlier:
                raise _moved(dotted(path), seen.moved)
            kind, whole = "int", True  # such as ids, which pandas makes floats of beside a null
        node = Node(key, kind, optional)
        if kind == "record":
            node.hollow = seen.hollow or bool(earlier and earlier.hollow)
            self._fields(node, seen, earlier, path, places, listed)
        elif kind == "list":
            before = earlier.children[0] if earlier else None
            node.children = [self._node("", seen.item or Seen(), before, path, seen.items, True)]
            lengths = {*seen.lengths, *([earlier.length] if earlier else [])}
            node.length = lengths.pop() or None if len(lengths) == 1 else None
        else:
            node.asked = bool(asked) or whole
            _describe(node, seen, earlier)
            if self.exact and kind == "float":
                node.exact, node.rounded = True, False
        return node

    def _check_asked(self, asked: str, kind: str, path: Path, listed: bool) -> None:
        name = dotted(path)
        if kind == "record":
            fix = f"Name one of its fields, as {name}.FIELD. In JSON, {name}:json makes it text."
            raise UsageError(f"the column {name!r} holds records, not single values", fix)
        if asked == "tokens" and listed:
            raise UsageError(
                f"--text {name} stands within a list", "Name a text that each row has."
            )

    def _stays_steps(self, node: Node) -> bool:
        named = node.key.endswith("[]") and node.kind == "list"
        allowed = self.proto != "example" and not self.batched
        return named and allowed and node.children[0].kind in ("list", "null")

    def _mark_tensor(self, node: Node, path: Path, earlier: Node | None) -> None:
        name, kind = dotted(path), node.chain[-1].kind
        if earlier and earlier.kind != "null":
            node.raw = earlier.raw
        elif name in self.choices.raw:
            node.raw = self.choices.raw[name]
        elif self.exact or self.proto == "sequence" or node.steps:
            pass
        elif len(node.chain) > 2 and kind in NUMERIC:
            dtype = "float32" if kind == "float" else "int64"
            node.raw = None if name in self.choices.ragged else dtype


def _moved(name: str, value: float) -> DataError:
    return DataError(
        f"the column {name!r} holds {value!r}, which float32 makes {np.float32(value):.0f}",
        f"Add --column {name}:raw-float64 to keep it exact, or --column {name}:float to round it.",
    )


def _elect(seen: Seen) -> str:
    """The kind that most values have; of two, the earlier. Integers count with floats."""
    declared = [arrays.kind_of(arrays.type_named(each)) for each in seen.types]
    spelt = cells.kind_for(seen.forms) if seen.forms else None
    votes: Counter[str] = Counter()
    for found, count in seen.kinds.items():
        kind = spelt if found == "cells" and spelt else found
        if not kind.startswith("deep"):
            votes["int" if kind in _NUMBERS else kind] += count
    if not votes:
        nested = "list" if seen.item is not None else "record" if seen.fields else "null"
        return declared[0] if declared else nested
    kind = max(votes, key=votes.__getitem__)
    return "float" if kind == "int" and "float" in (*declared, spelt) else kind


def _describe(node: Node, seen: Seen, earlier: Node | None) -> None:
    spelt = cells.kind_for(seen.forms) if seen.forms else node.kind
    node.unchecked = node.kind in NUMERIC and node.kind != spelt
    node.comma = node.kind == "float" and Form.COMMA in seen.forms
    node.rounded = node.kind == "float" and seen.rounded
    if node.kind == "string" and not node.asked and seen.forms:
        node.text_like = _text_like(seen)
    held = [arrays.type_named(each) for each in seen.types]
    own = [each for each in held if arrays.kind_of(each) == node.kind]
    if own and not node.asked and (node.kind not in NUMERIC or (own == held and not seen.forms)):
        node.type = str(_widest(own))
    if earlier:
        node.unchecked |= earlier.unchecked
        node.rounded |= earlier.rounded
        node.comma |= earlier.comma
        # A number's type is not stored, so a wider one may come. A time's unit is.
        same = node.kind not in NUMERIC or not seen.kinds or node.type == earlier.type
        node.type = earlier.type if same else None


def _widest(types: list[pa.DataType]) -> pa.DataType:
    try:
        schemas = [pa.schema([("", each)]) for each in types]
        return pa.unify_schemas(schemas, promote_options="permissive")[0].type
    except (pa.ArrowInvalid, pa.ArrowTypeError):  # such as timestamps in two zones
        return types[0]


def _text_like(seen: Seen) -> str | None:
    if 2 * seen.forms.get(Form.TEXT, 0) > sum(seen.forms.values()):
        return None
    culprits = (
        Form.TEXT,
        Form.AMOUNT,
        Form.CODE,
        Form.HUGE,
        Form.BOOL,
        Form.EITHER,
        Form.COMMA,
        Form.LONG,
    )
    return next((seen.samples[form] for form in culprits if form in seen.forms), None)


def check_header(batch: Batch, staged: pa.StructArray, choices: Choices) -> None:
    """A file of cells must have the columns that are kept by name."""
    if batch.form == "strings":
        _check_names([*choices.keep, *choices.texts], [dotted((n,)) for n in staged.type.names])


def check_columns(root: Node, seen: Seen | None, choices: Choices) -> None:
    """`seen` is None for an addition, whose files need not have every column."""
    if seen is not None:
        # Batches of JSON show only some of the keys that are left out.
        named = [
            name
            for name in choices.named
            if name not in choices.drop or len(seen.fields) < LEFT_OUT_NAMES
        ]
        _check_names(named, [dotted(path) for path in _paths(seen, ())])
    if not root.children:
        raise DataError("the rows have no column to store", "Check the input, --keep and --drop.")
    if (
        count := sum(bool(node.key) and node.kind != "record" for _, node in root.walk())
    ) > limits.COLUMNS:
        raise DataError(
            f"there are {count:,} columns in all, and the limit is {limits.COLUMNS:,}",
            "Choose some with --keep, or keep a record as text with --column NAME:json.",
        )


def check_features(schema: Schema) -> None:
    for key, count in Counter(each.key for each in schema.features).items():
        if count > 1:
            fix = "Rename one of them in the input, or leave it out with --drop."
            raise DataError(f"two columns would both make the feature {key!r}", fix)


def _check_names(wanted: list[str], known: list[str]) -> None:
    for name in wanted:
        if name not in known:
            problem = missing(name, known)
            raise DataError(problem.what, problem.fix)


def _paths(seen: Seen, path: Path) -> Iterator[Path]:
    for key, field in seen.fields.items():
        yield (*path, key)
        yield from _paths(field, (*path, key))
    if seen.item is not None:
        yield from _paths(seen.item, path)
