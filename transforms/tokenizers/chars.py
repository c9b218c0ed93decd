"""`chars`: each code point is a word."""

from collections.abc import Sequence

import pyarrow as pa

from corpusmill.schemas import lists
from corpusmill.schemas.strings import strings
from corpusmill.transforms.tokenizers.helpers.words import WordSplitter, bounds_of_each, utf8


class Chars(WordSplitter):
    def _split(self, texts: Sequence[str]) -> pa.LargeListArray:
        return lists.from_offsets(strings(*utf8("".join(texts))), bounds_of_each(texts))
