"""What a tokenizer is asked for on the submitter, and how it reads the user's files."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias

from pydantic import Field, PositiveInt

from corpusmill.schemas.errors import UsageError
from corpusmill.schemas.options import File, Flag, Options
from corpusmill.transforms.readers.helpers.encoding import decode_side_file

Fetched: TypeAlias = tuple[dict[str, Any], dict[str, bytes]]  # settings, and assets by name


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
    no_special_tokens: bool = Field(
        False, description="leave out the special tokens that the tokenizer puts around a text"
    )
    eos_token: Annotated[str | None, Flag("TOKEN")] = Field(
        None, description="the end-of-text token, in place of the one that the tokenizer names"
    )


@dataclass(frozen=True)
class Request:
    options: TokenizerOptions
    read: Callable[[str], bytes]
    reserved: tuple[str, ...] = ()
    encoding: str | None = None
    path: str = ""  # the tokenizer's file or folder, where it has one
    data: bytes = b""  # that file's content

    def find(self, path: str) -> bytes | None:
        try:
            return self.read(path)
        except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
            return None

    def beside(self, name: str) -> bytes | None:
        """A file in the folder of the tokenizer's own."""
        folder, slash, _ = self.path.rpartition("/")
        return self.find(folder + slash + name)

    def text(self) -> str:
        return decode_side_file(self.data, self.path, self.encoding)

    def side_file(self, path: str) -> str:
        data = self.find(path)
        if data is None:
            raise UsageError("there is no such file", "Check the path.", file=path)
        return decode_side_file(data, path, self.encoding)


def lines_of(text: str) -> list[str]:
    """Split at LF alone: `str.splitlines` breaks at characters that vocabularies hold."""
    return text.rstrip("\n").split("\n") if text.strip("\n") else []
