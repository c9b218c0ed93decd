"""The ids of one feature's labels, and the way back to their names."""

import re
import unicodedata
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import msgspec
import numpy as np
import pyarrow as pa

from corpusmill.schemas import limits, lists
from corpusmill.schemas.errors import DataError, suggest
from corpusmill.schemas.strings import as_strings
from corpusmill.transforms.readers.batch import Problem
from corpusmill.transforms.recipes.kit import Kit, read_facts
from corpusmill.transforms.recipes.labels.files import LabelFiles, write_names

_INTEGER = re.compile(r"0|[1-9][0-9]{0,18}")
UNLABELLED = "rows with no label"  # a note
HIDDEN = "-1"  # the label of a held-out row whose class is not published
_WHOLE = re.compile(r"(-?[0-9]+)\.0+")


def canonical(label: str) -> str:
    """One spelling for what exports spell in several ways: `pos ` is `pos`, and `1.0` is `1`."""
    label = unicodedata.normalize("NFC", " ".join(label.split()))
    return whole[1] if (whole := _WHOLE.fullmatch(label)) else label


def integer(label: str) -> int | None:
    """Its value, where an int64 gives the label back as it was spelt: not for 007, +7 or 7.0."""
    return int(label) if _INTEGER.fullmatch(label) and int(label) < 1 << 63 else None


class Labels(msgspec.Struct, dict=True):
    classes: int  # every id is below it
    names: list[str] = []  # by id, with "" for an id that is not used; none for bare integers
    by_value: bool = False  # the input holds the ids, not the names
    given: bool = False  # the names came from --labels
    unlabelled: str | msgspec.UnsetType = msgspec.UNSET  # the value that is stored as -1
    several: bool | msgspec.UnsetType = msgspec.UNSET  # a row has a 0 or 1 for each class

    @classmethod
    def named(cls, names: Sequence[str]) -> Self:
        return cls(len(names), list(names))

    @classmethod
    def found(cls, seen: Collection[str], first: str | None = None) -> Self:
        """Integers keep their values. Other labels go in sorted order, with `first` before all."""
        values = [value for value in map(integer, seen) if value is not None]
        if seen and len(values) == len(seen):
            return cls(max(values) + 1, by_value=True)
        return cls.named(sorted(seen, key=lambda label: (label != first, label)))

    @classmethod
    def readings(cls, names: list[str]) -> list[Self]:
        """A label file gives the order of the labels, or names those that are integers."""
        worded = any(name and integer(name) is None for name in names)
        return [cls(len(names), names, by_value, True) for by_value in (False, True)[: 1 + worded]]

    @classmethod
    def listed(cls, names: list[str], seen: Mapping[str, int]) -> Self:
        """The reading of a label file that fits the most rows."""

        def fitting(labels: Self) -> int:
            return sum(rows for label, rows in seen.items() if labels.id_of(label) >= 0)

        return max(cls.readings(names), key=fitting)

    def grown(self, seen: Collection[str]) -> Self:
        """For an addition. Names stay as they are, and a new integer can keep its value."""
        if self.several or not self.bare:
            return self
        highest = max(map(self.id_of, seen), default=-1)
        return type(self)(max(self.classes, highest + 1), by_value=True)

    def leaving_out(self, unlabelled: str | None) -> Self:
        return self if unlabelled is None else msgspec.structs.replace(self, unlabelled=unlabelled)

    @property
    def no_label(self) -> str | None:
        return canonical(self.unlabelled) if isinstance(self.unlabelled, str) else None

    @property
    def bare(self) -> bool:
        return self.by_value and not self.names

    def id_of(self, label: str) -> int:
        """-1 where it has none."""
        if (plain := canonical(label)) == self.no_label:
            return -1
        if not self.by_value:
            return self._ids.get(label, self._ids.get(plain, -1))
        value = integer(plain)
        if value is None or (self.names and not any(self.names[value : value + 1])):
            return -1
        return -1 if self.several and value >= self.classes else value

    def marking_unlabelled(self, listed: pa.LargeListArray) -> tuple[pa.LargeListArray, str]:
        """Lists of labels with one value for each way to give none; and that value."""
        mark = self.no_label or ""
        none = ("", HIDDEN) if self.id_of(HIDDEN) < 0 else ("",)
        labels = [mark if x.strip() in none else x for x in listed.flatten().to_pylist()]
        return lists.from_lengths(as_strings(labels), lists.lengths(listed)), mark

    def ids(self, column: pa.Array | pa.ChunkedArray) -> np.ndarray:
        coded = lists.whole(column).dictionary_encode()
        ids = np.fromiter(map(self.id_of, coded.dictionary.to_pylist()), np.int64)
        return ids[lists.to_numpy(coded.indices)]

    def decode(self, ids: np.ndarray) -> pa.Array:
        """Names, or the bare integers. The id -1 has the name that means no label, or none."""
        if self.bare:
            return lists.from_numpy(ids.astype(np.int64))
        distinct, places = np.unique(ids, return_inverse=True)
        if len(ids) and distinct[-1] >= len(self.names):
            what = f"the label id {distinct[-1]} is not among the dataset's {len(self.names)}"
            raise DataError(what, "Run corpusmill verify: the shard may be another dataset's.")
        none = self.unlabelled or ""
        names = as_strings([self.names[n] if n >= 0 else none for n in distinct.tolist()])
        return names.take(lists.from_numpy(places))

    def as_file(self) -> bytes | None:
        """One label a line, by id. Integers as high as long ids have no such list."""
        if not self.bare:
            return write_names(self.names)
        if self.classes > limits.LABELS:
            return None
        return "".join(f"{number}\n" for number in range(self.classes)).encode()

    def refusal(self, label: str, noun: str = "label") -> Problem:
        """Why a label has no id."""
        near = suggest(label, self.names[:1000])
        if label == "-1" and noun == "label":
            near = "If it means no label, build with --unlabelled -1. Otherwise: "
        if not self.given:
            return Problem(
                f"the {noun} {label!r} is new, and an addition keeps the dataset's {noun}s",
                f"{near}Build again with --overwrite, to number them afresh.",
            )
        if integer(label) is None or not any(each.by_value for each in self.readings(self.names)):
            return Problem(f"the --labels file has no {noun} {label!r}", f"{near}Add it there.")
        return Problem(
            f"the --labels file has no name for the {noun} {label}",
            "Its first line names 0. If the labels count from 1, put each number before its name.",
        )

    @cached_property
    def _ids(self) -> dict[str, int]:
        """A label file may tell two spellings apart, so a name's own comes first."""
        exact = {name: number for number, name in enumerate(self.names) if name}
        return {canonical(name): number for name, number in exact.items()} | exact


