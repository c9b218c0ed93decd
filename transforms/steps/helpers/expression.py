"""A SQL expression over a row's columns, computed by DuckDB."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache
from itertools import combinations
from typing import Any

import numpy as np
import pyarrow as pa

from corpusmill.schemas import lists
from corpusmill.schemas.errors import DataError, UsageError, suggest
from corpusmill.schemas.strings import mask_of
from corpusmill.transforms.readers.batch import Batch
from corpusmill.transforms.readers.derived import Values, as_list, values_of
from corpusmill.transforms.readers.helpers import columns

_SETTINGS: dict[str, Any] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "threads": 1,
}
# DuckDB's own hash changes between its versions, which would change a sample.
_HASH = """CREATE MACRO hash(a) AS ('0x' || md5(concat(a))[:16])::UBIGINT,
    (a, b) AS ('0x' || md5(concat(a, chr(0), b))[:16])::UBIGINT,
    (a, b, c) AS ('0x' || md5(concat(a, chr(0), b, chr(0), c))[:16])::UBIGINT"""
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_CLOCKS = {"current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"}
_UNREPEATABLE = {"age", "current_setting", "version", "stats", "current_localtime"}
_ORDERINGS = re.compile("COMPARE_(LESS|GREATER|BETWEEN)")


class Expression:
    """Each row is computed with the types of its own values, whatever else its batch holds."""

    def __init__(self, flag: str, sql: str) -> None:
        self._flag, self._sql = flag, sql
        tree = self._parse(sql)
        self._check_repeatable(tree)
        bound = {name for node in _nodes(tree, "LAMBDA") for name in _names(node["lhs"])}
        self.columns = list({n.lower(): n for n in _names(tree) if n not in bound}.values())
        functions = {node["function_name"].lower() for node in _nodes(tree, "FUNCTION")}
        # Whether || may make NULL of it all, where nothing says that NULL is meant.
        self.joins_strictly = "||" in functions and not (
            "nullif" in functions or any(_nodes(tree, "CASE"))
        )
        extracts = (x for x in _nodes(tree, "OPERATOR") if x["type"].startswith("ARRAY_"))
        self._indexed = {_bare(node["children"][0]) for node in extracts if node.get("children")}
        self._beside_numbers: set[str] = set()
        self._ordered: list[set[str]] = []
        for node in _nodes(tree, "COMPARISON", "BETWEEN", "OPERATOR"):
            sides = [node[k] for k in ("left", "right", "input", "lower", "upper") if k in node]
            sides += node.get("children", []) if "COMPARE" in node["type"] else []
            bare = [_bare(side) for side in sides]
            if any(map(_is_number, sides)):
                self._beside_numbers.update(filter(None, bare))
            elif _ORDERINGS.match(node["type"]) and all(bare):
                self._ordered.append(set(bare))

    def check(self, batch: Batch) -> None:
        for name in self.columns:
            if values_of(batch, name) is None:
                problem = columns.missing(name, batch.names())
                raise DataError(f"{self._flag}: {problem.what}", problem.fix)

    def compute(self, batch: Batch, cast: str = "") -> Values:
        """A value for each row. A row on which it fails is rejected."""
        if batch.form != "objects":
            self.check(batch)
        found = {name: values_of(batch, name) for name in self.columns}
        given = {n: [None] * len(batch) if v is None else v for n, v in found.items()}
        everyone, sql = np.arange(len(batch)), f"({self._sql}\n){cast}"
        if batch.listed:
            given = self._with_single_values(given, sql)
        pieces = list(self._compute(batch, given, everyone, sql))
        if len(pieces) == 1 and len(pieces[0][0]) == len(batch):
            return pieces[0][1]
        values: list[Any] = [None] * len(batch)
        for rows, computed in pieces:
            for row, value in zip(rows.tolist(), as_list(computed), strict=True):
                values[row] = value
        return values

    def _with_single_values(self, given: dict[str, Values], sql: str) -> dict[str, Values]:
        """A TFRecord holds each value in a list. A lone one is that value, and UTF-8 is text.

        A feature stays a list where the expression indexes it, or needs a list.
        """
        plain = {
            name: x
            for name, x in given.items()
            if name.lower() not in self._indexed
            and not isinstance(x, list)
            and _is_flat_list(x.type)
        }
        rows = {
            name: [row and list(map(_as_text, row)) for row in as_list(x)]
            for name, x in plain.items()
        }
        types = {
            name: pa.array(x).type if isinstance(x, list) else x.type for name, x in given.items()
        }
        for name in rows:
            first = next((row[0] for row in rows[name] if row), None)
            types[name] = pa.list_(pa.scalar(first).type)
        for count in range(min(len(rows), 4) + 1):
            for kept in combinations(rows, count):
                single = rows.keys() - kept
                fields = [
                    (x, kind.value_type if x in single else kind) for x, kind in types.items()
                ]
                if _binds(sql, pa.schema(fields)):
                    alone = {
                        x: [row[0] if row and len(row) == 1 else row for row in rows[x]]
                        for x in single
                    }
                    return {**given, **rows, **alone}
        return given

    def _compute(
        self,
        batch: Batch,
        given: dict[str, Values],
        rows: np.ndarray,
        sql: str,
        parsed: bool = False,
    ) -> Iterator[tuple[np.ndarray, pa.Array]]:
        import duckdb

        for some in _alike(given, len(rows)):
            try:
                table = _table(given, some)
                if not parsed and (numeric := self._numeric(table, sql)):
                    own = {name: lists.whole(table[name]) for name in given}
                    own |= {
                        name: self._numbers(batch, rows[some], own[name], name) for name in numeric
                    }
                    yield from self._compute(batch, own, rows[some], sql, parsed=True)
                    continue
                # In a list, so that a failure differs from NULL.
                wrapped = _query(f"TRY([{sql}])", table)
            except (duckdb.Error, pa.ArrowException, OverflowError) as error:
                for row in rows[some]:
                    self._reject(batch, row, error)
                continue
            failed = mask_of(wrapped.is_null())
            for place in np.flatnonzero(failed):
                try:
                    _query(sql, table.slice(place, 1))
                except duckdb.Error as error:
                    self._reject(batch, rows[some][place], error)
            yield rows[some][~failed], wrapped.flatten()

    def _numeric(self, table: pa.Table, sql: str) -> set[str]:
        """The columns of text, such as a CSV file's, that the expression uses as numbers."""
        texts = [f.name for f in table.schema if f.type in (pa.string(), pa.large_string())]
        for names in self._ordered:
            if names <= {name.lower() for name in texts}:
                first = sorted(names)[0]
                what = f"{self._flag} orders {' and '.join(sorted(names))}, which hold text"
                fix = f"Write {first}::DOUBLE to order them as numbers, or {first}::TEXT as text."
                raise UsageError(what, fix)
        sure = {name for name in texts if name.lower() in self._beside_numbers}
        others = [name for name in texts if name not in sure]
        for count in range(min(len(others), 4) + 1):
            for chosen in combinations(others, count):
                numeric = sure.union(chosen)
                fields = (
                    f.with_type(pa.float64()) if f.name in numeric else f for f in table.schema
                )
                if not texts or _binds(sql, pa.schema(fields)):
                    return numeric
        return sure

    def _numbers(self, batch: Batch, rows: np.ndarray, texts: pa.Array, name: str) -> list[Any]:
        numbers: list[Any] = []
        for row, cell in zip(rows, texts.to_pylist(), strict=True):
            text = (cell or "").strip()
            if _NUMBER.fullmatch(text):
                numbers.append(int(text) if text.lstrip("+-").isdigit() else float(text))
                continue
            numbers.append(None)
            if text:
                what = f"{self._flag} uses {name!r} as a number, and it holds {text[:40]!r}"
                batch.reject(row, what, f"TRY_CAST({name} AS DOUBLE) takes such text as NULL.")
        return numbers

    def _reject(self, batch: Batch, row: int, error: Exception) -> None:
        batch.reject(
            row, f"{self._flag} fails: {_reason(error)}", "Mend the row or the expression."
        )

    def _parse(self, sql: str) -> Any:
        found = (
            _connection().cursor().execute("SELECT json_serialize_sql(?)", [f"SELECT ({sql}\n)"])
        )
        parsed = json.loads(found.fetchone()[0])
        nodes = [] if parsed["error"] else [each["node"] for each in parsed["statements"]]
        selected = nodes[0].get("select_list", ()) if len(nodes) == 1 else []
        alone = len(list(_nodes(nodes))) == len(list(_nodes(selected)))
        if len(selected) == 1 and alone and nodes[0]["from_table"]["type"] == "EMPTY":
            return selected[0]
        why = parsed.get("error_message", "it is more than one expression")
        what = f"{self._flag} cannot be {sql!r}: {why}"
        raise UsageError(what, "Write one SQL expression, with text in 'single quotes'.")

    def _check_repeatable(self, tree: Any) -> None:
        def refusal(what: str) -> UsageError:
            fix = "Use only the row's own columns. To sample, use hash(text) % 100 < 10."
            return UsageError(f"{self._flag} cannot use {what}", fix)

        if any(_nodes(tree, "SUBQUERY", "WINDOW", "STAR", "PARAMETER", "POSITIONAL_REFERENCE")):
            raise refusal("a subquery, a window, * or a parameter")
        for name in _CLOCKS.intersection(map(str.lower, _names(tree))):
            raise refusal(f"{name}, which is not repeatable")
        for name in {node["function_name"].lower() for node in _nodes(tree, "FUNCTION")}:
            if not (overloads := _functions().get(name)):
                what = f"{self._flag}: there is no function {name}"
                raise UsageError(what, f"{suggest(name, _functions())}The functions are DuckDB's.")
            for kind, _, body in overloads:
                if kind == "macro":
                    if not re.search(rf"\b{re.escape(name)}\b", body):
                        self._check_repeatable(self._parse(body))
                elif kind != "scalar":
                    raise refusal(f"{name}(), which takes several rows")
            # An overload for a time with a zone is repeatable too, since the zone is fixed.
            stable = any(kind == "macro" or how == "CONSISTENT" for kind, how, _ in overloads)
            if not stable or name in _UNREPEATABLE:
                raise refusal(f"{name}(), which is not repeatable")


