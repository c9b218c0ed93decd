"""The tokenizers library, driven so that a batch costs little more than its own work."""

import re
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import tokenizers

from corpusmill.schemas import lists

# An added token of our own, put between short texts to encode many in one call. It is ASCII, so
# joining widens no string, and it cannot overlap itself.
SEPARATOR = "\x01\x02\x03\x04"
_GROUP = 512
_SHORT = 4000  # characters; the library's cost for each text is small beside a longer one's
_PROBES = ("a b", " c ", "", "\nd\n", "É1", "2", "  ", "e", "'s", "\u0301中")


class Encoder:
    def __init__(self, data: bytes, parse_special: bool) -> None:
        file = orjson.loads(data)
        if not parse_special and "merges" not in file["model"]:
            data = orjson.dumps(file := _without_special(file))
        self._data = data
        self._options: dict[str, Any] = {
            "add_special_tokens": False,
            "encode_special_tokens": not parse_special,
            "padding": None,
            "truncation": None,
        }
        self._joiner = compile_tokenizer(self._data, SEPARATOR)
        self._separator: Any = self._joiner.token_to_id(SEPARATOR)
        # The library numbers these itself, whatever ids the file gives them.
        added = file.get("added_tokens") or ()
        self.added_ids = [self._joiner.token_to_id(token["content"]) for token in added]
        # Some tokenizers treat the start of the input unlike the start of a run between tokens.
        joined = self._joined(_PROBES, np.uint32)
        self._joins = joined is not None and joined.equals(self._apart(_PROBES, np.uint32))

    def encode(self, texts: Sequence[str], dtype: Any) -> pa.LargeListArray:
        if self._joins and len(texts) > 8 and sum(map(len, texts)) < _SHORT * len(texts):
            joined = self._joined(texts, dtype)
            if joined is not None:
                return joined
        return self._apart(texts, dtype)

    def _joined(self, texts: Sequence[str], dtype: Any) -> pa.LargeListArray | None:
        groups = [
            SEPARATOR.join([*texts[n : n + _GROUP], ""]) for n in range(0, len(texts), _GROUP)
        ]
        wide = np.promote_types(dtype, np.min_scalar_type(self._separator))
        ids = np.concatenate(self._rows(self._joiner, groups), dtype=wide, casting="unsafe")
        marks = ids == self._separator
        ends = np.flatnonzero(marks)
        if len(ends) != len(texts):
            return None
        bounds = np.append(0, ends - np.arange(len(ends)))
        return lists.from_offsets(ids[~marks].astype(dtype, copy=False), bounds)

    def _apart(self, texts: Sequence[str], dtype: Any) -> pa.LargeListArray:
        clash = any(SEPARATOR[0] in text and SEPARATOR in text for text in texts)
        rows = [np.zeros(0, np.int64), *self._rows(self._plain if clash else self._joiner, texts)]
        ids = np.concatenate(rows, dtype=dtype, casting="unsafe")
        return lists.from_offsets(ids, np.cumsum(np.fromiter(map(len, rows), np.int64, len(rows))))

    def _rows(self, compiled: Any, texts: Sequence[str]) -> list[np.ndarray]:
        encodings = compiled.encode_batch(texts, **self._options)
        return [np.from_dlpack(encoding.ids_dlpack) for encoding in encodings]

    @cached_property
    def _plain(self) -> tokenizers.CompiledTokenizer:
        return compile_tokenizer(self._data)


encoder_of = lru_cache(maxsize=4)(Encoder)


def compile_tokenizer(data: bytes, *added: str) -> tokenizers.CompiledTokenizer:
    tokenizers.set_max_threads(1)
    tokenizer = tokenizers.Tokenizer.from_str(data.decode())
    tokenizer.add_tokens([tokenizers.AddedToken(token, normalized=False) for token in added])
    return tokenizer.compile()


def _without_special(file: dict[str, Any]) -> dict[str, Any]:
    """Renames the special tokens, so that no text spells one.

    Told to keep them as text, the library still finds them in a vocabulary that has no merges:
    T5's turns `</s>` into the end of the text.
    """
    added, model = file.get("added_tokens") or [], file["model"]
    names = {
        token["content"]: f" \x00{token['id']}\x00 "
        for token in added
        if token.get("special") and re.fullmatch(r"[<\[].+[>\]]", token["content"])
    }
    for token in added:
        token["content"] = names.get(token["content"], token["content"])
    if isinstance(model["vocab"], dict):
        model["vocab"] = {names.get(piece, piece): n for piece, n in model["vocab"].items()}
    else:
        model["vocab"] = [[names.get(piece, piece), score] for piece, score in model["vocab"]]
    if model.get("unk_token") in names:
        model["unk_token"] = names[model["unk_token"]]
    return file | {"post_processor": None}
