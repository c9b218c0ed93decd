"""What the word splitters share: case, stop words and a vocabulary."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import repeat
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.schemas import lists
from corpusmill.schemas.errors import UsageError
from corpusmill.schemas.strings import as_strings, buffers, mask_of
from corpusmill.transforms.tokenizers import VOCABULARY
from corpusmill.transforms.tokenizers.helpers import vocabulary
from corpusmill.transforms.tokenizers.helpers.detokenize import Detokenizer, check_ids
from corpusmill.transforms.tokenizers.helpers.given_vocabulary import PAD, UNK, read_vocabulary
from corpusmill.transforms.tokenizers.helpers.request import Fetched, Request
from corpusmill.transforms.tokenizers.tokenizer import END_OF_TEXT, Tokenizer

_STOP_WORDS = "stop_words.txt"
_SCAN_RATIO = 10


class WordSplitter(Tokenizer):
    splits_words, limits_words = True, False
    takes: ClassVar[tuple[str, ...]] = (
        "lowercase",
        "stop_words",
        "vocab",
        "vocab_size",
        "min_count",
        "parse_special_tokens",
    )

    @abstractmethod
    def _split(self, texts: Sequence[str]) -> pa.LargeListArray:
        """Each text's words. Some may be empty, or all whitespace."""

    @classmethod
    def fetch(cls, request: Request) -> Fetched:
        options, assets = request.options, {}
        names = dict.fromkeys((PAD, UNK, *request.reserved))
        settings: dict[str, Any] = {
            "lowercase": options.lowercase,
            "parse_special_tokens": options.parse_special_tokens,
            "reserved": {name: number for number, name in enumerate(names)},
        }
        if options.stop_words:
            assets[_STOP_WORDS] = request.side_file(options.stop_words).encode()
        if options.vocab:
            if options.vocab_size or options.min_count > 1:
                what = "--vocab-size and --min-count build a vocabulary, and --vocab gives one"
                raise UsageError(what, "Leave out one or the other.")
            text = request.side_file(options.vocab)
            given = read_vocabulary(text, options.vocab, request.reserved)
            settings |= {"reserved": given.reserved}
            settings["lowercase"] |= given.lowercase
            assets[VOCABULARY] = vocabulary.write_entries(given.entries, given.reserved.values())
        elif options.vocab_size and options.vocab_size <= len(names):
            what = f"--vocab-size {options.vocab_size} leaves no id for a word"
            raise UsageError(what, f"It counts the reserved entries: {', '.join(names)}.")
        else:
            settings["min_count"] = options.min_count
            settings |= {"vocab_size": options.vocab_size} if options.vocab_size else {}
        return settings, assets

    def __init__(self, settings: Mapping[str, Any], assets: Mapping[str, bytes]) -> None:
        super().__init__(settings, assets)
        self._reserved: dict[str, int] = dict(settings["reserved"])
        self._file = assets.get(VOCABULARY)
        self.size = len(self._reserved) if self._file is None else self._file.count(b"\n")
        self.pad, self.unk = self._reserved[PAD], self._reserved[UNK]
        self.eos = self._reserved.get(END_OF_TEXT)
        self._stop_words = self._fold(as_strings(assets.get(_STOP_WORDS, b"").decode().split()))

    def tokenize(self, texts: Sequence[str]) -> pa.LargeListArray:
        split = self._split(texts)
        words = self._fold(split.flatten())
        keep = (np.diff(buffers(words)[1]) > 0) & ~mask_of(pc.utf8_is_space(words))
        if len(self._stop_words):
            keep &= ~mask_of(pc.is_in(words, self._stop_words))
        if keep.all():
            return lists.from_offsets(words, lists.offsets(split))
        kept = np.flatnonzero(keep)
        bounds = np.searchsorted(kept, lists.offsets(split))
        return lists.from_offsets(words.take(lists.from_numpy(kept)), bounds)

    def encode_words(self, words: pa.LargeListArray) -> pa.LargeListArray:
        flat = lists.whole(words).flatten().cast(pa.large_string())
        return lists.from_offsets(self._fold(flat), lists.offsets(words))

    def decode_words(self, ids: pa.LargeListArray) -> pa.LargeListArray:
        values = lists.values(ids)
        check_ids(values, self.size)
        return lists.from_offsets(self._entries.take(lists.from_numpy(values)), lists.offsets(ids))

    def _fold(self, words: pa.LargeStringArray) -> pa.LargeStringArray:
        if not self.settings.get("lowercase"):
            return words
        # Arrow differs from `str.lower`, which Keras uses, on these two letters alone.
        lower = pc.utf8_lower(words)
        odd = pc.match_substring_regex(words, "[Σİ]") if _has_odd_capitals(words) else None
        if odd is None:
            return lower
        mended = as_strings([word.lower() for word in words.filter(odd).to_pylist()])
        return pc.replace_with_mask(lower, odd, mended)

    def count_words(self, columns: Sequence[pa.LargeListArray]) -> pa.Table:
        return vocabulary.count_words(columns)

    def build_vocabulary(self, counts: Iterable[pa.Table]) -> bytes:
        if self.settings.get("parse_special_tokens"):
            spelt = as_strings(list(self._reserved))
            counts = (table.filter(pc.invert(pc.is_in(table["word"], spelt))) for table in counts)
        names, size = sorted(self._reserved, key=self._reserved.__getitem__), None
        if "vocab_size" in self.settings:
            size = self.settings["vocab_size"] - len(names)
        words = vocabulary.ranked_words(counts, self.settings.get("min_count", 1), size)
        return vocabulary.write_entries([*names, *words], range(len(names)))

    def numericalize(self, tokens: pa.LargeListArray) -> pa.LargeListArray:
        words = lists.whole(tokens).flatten().dictionary_encode()
        ids = self._look_up(words.dictionary)
        return lists.from_offsets(ids[lists.to_numpy(words.indices)], lists.offsets(tokens))

    def _look_up(self, distinct: pa.LargeStringArray) -> np.ndarray:
        # Arrow keeps no hash table between calls, so its way costs a pass over the vocabulary.
        if self.size > _SCAN_RATIO * len(distinct):
            found = map(self._word_ids.get, distinct.to_pylist(), repeat(self.unk))
            return np.fromiter(found, self.id_type, len(distinct))
        places = pc.index_in(self._entries, distinct)
        present = mask_of(places.is_valid()) & self._visible
        numbers = np.flatnonzero(present)[::-1]  # so that the first of two equal entries wins
        ids = np.full(len(distinct), self.unk, self.id_type)
        ids[lists.to_numpy(places.take(lists.from_numpy(numbers)))] = numbers
        return ids

    def token_id(self, token: str) -> int | None:
        return self._reserved.get(token, self._ids.get(token))

    def pieces(self) -> list[str]:
        if self._file is None:
            return sorted(self._reserved, key=self._reserved.__getitem__)
        return vocabulary.read_entries(self._file.decode())

    def detokenizer(self) -> Detokenizer:
        return Detokenizer([f" {entry}".encode() for entry in self.pieces()], "start")

    @cached_property
    def _entries(self) -> pa.LargeStringArray:
        return as_strings(self.pieces())

    @cached_property
    def _word_ids(self) -> dict[str, int]:
        entries = self.pieces()
        return {entries[n]: n for n in np.flatnonzero(self._visible)[::-1].tolist()}

    @cached_property
    def _visible(self) -> np.ndarray:
        """The entries that a word of the text can be."""
        visible = np.ones(self.size, bool)
        visible[list(self._reserved.values())] = bool(self.settings.get("parse_special_tokens"))
        return visible


def utf8(text: str) -> tuple[np.ndarray, np.ndarray]:
    """A text's bytes, and the bounds of its characters in them."""
    data = np.frombuffer(text.encode(), np.uint8)
    return data, np.append(np.flatnonzero(data & 0xC0 != 0x80), len(data))


def bounds_of_each(texts: Sequence[str]) -> np.ndarray:
    return lists.bounds_of(np.fromiter(map(len, texts), np.int64, len(texts)))


def _has_odd_capitals(words: pa.LargeStringArray) -> bool:
    data = buffers(words)[0].tobytes()
    return "Σ".encode() in data or "İ".encode() in data
