"""BERT's vocab.txt. It is stored as the tokenizer.json that does the same."""

import re

from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers

from corpusmill.transforms.tokenizers.helpers.request import Fetched, Request, lines_of
from corpusmill.transforms.tokenizers.huggingface import HuggingFace, read_configs

_SPECIAL = ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]")


class WordPiece(HuggingFace):
    takes = (*HuggingFace.takes, "lowercase")

    @classmethod
    def recognises(cls, request: Request) -> bool:
        return re.search(r"(?m)^\[UNK\] *$", request.text()) is not None

    @classmethod
    def fetch(cls, request: Request) -> Fetched:
        pieces = [line.strip(" \t") for line in lines_of(request.text())]
        lowercase = request.options.lowercase or _is_uncased(request, pieces)
        ids = {piece: number for number, piece in enumerate(pieces)}
        tokenizer = Tokenizer(models.WordPiece(ids, max_input_chars_per_word=100))
        tokenizer.normalizer = normalizers.BertNormalizer(lowercase=lowercase)
        tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        tokenizer.decoder = decoders.WordPiece()
        tokenizer.add_special_tokens([token for token in _SPECIAL if token in ids])
        return cls._checked(request, tokenizer.to_str().encode())


def _is_uncased(request: Request, pieces: list[str]) -> bool:
    """As the model's settings say, or else where no piece could match a capital letter."""
    stated = next(read_configs(request), {}).get("do_lower_case")
    if isinstance(stated, bool):
        return stated
    return not re.search("[A-Z]", "".join([piece for piece in pieces if piece[0:1] not in "[<"]))
