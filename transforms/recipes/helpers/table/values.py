"""Single values as they are stored: int64, floats or bytes."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.schemas.example import features as example
from corpusmill.transforms.recipes.helpers import numerals
from corpusmill.transforms.recipes.helpers.table import arrays, cells
from corpusmill.transforms.recipes.helpers.table.cells import Form
from corpusmill.transforms.recipes.helpers.table.nodes import NUMERIC, Node

# Takes the values, which of them are wrong, and why. Gives the values with nulls for those.
Refuse = Callable[[pa.Array, np.ndarray, str], pa.Array]
TEXTS = ("string", "bytes", "json", "tokens")
TIMES = ("timestamp", "date", "time", "duration")
BEYOND_INT64 = "which is beyond int64"
_CALLED = {
    "int": "integers",
    "float": "numbers",
    "bool": "booleans",
    "bytes": "bytes",
    "tokens": "texts",
    "null": "null",
}


def stored_type(node: Node, raw: str | None) -> pa.DataType:
    if node.kind in NUMERIC or node.kind in TIMES:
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


def ticks(times: pa.Array) -> pa.Array:
    return times.view(pa.int32() if times.type.bit_width == 32 else pa.int64()).cast(pa.int64())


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
