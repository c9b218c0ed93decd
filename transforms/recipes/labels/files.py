"""--labels [NAME=]FILE: which file is whose, and the names in it."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache

from corpusmill.schemas import limits
from corpusmill.schemas.errors import DataError, UsageError
from corpusmill.transforms.tokenizers.helpers.vocabulary import unescape, write_entries

_FIX = "Give one label a line, with or without its number, or JSON such as [NAME, ...]."
_JSON = re.compile(r'\s*[\[{]\s*("|\d+\s*,)')
_HEADER = re.compile(r'"?(labels?|classes|categories|relations|sep=.)"?[,;]*', re.IGNORECASE)
_NUMBERED = (
    re.compile(r"(?P<id>[0-9]{1,18})\s*[\t,;:=]\s*(?P<name>.*\D.*)"),
    re.compile(r"(?P<name>.*\D.*?)\s*[\t,;]\s*(?P<id>[0-9]{1,18})"),
    re.compile(r"(?P<id>[0-9]{1,18}) +(?P<name>.*\D.*)"),
    re.compile(r"(?P<name>.*\D.*?) +(?P<id>[0-9]{1,18})"),
)


def file_name(feature: str, suffix: str = "labels.txt") -> str:
    """A name in assets/ that no feature's name can lead out of."""
    safe = re.sub(r"^\.|[/\\:%\x00-\x1f]", lambda found: f"%{ord(found[0]):02X}", feature)
    return f"{safe}.{suffix}"


class LabelFiles:
    def __init__(self, given: Sequence[str], sole: str | None) -> None:
        """A file with no NAME= is that of `sole`."""
        self.paths: dict[str, str] = {}
        for each in given:
            named = re.fullmatch(r"([^=/]+)=(.+)", each)
            name, path = (named[1], named[2]) if named else (sole, each)
            if name is None:
                raise UsageError("--labels must say which label it is for", "Write NAME=FILE.")
            if name in self.paths:
                raise UsageError(f"--labels gives two files for {name!r}", "Give one.")
            self.paths[name] = path

    def option_files(self) -> dict[str, str]:
        return {file_name(name, "given.txt"): path for name, path in self.paths.items()}

    def names(self, name: str, assets: Mapping[str, bytes]) -> list[str] | None:
        if name not in self.paths:
            return None
        return _read(assets[file_name(name, "given.txt")], self.paths[name])


def write_names(names: list[str]) -> bytes:
    """One a line. Where --labels would read plain lines as something else, all are escaped."""
    plain = write_entries(names, ())
    with suppress(DataError):
        if _read(plain, "") == names:
            return plain
    return "".join(f"\\{json.dumps(name)}\n" for name in names).encode()


@lru_cache(maxsize=16)
def _read(data: bytes, path: str) -> list[str]:
    """The names by id, with "" for an id that has none."""
    text = data.decode()
    try:
        entries = _from_json(text) if _JSON.match(text) else _from_lines(text)
        if not any(name for _, name in entries):
            raise ValueError("it is empty")
        for side in zip(*(each for each in entries if each[1]), strict=True):
            value, times = Counter(side).most_common(1)[0]
            if times > 1:
                raise ValueError(f"it lists {value!r} twice")
        names = dict(entries)
        if not 0 <= min(names) <= max(names) < limits.LABELS:
            raise ValueError(f"its ids must be from 0 to {limits.LABELS - 1:,}")
    except (ValueError, RecursionError) as error:
        raise DataError(f"the label file cannot be used: {error}", _FIX, file=path) from None
    return [names.get(number, "") for number in range(max(names) + 1)]


def _from_json(text: str) -> list[tuple[int, str]]:
    content = json.loads(text, object_pairs_hook=tuple)
    pairs = list(enumerate(content)) if isinstance(content, list) else content
    if any(type(value) not in (str, int) for _, value in pairs):
        raise ValueError("its JSON holds more than names and numbers")
    if isinstance(content, tuple) and all(isinstance(value, int) for _, value in pairs):
        return [(number, str(name)) for name, number in pairs]
    return [(int(number), str(name)) for number, name in pairs]


def _from_lines(text: str) -> list[tuple[int, str]]:
    lines = [line.strip() for line in text.split("\n") if line.strip(" \t,;\xa0\u3000")]
    while lines and _HEADER.fullmatch(lines[0]):
        del lines[0]
    if len(lines) > 1 and all(line.endswith((",", ";")) for line in lines):
        lines = [line.rstrip(",; ") for line in lines]
    return _numbered(lines) or list(enumerate(map(_cell, lines)))


def _numbered(lines: list[str]) -> list[tuple[int, str]] | None:
    """The entries, where each line but a header has a number and a name."""
    if lines and not re.search(r"\d", lines[0]) and re.search(r"[\t,;]", lines[0]):
        lines = lines[1:]
    for pattern in _NUMBERED:
        found = [each for each in map(pattern.fullmatch, lines) if each]
        entries = [(int(each["id"]), _cell(each["name"].strip())) for each in found]
        if len(entries) < max(len(lines), 2):
            continue
        # "1 star" and "2 stars" are names. Only a count from 0 shows that a space parts columns.
        counts_from_0 = sorted(number for number, _ in entries) == list(range(len(entries)))
        distinct = len({name for _, name in entries}) == len(entries)
        if pattern in _NUMBERED[:2] or (counts_from_0 and distinct):
            return entries
    return None


def _cell(text: str) -> str:
    """Without the quotes that a spreadsheet adds, or the escape of our own lists."""
    if re.fullmatch(r'"([^"]|"")+"', text):
        return text[1:-1].replace('""', '"')
    return unescape(text)
