"""What the values of one feature are like, gathered by the batch."""

import re
from collections import Counter, defaultdict
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.dataset.inspecting.distributions import Numbers
from corpusmill.dataset.inspecting.padding import Padding
from corpusmill.schemas import lists, wire
from corpusmill.schemas.example import features as example
from corpusmill.schemas.example.inference import tally
from corpusmill.schemas.schema import Feature, Records
from corpusmill.schemas.strings import is_utf8
from corpusmill.transforms.tokenizers.tokenizer import Tokenizer

_LABEL_NAMES = re.compile(
    r"y|(.*[_/ ])?(labels?|class|category|target)([_/ ]?(id|index|name|text))?", re.IGNORECASE
)
_MOST_LABELS = 1000
_MOST_CHOICES = 12
_LONGEST_CHOICE = 100  # bytes


class Values:
    def __init__(self, feature: Feature, tokenizer: Tokenizer | None) -> None:
        self.feature = feature
        self.numbers = Numbers()
        self.sizes: Counter[int] = Counter()  # bytes a value, or items a raw tensor
        self.text = feature.kind == "bytes" and not feature.raw  # all of it is UTF-8
        self.padding = Padding(feature, tokenizer) if feature.tokens else None
        self.unknown = 0
        self._unk = tokenizer.unk if tokenizer and tokenizer.unk != tokenizer.eos else None
        self._named_label = bool(_LABEL_NAMES.fullmatch(feature.name))
        # By split, while each record or row has one value and few of them differ.
        self.choices: dict[str | None, Counter[Any]] | None = defaultdict(Counter)

    @property
    def binary(self) -> bool:
        return self.feature.kind == "bytes" and not (
            self.text or self.feature.raw or self.feature.sequence
        )

    @property
    def labels(self) -> dict[str | None, Counter[Any]] | None:
        """The choices, where the feature's name and values are those of a class label."""
        if not self.choices or not self._named_label or self.padding:
            return None
        found = (value for counts in self.choices.values() for value in counts)
        return None if any(isinstance(v, float) and v % 1 for v in found) else self.choices

    def add(self, records: Records, split: str | None) -> None:
        column, raw = records[self.feature.key], self.feature.raw
        items, bounds = lists.leaves(column)
        if self.feature.kind == "bytes" and not raw:
            self._add_bytes(items)
        else:
            if raw:
                tally(self.sizes, wire.sizes(items) // np.dtype(raw.dtype).itemsize)
            values, bounds = numbers_of(self.feature, items, bounds)
            self.numbers.add(values, binned=not self.padding)
            if self.padding:
                present = example.valid(column) if column.null_count else slice(None)
                self.padding.add(values, bounds, records, present)
            if self.padding and self._unk is not None:
                self.unknown += int(np.count_nonzero(values == self._unk))
            items = lists.from_numpy(values)
        by_row = raw is not None and raw.shape == (-1, 1)
        if self.feature.sequence or not (by_row or np.diff(bounds).max(initial=0) <= 1):
            self.choices = None
        if self.choices is not None and len(items):
            self._add_choices(self.choices, split, items)

    def _add_bytes(self, items: pa.Array) -> None:
        sizes = wire.sizes(items)
        tally(self.sizes, sizes)
        if sizes.max(initial=0) > _LONGEST_CHOICE:
            self.choices = None
        self.text = self.text and _is_text(items)

    def _add_choices(
        self, choices: dict[str | None, Counter[Any]], split: str | None, items: pa.Array
    ) -> None:
        most = _MOST_LABELS if self._named_label else _MOST_CHOICES
        found = pc.value_counts(items)
        if len(found) <= most and not self.numbers.not_finite:
            pairs = (found.field(name).to_pylist() for name in ("values", "counts"))
            choices[split].update(dict(zip(*pairs, strict=True)))
            if len(set().union(*choices.values())) <= most:
                return
        self.choices = None


def numbers_of(
    feature: Feature, items: pa.Array, bounds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`lists.leaves` as NumPy numbers; raw tensors are laid flat."""
    if not feature.raw:
        return lists.to_numpy(items) if len(items) else np.zeros(0, np.int64), bounds
    dtype = np.dtype(feature.raw.dtype).newbyteorder("<")
    data = wire.contents(items)
    values = np.frombuffer(data, dtype, len(data) // dtype.itemsize)
    ends = lists.bounds_of(wire.sizes(items)) // dtype.itemsize
    # Arrow counts neither of these two as numbers.
    plain = {"bool": "uint8", "float16": "float32"}.get(dtype.name, dtype.name)
    return values.astype(plain, copy=False), ends[bounds]


def _is_text(items: pa.Array) -> bool:
    data = np.frombuffer(wire.contents(items), np.uint8)
    return is_utf8(items.view(pa.large_string())) and bool(data.all())
