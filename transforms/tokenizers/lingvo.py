"""Lingvo's vocabularies of word pieces, characters or words, for decoding."""

import re
from collections.abc import Mapping
from typing import Any

from corpusmill.transforms.tokenizers.helpers import special
from corpusmill.transforms.tokenizers.helpers.decode_only import DecodeOnly
from corpusmill.transforms.tokenizers.helpers.detokenize import Detokenizer
from corpusmill.transforms.tokenizers.helpers.request import Request, lines_of

_MOST_GAPS = 1 << 20


class Lingvo(DecodeOnly):
    """A line is a token, and after a tab its score or, if all are distinct numbers, its id."""

    maker = "Lingvo"

    @classmethod
    def recognises(cls, request: Request) -> bool:
        tokens = {line.partition("\t")[0].lower() for line in lines_of(request.text())}
        return {"<unk>", "<s>", "</s>"} <= tokens

    def __init__(self, settings: Mapping[str, Any], assets: Mapping[str, bytes]) -> None:
        super().__init__(settings, assets)
        tokens, _, marks = zip(*(line.partition("\t") for line in self._lines), strict=True)
        self._tokens = list(tokens)
        numbers = [int(mark) for mark in marks if re.fullmatch("[0-9]{1,9}", mark)]
        if len(set(numbers)) == len(tokens) and min(numbers) == 0 and max(numbers) < _MOST_GAPS:
            by_id = dict(zip(numbers, tokens, strict=True))
            self._tokens = [by_id.get(number, "") for number in range(max(numbers) + 1)]
        self.size = len(self._tokens)
        self.eos = special.first_known(("</s>", "</S>"), self.token_id)
        self.unk = special.first_known(special.UNK_NAMES, self.token_id)
        self.pad = special.first_known(special.PAD_NAMES, self.token_id)

    def pieces(self) -> list[str]:
        return self._tokens

    def detokenizer(self) -> Detokenizer:
        tokens = [" " if token == "<space>" else token.replace("▁", " ") for token in self._tokens]
        if not any(token.startswith(" ") for token in tokens):
            tokens = [f" {token}" for token in tokens]
        return Detokenizer([token.encode() for token in tokens], "start")
