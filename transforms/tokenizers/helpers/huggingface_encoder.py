"""The tokenizers library, 0.23 or 1.x, driven so that a batch costs little more than its work."""

import os
import re
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import tokenizers

from corpusmill.schemas import lists
from corpusmill.schemas.errors import UsageError

COMPILES = hasattr(tokenizers.Tokenizer, "compile")  # 1.x does. transformers needs 0.23

# An added token of our own, put between short texts to encode many in one call. It is ASCII, so
# joining widens no string, and it cannot overlap itself.
SEPARATOR = "\x01\x02\x03\x04"
_NEWER_KEYS = ("version", "role_to_token", "piece_normalizer")  # which 0.23 refuses
_GROUP = 512
_SHORT = 4000  # characters; the library's cost for each text is small beside a longer one's
_PROBES = ("a b", " c ", "", "\nd\n", "É1", "2", "  ", "e", "'s", "\u0301中")


class Encoder:
    """`change` is "unspaced", for no space before a text, or "unknown", to lend it `lent_id`."""

    def __init__(self, data: bytes, parse_special: bool, eos: str | None, change: str) -> None:
        file = orjson.loads(data)
        model, self._added = file["model"], file.get("added_tokens") or []
        if change == "unspaced":
            remove_prefix_space(file)
        elif change == "unknown":
            self.lent_id = model["vocab"]["\0?"] = max(model["vocab"].values()) + 1
            model |= {"unk_token": "\0?", "fuse_unk": False}
        if not parse_special:
            _hide_special(file, eos)
        self._file, self._parse_special = orjson.dumps(file), parse_special
        self._joiner = load(file, SEPARATOR)
        self._separator: Any = self._joiner.token_to_id(SEPARATOR)
        # Some tokenizers treat the start of the input unlike the start of a run between tokens.
        joined = self._joined(_PROBES, np.uint32)
        self._joins = joined is not None and joined.equals(self._apart(_PROBES, np.uint32))

    def added_ids(self) -> list[int]:
        tokens = self._joiner.added_tokens if COMPILES else self._joiner.get_added_tokens_decoder()
        ids = {token.content: number for number, token in tokens.items()}
        # Of two that normalise alike, each version of the library finds another.
        names = [t["content"] for t in self._added if t.get("normalized") and not t.get("special")]
        found: dict[bytes, str] = {}
        for name, row in zip(names, self._rows(self._joiner, names), strict=True):
            if len(row) == 1 and (other := found.setdefault(row.tobytes(), name)) != name:
                raise ValueError(f"the added tokens {other!r} and {name!r} match the same text")
        return [ids[token["content"]] for token in self._added]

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

    def _rows(self, loaded: Any, texts: Sequence[str]) -> list[np.ndarray]:
        if not COMPILES:
            loaded.encode_special_tokens = not self._parse_special
            encodings = loaded.encode_batch_fast(texts, add_special_tokens=False)
            return [np.array(encoding.ids, np.int64) for encoding in encodings]
        encodings = loaded.encode_batch(
            texts, add_special_tokens=False, encode_special_tokens=not self._parse_special
        )
        return [np.from_dlpack(encoding.ids_dlpack) for encoding in encodings]

    @cached_property
    def _plain(self) -> Any:
        return load(orjson.loads(self._file))


encoder_of = lru_cache(maxsize=4)(Encoder)


def load(file: dict[str, Any], *added: str) -> Any:
    """The library's tokenizer, on one thread, with no dropout, padding, truncation or template."""
    model = file["model"] | ({"dropout": None} if "merges" in file["model"] else {})
    file = file | {"model": model} | dict.fromkeys(("padding", "truncation", "post_processor"))
    if COMPILES:
        tokenizers.set_max_threads(1)
    elif file.get("piece_normalizer") or model.get("byte_level"):
        what = "this tokenizer.json was saved by tokenizers 1.x, and 0.x is installed"
        raise UsageError(what, "Give the model's original file, or install tokenizers 1.x.")
    else:
        os.environ["TOKENIZERS_PARALLELISM"] = "false"
        file = {key: value for key, value in file.items() if key not in _NEWER_KEYS}
    try:
        tokenizer = tokenizers.Tokenizer.from_str(orjson.dumps(file).decode())
    except Exception as error:  # 0.23 raises nothing narrower
        raise ValueError(str(error)) from None
    tokenizer.add_tokens([tokenizers.AddedToken(token, normalized=False) for token in added])
    return tokenizer.compile() if COMPILES else tokenizer


def steps(file: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """What a file does to text before its model sees it."""
    for step in filter(None, map(file.get, ("normalizer", "piece_normalizer", "pre_tokenizer"))):
        yield from step.get("normalizers") or step.get("pretokenizers") or [step]


def remove_prefix_space(file: dict[str, Any]) -> bool:
    """Stops the file from putting a space before a text. Says whether it did so."""
    before = [dict(step) for step in steps(file)]
    for step in steps(file):
        match step:
            case {"type": "Prepend"}:
                step |= {"type": "Sequence", "normalizers": []}
            case {"type": "Metaspace", "prepend": _}:
                step["prepend"] = "never"
            case {"type": "Metaspace"} if step.get("prepend_scheme") != "never":
                step.pop("add_prefix_space", None)
                step["prepend_scheme"] = "never"
                if file["pre_tokenizer"].get("pretokenizers") == [
                    {"type": "WhitespaceSplit"},
                    step,
                ]:
                    file["pre_tokenizer"] = step  # T5's, whose words would else run together
            case {"type": "ByteLevel", "add_prefix_space": True}:
                step["add_prefix_space"] = False
            case {"type": "PrefixSpace"}:
                file["piece_normalizer"] = None
    return before != list(steps(file))


def _hide_special(file: dict[str, Any], eos: str | None) -> None:
    """Sees that no text spells a special token, nor `eos`.

    Told to keep them as text, the library still finds them in a vocabulary that has no merges:
    T5's turns `</s>` into the end of the text. There they are renamed.
    """
    added, model = file.get("added_tokens") or [], file["model"]
    for token in added:
        token["special"] = token.get("special", False) or token["content"] == eos
    if "merges" in model:
        return
    hidden = [eos or "", *(token["content"] for token in added if token["special"])]
    names = {t: f" \0{n}\0 " for n, t in enumerate(hidden) if re.fullmatch(r"[<\[].+[>\]]", t)}
    for token in added:
        token["content"] = names.get(token["content"], token["content"])
    if isinstance(model["vocab"], dict):
        model["vocab"] = {names.get(piece, piece): n for piece, n in model["vocab"].items()}
    else:
        model["vocab"] = [[names.get(piece, piece), score] for piece, score in model["vocab"]]
    if model.get("unk_token") in names:
        model["unk_token"] = names[model["unk_token"]]
