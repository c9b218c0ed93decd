"""CoNLL columns and CoNLL-U: a word on each line, and a blank line after each sentence."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from corpusmill.schemas import limits
from corpusmill.schemas.wording import plural
from corpusmill.transforms.readers.batch import Batch, Problem, Reading
from corpusmill.transforms.readers.helpers import columns
from corpusmill.transforms.readers.helpers.content import Content
from corpusmill.transforms.readers.helpers.encoding import undecodable
from corpusmill.transforms.readers.helpers.runs import (
    PARAGRAPH,
    SHOWN_BYTES,
    gather,
    runs,
    too_long,
    with_lf,
)
from corpusmill.transforms.readers.reader import Reader

_UNIVERSAL = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_SENTENCE = re.compile(rb"(?m)(?:^[ \t\r\f\v]*+\S.*\n)+")
# A line that begins with # may also be a word: a hashtag, or the sign itself.
_COMMENT = re.compile(r"# (id |newdoc|newpar|\S.* =( |$))")
_NOT_A_WORD = re.compile(r"\d+[-.]\d+")  # CoNLL-U's multiword tokens and empty nodes
_MEND = "Give every word the same columns, with a tab between them if a word holds a space."


class Conll(Reader):
    """A row is a sentence, and each of its columns is a list: "1", "2" and so on.

    `words` is the first and `tags` the last. In CoNLL-U they are `form` and `upos`.
    """

    suffixes = (".conll", ".conllu", ".conllx", ".conll03", ".iob", ".iob2", ".bio")
    text = True

    def splittable(self, content: Content, reading: Reading) -> bool:
        return True

    def read(self, content: Content, reading: Reading) -> Iterator[Batch]:
        for line, run in runs(content, PARAGRAPH):
            if isinstance(run, bytes):
                batch = _Sentences.of(with_lf(run), line, content.encoding)
            else:
                pieces, whole = gather(run.pieces, limits.ROW_BYTES)
                if whole:
                    batch = _Sentences.of(
                        with_lf(b"".join([*pieces, b"\n"])), line, content.encoding
                    )
                else:
                    problem = too_long("sentence", "Put a blank line after each sentence.")
                    batch = _Sentences([(line, pieces[0][:SHOWN_BYTES], problem)])
            if len(batch):
                yield batch


class _Sentences(Batch):
    form = "objects"

    def __init__(self, found: list[tuple[int, bytes, dict[str, Any] | Problem]]) -> None:
        super().__init__(np.array([line for line, _, _ in found], np.int64))
        self._raw = [raw for _, raw, _ in found]
        self._rows = [row if isinstance(row, dict) else {} for _, _, row in found]
        self.problems |= {n: row for n, (_, _, row) in enumerate(found) if isinstance(row, Problem)}

    @classmethod
    def of(cls, data: bytes, line: int, encoding: str) -> "_Sentences":
        found: list[tuple[int, bytes, dict[str, Any] | Problem]] = []
        counted = 0
        for match in _SENTENCE.finditer(data):
            line, counted = line + data.count(b"\n", counted, match.start()), match.start()
            try:
                offset, row = _parse(match[0].decode().split("\n")[:-1])
            except UnicodeDecodeError as error:
                offset = match[0].count(b"\n", 0, error.start)
                row = undecodable(error, encoding, guess=not found)
            if row:
                found.append((line + offset, match[0], row))
        return cls(found)

    def names(self) -> list[str]:
        return list(dict.fromkeys(name for row in self._rows for name in row))

    def texts(self, column: str) -> list[str]:
        """A column of the words has a space between them."""
        texts = []
        for number, row in enumerate(self._rows):
            value = columns.dig(row, column)
            if value is columns.ABSENT:
                problem = columns.missing(column, list(row))
                self.reject(number, problem.what, problem.fix)
            texts.append(
                ""
                if value is columns.ABSENT
                else value
                if isinstance(value, str)
                else " ".join(value)
            )
        return texts

    def objects(self) -> list[Any]:
        return self._rows

    def show(self, row: int) -> str:
        return self._raw[row].decode(errors="backslashreplace").rstrip("\n")


def _parse(lines: list[str]) -> tuple[int, dict[str, Any] | Problem]:
    """The sentence, with the place of its first word among the lines; or the place of a fault."""
    tabbed, first = "\t" in lines[-1], 0
    while first < len(lines) and _is_comment(lines[first], tabbed):
        first += 1
    if tabbed:
        words = [[x.strip(" ") for x in line.rstrip(" \t").split("\t")] for line in lines[first:]]
    else:
        words = [re.findall("[^ \t]+", line) for line in lines[first:]]
    if not words:
        return 0, {}
    width = max(len(words[0]), 2)
    for place, fields in enumerate(words, first):
        if len(fields) != width:
            what = f"the line has {plural(len(fields), 'column')}, and its sentence needs {width}"
            return place, Problem(what, _MEND)
    universal = width == len(_UNIVERSAL) and words[0][0].partition("-")[0] in ("1", "0.1")
    if universal:
        words = [fields for fields in words if not _NOT_A_WORD.fullmatch(fields[0])]
    found = [[fields[n] for fields in words] for n in range(width)]
    row: dict[str, Any] = {str(number): column for number, column in enumerate(found, 1)}
    if universal:
        row |= {"words": found[1], "tags": found[3], **dict(zip(_UNIVERSAL, found, strict=True))}
    elif width > 2 and found[0][:3] == ["1", "2", "3"]:
        row |= {"tags": found[-1]}  # the first column numbers the words, so --words must say
    else:
        row |= {"words": found[0], "tags": found[-1]}
    return first, row


def _is_comment(line: str, tabbed: bool) -> bool:
    if line.startswith("#"):
        return bool(_COMMENT.match(line)) or (tabbed and line[1:2] == " ")
    return line.startswith("-DOCSTART-")
