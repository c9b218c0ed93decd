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
from corpusmill.transforms.recipes.kit import Kit
from corpusmill.transforms.recipes.labels.files import LabelFiles
from corpusmill.transforms.recipes.labels.numbering import (
    HIDDEN,
    Labels,
    canonical,
    integer,
    stored_labels,
)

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
        self.spellings: Counter[str] = Counter()  # as the input has them
        self._subject, self._unlabelled = subject, unlabelled and canonical(unlabelled)
        self._splits: dict[str, _Split] = {}

    def add(self, split: str, survey: dict[str, Any] | None) -> None:
        if survey is None:
            return
        rows = Counter[str]()
        for label, count in survey["rows"].items():
            self.spellings[label] += count
            if (plain := canonical(label)) != self._unlabelled:
                rows[plain] += count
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

    def settle_unlabelled(self, earlier: Labels | None, given: list[str] | None) -> str | None:
        """The value that means no label. GLUE and others hide a test set's labels as -1."""
        if self._unlabelled is None and earlier and earlier.no_label is not None:
            self._unlabelled = earlier.no_label
        elif self._unlabelled is None and HIDDEN in self.rows:
            known = [*(earlier.names if earlier else ()), *(given or ())]
            known += [x for name, seen in self._splits.items() if is_train(name) for x in seen.rows]
            self._unlabelled = None if HIDDEN in known else HIDDEN
        if self._unlabelled is not None:
            for rows in (self.rows, *(seen.rows for seen in self._splits.values())):
                del rows[self._unlabelled]
        return self._unlabelled

    def rename(self, old: str, new: str) -> None:
        for rows in (self.rows, *(seen.rows for seen in self._splits.values())):
            if old in rows:
                rows[new] += rows.pop(old)

    def notices(self, labels: Labels, *, adding: bool) -> list[str]:
        found = [] if labels.several else list(self._unshuffled())
        return found if adding else [*found, *self._renumbered(labels), *self._untrained(labels)]

    def refuse_fractions(self, option: str) -> None:
        numbers = all(_NUMBER.fullmatch(label) for label in self.rows)
        if numbers and (found := sorted(x for x in self.rows if re.search("[.,]", x))):
            raise DataError(
                f"{self._subject} holds fractions, such as {found[0]}, and a label is a class",
                f"To predict the number, use {option}. For classes, list them in --labels FILE.",
            )

    def refuse_lookalikes(
        self, fix: str = "If they are two classes, list them in --labels FILE."
    ) -> None:
        groups: dict[str, list[str]] = {}
        for label in sorted(self.rows):
            groups.setdefault(unicodedata.normalize("NFKC", label).casefold(), []).append(label)
        if alike := [" and ".join(map(repr, g[:_SHOWN])) for g in groups.values() if len(g) > 1]:
            raise DataError(
                f"{self._subject} has values that differ only in case or width: "
                f"{some(alike, _SHOWN)}",
                f"If they are one class, spell them alike: --set 'label=lower(label)'. {fix}",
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


def settle_labels(
    name: str, counted: LabelCounts, files: LabelFiles, kit: Kit, first: str | None = None
) -> Labels:
    """Those of the dataset that is added to, or else of --labels, or else of the rows."""
    if kit.facts:
        return stored_labels(name, kit).grown(counted.rows)
    if names := files.names(name, kit.assets):
        return Labels.listed(names, counted.spellings)
    counted.refuse_lookalikes()
    return Labels.found(counted.rows, first)
