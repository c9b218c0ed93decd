"""GPT-2's vocab.json and merges.txt. They are stored as the tokenizer.json that does the same."""

from typing import Any

import orjson

from corpusmill.schemas.errors import DataError
from corpusmill.transforms.tokenizers.helpers import model_config
from corpusmill.transforms.tokenizers.helpers.request import Fetched, Request, lines_of
from corpusmill.transforms.tokenizers.huggingface import HuggingFace

_GPT2: dict[str, Any] = dict.fromkeys(("eos_token", "unk_token"), "<|endoftext|>")
_ROBERTA: dict[str, Any] = {f"{role}_token": f"<{role}>" for role in ("unk", "pad", "mask")}
_ROBERTA |= {"bos_token": "<s>", "eos_token": "</s>"}
_ROBERTA |= {"add_bos_token": True, "add_eos_token": True}
_DEFAULTS = dict.fromkeys(("roberta", "bart", "longformer"), _ROBERTA)
_DEFAULTS |= dict.fromkeys(("gpt2", "gptneo", "gptj", "opt"), _GPT2)


class ByteBpe(HuggingFace):
    @classmethod
    def recognises(cls, request: Request) -> bool:
        return request.path.endswith("vocab.json") and b'"added_tokens"' not in request.data

    @classmethod
    def fetch(cls, request: Request) -> Fetched:
        with model_config.sound(request, "vocab.json"):
            family, config = model_config.family_config(request, _DEFAULTS)
            lines = lines_of(
                request.side_file(request.path.removesuffix("vocab.json") + "merges.txt")
            )
            if not family:
                raise DataError(
                    "vocab.json and merges.txt do not say how text is split into words",
                    'If it is as in GPT-2, write {"tokenizer_class": "GPT2Tokenizer"} in a '
                    "tokenizer_config.json beside them. Or give the model's tokenizer.json.",
                    file=request.path,
                )
            vocab = orjson.loads(request.text())
            merges = [m for m in map(str.strip, lines) if m and not m.startswith("#version")]
            if not merges:
                raise ValueError("merges.txt is empty")
            byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
            file = {
                "version": "1.0",
                "pre_tokenizer": byte_level,
                "decoder": byte_level,
                "model": {"type": "BPE", "vocab": vocab, "merges": merges},
            }
            return cls._configured(request, orjson.dumps(file), _DEFAULTS[family] | config)
