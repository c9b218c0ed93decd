"""Which features hold each column, and the way from rows to them and back.

A value stands alone in its record or step, where null is an absent feature. Or it is listed
among others, where the values lie end to end and NAME_nulls says which of them are null.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from operator import attrgetter

import numpy as np
import pyarrow as pa

from corpusmill.schemas import lists, wire
from corpusmill.schemas.example import features as example
from corpusmill.schemas.schema import Feature, Kind, Raw, Records, Schema
from corpusmill.transforms.recipes.table import arrays
from corpusmill.transforms.recipes.table.arrays import Runs
from corpusmill.transforms.recipes.table.choices import Path
from corpusmill.transforms.recipes.table.column_types import Node
from corpusmill.transforms.recipes.table.conforming import stored_type
from corpusmill.transforms.recipes.table.survey import filled

_KINDS: dict[pa.DataType, Kind] = {pa.int64(): "int64", pa.float32(): "float"}


class RowCodec:
    """A batch of rows is laid out as any list of records is."""

    def __init__(self, root: Node, proto: str | None, batch_size: int) -> None:
        self.root, self._batched = root, batch_size > 1
        stepped = any(each.steps for each in root.children)
        top = Node("", "list", children=[root]) if self._batched else root
        self._layout = layout_of(top, Place(sequence=proto == "sequence" and not stepped))
        # By name, since the order in which keys first appear can depend on the batches.
        features = tuple(sorted(self._layout.features, key=attrgetter("key")))
        self.schema = Schema(features, "sequence" if stepped or proto == "sequence" else "example")

    def encode(self, rows: pa.StructArray, groups: np.ndarray) -> Records:
        """A record for the rows between each two of the bounds `groups`."""
        runs = Runs(groups, np.ones(len(groups) - 1, bool))
        return self._layout.encode(runs.wrap(rows) if self._batched else rows, runs)

    def decode(self, records: Records) -> pa.StructArray:
        found = self.decode_as_stored(records)
        return found.flatten() if self._batched else found

    def decode_as_stored(self, records: Records) -> pa.Array:
        """Each record's row, or its list of rows."""
        return self._layout.decode({key: lists.whole(each) for key, each in records.items()})[0]


@dataclass(frozen=True)
class Place:
    path: Path = ()
    listed: bool = False
    optional: bool = False  # the outermost list around it may be null
    length: int | None = 1  # the values in that list
    sequence: bool = False  # a list here is a feature list

    @property
    def name(self) -> str:
        return "/".join(self.path)

    def feature(self, suffix: str, kind: Kind, node: Node) -> Feature:
        optional = self.optional if self.listed else node.optional
        return Feature(self.name + suffix, kind, self.length, optional=optional)


class Layout(ABC):
    """Stores one column in features. Lists pass as flat values, with `Runs` as their offsets."""

    features: list[Feature]

    @abstractmethod
    def encode(self, array: pa.Array, runs: Runs) -> Records: ...

    @abstractmethod
    def decode(self, records: Records) -> tuple[pa.Array, Runs]: ...


def layout_of(node: Node, place: Place) -> Layout:
    if node.raw:
        return _Tensors(node, place)
    if node.kind == "tokens":
        node = Node(node.key, "list", node.optional, [Node("", "id")])
    if node.kind == "list":
        return _Steps(node, place) if place.sequence or node.steps else _Lists(node, place)
    return _Records(node, place) if node.kind == "record" else _Values(node, place)


class _Nulls:
    def __init__(self, node: Node, place: Place, suffix: str = "") -> None:
        self._name = f"{place.name}{suffix}_nulls"
        needed = node.optional and place.listed
        self.features = [Feature(self._name, "int64", optional=True)] if needed else []

    def encode(self, array: pa.Array, runs: Runs) -> Records:
        if not self.features:
            return {}
        at = np.flatnonzero(~example.valid(array))
        bounds = at.searchsorted(runs.bounds)
        places = at - runs.bounds[runs.owners(at)]
        return {self._name: Runs(bounds, np.diff(bounds) > 0).wrap(places)}

    def present(self, records: Records, runs: Runs) -> np.ndarray:
        present = np.ones(runs.bounds[-1], bool)
        if self.features:
            places, own = Runs.of(records[self._name])
            present[lists.to_numpy(places) + np.repeat(runs.bounds[:-1], own.sizes)] = False
        return present


