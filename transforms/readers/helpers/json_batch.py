"""JSON rows, parsed only as far as they are asked for."""

import json
import re
from contextlib import suppress
from functools import cache, cached_property
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from corpusmill.schemas import limits
from corpusmill.schemas.hashing import hash_bytes
from corpusmill.schemas.strings import is_utf8
from corpusmill.transforms.readers.batch import Batch, Problem, Reading
from corpusmill.transforms.readers.helpers import columns
from corpusmill.transforms.readers.helpers.encoding import undecodable
from corpusmill.transforms.readers.helpers.runs import slices

_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?')
_STEPS = np.zeros(256, np.int8)
_STEPS[list(b"[{")], _STEPS[list(b"]}")] = 1, -1
_MEND = "Mend the row, or pass --format if the file is not JSON."
_WHOLE = msgspec.json.Decoder(dict[str, Any])  # orjson would turn a huge integer into a float


class JsonBatch(Batch):
    form = "objects"

    def __init__(
        self,
        lines: np.ndarray,
        data: bytes,
        spans: tuple[np.ndarray, np.ndarray],
        encoding: str,
        reading: Reading | None = None,
        braced: bool | np.bool_ = False,
    ) -> None:
        """`spans` are where rows start and end, with only white space between them.

        Where every row is `braced`, from "{" to "}", no value can run from one into the next.
        So if all the data parses to as many values as there are rows, they are the rows.
        """
        super().__init__(lines)
        self._data, self._spans, self._braced = data, spans, bool(braced)
        self._wanted = columns.wanted(reading) if reading else ()
        self._unread: set[int] = set()
        self._objects: list[Any] | None = None
        self._texts: dict[str, list[str]] = {}
        self._amended = False  # the rows have columns that the data lacks
        self._screen(encoding)

    def refuse(self, row: int, problem: Problem) -> None:
        """Rejects a row that must not be parsed."""
        self.problems[row] = problem
        self._unread.add(row)

    def names(self) -> list[str]:
        return list(dict.fromkeys(name for row in self.objects() for name in row))

    def texts(self, column: str) -> list[str]:
        if column not in self._texts:
            decoder = None if self._amended else _field_decoder(column)
            if decoder and (rows := self._all(decoder)):
                values = list(map(attrgetter("value"), rows))
                if set(map(type, values)) != {str}:
                    values = [self._spell(row, value, column) for row, value in enumerate(values)]
            else:
                values = [self._text(row, column, decoder) for row in range(len(self))]
            self._texts[column] = values
        return list(self._texts[column])

    def holds_lists(self, column: str) -> bool:
        decoder = None if self._amended else _field_decoder(column)
        if decoder and (rows := self._all(decoder)):
            return list in map(type, map(attrgetter("value"), rows))
        return columns.any_list(self.objects(), column)

    def objects(self) -> list[Any]:
        if self._objects is None:
            rows = self._all(_WHOLE)
            if not rows or max(map(len, rows)) > limits.COLUMNS:
                rows = [self._parse(row) for row in range(len(self))]
            self._objects = rows
        return self._objects

    def add_constant(self, name: str, value: str | int | None) -> None:
        self._amended = True
        for row, values in enumerate(self.objects()):
            if row not in self._unread and columns.match(name, values) is None:
                values[name] = value

    def sound_bytes(self) -> bytes | None:
        """The rows with only white space between them, if each is braced and none is bad."""
        return self._data if self._braced and not (self.problems or self._amended) else None

    def hashes(self) -> np.ndarray:
        if not self._braced:
            return hash_bytes(each.strip() for each in self._raw)
        view, (starts, ends) = memoryview(self._data), self._spans
        ends = ends - (np.frombuffer(view, np.uint8)[ends - 1] != ord("}"))  # a line's end
        return hash_bytes(map(view.__getitem__, map(slice, starts.tolist(), ends.tolist())))

    def show(self, row: int) -> str:
        return self._raw[row].strip().decode(errors="backslashreplace")

    @cached_property
    def _raw(self) -> list[bytes]:
        starts, ends = (each.tolist() for each in self._spans)
        return [self._data[start:end] for start, end in zip(starts, ends, strict=True)]

    def _all(self, decoder: msgspec.json.Decoder) -> list[Any] | None:
        """Every row in one call, unless some need a look of their own."""
        if self._braced and not self._unread:
            with suppress(msgspec.DecodeError):
                rows = decoder.decode_lines(self._data)
                return rows if len(rows) == len(self) else None
        return None

    def _text(self, row: int, column: str, decoder: msgspec.json.Decoder | None) -> str:
        if decoder and row not in self._unread:
            with suppress(msgspec.DecodeError):
                return self._spell(row, decoder.decode(self._raw[row]).value, column)
        parsed = self._parse(row) if self._objects is None else self._objects[row]
        value = columns.dig(parsed, column)
        if value is not columns.ABSENT:
            return self._spell(row, value, column)
        if row not in self.problems:
            problem = columns.missing(column, _paths(parsed))
            self.reject(row, problem.what, problem.fix)
        return ""

    def _spell(self, row: int, value: Any, column: str) -> str:
        text = columns.spell(value, column)
        if isinstance(text, str):
            return text
        self.reject(row, text.what, text.fix)
        return ""

    def _parse(self, row: int) -> dict[str, Any]:
        if row in self._unread:
            return {}
        try:
            value: Any = _WHOLE.decode(self._raw[row])
        except msgspec.DecodeError:
            value = _parse_leniently(self._raw[row], self._wanted)
        if isinstance(value, dict) and len(value) > limits.COLUMNS:
            what = f"the row has {len(value):,} columns, and the limit is {limits.COLUMNS:,}"
            value = Problem(what, "Store the values as a list.")
        if isinstance(value, dict):
            return value
        if not isinstance(value, Problem):
            value = Problem("the row is not a JSON object", 'Write each row as {"text": ...}.')
        self.refuse(row, self.problems.get(row, value))
        return {}

    def _screen(self, encoding: str) -> None:
        """Refuses bad bytes and deep nesting, which a parse of one field would pass over."""
        if not is_utf8(slices(self._data, np.array([0, len(self._data)]))):
            for row, raw in enumerate(self._raw):
                try:
                    raw.decode()
                except UnicodeDecodeError as error:
                    self.refuse(row, undecodable(error, encoding, guess=not self.problems))
                    self.lines[row] += raw.count(b"\n", 0, error.start)
        for row in self._with_many_brackets():
            raw = self._data[self._spans[0][row] : self._spans[1][row]]
            brackets = _STEPS[np.frombuffer(_STRING.sub(b"", raw), np.uint8)]
            depths = np.cumsum(brackets[brackets != 0], dtype=np.int32)
            if depths.max(initial=0) > limits.JSON_DEPTH and row not in self._unread:
                what = f"the JSON is nested deeper than the limit of {limits.JSON_DEPTH}"
                self.refuse(row, Problem(what, "Flatten it."))

    def _with_many_brackets(self) -> list[int]:
        view = np.frombuffer(self._data, np.uint8)
        opens = (view | 0x20) == ord("{")  # or "[", which differs in that bit alone
        if np.count_nonzero(opens) - len(self) * self._braced < limits.JSON_DEPTH:
            return []
        before, through = np.searchsorted(np.flatnonzero(opens), self._spans)
        return np.flatnonzero(through - before > limits.JSON_DEPTH).tolist()


