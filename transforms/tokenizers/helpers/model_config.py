"""The files in which transformers keeps a tokenizer's settings."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import orjson

from corpusmill.schemas.errors import DataError
from corpusmill.transforms.tokenizers.helpers.request import Request

CONFIG, MODEL, SPECIAL_MAP = "tokenizer_config.json", "config.json", "special_tokens_map.json"
_ROLES = ("bos", "eos", "unk", "sep", "pad", "cls", "mask")


@contextmanager
def sound(request: Request, name: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        what = f"this {name}, or a file beside it, is not sound ({error!r:.200})"
        fix = "Give the whole files, as the tokenizers or transformers library saves them."
        raise DataError(what, fix, file=request.path) from None


def read_config(request: Request, name: str) -> dict[str, Any]:
    try:
        config = orjson.loads((request.beside(name) or b"{}").removeprefix(b"\xef\xbb\xbf"))
    except orjson.JSONDecodeError:
        what = f"the {name} beside it is not JSON"
        raise DataError(what, "Mend or remove that file.", file=request.path) from None
    return config if isinstance(config, dict) else {}


def family_config(request: Request, families: Collection[str]) -> tuple[str, dict[str, Any]]:
    """For a vocabulary with no tokenizer.json: the model's family, if it has one, and settings.

    Each family has code of its own in transformers, so any but `families` is refused.
    """
    config, model = read_config(request, CONFIG), read_config(request, MODEL)
    name = config.get("tokenizer_class") or model.get("tokenizer_class") or model.get("model_type")
    family = re.sub("tokenizer(fast)?$|[-_]", "", str(name or "").lower())
    if family and family not in families:
        raise needs_json(request, f"the model is {name}, whose ids may differ from this file's own")
    if "added_tokens_decoder" not in config:  # as transformers wrote them before 4.34
        added = read_config(request, "added_tokens.json").items()
        config |= read_config(request, SPECIAL_MAP)
        named = {token["content"] for token in added_tokens(config)}
        config["added_tokens_decoder"] = {n: added_token(t, t in named) for t, n in added}
    return family, config


def needs_json(request: Request, what: str) -> DataError:
    fix = (
        "Give the model's tokenizer.json, which transformers writes with "
        "AutoTokenizer.from_pretrained(MODEL).save_pretrained(FOLDER). For this file's own ids, "
        "copy it to a folder of its own, under another name."
    )
    return DataError(what, fix, file=request.path)


def added_tokens(config: dict[str, Any]) -> list[dict[str, Any]]:
    """The tokens that the settings add, as in a tokenizer.json, in the order of their ids."""
    listed = sorted(config.get("added_tokens_decoder", {}).items(), key=lambda item: int(item[0]))
    extra = config.get("extra_special_tokens") or config.get("additional_special_tokens") or ()
    named = [config.get(f"{role}_token") for role in _ROLES]
    named += extra.values() if isinstance(extra, dict) else extra
    tokens: dict[str, dict[str, Any]] = {}
    for token in [
        *(added_token(t, False) for _, t in listed),
        *map(added_token, filter(None, named)),
    ]:
        tokens.setdefault(token["content"], token)
    return list(tokens.values())


def added_token(token: str | dict[str, Any], special: bool = True) -> dict[str, Any]:
    given: dict[str, Any] = {"content": token} if isinstance(token, str) else token
    special = special or bool(given.get("special"))
    # These are the keys and the order of tokenizers 1.0, since an addition compares the bytes.
    usual = {"content": "", "control": False, "id": 0, "lstrip": False, "normalized": not special}
    usual |= {"rstrip": False, "single_word": False}
    return {key: given.get(key, value) for key, value in usual.items()} | {"special": special}
