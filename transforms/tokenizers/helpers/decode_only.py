"""A vocabulary that serves to read other people's records, and not to write new ones."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NoReturn

import pyarrow as pa

from corpusmill.schemas.errors import UsageError
from corpusmill.transforms.tokenizers import VOCABULARY
from corpusmill.transforms.tokenizers.helpers.request import Fetched, Request, lines_of
from corpusmill.transforms.tokenizers.tokenizer import Tokenizer


class DecodeOnly(Tokenizer):
    named_by = "file"
    maker: ClassVar[str]

    @classmethod
    def fetch(cls, request: Request) -> Fetched:
        return {}, {VOCABULARY: request.text().encode()}

    def __init__(self, settings: Mapping[str, Any], assets: Mapping[str, bytes]) -> None:
        self._lines = lines_of(assets[VOCABULARY].decode())
        self.size = len(self._lines)

    def tokenize(self, texts: Sequence[str]) -> pa.LargeListArray:
        self.check_encodes()

    def check_encodes(self) -> NoReturn:
        raise UsageError(
            f"a {self.maker} vocabulary serves only for decoding",
            "Build with a Hugging Face, SentencePiece or WordPiece tokenizer, or a word splitter.",
        )
