"""The tokenizers. A new one is one module and one line here."""

import os
import re
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import TYPE_CHECKING

from corpusmill.schemas.errors import DataError

if TYPE_CHECKING:
    from corpusmill.schemas.manifest import TokenizerSpec
    from corpusmill.transforms.tokenizers.tokenizer import Tokenizer, TokenizerOptions

VOCABULARY = "vocab.txt"

# Kind: (module and class, how --tokenizer names it). Strings, so that only the one in use is
# imported. A file is offered to each "file" kind in this order.
KINDS = {
    "bytes": (".raw_bytes:Bytes", "name"),
    "whitespace": (".whitespace:Whitespace", "name"),
    "chars": (".chars:Chars", "name"),
    "jieba": (".jieba:Jieba", "name"),
    "fastbpe": (".fastbpe:FastBpe", "prefix"),
    "huggingface": (".huggingface:HuggingFace", "file"),
    "sentencepiece": (".sentence_piece:SentencePiece", "file"),
    "wordpiece": (".wordpiece:WordPiece", "file"),
    "subwords": (".subwords:Subwords", "file"),
    "lingvo": (".lingvo:Lingvo", "file"),
}
_FILE_SUFFIXES = (".json", ".model", ".txt", ".spm", ".vocab", ".subwords", ".voc")


def is_builtin(name: str) -> bool:
    """Whether the name is that of a tokenizer that needs no file."""
    return name in KINDS and KINDS[name][1] == "name"


def is_hub_name(name: str) -> bool:
    """Whether it can only be a Hugging Face name, and not a path, even a mistyped one."""
    return (
        re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name, re.ASCII) is not None
        and name.lower() not in KINDS
        and not name.lower().endswith(_FILE_SUFFIXES)
        and not os.path.lexists(name.partition("/")[0])
    )


def tokenizer_class(kind: str) -> "type[Tokenizer]":
    if kind not in KINDS:
        raise DataError(f"this corpusmill has no tokenizer of the kind {kind!r}", "Upgrade it.")
    module, _, attribute = KINDS[kind][0].partition(":")
    return getattr(import_module(module, __name__), attribute)


def fetch_tokenizer(
    options: "TokenizerOptions",
    read: Callable[[str], bytes],
    *,
    reserved: tuple[str, ...] = (),
    encoding: str | None = None,
) -> "tuple[TokenizerSpec, dict[str, bytes]]":
    """A description of the tokenizer, and its files by name. The submitter alone calls this.

    A word vocabulary holds `reserved` after padding and unknown. `encoding` is that of side
    files that are not UTF-8.
    """
    from corpusmill.transforms.tokenizers.helpers.fetch import fetch
    from corpusmill.transforms.tokenizers.helpers.request import Request

    return fetch(Request(options, read, reserved, encoding))


def load_tokenizer(spec: "TokenizerSpec", assets: Mapping[str, bytes]) -> "Tokenizer":
    cls = tokenizer_class(spec.kind)
    try:
        return cls(spec.settings, assets)
    except (KeyError, TypeError, ValueError) as error:
        raise DataError(
            f"the {spec.kind} tokenizer's files or settings are missing or damaged: {error}",
            "Restore the dataset's assets folder and manifest from a copy.",
        ) from None
