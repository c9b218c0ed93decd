"""Tensor2Tensor's .subwords vocabulary, for decoding."""

import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from corpusmill.schemas.strings import as_strings
from corpusmill.transforms.tokenizers.helpers.decode_only import DecodeOnly
from corpusmill.transforms.tokenizers.helpers.detokenize import Detokenizer
from corpusmill.transforms.tokenizers.helpers.request import Request

# An underscore ends each token, which is all letters and digits or has none. The one space
# between two words is not stored. \u is an underscore, \\ a backslash and \N; any character.
_ESCAPE = re.compile(r"\\(u|\\|[0-9]{1,7};)")


class Subwords(DecodeOnly):
    maker = "Tensor2Tensor"
    pad, eos = 0, 1

    @classmethod
    def recognises(cls, request: Request) -> bool:
        return re.match(r"""(['"]?)<pad>_?\1\n\1<EOS>_?\1\n""", request.text()) is not None and (
            re.search(r"""(?m)_['"]?$""", request.text()) is not None
        )

    def pieces(self) -> list[str]:
        quoted = (len(line) > 1 and line[0] == line[-1] in "'\"" for line in self._lines)
        return [line[1:-1] if q else line for line, q in zip(self._lines, quoted, strict=True)]

    def detokenizer(self) -> Detokenizer:
        pieces = self.pieces()
        pieces[:2] = [f"{piece.removesuffix('_')}_" for piece in pieces[:2]]
        return Detokenizer([piece.encode() for piece in pieces])

    def decode(self, ids: pa.LargeListArray) -> pa.LargeStringArray:
        return as_strings([_join(text, "")[0] for text in super().decode(ids).to_pylist()])

    def decoder(self) -> Callable[[np.ndarray, bool], str]:
        spell, held, previous = super().decoder(), "", ""

        def step(ids: np.ndarray, last: bool) -> str:
            nonlocal held, previous
            text = held + spell(ids, last)
            whole = len(text) if last else text.rfind("_") + 1
            held = text[whole:]
            text, previous = _join(text[:whole], previous)
            return text

        return step


def _join(escaped: str, previous: str) -> tuple[str, str]:
    """The text of the tokens that follow `previous`, and the last of them."""
    text = []
    for token in filter(None, escaped.split("_")):
        token = _ESCAPE.sub(_unescape, token) if "\\" in token else token
        text.append(f" {token}" if previous[:1].isalnum() and token[0].isalnum() else token)
        previous = token
    return "".join(text), previous


def _unescape(found: re.Match[str]) -> str:
    if not found[1].endswith(";"):
        return "_" if found[1] == "u" else "\\"
    code = int(found[1][:-1])
    return chr(code) if code < 0x110000 and not 0xD800 <= code < 0xE000 else "\ufffd"
