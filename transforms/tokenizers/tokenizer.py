"""What every tokenizer does."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Any, ClassVar, Literal

import numpy as np
import pyarrow as pa

from corpusmill.schemas import limits, lists
from corpusmill.schemas.counts import Counts
from corpusmill.schemas.errors import DataError
from corpusmill.transforms.tokenizers.helpers import seams
from corpusmill.transforms.tokenizers.helpers.detokenize import Detokenizer
from corpusmill.transforms.tokenizers.helpers.request import Fetched, Request, TokenizerOptions

__all__ = ["END_OF_TEXT", "Tokenizer", "TokenizerOptions"]

END_OF_TEXT = "<eos>"  # what a word vocabulary calls it, where a recipe reserves one
LONG_TEXT = 1 << 21  # characters; a longer text is encoded in fragments, to bound the memory
_SPACE = re.compile(r"\s|$")


class Tokenizer(ABC):
    """Text to ids and back. A subclass needs only `size`, `pieces` and `tokenize`."""

    size: int  # every id is below it
    eos: int | None = None
    unk: int | None = None
    pad: int | None = None
    # The special ids that its own files put around a text: its settings of the same names.
    opening: tuple[int, ...] = ()
    closing: tuple[int, ...] = ()
    # How --tokenizer chooses it: as KIND, as KIND:PATH, or as a file that it `recognises`.
    named_by: ClassVar[Literal["name", "prefix", "file"]] = "name"
    takes: ClassVar[tuple[str, ...]] = ()  # the `TokenizerOptions` that suit it
    library: ClassVar[str | None] = None  # the package that makes its tokens
    # A word splitter's `encode` gives words, and it has no ids until it has a vocabulary.
    splits_words = False
    limits_words = True  # a giant word costs it many times its size, and is refused
    # Where `tokenize` puts a space before each text: the same function without that.
    tokenize_unspaced: seams.Encode | None = None

    @classmethod
    def recognises(cls, request: Request) -> bool:
        """Whether the request's file is of this kind, by its content."""
        return False

    @classmethod
    def fetch(cls, request: Request) -> Fetched:
        """Reads and checks the user's files, and gives what `__init__` takes."""
        return {}, {}

    def __init__(self, settings: Mapping[str, Any], assets: Mapping[str, bytes]) -> None:
        """Quick: what only encoding or only decoding needs is made on first use."""
        self.settings, self.assets = settings, assets

    @abstractmethod
    def pieces(self) -> list[str]:
        """Every token as the vocabulary spells it, by id."""

    @abstractmethod
    def tokenize(self, texts: Sequence[str]) -> pa.LargeListArray:
        """Each text's tokens, with no special ones added: `id_lists`, or words."""

    def detokenizer(self) -> Detokenizer:
        return Detokenizer([piece.encode() for piece in self.pieces()])

    def check_encodes(self) -> None:
        """Raises where it serves only for decoding. A build calls this before launch."""
        return None

    def notices(self) -> list[str]:
        """What a build with this tokenizer tells its user."""
        return []

    def id_lists(self, rows: Sequence[Sequence[int]]) -> pa.LargeListArray:
        sizes = np.fromiter(map(len, rows), np.int64, len(rows))
        ids = np.fromiter(chain.from_iterable(rows), self.id_type, int(sizes.sum()))
        return lists.from_lengths(ids, sizes)

    def encode(self, texts: Sequence[str], counts: Counts | None = None) -> pa.LargeListArray:
        """As `tokenize`, in bounded memory. The characters that it loses are noted in `counts`."""
        done, start = [], 0
        if max(map(len, texts), default=0) > LONG_TEXT:
            for row, text in enumerate(texts):
                if len(text) > LONG_TEXT:
                    done += [self.tokenize(texts[start:row]), self._encode_long(text)]
                    start = row + 1
        rest = self.tokenize(texts[start:])
        self._note_losses(texts, counts)
        return pa.concat_arrays([*done, rest]) if done else rest

    def _encode_long(self, text: str) -> pa.LargeListArray:
        fragments, start = [], 0
        while start < len(text):
            end = start + limits.UNCUT_CHARACTERS if self.limits_words else len(text)
            ahead = text[start : end + seams.REACH]
            size = seams.find_seam(ahead, LONG_TEXT // 2, self.tokenize, overlap=True)
            if size is None and end < len(text):
                raise DataError(
                    f"more than {limits.UNCUT_CHARACTERS:,} characters stand with no place to cut "
                    f"them, up to {text[end - 20 : end]!r}",
                    "Put spaces or line ends in that text, or leave its row out.",
                )
            # The lead keeps the tokenizer from treating the fragment as the start of a text.
            lead, stop = text[max(start - seams.REACH, 0) : start], start + (size or len(ahead))
            known, both = self.tokenize([lead, lead + text[start:stop]])
            fragments.append(both.values[len(known) :])
            start = stop
        tokens = pa.concat_arrays(fragments)
        return lists.from_offsets(tokens, np.array([0, len(tokens)]))

    def encode_after(
        self, before: Sequence[str], texts: Sequence[str], counts: Counts | None = None
    ) -> pa.LargeListArray:
        """As `encode`, for texts that each carry on from another, with no space between."""
        if self.tokenize_unspaced is None:
            return self.encode(texts, counts)
        heads = [text if earlier else "" for earlier, text in zip(before, texts, strict=True)]
        if self._strips_spaces:  # so the space that it adds can stand for one of the text's own
            pairs = zip(before, heads, strict=True)
            heads = ["" if a[-1:].isspace() else _SPACE.split(b, 1)[0] for a, b in pairs]
        rests = self.encode([text[len(head) :] for head, text in zip(heads, texts, strict=True)])
        both = pa.concat_arrays([self.tokenize_unspaced(heads), rests])
        both = both.take(lists.from_numpy(np.arange(len(both)).reshape(2, -1).T.ravel()))
        self._note_losses(texts, counts)
        return lists.from_offsets(both.flatten(), lists.offsets(both)[::2].copy())

    def encode_continued(
        self, prompts: Sequence[str], answers: Sequence[Sequence[str]], counts: Counts | None = None
    ) -> list[pa.LargeListArray]:
        """The prompts' tokens, and those of each list of answers that carry on from them.

        A model meets a prompt and its answer as one text. So that text is encoded, and is cut where
        it first differs from the prompt alone, as when a last space joins the answer's first word.
        """
        own = self.encode(prompts, counts)
        if self.splits_words:
            return [own, *(self.encode(each, counts) for each in answers)]
        wholes = [self.encode(list(map(str.__add__, prompts, each))) for each in answers]
        for each in answers:
            self._note_losses(each, counts)
        shared = np.min([lists.shared_start(own, whole) for whole in wholes], axis=0)
        return [lists.sliced(own, 0, shared), *(lists.sliced(x, shared) for x in wholes)]

    def decode_after(self, before: pa.LargeListArray, ids: pa.LargeListArray) -> pa.Array:
        """As `decode`, for what `encode_after` gave: a space at the start is the text's own."""
        if self.tokenize_unspaced is None:
            return self.decode(ids)
        return self._detokenizer.decode(ids, lists.lengths(before) > 0)

    @cached_property
    def _strips_spaces(self) -> bool:
        return self.tokenize([" a "]).equals(self.tokenize(["a"]))

    def _note_losses(self, texts: Sequence[str], counts: Counts | None) -> None:
        if counts is not None:
            for characters, count in self.losses(texts).items():
                counts.note(f"{characters} lost", count)

    def numericalize(self, tokens: pa.LargeListArray) -> pa.LargeListArray:
        """What `encode` gave, as ids."""
        return tokens

    def decode(self, ids: pa.LargeListArray) -> pa.LargeStringArray:
        """Each list's text, special tokens spelt out. An id beyond `size` is a DataError."""
        return self._detokenizer.decode(ids)

    def decoder(self) -> Callable[[np.ndarray, bool], str]:
        """Decodes one text in steps of (ids, is the last). Joined, they equal `decode`."""
        return self._detokenizer.decoder()

    def token_id(self, token: str) -> int | None:
        return self._ids.get(token)

    def piece(self, number: int) -> str:
        return self._listed[number]

    def find_cut(self, text: str, start: int) -> int | None:
        """A place at or after `start` where the two sides tokenize as the whole does.

        Only the 256 characters on each side of a place decide it, and both sides must have
        tokens there. So `text` must hold 256 before `start`, unless the document begins with it,
        and no place within 256 of its end is tried. Of places close together, only the safest
        is tried, and fewer still once many have failed.
        """
        return seams.find_seam(text, start, self.tokenize)

    def losses(self, texts: Sequence[str]) -> dict[str, int]:
        """Characters that `encode` leaves out, though a user may not expect it, by a phrase."""
        return {}

    @property
    def around(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        return self.opening, self.closing

    @property
    def padding(self) -> int:
        """The id that fills a batch."""
        return next((each for each in (self.pad, self.eos) if each is not None), 0)

    @property
    def id_type(self) -> type[np.unsignedinteger]:
        return np.uint16 if self.size <= 1 << 16 else np.uint32

    @cached_property
    def _detokenizer(self) -> Detokenizer:
        return self.detokenizer()

    @cached_property
    def _listed(self) -> list[str]:
        return self.pieces()

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {piece: number for number, piece in enumerate(self._listed)}

    # Word splitters alone have the rest.

    def encode_words(self, words: pa.LargeListArray) -> pa.LargeListArray:
        """As `encode`, for text that is split already. No word is left out."""
        raise NotImplementedError

    def decode_words(self, ids: pa.LargeListArray) -> pa.LargeListArray:
        """As `decode`, with the words left apart."""
        raise NotImplementedError

    def count_words(self, columns: Sequence[pa.LargeListArray]) -> pa.Table:
        """`word` and `count`, by first appearance: row by row, and column by column in a row."""
        raise NotImplementedError

    def build_vocabulary(self, counts: Iterable[pa.Table]) -> bytes:
        """vocab.txt, from the `count_words` of each batch in order, or from their totals."""
        raise NotImplementedError
