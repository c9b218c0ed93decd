"""Sparse rows to the features that factorization machines read, and back."""

import numpy as np
import pyarrow as pa

from corpusmill.schemas import lists, wire
from corpusmill.schemas.example import features as example
from corpusmill.schemas.schema import Feature, Raw, Records, Schema, Sparse
from corpusmill.transforms.recipes.optional.decoding import misfit

INDICES, VALUES, SHAPE, LABELS = "fm_feat_indices", "fm_feat_values", "fm_feat_shape", "labels"
CORE = (
    Feature(INDICES, "bytes", 1, raw=Raw("int64", (-1, 2))),
    Feature(VALUES, "float"),
    Feature(SHAPE, "int64", 2),
    Feature(LABELS, "bytes", 1, raw=Raw("float32", (-1, 1))),
)
EXTRAS = (Feature("fields", "int64"), Feature("qid", "int64"), Feature("id", "bytes"))


def schema_with(extras: list[str]) -> Schema:
    features = CORE + tuple(each for each in EXTRAS if each.name in extras)
    return Schema(features, sparse=(Sparse("fm_feat", INDICES, VALUES, SHAPE),))


def to_records(
    rows: pa.Table, groups: np.ndarray, extras: list[str], width: int, base: int
) -> Records:
    """A record for the rows between each two of the bounds `groups`."""
    counts, sizes = np.diff(groups), lists.lengths(rows["values"])
    bounds = lists.bounds_of(sizes)[groups]
    pairs = np.empty((bounds[-1], 2), "<i8")
    pairs[:, 0] = np.repeat(np.arange(len(rows)) - np.repeat(groups[:-1], counts), sizes)
    pairs[:, 1] = lists.values(rows["indices"])
    pairs[:, 1] -= base
    labels, each = lists.to_numpy(rows["label"]), np.arange(len(groups))
    records = {
        INDICES: lists.from_offsets(wire.binary(pairs.reshape(-1), bounds * 16), each),
        VALUES: lists.from_offsets(lists.values(rows["values"]), bounds),
        SHAPE: lists.from_matrix(np.column_stack([counts, np.full(len(counts), width)])),
        LABELS: lists.from_offsets(wire.binary(labels, groups * 4), each),
    }
    if "fields" in extras:
        records["fields"] = lists.from_offsets(lists.values(rows["fields"]), bounds)
    if "qid" in extras:
        records["qid"] = lists.from_offsets(lists.whole(rows["qid"]), groups)
    if "id" in extras:
        records["id"] = lists.from_offsets(lists.whole(rows["id"]).fill_null(""), groups)
    return records


def to_rows(records: Records, base: int) -> pa.Table:
    """The records may be anyone's, so their features are held to each other."""
    sizes = lists.lengths(records[VALUES])
    _require(lists.lengths(records[SHAPE]) == 2, f"{SHAPE} is not [rows, features]")
    counts = lists.values(records[SHAPE])[::2]
    pairs = _raw(records, INDICES, "<i8", sizes * 2).reshape(-1, 2)
    columns = {"label": lists.from_numpy(_raw(records, LABELS, "<f4", counts))}
    _require((pairs >= 0).all(1) & (pairs[:, 0] < np.repeat(counts, sizes)), "an index is amiss")
    owners = pairs[:, 0] + np.repeat(lists.bounds_of(counts)[:-1], sizes)
    order = np.argsort(owners, kind="stable") if (np.diff(owners) < 0).any() else slice(None)
    bounds = lists.bounds_of(np.bincount(owners, minlength=counts.sum()))
    if "qid" in records:
        columns["qid"] = _items(records, "qid", counts)
    if "fields" in records:
        fields = lists.to_numpy(_items(records, "fields", sizes))
        columns["fields"] = lists.from_offsets(fields[order], bounds)
    columns["indices"] = lists.from_offsets(pairs[order, 1] + base, bounds)
    columns["values"] = lists.from_offsets(lists.values(records[VALUES])[order], bounds)
    if "id" in records:
        try:
            columns["id"] = _items(records, "id", counts).cast(pa.large_string())
        except pa.ArrowInvalid:
            raise misfit("sparse rows", "an id is not UTF-8") from None
    return pa.Table.from_arrays(list(columns.values()), list(columns))


def _items(records: Records, name: str, wanted: np.ndarray) -> pa.Array:
    items, bounds, _ = example.unnest(lists.whole(records[name]))
    _require(np.diff(bounds) == wanted, f"{name} has too many values or too few")
    return items


def _raw(records: Records, name: str, dtype: str, wanted: np.ndarray) -> np.ndarray:
    data = _items(records, name, np.ones(len(wanted)))
    count, rest = np.divmod(wire.sizes(data), np.dtype(dtype).itemsize)
    _require((count == wanted) & (rest == 0), f"{name} is not raw {np.dtype(dtype)} of that size")
    return np.frombuffer(bytes(wire.contents(data)), dtype)


def _require(holds: np.ndarray, otherwise: str) -> None:
    if not holds.all():
        raise misfit("sparse rows", otherwise)
