"""What every tokenizer does, and the options that choose one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Annotated, Any, ClassVar

import numpy as np
import pyarrow as pa
from pydantic import Field, PositiveInt

from corpusmill.schemas import lists
from corpusmill.schemas.options import File, Flag, Options
from corpusmill.transforms.tokenizers.helpers import seams
from corpusmill.transforms.tokenizers.helpers.detokenize import Detokenizer
from corpusmill.transforms.tokenizers.helpers.request import Fetched, Request

END_OF_TEXT = "<eos>"  # what a word vocabulary calls it, where a recipe reserves one
LONG_TEXT = 1 << 21  # characters; a longer text is encoded in fragments, to bound the memory


class TokenizerOptions(Options):
    tokenizer: Annotated[str | None, Flag("T", path=True)] = Field(
        None,
        description="a Hugging Face name, tokenizer.json, a SentencePiece model, a WordPiece "
        "vocab.txt, fastbpe:DIR, bytes, whitespace, jieba or chars",
    )
    lowercase: bool = Field(False, description="word splitters and WordPiece: fold the case")
    stop_words: File | None = Field(None, description="word splitters: words to leave out")
    user_dict: File | None = Field(None, description="jieba: more words")
    vocab: File | None = Field(None, description="word splitters: use this vocabulary")
    vocab_size: PositiveInt | None = Field(
        None, description="word splitters: the most ids, the reserved ones included"
    )
    min_count: PositiveInt = Field(1, description="word splitters: leave rarer words unknown")
    parse_special_tokens: bool = Field(
        False, description="turn text that spells a special token into that token"
    )
    eos_token: Annotated[str | None, Flag("TOKEN")] = Field(
        None, description="the end-of-text token, in place of the one that the tokenizer names"
    )


class Tokenizer(ABC):
    size: int  # every id is below it
    eos: int | None = None
    unk: int | None = None
    pad: int | None = None
    # A word splitter's `encode` gives words, and it has no ids until it has a vocabulary.
    splits_words = False
    takes: ClassVar[tuple[str, ...]] = ()  # the `TokenizerOptions` that suit it

    def check_encodes(self) -> None:
        """Raises where it serves only for decoding. A build calls this before launch."""
        return None

    @classmethod
    def recognises(cls, request: Request) -> bool:
        """Whether the request's file is of this kind, by its content."""
        return False

    @classmethod
    @abstractmethod
    def fetch(cls, request: Request) -> Fetched:
        """Reads and checks the user's files, and gives what `__init__` takes."""

    @abstractmethod
    def __init__(self, settings: Mapping[str, Any], assets: Mapping[str, bytes]) -> None:
        """Quick: what only encoding or only decoding needs is made on first use."""

    @abstractmethod
    def tokenize(self, texts: Sequence[str]) -> pa.LargeListArray: ...

    @abstractmethod
    def detokenizer(self) -> Detokenizer: ...

    @abstractmethod
    def pieces(self) -> list[str]:
        """Every token as the vocabulary spells it, by id."""

    def encode(self, texts: Sequence[str]) -> pa.LargeListArray:
        """Each text's tokens, with no special ones added: narrow unsigned ids, or words."""
        if max(map(len, texts), default=0) <= LONG_TEXT:
            return self.tokenize(texts)
        done, start = [], 0
        for row, text in enumerate(texts):
            if len(text) > LONG_TEXT:
                done += [self.tokenize(texts[start:row]), self._encode_long(text)]
                start = row + 1
        return pa.concat_arrays([*done, self.tokenize(texts[start:])])

    def _encode_long(self, text: str) -> pa.LargeListArray:
        fragments, start = [], 0
        while start < len(text):
            stop = self.find_cut(text, start + LONG_TEXT // 2) or len(text)
            fragments.append(self.tokenize([text[start:stop]]).flatten())
            start = stop
        tokens = pa.concat_arrays(fragments)
        return lists.from_offsets(tokens, np.array([0, len(tokens)]))

    def numericalize(self, tokens: pa.LargeListArray) -> pa.LargeListArray:
        """What `encode` gave, as ids."""
        return tokens

    def decode(self, ids: pa.LargeListArray) -> pa.LargeStringArray:
        """Each list's text, special tokens spelt out. An id beyond `size` is a DataError."""
        return self._detokenizer.decode(ids)

    def decoder(self) -> Callable[[np.ndarray, bool], str]:
        """Decodes one text in steps of (ids, is the last). Joined, they equal `decode`."""
        return self._detokenizer.decoder()

    def token_id(self, token: str) -> int | None:
        return self._ids.get(token)

    def piece(self, number: int) -> str:
        return self._listed[number]

    def find_cut(self, text: str, start: int) -> int | None:
        """The first place at or after `start` where the two sides tokenize as the whole does.

        Only the 256 characters on each side of a place decide it, and both sides must have
        tokens there. So `text` must hold 256 before `start`, unless the document begins with it,
        and no place within 256 of its end is tried. Of places close together, only the safest
        is tried.
        """
        return seams.find_seam(text, start, self.tokenize)

    def losses(self, texts: Sequence[str]) -> dict[str, int]:
        """Characters that `encode` leaves out, though a user may not expect it, by a phrase."""
        return {}

    @property
    def id_type(self) -> type[np.unsignedinteger]:
        return np.uint16 if self.size <= 1 << 16 else np.uint32

    @cached_property
    def _detokenizer(self) -> Detokenizer:
        return self.detokenizer()

    @cached_property
    def _listed(self) -> list[str]:
        return self.pieces()

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {piece: number for number, piece in enumerate(self._listed)}

    # Word splitters alone have the rest.

    def encode_words(self, words: pa.LargeListArray) -> pa.LargeListArray:
        """As `encode`, for text that is split already. No word is left out."""
        raise NotImplementedError

    def decode_words(self, ids: pa.LargeListArray) -> pa.LargeListArray:
        """As `decode`, with the words left apart."""
        raise NotImplementedError

    def count_words(self, columns: Sequence[pa.LargeListArray]) -> pa.Table:
        """`word` and `count`, by first appearance: row by row, and column by column in a row."""
        raise NotImplementedError

    def build_vocabulary(self, counts: Iterable[pa.Table]) -> bytes:
        """vocab.txt, from the `count_words` of each batch in order."""
        raise NotImplementedError