def _is_flat_list(kind: pa.DataType) -> bool:
    return pa.types.is_large_list(kind) and not pa.types.is_nested(kind.value_type)


def _as_text(value: Any) -> Any:
    with suppress(UnicodeDecodeError):
        return value.decode() if isinstance(value, bytes) else value
    return value


def _alike(given: dict[str, Values], count: int) -> list[np.ndarray]:
    """The rows, in groups whose values have the same types."""
    loose = [map(_shape, values) for values in given.values() if isinstance(values, list)]
    groups: dict[Any, list[int]] = {}
    for row, shapes in enumerate(zip(*loose, strict=True)):
        groups.setdefault(shapes, []).append(row)
    return [np.array(rows) for rows in groups.values()] or [np.arange(count)]


def _shape(value: Any) -> Any:
    if type(value) is dict:
        return tuple((key, _shape(each)) for key, each in value.items())
    return frozenset(map(_shape, value)) if type(value) is list else type(value)


def _table(given: dict[str, Values], rows: np.ndarray) -> pa.Table:
    taken = {"#row": lists.from_numpy(rows)}
    for name, values in given.items():
        if isinstance(values, list):
            taken[name] = pa.array([values[row] for row in rows.tolist()])
        else:
            taken[name] = values if len(rows) == len(values) else values.take(taken["#row"])
    return pa.Table.from_arrays(list(taken.values()), list(taken))


