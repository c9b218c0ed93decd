"""A SentencePiece model."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
from sentencepiece import SentencePieceProcessor

from corpusmill.schemas import lists
from corpusmill.transforms.tokenizers.helpers import special
from corpusmill.transforms.tokenizers.helpers.detokenize import Detokenizer
from corpusmill.transforms.tokenizers.helpers.request import Fetched, Request
from corpusmill.transforms.tokenizers.tokenizer import Tokenizer

_ASSET = "tokenizer.model"
_SPACE = "▁"


class SentencePiece(Tokenizer):
    takes = ("parse_special_tokens", "eos_token")

    @classmethod
    def recognises(cls, request: Request) -> bool:
        try:
            return request.data.startswith(b"\n") and len(_load(request.data)) > 0
        except ValueError:
            return False

    @classmethod
    def fetch(cls, request: Request) -> Fetched:
        options, assets = request.options, {_ASSET: request.data}
        settings: dict[str, Any] = {"parse_special_tokens": options.parse_special_tokens}
        if options.eos_token is not None:
            settings["eos"] = special.chosen_eos(options.eos_token, cls({}, assets).token_id)
        return settings, assets

    def __init__(self, settings: Mapping[str, Any], assets: Mapping[str, bytes]) -> None:
        self._model = model = _load(assets[_ASSET])
        self._parse_special = bool(settings.get("parse_special_tokens"))
        self.size = len(model)
        named = (settings.get("eos", model.eos_id()), model.pad_id(), model.unk_id())
        self.eos, self.pad, self.unk = (number if number >= 0 else None for number in named)

    def tokenize(self, texts: Sequence[str]) -> pa.LargeListArray:
        return special.encode_spelt(texts, self._spelt, self._encode_plain)

    def _encode_plain(self, texts: Sequence[str]) -> pa.LargeListArray:
        rows = self._model.encode(list(texts), num_threads=1) if texts else []
        sizes = np.fromiter(map(len, rows), np.int64, len(rows))
        ids = np.fromiter(chain.from_iterable(rows), self.id_type, int(sizes.sum()))
        return lists.from_lengths(ids, sizes)

    @cached_property
    def _spelt(self) -> dict[str, int]:
        model = self._model
        numbers = range(self.size if self._parse_special else 0)
        return {model.id_to_piece(n): n for n in numbers if model.is_control(n) or n == self.unk}

    def detokenizer(self) -> Detokenizer:
        # The library's own decoder leaves control tokens out.
        table = [
            bytes.fromhex(piece[3:5]) if self._model.is_byte(n) else _spaced(piece).encode()
            for n, piece in enumerate(self.pieces())
        ]
        sample = _spaced("".join(self._model.encode("a", out_type=str)))
        return Detokenizer(
            table, "start" if sample[:1] == " " else "end" if " " in sample else None
        )

    def pieces(self) -> list[str]:
        return self._model.id_to_piece(list(range(self.size)))


def _spaced(piece: str) -> str:
    return piece.replace(_SPACE, " ")


def _load(data: bytes) -> SentencePieceProcessor:
    try:
        return SentencePieceProcessor(model_proto=data)
    except RuntimeError as error:
        raise ValueError(str(error)) from None
