"""Special tokens: which they are, and text that spells them."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from corpusmill.schemas import lists
from corpusmill.schemas.errors import UsageError

# What vocabularies usually call them, best first.
EOS_NAMES = ("<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>", "[EOS]", "<EOS>", "[SEP]")
PAD_NAMES = ("<pad>", "[PAD]", "<PAD>", "<|pad|>", "<|padding|>")
UNK_NAMES = ("<unk>", "[UNK]", "<UNK>", "<OOV>", "<oov>")

SIDES = "opening", "closing"  # settings: the special ids before and after a text

TokenId = Callable[[str], int | None]


def first_known(names: Sequence[str], token_id: TokenId) -> int | None:
    return next((found for found in map(token_id, names) if found is not None), None)


def around_text(processor: Mapping[str, Any] | None) -> dict[str, list[int]] | None:
    """The settings for a tokenizer.json's post-processor. None where it has no say in them."""
    for step in (processor.get("processors") or [processor]) if processor else ():
        if "cls" in step:
            return as_settings([step["cls"][1]], [step["sep"][1]])
        if "single" in step:
            place = next(n for n, item in enumerate(step["single"]) if "Sequence" in item)
            sides = step["single"][:place], step["single"][place + 1 :]
            named = (
                [step["special_tokens"][x["SpecialToken"]["id"]] for x in side] for side in sides
            )
            return as_settings(*([n for token in side for n in token["ids"]] for side in named))
    return None


def as_settings(opening: Sequence[int | None], closing: Sequence[int | None]) -> dict[str, Any]:
    """An empty side is left out, and so is a token that the vocabulary lacks."""
    sides = ([each for each in side if each is not None] for side in (opening, closing))
    return {name: ids for name, ids in zip(SIDES, sides, strict=True) if ids}


def chosen_eos(token: str, token_id: TokenId) -> int:
    found = token_id(token)
    if found is None:
        what = f"--eos-token {token!r} is not in the vocabulary"
        raise UsageError(what, "Spell it as the tokenizer's file does.")
    return found


def encode_spelt(
    texts: Sequence[str],
    special: Mapping[str, int],
    encode: Callable[[Sequence[str]], pa.LargeListArray],
) -> pa.LargeListArray:
    """As `encode`, but text that spells one of `special` becomes that token."""
    if not special:
        return encode(texts)
    pattern = re.compile(f"({'|'.join(map(re.escape, sorted(special, key=len, reverse=True)))})")
    rows = [pattern.split(text) for text in texts]
    plain = encode([run for row in rows for run in row[::2]])
    run_ends = lists.offsets(plain)
    last_runs = lists.bounds_of(np.array([len(row) // 2 + 1 for row in rows], np.int64))
    marks = [special[token] for row in rows for token in row[1::2]]
    ids = np.insert(lists.values(plain), np.delete(run_ends, last_runs), marks)
    return lists.from_offsets(ids, run_ends[last_runs] + last_runs - np.arange(len(last_runs)))