class _Values(Layout):
    def __init__(self, node: Node, place: Place, suffix: str = "") -> None:
        kind = "int64" if node.kind == "id" else _KINDS.get(stored_type(node, None), "bytes")
        self._own = replace(place.feature(suffix, kind, node), tokens=node.kind == "id")
        self._nulls, self._listed = _Nulls(node, place, suffix), place.listed
        self.features = [self._own, *self._nulls.features]

    def encode(self, array: pa.Array, runs: Runs) -> Records:
        if not self._listed:
            runs = Runs.singles(example.valid(array))
            return {self._own.name: runs.wrap(arrays.present_only(array))}
        stand_in = b"" if self._own.kind == "bytes" else 0
        full = array.fill_null(stand_in) if array.null_count else array
        return {self._own.name: runs.wrap(full), **self._nulls.encode(array, runs)}

    def decode(self, records: Records) -> tuple[pa.Array, Runs]:
        items, runs = Runs.of(records[self._own.name])
        if not self._listed:
            return arrays.spread(items, runs.present), runs
        present = self._nulls.present(records, runs)
        return arrays.spread(items if present.all() else items.filter(present), present), runs


class _Lists(Layout):
    """A listed list has its length in NAME_lengths, a list within that in NAME_lengths_2."""

    def __init__(self, node: Node, place: Place, level: int = 0) -> None:
        self._lengths = None
        if place.listed:
            level += 1
            suffix = "_lengths" if level == 1 else f"_lengths_{level}"
            self._lengths = _Values(Node("", "int", node.optional), place, suffix)
            inner = replace(place, length=None)
        else:
            inner = replace(place, listed=True, optional=node.optional, length=node.length)
        item = node.children[0]
        self._item = _Lists(item, inner, level) if item.kind == "list" else layout_of(item, inner)
        self.features = self._item.features + (self._lengths.features if self._lengths else [])

    def encode(self, array: pa.Array, runs: Runs) -> Records:
        items, own = Runs.of(array)
        if self._lengths is None:
            return self._item.encode(items, own)
        lengths = self._lengths.encode(pa.array(own.sizes, mask=~own.present), runs)
        return self._item.encode(items, runs.through(own.bounds)) | lengths

    def decode(self, records: Records) -> tuple[pa.Array, Runs]:
        items, runs = self._item.decode(records)
        if self._lengths is None:
            return runs.wrap(items), runs
        lengths, runs = self._lengths.decode(records)
        bounds = lists.bounds_of(arrays.numbers_of(lengths))
        return Runs(bounds, example.valid(lengths)).wrap(items), runs


class _Records(Layout):
    """A record that stands alone and holds no value is an empty feature under its own name."""

    def __init__(self, node: Node, place: Place) -> None:
        self._node, self._place, self._nulls = node, place, _Nulls(node, place)
        self._fields = {
            each.key: layout_of(each, replace(place, path=(*place.path, each.name)))
            for each in node.children
        }
        # Listed records with no fields need something to be counted by.
        self._counts = [_Values(Node("", "int"), place)] * (place.listed and not node.children)
        self._marked = node.hollow and not place.listed
        self.features = [
            *(
                feature
                for each in (*self._fields.values(), *self._counts)
                for feature in each.features
            ),
            *self._nulls.features,
            *[Feature(place.name, "int64", optional=True)] * self._marked,
        ]

    def encode(self, array: pa.Array, runs: Runs) -> Records:
        records = self._nulls.encode(array, runs)
        for key, values in arrays.fields_of(array).items():
            records |= self._fields[key].encode(values, runs)
        for each in self._counts:
            records |= each.encode(lists.from_numpy(np.zeros(len(array), np.int64)), runs)
        if self._marked:
            empty = Runs(np.zeros(len(array) + 1), example.valid(array) & ~filled(array))
            records[self._place.name] = empty.wrap(np.zeros(0, np.int64))
        return records

    def decode(self, records: Records) -> tuple[pa.Array, Runs]:
        found = [each.decode(records) for each in (*self._fields.values(), *self._counts)]
        fields = {key: values for key, (values, _) in zip(self._fields, found, strict=False)}
        if self._place.listed:
            runs = found[0][1]
            return arrays.record_of(fields, self._nulls.present(records, runs)), runs
        present = np.full(len(next(iter(records.values()))), not self._node.optional)
        marks = [records[self._place.name]] if self._marked else []
        for each in [*fields.values(), *marks] if self._node.optional else ():
            present |= example.valid(each)
        return arrays.record_of(fields, present), Runs.singles(present)


