"""What the cells of CSV spell. Text that a number would not give back stays text."""

from collections.abc import Collection
from contextlib import suppress
from enum import IntEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.schemas.strings import mask_of
from corpusmill.transforms.recipes.helpers import numerals


class Form(IntEnum):
    TEXT = 0
    INT = 1
    LONG = 2  # an integer of 16 digits or more, which is an id and no measure
    HUGE = 3  # beyond int64
    POINT = 4  # 1.5, 1e-3
    COMMA = 5  # 1,5
    EITHER = 6  # 1,234: a decimal comma, or thousands
    NOT_FINITE = 7
    BOOL = 8
    CODE = 9  # 007, +44, 12e3
    AMOUNT = 10  # text that a person reads as a number: 1,200.5, $12, 5%, (3)


_WHOLE, _POWER = r"(0|[1-9]\d*)", r"[eE][-+]?\d{1,3}"
_POINT = rf"[-+]?(({_WHOLE}\.\d*|\.\d+)({_POWER})?|\d[eE]\d\d?|{_WHOLE}[eE][-+]\d{{1,3}})"
_NUMBERS = {
    Form.POINT: _POINT,
    Form.INT: r"-?(0|[1-9]\d{0,14})|\+\d",
    Form.EITHER: r"[-+]?[1-9]\d{0,2},\d{3}",
    Form.COMMA: rf"[-+]?{_WHOLE},\d+({_POWER})?",
    Form.LONG: r"-?[1-9]\d*",
    Form.CODE: r"[-+]?\d+(\.\d*)?([eE][-+]?\d+)?",
}
_WORDS = {Form.BOOL: "(?i:true|false)", Form.NOT_FINITE: numerals.NOT_FINITE}
_WORD_STARTS = np.isin(np.arange(256), list(b"tfniTFNI +-"))
_SIGN = r"([A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|INR|kr)"
_GROUPED = r"(\d{1,3}([,.'\x{2019}\p{Zs}]\d{2,3})*[,.'\x{2019}\p{Zs}]\d{3}|\d+)([.,]\d+)?"
_MARKS = r"[-+()\x{2212}\p{Zs}]*"
_AMOUNT = rf"{_MARKS}({_SIGN}{_MARKS})?{_GROUPED}{_MARKS}(({_SIGN}|%){_MARKS})?"
_GROUPS = {"point": ",", "comma": "."}


def classify(cells: pa.StringArray, decimal: str | None) -> np.ndarray:
    """The Form of each cell. None is null. `decimal` is the option --decimal."""
    forms = np.zeros(len(cells), np.uint8)
    if not len(cells) or not cells.buffers()[2]:
        return forms
    bounds = np.frombuffer(cells.buffers()[1], np.int32, len(cells) + 1, cells.offset * 4)
    firsts = np.frombuffer(cells.buffers()[2], np.uint8).take(bounds[:-1], mode="clip")
    sizes = np.diff(bounds)
    plain = mask_of(pc.ascii_is_decimal(cells)) & (sizes < 16)
    plain &= (firsts != ord("0")) | (sizes == 1)
    forms[plain] = Form.INT
    numeric = mask_of(pc.equal(pc.ascii_ltrim(cells, "0123456789+-.,eE "), ""))
    wordy = _WORD_STARTS[firsts] & (sizes < 16) & ~numeric
    for patterns, chosen in ((_NUMBERS, numeric & ~plain), (_WORDS, wordy)):
        at = np.flatnonzero(chosen)
        texts = _ungrouped(pc.ascii_trim(cells.take(at), " "), decimal)
        for form, pattern in patterns.items():
            if not len(at):
                break
            found = numerals.matches(texts, pattern)
            forms[at[found]] = form
            if form == Form.LONG:
                forms[at[found & ~numerals.fit_int64(texts)]] = Form.HUGE
            at, texts = at[~found], texts.filter(~found)
    at = np.flatnonzero((forms == Form.TEXT) & (sizes < 32))
    forms[at[numerals.matches(cells.take(at), _AMOUNT)]] = Form.AMOUNT
    return forms


def kind_for(forms: Collection[int]) -> str:
    """The kind that holds cells of all these forms."""
    found = set(forms)
    if found <= {Form.INT, Form.LONG}:
        return "int"
    if found == {Form.BOOL}:
        return "bool"
    marks = found - {Form.INT, Form.NOT_FINITE}
    numbers = marks in (set(), {Form.POINT}, {Form.COMMA}, {Form.COMMA, Form.EITHER})
    return "float" if numbers and found != {Form.NOT_FINITE} else "string"


def forms_for(kind: str, *, asked: bool, comma: bool) -> list[Form]:
    """The forms that a column of a numeric kind takes."""
    if kind == "bool":
        return [Form.BOOL]
    forms = [Form.INT, Form.LONG] if kind == "int" or asked else [Form.INT]
    if kind == "float":
        forms += [Form.POINT, Form.COMMA, Form.NOT_FINITE] + [Form.EITHER] * comma
        forms += [Form.HUGE, Form.CODE] * asked
    return forms


def as_asked(cells: pa.StringArray, kind: str) -> pa.StringArray:
    """Respells what only --column makes a value of the kind: 007, +44 and 7.0; 0 and 1."""
    if kind == "int":
        return pc.replace_substring_regex(cells, r"^ *(?:\+|(-))?0*(\d+)(\.0{0,2})? *$", r"\1\2")
    if kind == "bool":
        return pc.if_else(
            pc.equal(cells, "1"), "true", pc.if_else(pc.equal(cells, "0"), "false", cells)
        )
    return cells


def read(cells: pa.StringArray, kind: str, decimal: str | None) -> pa.Array:
    """Cells of forms that the kind takes, as bool, int64 or float64."""
    wanted = {"bool": pa.bool_(), "int": pa.int64(), "float": pa.float64()}[kind]
    if decimal != "comma":
        with suppress(pa.ArrowInvalid):
            if len(cells) > 4096:  # a cast is slow to fail on many values
                cells[:64].cast(wanted)
            return cells.cast(wanted)
    texts = _ungrouped(pc.ascii_trim(cells, " "), decimal)
    return pc.replace_substring(pc.ascii_ltrim(texts, "+"), ",", ".").cast(wanted)


def _ungrouped(texts: pa.Array, decimal: str | None) -> pa.Array:
    """Where the decimal mark is known: with a point for it, and no marks between thousands."""
    if decimal is None:
        return texts
    group, mark = _GROUPS[decimal], "," if decimal == "comma" else "."
    pattern = rf"[-+]?[1-9]\d{{0,2}}(\{group}\d{{3}})+(\{mark}\d+)?|[^{group}]*"
    bare = pc.replace_substring(pc.replace_substring(texts, group, ""), mark, ".")
    return pc.if_else(pc.match_substring_regex(texts, f"^(?:{pattern})$"), bare, "?")
