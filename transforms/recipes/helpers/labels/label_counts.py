"""The labels of the whole input, added up from surveys, and what a person should know of them."""

import re
import shlex
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from corpusmill.schemas import limits, lists
from corpusmill.schemas.errors import DataError
from corpusmill.schemas.manifest import is_train
from corpusmill.schemas.wording import some
from corpusmill.transforms.recipes.helpers.labels.numbering import Labels, integer

_NUMBER = re.compile(r"\s*[-+]?\d+([.,]\d*)?\s*")
_NO_LABEL = re.compile(r"-\d+(\.0)?|\?|n/?a|nan|null|none|unknown|unlabell?ed", re.IGNORECASE)
_SHOWN = 5


def survey_labels(column: pa.Array | pa.ChunkedArray) -> dict[str, Any] | None:
    if not len(column):
        return None
    coded = lists.whole(column).dictionary_encode()
    labels, codes = coded.dictionary.to_pylist(), lists.to_numpy(coded.indices)
    return {
        "rows": dict(zip(labels, np.bincount(codes).tolist(), strict=True)),
        "changes": int(np.count_nonzero(np.diff(codes))),
        "first": labels[codes[0]],
        "last": labels[codes[-1]],
    }


@dataclass
class _Split:
    rows: Counter[str] = field(default_factory=Counter)
    changes: int = 0  # rows whose label is not that of the row before
    last: str | None = None

    def is_sorted(self) -> bool:
        """Each label is one run, or labels change a tenth as often as in a random order."""
        total, kinds = self.rows.total(), len(self.rows)
        by_chance = total - sum(rows * rows for rows in self.rows.values()) / max(total, 1)
        grouped = self.changes == kinds - 1 and total >= 2 * kinds
        return kinds > 1 and (grouped or 10 * self.changes < by_chance)


class LabelCounts:
    """One feature's labels. `subject` names the feature in messages."""

    def __init__(self, subject: str, unlabelled: str | None = None) -> None:
        self.rows: Counter[str] = Counter()
        self._subject, self._unlabelled = subject, unlabelled
        self._splits: dict[str, _Split] = {}

    def add(self, split: str, survey: dict[str, Any] | None) -> None:
        if survey is None:
            return
        rows = {label: n for label, n in survey["rows"].items() if label != self._unlabelled}
        self.rows.update(rows)
        if len(self.rows) > limits.LABELS:
            raise DataError(
                f"{self._subject} has more than {limits.LABELS:,} distinct values",
                "Check that it holds classes. The table recipe stores ids and free text.",
            )
        seen = self._splits.setdefault(split, _Split())
        seen.rows.update(rows)
        seen.changes += survey["changes"] + (seen.last not in (None, survey["first"]))
        seen.last = survey["last"]

    def rename(self, old: str, new: str) -> None:
        for rows in (self.rows, *(seen.rows for seen in self._splits.values())):
            if old in rows:
                rows[new] += rows.pop(old)

    def notices(self, labels: Labels, *, adding: bool) -> list[str]:
        found = [*self._unshuffled(), *self.lookalikes()]
        return found if adding else [*found, *self._renumbered(labels), *self._untrained(labels)]

    def lookalikes(self) -> Iterator[str]:
        groups: dict[str, list[str]] = {}
        for label in sorted(self.rows):
            plain = "".join(unicodedata.normalize("NFKC", label).casefold().split())
            groups.setdefault(plain, []).append(label)
        if alike := [" and ".join(map(repr, g[:_SHOWN])) for g in groups.values() if len(g) > 1]:
            yield (
                f"{self._subject} has values that differ only by case or spaces, and each is a "
                f"class of its own: {some(alike, _SHOWN)}. If they are one class, mend the input."
            )

    def _unshuffled(self) -> Iterator[str]:
        if splits := sorted(name for name, seen in self._splits.items() if seen.is_sorted()):
            yield (
                f"The rows of {', '.join(splits)} are sorted by {self._subject}, which a shuffle "
                "buffer will not undo. Add --shuffle before you train on them."
            )

    def _renumbered(self, labels: Labels) -> Iterator[str]:
        numbers = sum(bool(_NUMBER.fullmatch(label)) for label in self.rows)
        if not labels.given and not labels.bare and 2 * numbers > len(self.rows):
            odd = [repr(label) for label in labels.names if integer(label) is None]
            yield (
                f"{self._subject} has values that are not plain integers from 0 up "
                f"({some(odd, _SHOWN)}), so all its values are names, numbered in sorted order."
                + self._advice(labels.names)
            )

    def _untrained(self, labels: Labels) -> Iterator[str]:
        if len(self.rows) == 1 and not labels.given:
            yield f"{self._subject} has the one value {next(iter(self.rows))!r} in every row."
        training = [seen for name, seen in self._splits.items() if is_train(name)]
        trained = {labels.id_of(label) for seen in training for label in seen.rows}
        every = {number: name for number, name in enumerate(labels.names) if name}
        every = every or {labels.id_of(label): label for label in self.rows}
        if trained and (absent := [every[n] for n in sorted(every.keys() - trained)]):
            named, advice = some(list(map(repr, absent)), _SHOWN), self._advice(absent)
            yield f"{self._subject} has classes with no training row: {named}.{advice}"

    def _advice(self, labels: Sequence[str]) -> str:
        marks = [label for label in labels if _NO_LABEL.fullmatch(label)]
        if self._unlabelled is not None or not marks:
            return ""
        option = f"--unlabelled {shlex.quote(marks[0])}"
        return f" If {marks[0]} means no label, {option} keeps it out of the classes."
