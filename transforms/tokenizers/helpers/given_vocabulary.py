"""--vocab: a list of words, or the JSON of a Keras Tokenizer."""

import json
import re
from dataclasses import dataclass
from typing import Any

from corpusmill.schemas import limits
from corpusmill.schemas.errors import DataError
from corpusmill.transforms.tokenizers.helpers import special
from corpusmill.transforms.tokenizers.helpers.request import lines_of
from corpusmill.transforms.tokenizers.helpers.vocabulary import unescape
from corpusmill.transforms.tokenizers.tokenizer import END_OF_TEXT

PAD, UNK = "<pad>", "<unk>"
_ALIASES = {PAD: special.PAD_NAMES, UNK: special.UNK_NAMES, END_OF_TEXT: special.EOS_NAMES}
_FIX = "Give one word a line, or the JSON of a Keras Tokenizer's to_json()."


@dataclass
class Given:
    entries: list[str]
    reserved: dict[str, int]
    lowercase: bool = False


def read_vocabulary(text: str, path: str, reserved: tuple[str, ...]) -> Given:
    """Reserved entries that the file lacks are added at its end, so that its ids stay."""
    given = _from_json(text, path) if re.match(r'\s*\{\s*"[^"\n]*"\s*:', text) else None
    given = given or _from_lines(lines_of(text), path, reserved)
    for name in (PAD, UNK, *reserved):
        if name not in given.reserved:
            given.reserved[name] = len(given.entries)
            given.entries.append(name)
    return given


def _from_lines(lines: list[str], path: str, reserved: tuple[str, ...]) -> Given:
    if not lines:
        raise DataError("the vocabulary is empty", _FIX, file=path)
    lines = [line.strip(" \t") for line in lines]
    counted = [re.fullmatch(r"(\S+)[ \t]+\d+", line) for line in lines]
    if 2 * sum(map(bool, counted)) > len(lines):  # "word count"
        lines = [found[1] if found else line for found, line in zip(counted, lines, strict=True)]
    if not set(lines) & {*special.PAD_NAMES, *special.UNK_NAMES}:
        lines = [PAD, UNK, *lines]
    first = {line: number for number, line in reversed(list(enumerate(lines)))}
    found = {
        name: special.first_known((name, *_ALIASES.get(name, ())), first.get)
        for name in (PAD, UNK, END_OF_TEXT, *reserved)
    }
    ids = {name: number for name, number in found.items() if number is not None}
    return Given([unescape(line) for line in lines], ids)


def _from_json(text: str, path: str) -> Given:
    try:
        content = json.loads(text)
        keras = isinstance(content.get("config"), dict)
        return _from_keras(content["config"] if keras else {"word_index": content})
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        what = f"this JSON is not a vocabulary ({type(error).__name__}: {error})"
        raise DataError(what, _FIX, file=path) from None


def _from_keras(config: dict[str, Any]) -> Given:
    index = config["word_index"]
    index = json.loads(index) if isinstance(index, str) else index
    words = {number: word for word, number in index.items()}
    if len(words) < len(index) or not 0 <= min(words) <= max(words) <= limits.DISTINCT_WORDS:
        raise ValueError("each word needs an id of its own, from 0 up")
    size = min(max(words) + 1, config.get("num_words") or limits.DISTINCT_WORDS)
    entries = [words.get(number, "" if number else PAD) for number in range(size)]
    kept = {word: number for word, number in index.items() if number < size}
    unknown = (config["oov_token"],) if config.get("oov_token") else special.UNK_NAMES
    found = {
        PAD: special.first_known(special.PAD_NAMES, kept.get) if 0 in words else 0,
        UNK: special.first_known(unknown, kept.get),
    }
    ids = {name: number for name, number in found.items() if number is not None}
    return Given(entries, ids, bool(config.get("lower")))
