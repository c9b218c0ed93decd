"""What someone's records hold, gathered batch by batch, and the Schema that fits them all."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pyarrow as pa

from corpusmill.schemas import limits, lists, wire
from corpusmill.schemas.errors import DataError
from corpusmill.schemas.example import features as example
from corpusmill.schemas.example.schemaless import Columns, decode_columns, kind_of
from corpusmill.schemas.example.strict import Message, Proto, Values, parse_strictly
from corpusmill.schemas.schema import Feature, Kind, Schema
from corpusmill.schemas.strings import is_utf8


@dataclass
class FeatureSurvey:
    name: str
    sequence: bool
    kinds: Counter[Kind] = field(default_factory=Counter)  # records of each kind
    # Records by their number of values; for a feature list, by their number of steps.
    lengths: Counter[int] = field(default_factory=Counter)
    step_lengths: Counter[int] = field(default_factory=Counter)  # steps by their number of values
    binary: bool = False  # some value of bytes is not UTF-8

    @property
    def present(self) -> int:
        """The records that have it. One that names it and sets no list does not."""
        return self.lengths.total()

    def add(self, column: pa.Array) -> None:
        sizes = lists.lengths(column)
        sizes = sizes[example.valid(column)] if column.null_count else sizes
        tally(self.lengths, sizes)
        # A feature list with no steps shows no kind.
        shown = int(np.count_nonzero(sizes)) if self.sequence else len(sizes)
        if shown and (kind := kind_of(column)):
            self.kinds[kind] += shown
            if kind == "bytes" and not self.binary:
                self.binary = not is_utf8(
                    lists.leaves(column)[0].cast(pa.large_binary()).view(pa.large_string())
                )
        if self.sequence and shown and pa.types.is_large_list(column.type.value_type):
            tally(self.step_lengths, lists.lengths(column.flatten()))

    def feature(self, records: int) -> Feature:
        sizes = self.step_lengths if self.sequence else self.lengths
        length = (min(sizes) or None) if len(sizes) == 1 else None
        return Feature(
            self.name,
            next(iter(self.kinds)),
            length,
            self.sequence,
            scalar=length == 1,
            optional=self.present < records,
            longest=max(self.lengths),
        )


@dataclass
class Survey:
    """Surveys add up with `+=`, in any order."""

    records: int = 0
    sequences: int = 0  # records with feature lists
    others: int = 0  # records that are neither kind of Example
    features: dict[tuple[bool, str], FeatureSurvey] = field(default_factory=dict)

    @property
    def proto(self) -> Proto | None:
        """None where some payload is neither kind of Example."""
        return None if self.others else "sequence" if self.sequences else "example"

    @property
    def mixed(self) -> list[FeatureSurvey]:
        """The features whose kind varies."""
        return [each for each in self.listed() if len(each.kinds) > 1]

    def listed(self) -> list[FeatureSurvey]:
        """The context's features by name, and then the feature lists."""
        return [self.features[key] for key in sorted(self.features)]

    def add(self, payloads: pa.LargeBinaryArray, most_values: int | None = None) -> Columns | None:
        """Gives the batch's columns, where it could be decoded as a whole.

        With `most_values`, only so many of a huge record's values are looked at.
        """
        self.records += len(payloads)
        huge = most_values and payloads.nbytes > 16 * most_values
        columns = None if huge else decode_columns(payloads)
        if columns is None:
            for payload in payloads.to_pylist():
                self._add_one(parse_strictly(payload, most_values))
            return None
        self.sequences += int(columns.sequences.sum())
        for sequence, group in ((False, columns.context), (True, columns.feature_lists)):
            for name, column in group.items():
                self._feature(name, sequence).add(column)
        return columns

    def __iadd__(self, other: Self) -> Self:
        self.records += other.records
        self.sequences += other.sequences
        self.others += other.others
        for theirs in other.features.values():
            mine = self._feature(theirs.name, theirs.sequence)
            mine.kinds += theirs.kinds
            mine.binary |= theirs.binary
            mine.lengths += theirs.lengths
            mine.step_lengths += theirs.step_lengths
        return self

    def schema(self, file: str | None = None, *, skip_mixed: bool = False) -> Schema:
        """Features that never show a kind are left out. One whose kind varies is an error."""
        fix = "`corpusmill decode --recipe none` prints each record as it is."
        if self.proto is None:
            what = f"{self.others} of {self.records} records are not Examples or SequenceExamples"
            raise DataError(what, fix, file=file)
        if (mixed := self.mixed) and not skip_mixed:
            kinds = " and ".join(
                f"{kind} in {count}" for kind, count in sorted(mixed[0].kinds.items())
            )
            raise DataError(f"the feature {mixed[0].name!r} is {kinds} records", fix, file=file)
        features = (each.feature(self.records) for each in self.listed() if len(each.kinds) == 1)
        return Schema(tuple(features), self.proto)

    def _feature(self, name: str, sequence: bool) -> FeatureSurvey:
        if (sequence, name) not in self.features:
            if len(self.features) >= 2 * limits.COLUMNS:  # a tensor column is two features
                raise DataError(
                    f"the records have more than {len(self.features):,} distinct feature names",
                    "`corpusmill decode --recipe none` prints each record as it is.",
                )
            self.features[sequence, name] = FeatureSurvey(name, sequence)
        return self.features[sequence, name]

    def _add_one(self, message: Message | None) -> None:
        if message is None:
            self.others += 1
            return
        self.sequences += message.proto == "sequence"
        for name, values in message.context.items():
            found = self._feature(name, False)
            if values.kind:
                found.kinds[values.kind] += 1
                found.lengths[len(values.items)] += 1
                found.binary |= _is_binary(values)
        for name, steps in message.feature_lists.items():
            self._add_steps(self._feature(name, True), steps)

    @staticmethod
    def _add_steps(found: FeatureSurvey, steps: list[Values]) -> None:
        found.kinds.update({step.kind for step in steps if step.kind})
        found.lengths[len(steps)] += 1
        found.binary |= any(map(_is_binary, steps))
        found.step_lengths.update(len(step.items) for step in steps)


def tally(counter: Counter[int], sizes: np.ndarray) -> None:
    distinct, counts = np.unique(sizes, return_counts=True)
    counter.update(dict(zip(distinct.tolist(), counts.tolist(), strict=True)))


def _is_binary(values: Values) -> bool:
    items: Any = values.items
    return values.kind == "bytes" and not is_utf8(wire.from_bytes(items).view(pa.large_string()))