class _Tensors(Layout):
    """Listed tensors share one bytes value, and their shapes lie end to end."""

    def __init__(self, node: Node, place: Place) -> None:
        self._depth, self._listed = len(node.chain) - 1, place.listed
        self._dtype, self._rank = node.raw or "", max(self._depth, 1)
        shape = replace(place.feature("_shape", "int64", node), length=None)
        if place.listed:
            lengths = [each.length or 0 for each in node.chain[:-1]] or [1]
            raw = Raw(self._dtype, (-1, *lengths) if all(lengths) and not node.optional else (-1,))
        else:
            shape, raw = (
                replace(shape, length=self._rank),
                Raw(self._dtype, (-1,) * self._rank, shape.name),
            )
        self._data, self._shape = (
            replace(place.feature("", "bytes", node), length=1, raw=raw),
            shape,
        )
        self._nulls = _Nulls(node, place)
        self.features = [self._data, self._shape, *self._nulls.features]

    def encode(self, array: pa.Array, runs: Runs) -> Records:
        present = example.valid(array)
        if not self._listed:
            array, runs = array.drop_null(), Runs.singles(present)
        shapes, numbers = _flattened(array, self._depth)
        bounds = lists.bounds_of(shapes.prod(1))[runs.bounds] * numbers.itemsize
        data = wire.binary(numbers, bounds).filter(runs.present)
        return {
            self._data.name: Runs.singles(runs.present).wrap(data),
            self._shape.name: Runs(runs.bounds * self._rank, runs.present).wrap(shapes.reshape(-1)),
            **self._nulls.encode(array, runs),
        }

    def decode(self, records: Records) -> tuple[pa.Array, Runs]:
        lengths, runs = Runs.of(records[self._shape.name])
        runs = Runs(runs.bounds // self._rank, runs.present)
        shapes = lists.to_numpy(lengths).reshape(-1, self._rank)
        data = bytes(wire.contents(records[self._data.name].flatten()))
        present = self._nulls.present(records, runs)
        found = _nested(shapes[present], np.frombuffer(data, self._dtype), self._depth)
        return arrays.spread(found, present if self._listed else runs.present), runs


class _Steps(Layout):
    """A list as feature lists: each item stands alone in a step."""

    def __init__(self, node: Node, place: Place) -> None:
        self._item = layout_of(node.children[0], Place(place.path))
        self.features = [
            Feature(
                each.name,
                each.kind,
                None if each.optional else each.length,
                sequence=True,
                optional=node.optional or each.optional,
                tokens=each.tokens,
            )
            for each in self._item.features
        ]

    def encode(self, array: pa.Array, runs: Runs) -> Records:
        items, own = Runs.of(array)
        steps = self._item.encode(items, own)
        return {
            each.key: own.wrap(steps[each.name].flatten() if each.length == 1 else steps[each.name])
            for each in self.features
        }

    def decode(self, records: Records) -> tuple[pa.Array, Runs]:
        found = [Runs.of(records[each.key]) for each in self.features]
        # Records of an earlier build may lack a feature list that a later one needed.
        sizes = np.max([runs.sizes for _, runs in found], axis=0)
        own = Runs(lists.bounds_of(sizes), np.any([runs.present for _, runs in found], axis=0))
        steps = {}
        for each, (items, runs) in zip(self.features, found, strict=True):
            if each.length == 1:
                items = lists.from_offsets(items, np.arange(len(items) + 1))
            steps[each.name] = arrays.spread(items, np.repeat(runs.present, sizes))
        return own.wrap(self._item.decode(steps)[0]), own


def _flattened(tensors: pa.Array, depth: int) -> tuple[np.ndarray, np.ndarray]:
    """Each tensor's shape, and their numbers. A null's shape is all 0, a single value's [1]."""
    if not depth:
        return example.valid(tensors).astype(np.int64)[:, None], _numbers(tensors.drop_null())
    shapes = np.zeros((len(tensors), depth), np.int64)
    bounds, items = np.arange(len(tensors) + 1), tensors
    for axis in range(depth):
        items, runs = Runs.of(items)
        reached = np.diff(bounds) > 0
        shapes[reached, axis] = runs.sizes[bounds[:-1][reached]]
        bounds = runs.bounds[bounds]
    return shapes, _numbers(items)


def _nested(shapes: np.ndarray, numbers: np.ndarray, depth: int) -> pa.Array:
    items = lists.from_numpy(numbers)
    for axis in reversed(range(depth)):
        items = lists.from_lengths(items, np.repeat(shapes[:, axis], shapes[:, :axis].prod(1)))
    return items


def _numbers(items: pa.Array) -> np.ndarray:
    return np.ascontiguousarray(lists.to_numpy(items))
