"""The decoder of a tokenizer.json, as a table where it can be one."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from corpusmill.schemas import lists
from corpusmill.schemas.strings import as_strings
from corpusmill.transforms.tokenizers.helpers.detokenize import Detokenizer, check_ids

_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_UNPRINTABLE = sorted(set(range(256)) - set(_PRINTABLE))
# Byte-level BPE writes a byte as its Latin-1 character, or as a stand-in from U+0100 on.
_TO_LATIN_1 = {256 + n: byte for n, byte in enumerate(_UNPRINTABLE)}
_TO_LATIN_1 |= dict.fromkeys(_UNPRINTABLE, 0xFFFD)
_BYTE_PIECE = re.compile(r"<0x([0-9A-Fa-f]{2})>")
_CLINGS = re.compile(r" (?=[.?!,]|n't|'(m|s|ve|re))")


def detokenizer_of(
    file: dict[str, Any], pieces: list[str], compiled: Callable[[], Any]
) -> Detokenizer:
    decoder = file.get("decoder") or {"type": None}
    match decoder.get("decoders", [decoder]):
        case [{"type": "ByteLevel"}]:
            table = [byte_level(piece) for piece in pieces]
            for token in file.get("added_tokens") or ():
                table[token["id"]] = token["content"].encode()
            return Detokenizer(table)
        case [{"type": "WordPiece", "prefix": prefix, "cleanup": cleanup}]:
            spaced = [p[len(prefix) :] if p.startswith(prefix) else f" {p}" for p in pieces]
            spaced = [_CLINGS.sub("", piece) for piece in spaced] if cleanup else spaced
            return Detokenizer([piece.encode() for piece in spaced], "start")
        case [{"type": "Metaspace", "replacement": mark} as step]:
            prefixed = step.get("add_prefix_space", True) and step.get("prepend_scheme") != "never"
            table = [piece.replace(mark, " ").encode() for piece in pieces]
            return Detokenizer(table, "start" if prefixed else None)
        case [
            {"type": "Replace", "pattern": {"String": mark}, "content": " "},
            {"type": "ByteFallback"},
            {"type": "Fuse"},
            *rest,
        ] if rest in ([], [{"type": "Strip", "content": " ", "start": 1, "stop": 0}]):
            table = [byte_or_text(piece.replace(mark, " ")) for piece in pieces]
            return Detokenizer(table, "start" if rest else None)
        case [{"type": "BPEDecoder", "suffix": suffix}]:
            return Detokenizer([piece.replace(suffix, " ").encode() for piece in pieces], "end")
        case [{"type": None}]:
            return Detokenizer([f" {piece}".encode() for piece in pieces], "start")
    return _ByLibrary(compiled(), len(pieces))


def byte_or_text(piece: str) -> bytes:
    found = _BYTE_PIECE.fullmatch(piece)
    return bytes.fromhex(found[1]) if found else piece.encode()


def byte_level(piece: str) -> bytes:
    try:
        return piece.translate(_TO_LATIN_1).encode("latin-1")
    except UnicodeEncodeError:
        return piece.encode()


class _ByLibrary(Detokenizer):
    """For a decoder in which any token may change any other, so a text is decoded whole."""

    def __init__(self, compiled: Any, size: int) -> None:
        self._compiled, self._size = compiled, size

    def decode(self, ids: pa.LargeListArray, carry_on: Any = False) -> pa.LargeStringArray:
        return as_strings([self._text(lists.to_numpy(row.values)) for row in lists.whole(ids)])

    def decoder(self) -> Callable[[np.ndarray, bool], str]:
        held: list[np.ndarray] = []

        def step(ids: np.ndarray, last: bool) -> str:
            held.append(np.array(ids, np.int64))
            return self._text(np.concatenate(held)) if last else ""

        return step

    def _text(self, ids: np.ndarray) -> str:
        check_ids(ids, self._size)
        return self._compiled.decode(ids.tolist(), skip_special_tokens=False)
