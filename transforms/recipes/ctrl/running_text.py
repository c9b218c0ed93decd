"""CTRL's overlapping windows, back to running text."""

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa

from corpusmill.schemas import lists
from corpusmill.schemas.schema import Records
from corpusmill.transforms.recipes.helpers.texts import text_rows
from corpusmill.transforms.recipes.optional.decoding import Span, misfit
from corpusmill.transforms.tokenizers.tokenizer import Tokenizer


def running_texts(span: Span, tokenizer: Tokenizer) -> Iterator[pa.Table]:
    """A text is a run of windows that overlap, so a skipped window ends one as a file does."""
    step: Callable[[np.ndarray, bool], str] | None = None
    held = np.zeros(0, np.int64)  # kept back until it is known whether the text ends with it
    for windows, opens in _own(span):
        ids = without_overlap(windows, opens)
        values, firsts = lists.values(ids), lists.offsets(ids)[:-1][opens]
        if step and not len(firsts):
            yield text_rows([step(held, False)], more=True)
            held = values
            continue
        if step:
            yield text_rows([step(np.concatenate([held, values[: firsts[0]]]), True)])
        if len(firsts) > 1:
            yield text_rows(tokenizer.decode(lists.from_offsets(values, firsts)))
        step, held = tokenizer.decoder(), values[firsts[-1] :]
    if step:
        yield text_rows([step(held, True)])


def without_overlap(windows: np.ndarray, opens: np.ndarray) -> pa.LargeListArray:
    keep = np.ones(windows.shape, bool)
    keep[:, 0] = opens
    return lists.from_lengths(windows[keep], opens + (windows.shape[1] - 1))


class Follower:
    """Takes a stream's records in order, and tells which of their windows open a text."""

    def __init__(self, span: Span) -> None:
        self._ordered, self._place = span.ordered, span.first
        self._starts = None if span.starts is None else np.array([0, *span.starts], np.int64)
        self._last = np.array([-1, -1])  # the control code and the last id of the record before
        if span.before is not None:
            inputs, outputs = _matrices(span.before)
            self._last = np.array([inputs[-1, 0], outputs[-1, -1]])

    def follow(self, records: Records) -> tuple[np.ndarray, np.ndarray]:
        inputs, outputs = _matrices(records)
        first, self._place = self._place, self._place + len(outputs)
        if not self._ordered:
            return outputs, np.ones(len(outputs), bool)
        lasts = np.vstack([self._last, np.stack([inputs[:, 0], outputs[:, -1]], axis=1)])
        opens = (lasts[:-1, 0] != inputs[:, 0]) | (lasts[:-1, 1] != outputs[:, 0])
        self._last = lasts[-1]
        if self._starts is not None:
            low, high = np.searchsorted(self._starts, [first, self._place])
            opens[self._starts[low:high] - first] = True
        return outputs, opens


def _own(span: Span) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The windows of the texts that start in the span."""
    follower, begun = Follower(span), False
    for windows, opens in map(follower.follow, filter(_has_records, span.records)):
        if begun or opens.any():
            first = 0 if begun else int(opens.argmax())
            begun = True
            yield windows[first:], opens[first:]
    if not begun or not span.ordered:
        return
    for windows, opens in map(follower.follow, filter(_has_records, span.after)):
        stop = int(opens.argmax()) if opens.any() else len(opens)
        if stop:
            yield windows[:stop], opens[:stop]
        if stop < len(opens):
            return


def _has_records(records: Records) -> bool:
    return len(records["output"]) > 0


def _matrices(records: Records) -> tuple[np.ndarray, np.ndarray]:
    count = len(records["output"])
    inputs, outputs = (lists.values(records[n]).reshape(count, -1) for n in ("input", "output"))
    if not np.array_equal(inputs[:, 1:], outputs[:, :-1]):
        raise misfit("CTRL's records", "`input` is not `output` behind a control code")
    return inputs, outputs