def stored_labels(name: str, kit: Kit) -> Labels:
    """One feature's, from the fact "labels"."""
    return read_facts(kit.facts.get("labels", {}).get(name), Labels, "labels")


def class_names(facts: Mapping[str, Any]) -> dict[str, list[str]]:
    """By feature, for other libraries, which need a name for each id."""
    found = {name: read_facts(x, Labels, "labels") for name, x in facts.get("labels", {}).items()}
    return {
        feature: [name or f"unused {number}" for number, name in enumerate(labels.names)]
        for feature, labels in found.items()
        if labels.names
    }


def allowed_labels(name: str, files: LabelFiles, kit: Kit) -> list[Labels]:
    """What is known before the first pass, so that a bad label fails it at once."""
    if kit.facts:
        return [stored_labels(name, kit)]
    names = files.names(name, kit.assets)
    return Labels.readings(names) if names else []


def reject_labels(
    column: pa.Array | pa.ChunkedArray,
    reject: Callable[[int, str, str], None],
    allowed: Sequence[Labels] = (),
    noun: str = "label",
    unlabelled: str | None = None,
) -> None:
    """Rejects the rows whose label is empty, too long, or has an id in none of `allowed`."""
    coded = lists.whole(column).dictionary_encode()
    problems: dict[int, Problem] = {}
    for code, label in enumerate(coded.dictionary.to_pylist()):
        if unlabelled is not None and canonical(label) == canonical(unlabelled):
            continue
        if not label.strip():
            problems[code] = Problem(f"the {noun} is empty", "Fill it in.")
        elif (size := len(label.encode())) > limits.LABEL_BYTES:
            what = f"the {noun} has {size:,} bytes, and the limit is {limits.LABEL_BYTES:,}"
            problems[code] = Problem(what, "Check that it is not the text.")
        elif allowed and all(labels.id_of(label) < 0 for labels in allowed):
            problems[code] = allowed[0].refusal(label, noun)
    codes = lists.to_numpy(coded.indices)
    for row in np.flatnonzero(np.isin(codes, list(problems))).tolist():
        reject(row, problems[codes[row]].what, problems[codes[row]].fix)


def reject_listed_labels(
    column: pa.Array | pa.ChunkedArray,
    reject: Callable[[int, str, str], None],
    allowed: Sequence[Labels] = (),
    noun: str = "label",
    unlabelled: str | None = None,
) -> None:
    """As `reject_labels`, where each row has a list of them."""
    bounds = lists.offsets(column)

    def reject_row(item: int, what: str, fix: str) -> None:
        reject(int(np.searchsorted(bounds, item, side="right")) - 1, what, fix)

    reject_labels(lists.whole(column).flatten(), reject_row, allowed, noun, unlabelled)
