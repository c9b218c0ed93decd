"""`jieba`: Chinese words, by the Rust port of jieba."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from corpusmill.schemas import lists
from corpusmill.schemas.strings import strings
from corpusmill.transforms.tokenizers.helpers.request import Fetched, Request
from corpusmill.transforms.tokenizers.helpers.words import WordSplitter, bounds_of_each, utf8

_USER_DICT = "user_dict.txt"
_ENTRY = re.compile(r"(.+?)(?:\s+([0-9]{1,15}))?(?:\s+([a-z]+))?")  # word, frequency, tag


class Jieba(WordSplitter):
    library = "rjieba"
    takes = (*WordSplitter.takes, "user_dict")

    @classmethod
    def fetch(cls, request: Request) -> Fetched:
        settings, assets = super().fetch(request)
        if request.options.user_dict:
            assets[_USER_DICT] = request.side_file(request.options.user_dict).encode()
        return settings, assets

    def _split(self, texts: Sequence[str]) -> pa.LargeListArray:
        # No word reaches across a space, and the words make up the text, so one call serves the
        # batch and their lengths are enough to find them.
        text = " ".join([*texts, ""])
        words = bounds_of_each(_segmenter(self.assets.get(_USER_DICT, b"")).cut(text))
        rows = bounds_of_each(texts) + np.arange(len(texts) + 1)
        data, chars = utf8(text)
        return lists.from_offsets(strings(data, chars[words]), np.searchsorted(words, rows))


@lru_cache(maxsize=2)
def _segmenter(user_dict: bytes) -> Any:
    import rjieba  # loads its dictionary, which decoding does not need

    if not user_dict:
        return rjieba
    segmenter = rjieba.Jieba()
    for line in user_dict.decode().split("\n"):
        if entry := _ENTRY.fullmatch(line.strip()):
            word, frequency, tag = entry.groups()
            segmenter.add_word(word, int(frequency) if frequency else None, tag)
    return segmenter
