"""For the tag recipe: a row's words and tags, each word's pieces, and the way back."""

from contextlib import suppress
from itertools import chain
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.schemas import lists
from corpusmill.schemas.errors import DataError
from corpusmill.schemas.strings import as_strings
from corpusmill.schemas.wording import plural
from corpusmill.transforms.readers.batch import Batch
from corpusmill.transforms.readers.helpers.columns import ABSENT, dig
from corpusmill.transforms.tokenizers.tokenizer import Tokenizer

NO_PIECE = "words with no piece, written as unknown"
Sentences = list[list[str]]
WORDS, TAGS = ["words", "tokens"], ["tags", "ner_tags"]  # the usual columns


def read_sentences(
    batch: Batch, words: str | None, tags: str | None
) -> tuple[Sentences, Sentences]:
    """Each row's words, and as many tags. A row that is rejected has none."""
    found: tuple[Sentences, Sentences] = ([], [])
    for number, row in enumerate(batch.objects()):
        try:
            one = _strings(row, "--words", words, WORDS)
            other = _strings(row, "--tags", tags, TAGS)
            if len(one) != len(other):
                what = f"the row has {plural(len(one), 'word')} and {plural(len(other), 'tag')}"
                raise DataError(what, "Give each word one tag.")
        except DataError as error:
            batch.reject(number, error.what, error.fix)
            one = other = []
        found[0].append(one)
        found[1].append(other)
    return found


def first_of(row: Any, column: str | None, usual: list[str]) -> Any:
    found = (dig(row, name) for name in ([column] if column else usual))
    return next((each for each in found if each is not ABSENT), ABSENT)


def _strings(row: dict[str, Any], flag: str, column: str | None, usual: list[str]) -> list[str]:
    if (value := first_of(row, column, usual)) is ABSENT:
        columns = [column] if column else usual
        what = f"the row has no column {' or '.join(columns)}: it has {', '.join(row)[:300]}"
        raise DataError(what, f"Name it with {flag}. A word a line needs --format conll.")
    if isinstance(value, str):  # as a CSV cell holds a list
        with suppress(msgspec.DecodeError, RecursionError):
            value = msgspec.json.decode(value)
    if not isinstance(value, list) or not set(map(type, value)) <= {str, int}:
        what = f"the column for {flag} holds {value!r:.60}, which is not a list of texts"
        raise DataError(what, 'Write it as JSON, such as ["New", "York"], with no null.')
    return list(map(str, value))


def encode_words(sentences: Sentences, tokenizer: Tokenizer, batch: Batch) -> pa.LargeListArray:
    """Each word's pieces, as the word has them after a space. It has at least one."""
    words = list(chain.from_iterable(sentences))
    if tokenizer.splits_words:
        return tokenizer.encode_words(
            lists.from_lengths(as_strings(words), np.ones(len(words), int))
        )
    space = " " if tokenizer.tokenize_unspaced is None else ""
    pieces = tokenizer.encode([word and space + word for word in words], batch.counts)
    sizes = lists.lengths(pieces)
    if sizes.all():
        return pieces
    lost = np.flatnonzero(sizes == 0)
    if tokenizer.unk is None:
        rows = np.searchsorted(np.cumsum(list(map(len, sentences))), lost, side="right")
        for row, word in zip(rows, lost, strict=True):
            what = f"the word {words[word]!r:.40} has no piece, and there is no unknown token"
            batch.reject(row, what, "Remove the word and its tag.")
    else:
        batch.counts.note(NO_PIECE, len(lost))
    ids = np.insert(lists.values(pieces), lists.offsets(pieces)[lost], tokenizer.unk or 0)
    return lists.from_lengths(ids, np.maximum(sizes, 1))


def decode_words(pieces: pa.LargeListArray, tokenizer: Tokenizer) -> pa.Array:
    words = tokenizer.decode(pieces)
    # WordPiece cuts at punctuation, and puts spaces there that the word did not have.
    apart = tokenizer.token_id("##s") is not None and not tokenizer.splits_words
    return pc.replace_substring_regex(words, " " if apart else "^ ", "")
