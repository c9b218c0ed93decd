"""A SentencePiece model."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
from sentencepiece import SentencePieceProcessor

from corpusmill.schemas import lists, wire
from corpusmill.transforms.tokenizers.helpers import model_config, special
from corpusmill.transforms.tokenizers.helpers.detokenize import Detokenizer
from corpusmill.transforms.tokenizers.helpers.request import Fetched, Request
from corpusmill.transforms.tokenizers.tokenizer import Tokenizer

_ASSET = "tokenizer.model"
_SPACE = "▁"
# The families whose ids are the file's own. XLM-R, mBART, Pegasus and others shift them.
_T5 = ("t5", "mt5", "umt5", "longt5")
_LLAMA = ("llama", "mistral", "mixtral")
_FAMILIES = (*_T5, *_LLAMA, "gemma", "gemma2", "gemma3")
# A model is a protobuf, in which a later field wins: normalizer_spec {add_dummy_prefix: false}.
_NO_PREFIX = b"\x1a\x02\x18\x00"


class SentencePiece(Tokenizer):
    named_by, library = "file", "sentencepiece"
    takes = ("parse_special_tokens", "eos_token")

    @classmethod
    def recognises(cls, request: Request) -> bool:
        try:
            return request.data.startswith(b"\n") and len(_load(request.data)) > 0
        except ValueError:
            return False

    @classmethod
    def fetch(cls, request: Request) -> Fetched:
        with model_config.sound(request, "SentencePiece model"):
            return cls._configured(request, *model_config.family_config(request, _FAMILIES))

    @classmethod
    def _configured(cls, request: Request, family: str, config: dict[str, Any]) -> Fetched:
        options = request.options
        if not family and request.path.endswith("sentencepiece.bpe.model"):
            raise model_config.needs_json(request, "fairseq's models shift the ids of this file")
        if options.parse_special_tokens and family in _LLAMA and not config.get("legacy"):
            raise model_config.needs_json(request, "this model adds no space after a special token")
        unspaced = config.get("add_prefix_space") is False and family in _LLAMA
        assets = {_ASSET: request.data + _NO_PREFIX * unspaced}
        own, added = cls({}, assets), model_config.added_tokens(config)
        extra = range(config.get("extra_ids", 100) if family in _T5 else 0)
        new = [f"<extra_id_{n}>" for n in reversed(extra)] + [token["content"] for token in added]
        new = [name for name in dict.fromkeys(new) if own.token_id(name) is None]
        if words := [t["content"] for t in added if not t["special"] and t["content"] in new]:
            raise model_config.needs_json(request, f"the model has added words, as {words[0]!r}")
        whole = cls({"added": new}, assets)
        settings: dict[str, Any] = {"parse_special_tokens": options.parse_special_tokens}
        roles = {}
        for role in ("eos", "pad"):
            token = config.get(f"{role}_token")
            number = whole.token_id(model_config.added_token(token)["content"]) if token else None
            if number not in (None, getattr(own, role)):
                roles[role] = number
        if options.eos_token is not None:
            roles["eos"] = special.chosen_eos(options.eos_token, whole.token_id)
        settings |= roles
        # A bare model's own library puts nothing around a text.
        opens = config.get("add_bos_token", family not in ("", *_T5)) and own._model.bos_id() >= 0
        closes = family in _T5 or config.get("add_eos_token")
        settings |= special.as_settings(
            [own._model.bos_id()] * bool(opens), [own.eos] * bool(closes)
        )
        if new and (options.parse_special_tokens or any(settings[r] >= own.size for r in roles)):
            settings["added"] = new
        marked = [own.token_id(token["content"]) for token in added if token["special"]]
        if symbols := [n for n in marked if n is not None and own._is_ordinary(n)]:
            settings["special"] = symbols
        return settings, assets

    def __init__(self, settings: Mapping[str, Any], assets: Mapping[str, bytes]) -> None:
        super().__init__(settings, assets)
        self._model = model = _load(assets[_ASSET])
        self.size = len(model) + len(settings.get("added", ()))
        named = (
            settings.get("eos", model.eos_id()),
            settings.get("pad", model.pad_id()),
            model.unk_id(),
        )
        self.eos, self.pad, self.unk = (number if number >= 0 else None for number in named)

    def tokenize(self, texts: Sequence[str]) -> pa.LargeListArray:
        return self._tokenize_with(self._encoder, texts)

    @cached_property
    def tokenize_unspaced(self) -> Any:  # type: ignore[override]
        model = _load(self._encoder.serialized_model_proto() + _NO_PREFIX)
        same = model.encode("a") == self._model.encode("a")
        return None if same else partial(self._tokenize_with, model)

    def _tokenize_with(self, model: Any, texts: Sequence[str]) -> pa.LargeListArray:
        def plain(runs: Sequence[str]) -> pa.LargeListArray:
            if not runs:
                return self.id_lists([])
            rows = model.encode(list(runs), return_type="numpy", num_threads=1)
            sizes = np.fromiter(map(len, rows), np.int64, len(rows))
            return lists.from_lengths(np.concatenate(rows).astype(self.id_type), sizes)

        return special.encode_spelt(texts, self._spelt, plain)

    @cached_property
    def _encoder(self) -> SentencePieceProcessor:
        """The model, with the special ones of its user-defined symbols made control symbols."""
        eos = None if self.settings.get("parse_special_tokens") else self.eos
        numbers = [*self.settings.get("special", ()), eos]
        symbols = [n for n in numbers if n is not None and self._is_ordinary(n)]
        data = self.assets[_ASSET]
        for name in map(str.encode, map(self._model.id_to_piece, symbols)):
            piece = re.escape(wire.opening(1, len(name)) + name)  # then its score and its type
            data = re.sub(b"(?s)(" + piece + b"(?:\x15....)?\x18)\x04", b"\\1\x03", data, count=1)
        return _load(data) if symbols else self._model

    def _is_ordinary(self, number: int) -> bool:
        return (
            number < len(self._model) and number != self.unk and not self._model.is_control(number)
        )

    @cached_property
    def _spelt(self) -> dict[str, int]:
        pieces = self.pieces() if self.settings.get("parse_special_tokens") else ()
        marked = self.settings.get("special", ())
        return {p: n for n, p in enumerate(pieces) if n in marked or not self._is_ordinary(n)}

    def detokenizer(self) -> Detokenizer:
        # The library's own decoder leaves control tokens out.
        table = [
            bytes.fromhex(piece[3:5])
            if self._is_ordinary(n) and self._model.is_byte(n)
            else _spaced(piece).encode()
            for n, piece in enumerate(self.pieces())
        ]
        sample = _spaced("".join(self._model.encode("a", out_type=str)))
        return Detokenizer(
            table, "start" if sample[:1] == " " else "end" if " " in sample else None
        )

    def pieces(self) -> list[str]:
        own = self._model.id_to_piece(list(range(len(self._model))))
        return own + self.settings.get("added", [])


def _spaced(piece: str) -> str:
    return piece.replace(_SPACE, " ")


def _load(data: bytes) -> SentencePieceProcessor:
    try:
        return SentencePieceProcessor(model_proto=data)
    except RuntimeError as error:
        raise ValueError(str(error)) from None
