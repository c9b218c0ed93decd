"""Ids back to text, by a table of each token's bytes."""

import codecs
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from corpusmill.schemas import lists, wire
from corpusmill.schemas.errors import DataError
from corpusmill.schemas.strings import as_strings, buffers, strings


class Detokenizer:
    """A text is its tokens' bytes, end to end. Bytes that are not UTF-8 become U+FFFD.

    Where tokens bring the space before or after them, `trim` names the end of a text that has
    one too many.
    """

    def __init__(
        self, table: Sequence[bytes] | pa.Array, trim: Literal["start", "end"] | None = None
    ) -> None:
        self._trim = trim
        self._table = table if isinstance(table, pa.Array) else wire.from_bytes(table)

    def decode(self, ids: pa.LargeListArray, carry_on: Any = False) -> pa.LargeStringArray:
        """`carry_on` flags the texts that follow another, and are not trimmed."""
        data, ends = self._bytes(lists.values(ids))
        bounds = ends[lists.offsets(ids)]
        if self._trim:
            data, bounds = _trimmed(data, bounds, self._trim, carry_on)
        texts = strings(data, bounds)
        try:
            texts.validate(full=True)
        except pa.ArrowInvalid:
            broken = texts.view(pa.large_binary()).to_pylist()
            return as_strings([each.decode(errors="replace") for each in broken])
        return texts

    def decoder(self) -> Callable[[np.ndarray, bool], str]:
        utf8 = codecs.getincrementaldecoder("utf-8")("replace")
        begun, held = False, ""

        def step(ids: np.ndarray, last: bool) -> str:
            nonlocal begun, held
            text = held + utf8.decode(self._bytes(np.asarray(ids))[0].tobytes(), last)
            if self._trim == "start" and text and not begun:
                begun, text = True, text.removeprefix(" ")
            elif self._trim == "end":
                held, text = " " * text.endswith(" "), text.removesuffix(" ")
            return text

        return step

    def _bytes(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not len(ids):
            return np.zeros(0, np.uint8), np.zeros(1, np.int64)
        check_ids(ids, len(self._table))
        return buffers(self._table.take(lists.from_numpy(ids)))


def check_ids(ids: np.ndarray, size: int) -> None:
    if len(ids) and not 0 <= ids.min() <= ids.max() < size:
        wrong = ids.max() if ids.max() >= size else ids.min()
        raise DataError(
            f"the id {wrong} is not among the tokenizer's {size} ids",
            "The records were most likely made with another tokenizer: give that as --tokenizer.",
        )


def _trimmed(
    data: np.ndarray, bounds: np.ndarray, end: str, kept: Any
) -> tuple[np.ndarray, np.ndarray]:
    edges = (bounds[:-1] if end == "start" else bounds[1:] - 1)[
        (np.diff(bounds) > 0) & np.logical_not(kept)
    ]
    spaces = edges[data[edges] == ord(" ")]
    return np.delete(data, spaces), bounds - np.searchsorted(spaces, bounds)
