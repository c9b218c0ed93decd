"""BERT's vocab.txt. It is stored as the tokenizer.json that does the same."""

import re

import orjson

from corpusmill.transforms.tokenizers.helpers import model_config
from corpusmill.transforms.tokenizers.helpers.request import Fetched, Request, lines_of
from corpusmill.transforms.tokenizers.helpers.special import as_settings
from corpusmill.transforms.tokenizers.huggingface import HuggingFace

_SPECIAL = ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]")
_FAMILIES = "bert convbert distilbert electra ernie layoutlm megatronbert mobilebert squeezebert"
# Its version and the order of its keys are those of tokenizers 1.0: an addition compares the bytes.
_FILE = b"""{"version": "2.0", "truncation": null, "padding": null, "role_to_token": null,
"added_tokens": [], "normalizer": {"clean_text": true, "handle_chinese_chars": true,
"lowercase": false, "strip_accents": null, "type": "BertNormalizer"}, "piece_normalizer": null,
"pre_tokenizer": {"type": "BertPreTokenizer"}, "post_processor": null,
"decoder": {"cleanup": true, "prefix": "##", "type": "WordPiece"}, "model":
{"continuing_subword_prefix": "##", "max_input_chars_per_word": 100, "type": "WordPiece"}}"""


class WordPiece(HuggingFace):
    takes = (*HuggingFace.takes, "lowercase")

    @classmethod
    def recognises(cls, request: Request) -> bool:
        return re.search(r"(?m)^\[UNK\] *$", request.text()) is not None

    @classmethod
    def fetch(cls, request: Request) -> Fetched:
        pieces = [line.strip(" \t") for line in lines_of(request.text())]
        ids = dict(sorted((piece, number) for number, piece in enumerate(pieces)))
        with model_config.sound(request, "vocab.txt"):
            _, config = model_config.family_config(request, _FAMILIES.split())
            if config.get("never_split") or config.get("do_basic_tokenize") is False:
                what = "never_split and do_basic_tokenize depend on the version of transformers"
                raise model_config.needs_json(request, what)
            file = orjson.loads(_FILE)
            unknown = model_config.added_token(config.get("unk_token") or "[UNK]")["content"]
            file["model"] |= {"unk_token": unknown, "vocab": ids}
            special = sorted(ids.keys() & _SPECIAL, key=ids.__getitem__)
            file["added_tokens"] = list(map(model_config.added_token, special))
            ordinary = "".join([piece for piece in pieces if piece[0:1] not in "[<"])
            file["normalizer"]["lowercase"] = not re.search("[A-Z]", ordinary)
            config |= {"do_lower_case": True} if request.options.lowercase else {}
            settings, assets = cls._configured(request, orjson.dumps(file), config)
            ends = (config.get(f"{x}_token") or f"[{x.upper()}]" for x in ("cls", "sep"))
            first, last = (ids.get(model_config.added_token(each)["content"]) for each in ends)
            return settings | as_settings([first], [last]), assets
