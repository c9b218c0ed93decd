"""Finding a column by what the user wrote, and spelling a value as text."""

import datetime
from collections.abc import Collection, Iterable, Sequence
from decimal import Decimal
from typing import Any

from corpusmill.schemas import limits
from corpusmill.schemas.errors import DataError, suggest
from corpusmill.transforms.readers.batch import Batch, Problem, Reading

ABSENT = object()
NO_COLUMN = "there is no column"


def fold(name: str) -> str:
    return name.strip().casefold()


def is_number(column: str) -> bool:
    return column.isascii() and column.isdigit()


def match(column: str, names: Collection[str]) -> str | None:
    """The name itself, or the only one that differs from it in case or in spaces around it."""
    if column in names:
        return column
    near = [name for name in names if fold(name) == fold(column)]
    return near[0] if len(near) == 1 else None


def dig(value: Any, column: str) -> Any:
    """What stands at a name or a dotted path in nested dicts and lists, or ABSENT."""
    if value is None:
        return None
    if isinstance(value, list):
        first, dot, rest = column.partition(".")
        if not (is_number(first) and 0 < int(first) <= len(value)):
            return ABSENT
        return dig(value[int(first) - 1], rest) if dot else value[int(first) - 1]
    if not isinstance(value, dict):
        return ABSENT
    if (name := match(column, value)) is not None:
        return value[name]
    name, rest = split_path(column, value)
    return ABSENT if name is None else dig(value[name], rest)


def any_list(rows: Iterable[Any], column: str) -> bool:
    return any(isinstance(dig(row, column), list) for row in rows)


def split_path(column: str, names: Collection[str]) -> tuple[str | None, str]:
    """The name that a dotted path starts with, and the rest of the path."""
    for at, char in enumerate(column):
        if char == "." and (name := match(column[:at], names)) is not None:
            return name, column[at + 1 :]
    return None, ""


def wanted(reading: Reading) -> tuple[str, ...]:
    """Every column that the job may ask for; none means all."""
    if reading.whole:
        return ()
    return reading.columns and (*reading.columns, *reading.optional, *reading.keys)


def taken(reading: Reading, names: Sequence[str]) -> list[str]:
    """The top-level columns that the job needs. All, where one is missing or goes by number."""
    check_width(len(names))
    found = {each: match(each, names) or split_path(each, names)[0] for each in wanted(reading)}
    lacking = (each for each in found if found[each] is None)
    if not found or any(is_number(each) or each not in reading.optional for each in lacking):
        return list(names)
    return [name for name in names if name in found.values()] or list(names)


def spell(value: Any, column: str) -> str | Problem:
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return Problem(f"{column!r} holds bytes that are not UTF-8", "Name a column of text.")
    if isinstance(value, dict):
        inner = next(iter(value), "NAME")
        fix = f"Name one of its fields, such as {column}.{inner}."
        return Problem(f"{column!r} holds a record, not text", fix)
    if isinstance(value, list | tuple):
        return Problem(f"{column!r} holds a list, not text", _list_advice(value, column))
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    return format(value, "f") if isinstance(value, Decimal) else str(value)


def spell_rows(batch: Batch, values: Iterable[Any], column: str, path: str) -> list[str]:
    """`Batch.texts`, from each row's value of a column and the rest of a dotted path."""
    texts = []
    for row, value in enumerate(values):
        value = dig(value, path) if path else value
        text = missing(column, batch.names()) if value is ABSENT else spell(value, column)
        if not isinstance(text, str):
            batch.reject(row, text.what, text.fix)
        texts.append(text if isinstance(text, str) else "")
    return texts


def _list_advice(items: Sequence[Any], column: str) -> str:
    first = next(iter(items), None)
    if isinstance(first, dict):
        return (
            f"For conversations, use the chat recipe with --messages {column}. "
            f"To make a row of each item, add --rows {column}."
        )
    if isinstance(first, int):
        return f"For token ids, use lm --ids {column}; for the tags of words, the tag recipe."
    return (
        "For words with tags, use the tag recipe. To join the items, add "
        f"--set \"{column}=array_to_string({column}, ' ')\". The first alone is {column}.1."
    )


def missing(column: str, names: Sequence[str]) -> Problem:
    shown = ", ".join(repr(name[:40]) for name in names[:30]) or "none"
    more = f" and {len(names) - 30} more" if len(names) > 30 else ""
    fix = suggest(column, names[:200]) + "Name one of them."
    return Problem(f"{NO_COLUMN} {column!r}; the columns are {shown}{more}", fix)


def check_width(count: int, line: int | None = None) -> None:
    if count > limits.COLUMNS:
        raise DataError(
            f"there are {count:,} columns, and the limit is {limits.COLUMNS:,}",
            "Store the values as a list in one column, in JSONL or Parquet.",
            line=line,
        )
