"""`bytes`: each UTF-8 byte is its own id. It loses nothing, and needs no file."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from corpusmill.schemas import lists
from corpusmill.schemas.strings import as_strings, buffers
from corpusmill.transforms.tokenizers.helpers.detokenize import Detokenizer
from corpusmill.transforms.tokenizers.helpers.request import Fetched, Request
from corpusmill.transforms.tokenizers.helpers.seams import REACH
from corpusmill.transforms.tokenizers.helpers.special import encode_spelt
from corpusmill.transforms.tokenizers.tokenizer import END_OF_TEXT, Tokenizer

_SPECIAL = {"<pad>": 256, END_OF_TEXT: 257}


class Bytes(Tokenizer):
    size = 256 + len(_SPECIAL)
    pad, eos = _SPECIAL.values()
    limits_words = False
    takes = ("parse_special_tokens",)

    @classmethod
    def fetch(cls, request: Request) -> Fetched:
        return {"parse_special_tokens": request.options.parse_special_tokens}, {}

    def __init__(self, settings: Mapping[str, Any], assets: Mapping[str, bytes]) -> None:
        self._spelt = _SPECIAL if settings.get("parse_special_tokens") else {}

    def tokenize(self, texts: Sequence[str]) -> pa.LargeListArray:
        return encode_spelt(texts, self._spelt, _bytes_of)

    def detokenizer(self) -> Detokenizer:
        return Detokenizer([bytes([byte]) for byte in range(256)] + [*map(str.encode, _SPECIAL)])

    def pieces(self) -> list[str]:
        spelt = (chr(byte) if byte < 128 else f"<0x{byte:02X}>" for byte in range(256))
        return [*spelt, *_SPECIAL]

    def find_cut(self, text: str, start: int) -> int | None:
        if self._spelt:
            return super().find_cut(text, start)
        return max(start, 1) if max(start, 1) <= len(text) - REACH else None


def _bytes_of(texts: Sequence[str]) -> pa.LargeListArray:
    data, bounds = buffers(as_strings(texts))
    return lists.from_offsets(data.astype(np.uint16), bounds)