@cache
def _field_decoder(column: str) -> msgspec.json.Decoder | None:
    """Parses one top-level field, and checks the syntax of the rest without building it."""
    if re.search(r'[.\\"\x00-\x1f]', column):
        return None
    row = msgspec.defstruct("Row", [("value", Any)], rename={"value": column}, gc=False)
    return msgspec.json.Decoder(row)


def _parse_leniently(raw: bytes, wanted: tuple[str, ...]) -> Any:
    """Takes the NaN and Infinity that Python writes, and the BOM of a file joined to another.

    Half of a surrogate pair, as a cut emoji leaves, spoils the row only in a wanted column.
    """
    if raw.lstrip().startswith((b"```", b"//", b"/*", b"#")):
        return Problem("this is a comment or a Markdown fence, which JSON forbids", "Remove it.")
    try:
        value = json.loads(raw.decode("utf-8-sig"))
        used = [columns.dig(value, column) for column in wanted] if wanted else value
        json.dumps(used, ensure_ascii=False, default=str).encode()
        return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    except json.JSONDecodeError as error:
        reason = error.msg.removesuffix(" at").removesuffix(" starting")
        return Problem(f"the JSON is broken at character {error.pos + 1}: {reason}", _MEND)
    except UnicodeEncodeError:
        fix = "Complete it, or leave its column out."
        return Problem("a \\u escape is half of a surrogate pair", fix)
    except ValueError:
        return Problem("a number has too many digits", "Write it as a string.")


def _paths(row: dict[str, Any]) -> list[str]:
    return [
        path
        for name, value in row.items()
        for path in (
            [f"{name}.{key}" for key in value] if value and type(value) is dict else [name]
        )
    ]
