"""The tokenizers. Each is one module here, or an entry point in corpusmill.tokenizers."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from corpusmill.registry import Registry
from corpusmill.schemas.errors import DataError
from corpusmill.transforms.tokenizers.helpers import hub

if TYPE_CHECKING:
    from corpusmill.schemas.manifest import TokenizerSpec
    from corpusmill.transforms.tokenizers.tokenizer import Tokenizer, TokenizerOptions

VOCABULARY = "vocab.txt"

# A file is offered to each kind in this order.
TOKENIZERS: "Registry[type[Tokenizer]]" = Registry(
    "tokenizer",
    {
        "bytes": (".raw_bytes:Bytes", "UTF-8 bytes"),
        "whitespace": (".whitespace:Whitespace", "words between spaces"),
        "chars": (".chars:Chars", "code points"),
        "jieba": (".jieba:Jieba", "Chinese words"),
        "fastbpe": (".fastbpe:FastBpe", "fastBPE's codes and vocab"),
        "bpe": (".byte_bpe:ByteBpe", "GPT-2's vocab.json and merges.txt"),
        "huggingface": (".huggingface:HuggingFace", "tokenizer.json"),
        "sentencepiece": (".sentence_piece:SentencePiece", "a SentencePiece model"),
        "wordpiece": (".wordpiece:WordPiece", "BERT's vocab.txt"),
        "subwords": (".subwords:Subwords", "Tensor2Tensor's vocabulary, for decoding"),
        "lingvo": (".lingvo:Lingvo", "Lingvo's vocabulary, for decoding"),
    },
)


def is_builtin(name: str) -> bool:
    """Whether the name is that of a tokenizer that needs no file."""
    return name in TOKENIZERS and TOKENIZERS.load(name).named_by == "name"


def is_hub_name(name: str) -> bool:
    return hub.is_repository(name, TOKENIZERS)


def tokenizer_class(kind: str) -> "type[Tokenizer]":
    if kind not in TOKENIZERS:
        fix = "Install the package that provides it, or upgrade corpusmill."
        raise DataError(f"no tokenizer of the kind {kind!r} is installed", fix)
    return TOKENIZERS.load(kind)


def fetch_tokenizer(
    options: "TokenizerOptions",
    read: Callable[[str], bytes],
    *,
    reserved: tuple[str, ...] = (),
    encoding: str | None = None,
    companions: tuple[str, ...] = (),
) -> "tuple[TokenizerSpec, dict[str, bytes]]":
    """A description of the tokenizer, and its files by name. The submitter alone calls this.

    A word vocabulary holds `reserved` after padding and unknown. `encoding` is that of side
    files that are not UTF-8. Those of the `companions` that stand beside the tokenizer come too.
    """
    from corpusmill.transforms.tokenizers.helpers.fetch import Request, fetch

    return fetch(Request(options, read, reserved, encoding), TOKENIZERS, companions)


def load_tokenizer(spec: "TokenizerSpec", assets: Mapping[str, bytes]) -> "Tokenizer":
    cls = tokenizer_class(spec.kind)
    try:
        tokenizer = cls(spec.settings, assets)
        for side in "opening", "closing":
            setattr(tokenizer, side, tuple(map(int, spec.settings.get(side, ()))))
        return tokenizer
    except (KeyError, TypeError, ValueError) as error:
        raise DataError(
            f"the {spec.kind} tokenizer's files or settings are missing or damaged: {error}",
            "Restore the dataset's assets folder and manifest from a copy.",
        ) from None
