"""One pass over a source's records, which tallies all that `inspect` tells."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from corpusmill.dataset.decoding.features import unpacked
from corpusmill.dataset.decoding.source import Source
from corpusmill.dataset.inspecting.scores import Scores
from corpusmill.dataset.inspecting.values import Values
from corpusmill.schemas import limits, lists, wire
from corpusmill.schemas.example.inference import FeatureSurvey, Survey, tally
from corpusmill.schemas.example.parsing import BadRecord, parse_good_records, parse_records
from corpusmill.schemas.example.schemaless import kind_of
from corpusmill.schemas.payloads import Payloads
from corpusmill.schemas.schema import Feature, Kind, Records, by_key
from corpusmill.transforms.recipes.labels.numbering import class_names

_RESTORE = "The shard does not fit its manifest. `corpusmill verify` checks the whole dataset."


class Scan:
    def __init__(self, source: Source, samples: int) -> None:
        self.survey = Survey()
        self.values: dict[tuple[str, Kind], Values] = {}
        self.record_bytes: Counter[int] = Counter()
        self.labels: dict[str, dict[str | None, Counter[str]]] = {}
        self.too_varied: list[str] = []  # headings with too many labels to count
        self.samples = _Samples(samples)
        self.scores = Scores(source)
        self._source = source
        self._tokenizer = source.kit.tokenizer if source.kit.spec else None
        self._known = {each.key: each for each in source.schema.features} if source.schema else {}
        self._tags = dict(_tags(source))

    def add(self, batch: Payloads, split: str | None) -> None:
        source = self._source
        tally(self.record_bytes, wire.sizes(batch.payloads))
        self.samples.add(batch, self.survey.records)
        records = self._parse(batch) if source.records.dataset else self._infer(batch)
        shown = {**records, **{key: _floats(records[key]) for key in source.spelt_floats}}
        for key, column in shown.items():
            if kind := "float" if key in source.spelt_floats else kind_of(column):
                self._values(key, kind).add(shown, split)
        for feature in self._known.values() if source.options.raw else ():
            if feature.raw and feature.key in records:
                for index in range(len(records[feature.key])):
                    unpacked(feature, records, batch, index)
        if source.recipe and source.schema:
            if not source.records.dataset:
                records, _ = parse_good_records(source.schema, batch.payloads)
            self.scores.add(records)
            for heading, names in source.recipe.describe(records, source.kit).items():
                self._add_labels(heading, split, names)
            for key, tags in self._tags.items():
                ids = lists.values(records[key])
                self._add_labels(key, split, tags.take(ids[ids >= 0], mode="clip").tolist())

    def _add_labels(self, heading: str, split: str | None, names: list[str]) -> None:
        if heading not in self.too_varied:
            counts = self.labels.setdefault(heading, defaultdict(Counter))[split]
            counts.update(names)
            if len(counts) > limits.BALANCED_LABELS:
                self.too_varied.append(heading)
                del self.labels[heading]

    def _parse(self, batch: Payloads) -> Records:
        assert self._source.schema
        try:
            records = parse_records(self._source.schema, batch.payloads)
        except BadRecord as error:
            raise batch.error(error.index, error.reason, _RESTORE) from None
        self.survey.records += len(batch)
        for key, feature in self._known.items():
            blank = FeatureSurvey(feature.name, feature.sequence)
            self.survey.features.setdefault((feature.sequence, feature.name), blank).add(
                records[key]
            )
        return records

    def _infer(self, batch: Payloads) -> Records:
        own = Survey()
        columns = own.add(batch.payloads)
        self.survey += own
        if columns:
            return by_key(columns.context, columns.feature_lists)
        schema = replace(own, others=0).schema(skip_mixed=True)
        return parse_good_records(schema, batch.payloads)[0] if schema.features else {}

    def _values(self, key: str, kind: Kind) -> Values:
        if (key, kind) not in self.values:
            known = self._known.get(key)
            feature = known if known and known.kind == kind else Feature(key, kind)
            self.values[key, kind] = Values(feature, self._tokenizer)
        return self.values[key, kind]


def _floats(digits: pa.Array) -> pa.Array:
    return digits.cast(pa.large_list(pa.large_string())).cast(pa.large_list(pa.float64()))


def _tags(source: Source) -> Iterator[tuple[str, np.ndarray]]:
    """The features that have a class for each token, or a negative id for none, and the names."""
    for feature in source.schema.features if source.schema else ():
        tagged = feature.padding and feature.padding.value < 0
        if tagged and (names := class_names(source.kit.facts).get(feature.key)):
            yield feature.key, np.array(names, object)


class _Samples:
    """Evenly spaced records, from a stream whose length is not known."""

    def __init__(self, wanted: int) -> None:
        self._wanted, self._stride = wanted, 1
        self._kept: dict[int, Payloads] = {}

    def add(self, batch: Payloads, first: int) -> None:
        if not self._wanted:
            return
        while first + len(batch) > 4 * self._wanted * self._stride:
            self._stride *= 2
        self._kept = {n: each for n, each in self._kept.items() if n % self._stride == 0}
        for index in range(-first % self._stride, len(batch), self._stride):
            one = batch.cut(index, index + 1)
            copy = wire.from_bytes(one.payloads.to_pylist())  # which lets the batch go
            self._kept[first + index] = replace(one, payloads=copy)

    def chosen(self) -> dict[int, Payloads]:
        numbers = list(self._kept)
        places = np.linspace(0, len(numbers) - 1, min(self._wanted, len(numbers))).astype(int)
        return {numbers[place]: self._kept[numbers[place]] for place in places}
