"""What a source holds: its files, features, lengths and labels, over all of its records."""

import shlex
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from corpusmill import storage
from corpusmill.dataset.decoding.source import Source
from corpusmill.dataset.inspecting.distributions import Lengths
from corpusmill.dataset.inspecting.examine import Record, examine, hints
from corpusmill.dataset.inspecting.scan import Scan
from corpusmill.dataset.inspecting.scores import Score
from corpusmill.dataset.inspecting.values import Values
from corpusmill.dataset.record_file import RecordFile
from corpusmill.runners.events import Listener
from corpusmill.schemas import limits
from corpusmill.schemas.errors import DataError
from corpusmill.schemas.example.inference import FeatureSurvey
from corpusmill.schemas.schema import Feature, Schema, list_key
from corpusmill.schemas.tensorflow_code import parsing_code
from corpusmill.transforms.containers import TFRECORD
from corpusmill.transforms.tokenizers.helpers.detokenize import check_ids

_STAGE = "Inspecting"
_SAMPLED_FILES = 64  # of each split

Balance = Mapping[str | None, Counter[Any]]
"""How often each label occurs, by split."""


class _Totals:
    files: list[RecordFile]

    @property
    def records(self) -> int | None:
        counts = [file.records for file in self.files]
        return None if None in counts else sum(count or 0 for count in counts)

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)


@dataclass(frozen=True)
class Group(_Totals):
    """A split's files, or those whose names give no split."""

    name: str | None
    files: list[RecordFile]


@dataclass(frozen=True)
class FeatureFacts:
    survey: FeatureSurvey
    feature: Feature | None  # None: its kind varies, or never shows
    values: Values | None

    @property
    def key(self) -> str:
        return list_key(self.survey.name) if self.survey.sequence else self.survey.name

    @property
    def lengths(self) -> Lengths:
        """Values a record; steps, for a feature list."""
        return Lengths(self.survey.lengths)

    @property
    def unpadded(self) -> Lengths:
        return Lengths(self.values.padding.unpadded if self.values and self.values.padding else {})

    @property
    def ids(self) -> int:
        return self.values.numbers.count if self.values and self.values.padding else 0

    @property
    def padding(self) -> int:
        return self.ids - self.unpadded.total


@dataclass(frozen=True)
class Inspection(_Totals):
    source: Source
    files: list[RecordFile]  # each with its count of records, unless a sample left it uncounted
    read: int  # the records behind the figures
    others: int  # those of them that are neither kind of Example
    record_bytes: Lengths
    features: list[FeatureFacts]
    labels: dict[str, Balance]
    samples: list[Record]
    notices: list[str]
    scores: Mapping[str, Score]

    @property
    def splits(self) -> list[Group]:
        return _groups(self.files)

    @property
    def code_heading(self) -> str:
        alone = not (dataset := self.source.records.dataset) or dataset.container == TFRECORD
        return "To read it with TensorFlow" + " alone" * alone

    @property
    def code(self) -> str:
        """Reads one split, since nobody means to mix them."""
        if (dataset := self.source.records.dataset) and dataset.container != TFRECORD:
            folder = storage.absolute(dataset.folder)
            return f"import corpusmill\n\ndataset = corpusmill.load({folder!a})\n"
        splits = {group.name: group.files for group in self.splits}
        whole = self.files if None in splits else next(iter(splits.values()))
        files = whole if None in splits else splits.get("train", whole)
        schema = self.source.schema if self.source.schema and not self.others else Schema(())
        paths = [storage.absolute(file.path) for file in files]
        return parsing_code(schema, paths, [file.compression for file in files])


def inspect(
    source: Source, *, sample: int | None = None, shown: int = 0, listener: Listener | None = None
) -> Inspection:
    """Reads every record, or about `sample` of them, and keeps `shown` to look at."""
    scan = Scan(source, shown)
    files = list(_read(source, scan, sample, listener or (lambda _: None)))
    if not source.records.dataset:
        guessed, source = source, source.surveyed(scan.survey)
        if _reading(source) != _reading(guessed):
            return inspect(source, sample=sample, shown=shown, listener=listener)
    features = list(_features(source, scan))
    _check_tokenizer(source, features)
    return Inspection(
        source,
        files,
        scan.survey.records,
        scan.survey.others,
        Lengths(scan.record_bytes),
        features,
        dict(scan.labels) or dict(_labels(features)),
        [examine(source, one, number) for number, one in scan.samples.chosen().items()],
        list(_notices(source, scan, features)),
        scan.scores,
    )


def _read(source: Source, scan: Scan, sample: int | None, tell: Listener) -> Iterator[RecordFile]:
    files = source.records.files
    spaced = (g.files[:: -(-len(g.files) // _SAMPLED_FILES)] for g in _groups(list(files)))
    chosen = {file.path for each in spaced for file in each} if sample else None
    share = -(-sample // len(chosen)) if sample and chosen else None
    tell({"stage": _STAGE, "total": sum(file.size for file in files), "unit": "bytes"})
    for file in files:
        count, told = 0, 0
        for batch in file.read() if chosen is None or file.path in chosen else ():
            wanted = len(batch) if share is None else min(len(batch), share - count)
            if wanted:
                scan.add(batch.cut(0, wanted), file.split)
            if wanted < len(batch):
                break
            count += wanted
            done = file.bytes_before(batch.end)
            tell({"stage": _STAGE, "done": done - told})
            told = done
        else:
            file = replace(file, records=count) if not chosen or file.path in chosen else file
        tell({"stage": _STAGE, "done": file.size - told})
        yield file


def _groups(files: list[RecordFile]) -> list[Group]:
    groups: dict[str | None, Group] = {}
    for file in files:
        groups.setdefault(file.split, Group(file.split, [])).files.append(file)
    return list(groups.values())


def _reading(source: Source) -> tuple[str | None, set[str]]:
    """What a scan took on trust from the first records."""
    features = source.schema.features if source.schema else ()
    return source.recipe_name, {each.key for each in features if each.tokens or each.raw}


def _features(source: Source, scan: Scan) -> Iterator[FeatureFacts]:
    typed = {(f.sequence, f.name): f for f in source.schema.features} if source.schema else {}
    surveys = scan.survey.features
    for place in typed if source.records.dataset else sorted(surveys):
        feature, survey = typed.get(place), surveys.get(place, FeatureSurvey(place[1], place[0]))
        if feature and feature.key in source.spelt_floats:
            feature = replace(feature, kind="float")
        values = scan.values.get((feature.key, feature.kind)) if feature else None
        yield FeatureFacts(survey, feature, values)


def _labels(features: list[FeatureFacts]) -> Iterator[tuple[str, Balance]]:
    for each in features:
        if labels := each.values and each.values.labels:
            yield each.key, labels


def _notices(source: Source, scan: Scan, features: list[FeatureFacts]) -> Iterator[str]:
    yield from hints(source)
    for heading in scan.too_varied:
        yield f"{heading} has more than {limits.BALANCED_LABELS:,} values, so no balance is shown."
    binary = [each.key for each in features if each.values and each.values.binary]
    if binary and not source.records.dataset:
        yield f"If {binary[0]} is a raw tensor, --raw {shlex.quote(binary[0])}:TYPE unpacks it."


def _check_tokenizer(source: Source, features: list[FeatureFacts]) -> None:
    for each in features if source.kit.spec else ():
        if each.values and each.ids:
            try:
                check_ids(np.array([max(each.values.numbers.most, 0)]), source.kit.tokenizer.size)
            except DataError as error:
                raise DataError(f"in the feature {each.key!r}, {error.what}", error.fix) from None