def _query(sql: str, table: pa.Table) -> pa.Array:
    with _connection().cursor() as cursor:  # one for each thread
        return lists.whole(cursor.from_arrow(table).project(sql).to_arrow_table().column(0))


@lru_cache(maxsize=1024)
def _binds(sql: str, schema: pa.Schema) -> bool:
    import duckdb

    try:
        _query(sql, schema.empty_table())
    except duckdb.Error:
        return False
    return True


def _connection() -> Any:
    return _connect(os.getpid())  # a forked worker makes its own


@cache
def _connect(_: int) -> Any:
    import duckdb

    connection = duckdb.connect(config=_SETTINGS)
    connection.execute(_HASH)
    connection.execute("SET GLOBAL TimeZone = 'UTC'; SET lock_configuration = true")
    return connection


@cache
def _functions() -> dict[str, list[tuple[str, str, str]]]:
    found: dict[str, list[tuple[str, str, str]]] = {}
    listing = """SELECT DISTINCT function_name, function_type, stability, macro_definition
        FROM duckdb_functions() WHERE function_type IN ('scalar', 'macro', 'aggregate')"""
    for name, *overload in _connection().cursor().execute(listing).fetchall():
        found.setdefault(name.lower(), []).append(tuple(overload))
    return found


def _nodes(tree: Any, *classes: str) -> Iterator[dict[str, Any]]:
    """The expressions within a parse tree, of those classes or of any."""
    if isinstance(tree, dict) and "class" in tree and (not classes or tree["class"] in classes):
        yield tree
    for each in tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ():
        yield from _nodes(each, *classes)


def _names(tree: Any) -> list[str]:
    return [node["column_names"][0] for node in _nodes(tree, "COLUMN_REF")]


def _bare(node: dict[str, Any]) -> str:
    """The name of a top-level column that stands alone, or nothing."""
    names = node.get("column_names", ())
    return names[0].lower() if len(names) == 1 else ""


def _is_number(node: dict[str, Any]) -> bool:
    return node.get("literal", {}).get("kind") in ("INTEGER", "NUMERIC")


def _reason(error: Exception) -> str:
    return re.sub(r"^[\w ]+ Error: ", "", str(error).strip().partition("\n")[0])[:300]
