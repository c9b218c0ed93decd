"""fastBPE, as Salesforce's CTRL applies it."""

import codecs
import re
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.schemas import lists
from corpusmill.schemas.errors import DataError, UsageError
from corpusmill.schemas.strings import as_strings, mask_of
from corpusmill.transforms.tokenizers.fastbpe.fastbpe_codes import (
    CONTINUES,
    WHITESPACE,
    BadLine,
    Codes,
    read_entries,
)
from corpusmill.transforms.tokenizers.helpers import special
from corpusmill.transforms.tokenizers.helpers.detokenize import Detokenizer
from corpusmill.transforms.tokenizers.helpers.request import Fetched, Request
from corpusmill.transforms.tokenizers.helpers.word_cache import KEY_BYTES, WordCache
from corpusmill.transforms.tokenizers.tokenizer import Tokenizer

_LOST = {
    "tabs and CRs": "\t\r",
    "other kinds of space": re.sub("[ \n\t\r]", "", WHITESPACE),
}
_FIX = "Give the files as fastBPE's learnbpe and getvocab write them."


class FastBpe(Tokenizer):
    named_by = "prefix"
    takes = ("eos_token",)

    @classmethod
    def fetch(cls, request: Request) -> Fetched:
        paths = {name: f"{request.path.rstrip('/') or '.'}/{name}" for name in ("codes", "vocab")}
        assets = {name: _read(request, path) for name, path in paths.items()}
        if wrong := _first_uncounted(assets["vocab"]):
            raise DataError("the line is not `piece count`", _FIX, file=paths["vocab"], line=wrong)
        try:
            _cache(assets["codes"], assets["vocab"])
        except BadLine as error:
            raise DataError(str(error), _FIX, file=paths["codes"], line=error.line) from None
        if request.options.eos_token is None:
            return {}, assets
        eos = special.chosen_eos(request.options.eos_token, cls({}, assets).token_id)
        return {"eos": eos}, assets

    def __init__(self, settings: Mapping[str, Any], assets: Mapping[str, bytes]) -> None:
        self._codes, self._vocab = assets["codes"], assets["vocab"]
        self.size = self._vocab.count(b"\n") + 3
        self.unk, self.eos = self.size - 2, settings.get("eos")

    def tokenize(self, texts: Sequence[str]) -> pa.LargeListArray:
        encoded = [text.encode() for text in texts]
        data = np.frombuffer(b" ".join([*encoded, bytes(KEY_BYTES)]), np.uint8)
        # No merge takes a newline, so a word may be looked up line by line.
        ends = np.append(0, np.flatnonzero((data == ord(" ")) | (data == ord("\n"))) + 1)
        words = np.flatnonzero(data[ends[:-1]] != ord(" "))
        ids = _cache(self._codes, self._vocab).look_up(data, ends, words)
        rows = lists.bounds_of(np.fromiter(map(len, encoded), np.int64, len(encoded)) + 1)
        bounds = lists.offsets(ids)[np.searchsorted(words, np.searchsorted(ends, rows))]
        return lists.from_offsets(lists.values(ids).astype(self.id_type, copy=False), bounds)

    def losses(self, texts: Sequence[str]) -> dict[str, int]:
        text = "".join(texts)
        return {
            phrase: sum(text.count(char) for char in chars if char in text)
            for phrase, chars in _LOST.items()
        }

    def detokenizer(self) -> Detokenizer:
        entries, (nothing, space) = self._entries[:-1], as_strings(["", " "])
        stems = pc.utf8_slice_codeunits(entries, 0, -len(CONTINUES))
        ended = pc.binary_join_element_wise(entries, space, nothing)
        words = pc.if_else(pc.ends_with(entries, CONTINUES), stems, ended)
        return Detokenizer(
            pa.concat_arrays([words, as_strings(["\n"])]).view(pa.large_binary()), "end"
        )

    def token_id(self, token: str) -> int | None:
        found = np.flatnonzero(mask_of(pc.equal(self._entries, as_strings([token])[0])))
        return int(found[-1]) if len(found) else None

    def pieces(self) -> list[str]:
        return self._entries.to_pylist()

    @cached_property
    def _entries(self) -> pa.LargeStringArray:
        return _entries(self._vocab)


def _read(request: Request, path: str) -> bytes:
    """A piece may hold a lone CR or any other line break, so only CRLF is mended."""
    data = request.find(path)
    if data is None:
        fix = "fastbpe:DIR names a folder that holds the files codes and vocab."
        raise UsageError("there is no such file", fix, file=path)
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return data.decode("utf-16" if wide else "utf-8-sig").encode().replace(b"\r\n", b"\n")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise DataError("the text is not UTF-8", _FIX, file=path, line=line) from None


def _first_uncounted(vocab: bytes) -> int | None:
    lines = vocab.rstrip(b"\n") + b"\n"
    sound = re.match(rb"(?:[^ \n]++ [0-9]++\n)*+", lines)
    end = sound.end() if sound else 0
    return lines.count(b"\n", 0, end) + 1 if end < len(lines) else None


_entries = lru_cache(maxsize=2)(read_entries)


@lru_cache(maxsize=2)
def _cache(codes: bytes, vocab: bytes) -> WordCache:
    return WordCache(Codes(codes, _entries(vocab)).encode)
