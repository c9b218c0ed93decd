"""A Hugging Face tokenizer.json."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

import orjson
import pyarrow as pa

from corpusmill.schemas import limits
from corpusmill.schemas.errors import DataError
from corpusmill.transforms.tokenizers.helpers import special
from corpusmill.transforms.tokenizers.helpers.detokenize import Detokenizer
from corpusmill.transforms.tokenizers.helpers.huggingface_decoder import detokenizer_of
from corpusmill.transforms.tokenizers.helpers.huggingface_encoder import (
    compile_tokenizer,
    encoder_of,
)
from corpusmill.transforms.tokenizers.helpers.request import Fetched, Request
from corpusmill.transforms.tokenizers.tokenizer import Tokenizer

_ASSET = "tokenizer.json"
_FIX = "Give a whole tokenizer.json, as the tokenizers or transformers library saves it."
_CONFIGS = ("tokenizer_config.json", "config.json", "special_tokens_map.json")


class HuggingFace(Tokenizer):
    takes: ClassVar[tuple[str, ...]] = ("parse_special_tokens", "eos_token")

    @classmethod
    def recognises(cls, request: Request) -> bool:
        # A byte order mark may come first, and UTF-16 has a NUL with each character.
        start = request.data[:400].replace(b"\0", b"")
        return re.match(rb'[\x80-\xff]{0,3}\s*\{\s*"', start) is not None

    @classmethod
    def fetch(cls, request: Request) -> Fetched:
        data = request.data if request.data[:1] == b"{" else request.text().encode()
        return cls._checked(request, data)

    @classmethod
    def _checked(cls, request: Request, data: bytes) -> Fetched:
        options = request.options
        settings: dict[str, Any] = {"parse_special_tokens": options.parse_special_tokens}
        try:
            assets = {_ASSET: _with_true_ids(data, options.parse_special_tokens)}
            draft = cls({**settings, "size": 0}, assets)
            settings |= {"size": len(draft.pieces()), **draft._special_ids(request)}
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            what = f"this is not a sound tokenizer.json ({type(error).__name__}: {error!s:.200})"
            raise DataError(what, _FIX, file=request.path) from None
        if options.eos_token is not None:
            settings["eos"] = special.chosen_eos(options.eos_token, draft.token_id)
        return settings, assets

    def _special_ids(self, request: Request) -> dict[str, int]:
        model = self._json["model"]
        added = {token["content"]: token["id"] for token in self._json.get("added_tokens") or ()}
        found = {"eos": None, "pad": None, "unk": model.get("unk_id")}
        if model.get("unk_token") is not None:
            found["unk"] = self.token_id(model["unk_token"])
        for config in read_configs(request):
            for role in ("eos", "pad"):
                if found[role] is None:
                    found[role] = self._named_in(config, role)
            if found["eos"] is not None or "[SEP]" in added:
                break
        for role, names in (("eos", special.EOS_NAMES), ("pad", special.PAD_NAMES)):
            if found[role] is None:
                found[role] = special.first_known(names, added.get)
        return {role: number for role, number in found.items() if number is not None}

    def _named_in(self, config: dict[str, Any], role: str) -> int | None:
        token, number = config.get(f"{role}_token"), config.get(f"{role}_token_id")
        if token:
            return self.token_id(token["content"] if isinstance(token, dict) else token)
        number = number[0] if isinstance(number, list) and number else number
        return number if isinstance(number, int) and 0 <= number < len(self._pieces) else None

    def __init__(self, settings: Mapping[str, Any], assets: Mapping[str, bytes]) -> None:
        self._data = assets[_ASSET]
        self._parse_special = bool(settings.get("parse_special_tokens"))
        self.size = settings["size"]
        self.eos, self.pad, self.unk = map(settings.get, ("eos", "pad", "unk"))

    def tokenize(self, texts: Sequence[str]) -> pa.LargeListArray:
        return encoder_of(self._data, self._parse_special).encode(texts, self.id_type)

    def detokenizer(self) -> Detokenizer:
        return detokenizer_of(self._json, self._pieces, lambda: compile_tokenizer(self._data))

    def pieces(self) -> list[str]:
        return self._pieces

    @cached_property
    def _json(self) -> dict[str, Any]:
        return orjson.loads(self._data)

    @cached_property
    def _pieces(self) -> list[str]:
        # Read from the JSON, since compiling takes ten times as long and decoding needs no more.
        vocab = self._json["model"]["vocab"]
        if isinstance(vocab, dict):
            by_id = dict(zip(vocab.values(), vocab, strict=True))
        else:
            by_id = {number: entry[0] for number, entry in enumerate(vocab)}
        by_id |= {token["id"]: token["content"] for token in self._json.get("added_tokens") or ()}
        return [by_id.get(number, "") for number in range(max(by_id) + 1)]


def _with_true_ids(data: bytes, parse_special: bool) -> bytes:
    file = orjson.loads(data)
    vocab, added = file["model"]["vocab"], file.get("added_tokens") or ()
    if isinstance(vocab, dict) and max(vocab.values()) > limits.DISTINCT_WORDS:
        raise ValueError(f"it has ids above {limits.DISTINCT_WORDS:,}")
    true_ids = encoder_of(data, parse_special).added_ids
    if true_ids == [token["id"] for token in added]:
        return data
    file["added_tokens"] = [token | {"id": n} for token, n in zip(added, true_ids, strict=True)]
    return orjson.dumps(file)


def read_configs(request: Request) -> Iterator[dict[str, Any]]:
    """The settings files beside a model's tokenizer, each read only when it is asked for."""
    for name in _CONFIGS:
        if data := request.beside(name):
            try:
                config = orjson.loads(data.removeprefix(b"\xef\xbb\xbf"))
            except orjson.JSONDecodeError:
                what = f"the {name} beside it is not JSON"
                raise DataError(what, "Mend or remove that file.", file=request.path) from None
            if isinstance(config, dict):
                yield config
