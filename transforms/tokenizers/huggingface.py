"""A Hugging Face tokenizer.json."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import orjson
import pyarrow as pa

from corpusmill.schemas import limits, lists
from corpusmill.transforms.tokenizers.helpers import huggingface_encoder as encoders
from corpusmill.transforms.tokenizers.helpers import model_config, special
from corpusmill.transforms.tokenizers.helpers.detokenize import Detokenizer
from corpusmill.transforms.tokenizers.helpers.huggingface_decoder import byte_level, detokenizer_of
from corpusmill.transforms.tokenizers.helpers.request import Fetched, Request
from corpusmill.transforms.tokenizers.tokenizer import Tokenizer

_ASSET = "tokenizer.json"
_UTF8_BYTES = {*range(0xC0), *range(0xC2, 0xF5)}
_STEP = 1 << 20  # characters
# The settings by which transformers overrides a step of the file, with the step's key for each.
_OVERRIDES = {
    ("BertNormalizer", "do_lower_case"): "lowercase",
    ("BertNormalizer", "strip_accents"): "strip_accents",
    ("BertNormalizer", "tokenize_chinese_chars"): "handle_chinese_chars",
    ("ByteLevel", "add_prefix_space"): "add_prefix_space",
}


class HuggingFace(Tokenizer):
    named_by, library = "file", "tokenizers"
    takes: ClassVar[tuple[str, ...]] = ("parse_special_tokens", "eos_token")

    @classmethod
    def recognises(cls, request: Request) -> bool:
        # A byte order mark may come first, and UTF-16 has a NUL with each character.
        start = request.data[:400].replace(b"\0", b"")
        return re.match(rb'[\x80-\xff]{0,3}\s*\{\s*"', start) is not None

    @classmethod
    def fetch(cls, request: Request) -> Fetched:
        data = request.data if request.data[:1] == b"{" else request.text().encode()
        with model_config.sound(request, "tokenizer.json"):
            config = model_config.read_config(request, model_config.CONFIG)
            return cls._configured(request, data, config)

    @classmethod
    def _configured(cls, request: Request, data: bytes, config: dict[str, Any]) -> Fetched:
        options = request.options
        settings: dict[str, Any] = {"parse_special_tokens": options.parse_special_tokens}
        assets = {_ASSET: _with_config(data, config, options.parse_special_tokens)}
        draft = cls({**settings, "size": 0}, assets)
        settings |= {"size": len(draft.pieces()), **draft._special_ids(request, config)}
        around = special.around_text(draft._json.get("post_processor"))
        settings |= draft._around_text(config) if around is None else around
        if options.eos_token is not None:
            settings["eos"] = special.chosen_eos(options.eos_token, draft.token_id)
        return settings, assets

    def _special_ids(self, request: Request, config: dict[str, Any]) -> dict[str, int]:
        model, added = self._json["model"], {t["content"]: t["id"] for t in self._added}
        found = {role: self._named_in(config, role) for role in ("eos", "pad")}
        for name in (model_config.MODEL, model_config.SPECIAL_MAP):
            if found["eos"] is None and not (config and "[SEP]" in added):
                config = model_config.read_config(request, name)
                found = {r: self._named_in(config, r) if n is None else n for r, n in found.items()}
        for role, names in (("eos", special.EOS_NAMES), ("pad", special.PAD_NAMES)):
            if found[role] is None:
                found[role] = special.first_known(names, added.get)
        unknown = model.get("unk_token")
        found["unk"] = model.get("unk_id") if unknown is None else self.token_id(unknown)
        return {role: number for role, number in found.items() if number is not None}

    def _around_text(self, config: dict[str, Any]) -> dict[str, Any]:
        """Where the file has no say in it, as a bare vocabulary has not."""
        opening, closing = (
            [self._named_in(config, role)] if config.get(f"add_{role}_token") else []
            for role in ("bos", "eos")
        )
        return special.as_settings(opening, closing)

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

    def notices(self) -> list[str]:
        slow = "tokenizers 1.x gives the same ids many times as fast as the 0.x that is installed."
        fix = "To get it, install corpusmill in an environment without transformers."
        return [] if encoders.COMPILES else [f"{slow} {fix}"]

    def tokenize(self, texts: Sequence[str]) -> pa.LargeListArray:
        return self._encoder.encode(texts, self.id_type)

    @cached_property
    def tokenize_unspaced(self) -> Any:  # type: ignore[override]
        if not encoders.remove_prefix_space(orjson.loads(self._data)):
            return None
        return lambda texts: self._variant("unspaced").encode(texts, self.id_type)

    def losses(self, texts: Sequence[str]) -> dict[str, int]:
        """A BPE model with no unknown token drops what it lacks. One is lent to it, and counted."""
        if (known := self._known_bytes) is None or not "".join(texts).encode().translate(
            None, known
        ):
            return {}
        doubtful = [text for text in texts if text.encode().translate(None, known)]
        encoder, count = self._variant("unknown"), 0
        for start in range(0, max(map(len, doubtful)), _STEP):
            ids = encoder.encode([text[start : start + _STEP] for text in doubtful], np.uint32)
            count += int(np.count_nonzero(lists.values(ids) == encoder.lent_id))
        return {"unknown characters": count}

    @cached_property
    def _known_bytes(self) -> bytes | None:
        """Bytes that are sure to have a token, or None where nothing can be lost."""
        model = self._json["model"]
        if "merges" not in model or model.get("unk_token") is not None:
            return None
        if model.get("byte_level") or "ByteLevel" in [
            s["type"] for s in encoders.steps(self._json)
        ]:
            known = b"".join(byte_level(piece) for piece in model["vocab"] if len(piece) == 1)
        else:
            spelt = range(256 if model.get("byte_fallback") else 0)
            known = bytes(byte for byte in spelt if f"<0x{byte:02X}>" in model["vocab"])
        return None if set(known) >= _UTF8_BYTES else known

    def detokenizer(self) -> Detokenizer:
        return detokenizer_of(self._json, self._pieces, lambda: encoders.load(self._json))

    def pieces(self) -> list[str]:
        return self._pieces

    def _variant(self, change: str) -> encoders.Encoder:
        return encoders.encoder_of(self._data, self._parse_special, self._plain_eos, change)

    @cached_property
    def _encoder(self) -> encoders.Encoder:
        return self._variant("")

    @cached_property
    def _plain_eos(self) -> str | None:
        """The end-of-text token, where the file does not call it special."""
        marked = {token["id"] for token in self._added if token.get("special")}
        return None if self.eos is None or self.eos in marked else self.piece(self.eos)

    @property
    def _added(self) -> list[dict[str, Any]]:
        return self._json.get("added_tokens") or []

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
        by_id |= {token["id"]: token["content"] for token in self._added}
        return [by_id.get(number, "") for number in range(max(by_id) + 1)]


def _with_config(data: bytes, config: dict[str, Any], parse_special: bool) -> bytes:
    """The file as transformers would use it. One that needs no change keeps its bytes."""
    file = orjson.loads(data)
    vocab, added = file["model"]["vocab"], file.get("added_tokens") or []
    if isinstance(vocab, dict) and max(vocab.values()) > limits.DISTINCT_WORDS:
        raise ValueError(f"it has ids above {limits.DISTINCT_WORDS:,}")
    tokenizer_class = str(config.get("tokenizer_class"))
    generic = tokenizer_class in ("PreTrainedTokenizerFast", "TokenizersBackend")
    for step in () if generic else filter(None, map(file.get, ("normalizer", "pre_tokenizer"))):
        for (kind, setting), key in _OVERRIDES.items():
            if step.get("type") == kind and isinstance(config.get(setting), bool):
                step[key] = config[setting]
    if config.get("add_prefix_space") is False and tokenizer_class.startswith("Llama"):
        encoders.remove_prefix_space(file)
    known = {token["content"] for token in added}
    if more := [t for t in model_config.added_tokens(config) if t["content"] not in known]:
        file["added_tokens"] = added = added + more
    data = data if file == orjson.loads(data) else orjson.dumps(file)
    # The library numbers added tokens itself, whatever ids the file gives them.
    true_ids = encoders.encoder_of(data, parse_special, None, "").added_ids()
    if true_ids == [token["id"] for token in added]:
        return data
    file["added_tokens"] = [token | {"id": n} for token, n in zip(added, true_ids, strict=True)]
    return orjson.dumps(file)
