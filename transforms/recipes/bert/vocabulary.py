"""What BERT needs to know of a tokenizer's ids."""

import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from corpusmill.schemas import lists
from corpusmill.schemas.errors import UsageError
from corpusmill.transforms.tokenizers.helpers.special import first_known
from corpusmill.transforms.tokenizers.tokenizer import Tokenizer

NAMES = {
    "class": ("[CLS]", "<cls>", "<s>"),
    "separator": ("[SEP]", "<sep>", "</s>"),
    "mask": ("[MASK]", "<mask>"),
}
# The characters that BERT's tokenizer sets apart as Chinese.
HAN = "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0002fa1f"
_LETTER = re.compile(f"[^\\W_{HAN}]")


class Special(NamedTuple):
    cls: int
    sep: int
    mask: int


def special_ids(tokenizer: Tokenizer) -> Special:
    found = {}
    for role, names in reversed(NAMES.items()):
        if (number := first_known(names, tokenizer.token_id)) is None:
            raise UsageError(
                f"the tokenizer has no {role} token: bert needs {' or '.join(names)}",
                "Give a WordPiece vocab.txt, or a name such as google-bert/bert-base-uncased.",
            )
        found[role] = number
    return Special(*(found[role] for role in NAMES))


def ordinary_ids(tokenizer: Tokenizer) -> np.ndarray:
    """The ids that may stand in for a word: none that would change a record's layout."""
    padding = () if tokenizer.pad is None else (tokenizer.pad,)
    return np.delete(np.arange(tokenizer.size), [*special_ids(tokenizer), *padding])


@lru_cache(maxsize=2)
def continuing(tokenizer: Tokenizer) -> np.ndarray:
    """For each id, whether it carries on the word before it.

    A `##` piece does. So does a piece that starts with a letter and brings no space, in a
    vocabulary that marks the starts of words instead.
    """
    cls = special_ids(tokenizer).cls
    probes = np.stack([np.full(tokenizer.size, cls), np.arange(tokenizer.size)], axis=1)
    texts = tokenizer.decode(lists.from_matrix(probes)).to_pylist()
    spelt = (text.removeprefix(tokenizer.piece(cls)) for text in texts)
    pieces = zip(tokenizer.pieces(), spelt, strict=True)
    return np.array([piece == f"##{text}" or bool(_LETTER.match(text)) for piece, text in pieces])
