"""How many of a feature's ids are padding, told from the records alone."""

from collections import Counter

import numpy as np
import pyarrow as pa

from corpusmill.schemas import lists
from corpusmill.schemas.example.inference import tally
from corpusmill.schemas.schema import Feature, Records
from corpusmill.transforms.tokenizers.tokenizer import Tokenizer

_MASKS = {"input_ids": ("input_mask", "attention_mask"), "masked_lm_ids": ("masked_lm_weights",)}


class Padding:
    """Padding is where a mask beside the ids is 0. With no mask, it ends a record: the pad id,
    or the end-of-text id again. Where no pad id is known, 0 is one if no other id follows it.
    """

    def __init__(self, feature: Feature, tokenizer: Tokenizer | None) -> None:
        name = feature.name
        self._masks = (f"{name}_segment_ids", f"{name}_segmentation", *_MASKS.get(name, ()))
        self._eos = tokenizer.eos if tokenizer else None
        self._pad = tokenizer.pad if tokenizer else None
        self._zero_pads = tokenizer is None
        self._lengths: Counter[int] = Counter()
        self._lengths_if_zero_pads: Counter[int] = Counter()

    @property
    def unpadded(self) -> Counter[int]:
        """Records by their number of ids that are not padding."""
        return self._lengths_if_zero_pads if self._zero_pads else self._lengths

    def add(
        self, ids: np.ndarray, bounds: np.ndarray, records: Records, present: np.ndarray | slice
    ) -> None:
        masked = self._masked(bounds, records)
        lengths = self._filled(ids, bounds) if masked is None else masked
        tally(self._lengths, lengths[present])
        if self._zero_pads and masked is None:
            lengths = _before_run(ids, bounds, 0)
            self._zero_pads = lengths.sum() == np.count_nonzero(ids)
        tally(self._lengths_if_zero_pads, lengths[present])

    def _masked(self, bounds: np.ndarray, records: Records) -> np.ndarray | None:
        for mask in (records[name] for name in self._masks if name in records):
            numeric = mask.type.value_type in (pa.int64(), pa.float32())
            if numeric and bounds[-1] and np.array_equal(lists.offsets(mask), bounds):
                return np.diff(np.searchsorted(np.flatnonzero(lists.values(mask)), bounds))
        return None

    def _filled(self, ids: np.ndarray, bounds: np.ndarray) -> np.ndarray:
        lengths = np.diff(bounds)
        if self._pad not in (None, self._eos):
            lengths = _before_run(ids, bounds, self._pad)
        if self._eos is not None:
            lengths = np.minimum(lengths, _before_run(ids, bounds, self._eos) + 1)
        return lengths


def _before_run(ids: np.ndarray, bounds: np.ndarray, filler: int | None) -> np.ndarray:
    """Each list's length, less the run of the filler at its end."""
    starts, ends = bounds[:-1], bounds[1:].copy()
    filled = np.flatnonzero(ends > starts)
    filled = filled[ids[ends[filled] - 1] == filler]
    if len(filled):
        others = np.concatenate([[-1], np.flatnonzero(ids != filler)])
        last = others[np.searchsorted(others, ends[filled]) - 1]
        ends[filled] = np.maximum(last + 1, starts[filled])
    return ends - starts
