"""`whitespace`: a word is what stands between spaces, as for `str.split`."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.schemas.strings import as_strings
from corpusmill.transforms.tokenizers.helpers.words import WordSplitter


class Whitespace(WordSplitter):
    def _split(self, texts: Sequence[str]) -> pa.LargeListArray:
        return pc.utf8_split_whitespace(as_strings(texts))
