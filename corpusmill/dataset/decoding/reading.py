"""A part's records, parsed, as the spans that a recipe takes."""

import contextlib
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby

from corpusmill import storage
from corpusmill.dataset.decoding.parts import RecordPart
from corpusmill.dataset.decoding.source import Source
from corpusmill.dataset.record_file import OnLost, Range, RecordFile
from corpusmill.schemas.errors import DataError
from corpusmill.schemas.example.features import valid
from corpusmill.schemas.example.grouping import group_records
from corpusmill.schemas.example.parsing import BadRecord, parse_good_records, parse_records
from corpusmill.schemas.example.schemaless import kind_of
from corpusmill.schemas.payloads import Payloads
from corpusmill.schemas.schema import Records, Schema, by_key
from corpusmill.schemas.tfrecord.salvage import Lost
from corpusmill.transforms.recipes.optional.decoding import Span

_AS_IT_IS = "Add --recipe none --to jsonl to see each record as it is."
_MISFIT = f"{_AS_IT_IS} Or leave it out, with --on-error skip."


class PartReader:
    """With `on_lost` it salvages. No span runs across a loss, so no two texts are glued."""

    def __init__(self, source: Source, part: RecordPart, on_lost: OnLost | None) -> None:
        self._source, self._part, self._on_lost = source, part, on_lost
        self._files = source.records.files
        self.losses = 0
        self.records = 0
        self.batch: Payloads | None = None  # the latest

    def payloads(self) -> Iterator[Payloads]:
        for place in self._part.files:
            file = self._files[place]
            if self._on_lost and not storage.stat(file.path):
                if file.dataset:
                    file.dataset.watch.check_missing(file.stored)
                self._lose(Lost(file.path, 0, file.size, "the shard is missing"))
                continue
            for batch in file.read(self._part.within, self._lose if self._on_lost else None):
                self.batch, self.records = batch, self.records + len(batch)
                yield batch

    def parsed(self, schema: Schema) -> Iterator[tuple[Payloads, Records]]:
        recognised = self._source.recipe and not self._source.records.dataset
        for batch in self.payloads():
            if recognised:
                _check_no_others(schema, batch)
            try:
                yield batch, parse_records(schema, batch.payloads)
            except BadRecord as error:
                if not self._on_lost:
                    raise batch.error(error.index, error.reason, _MISFIT) from None
                yield from self._fitting(schema, batch)

    def spans(self, schema: Schema) -> Iterator[Span]:
        dataset, part = self._source.records.dataset, self._part
        shard = self._files[part.files.start].shard
        span = Span((), part.first + part.within.first)
        if dataset and shard:
            if shard.build >= len(dataset.manifest.builds):
                what = f"the manifest is damaged: it lacks the build that wrote {shard.name}"
                raise DataError(what, "Restore it from a copy.", file=dataset.folder)
            starts = dataset.manifest.builds[shard.build].starts.get(shard.split, [])
            span = replace(span, ordered=not dataset.manifest.job.get("shuffle"), starts=starts)
        for losses, group in groupby(self.parsed(schema), lambda _: self.losses):
            own = (records for _, records in group)
            span = replace(span, records=own, after=self._after(schema, losses))
            if losses:  # so the records' places in the stream are no longer known
                yield replace(span, before=None, starts=None)
            else:
                yield replace(span, before=self._before(schema) if span.ordered else None)

    def _lose(self, lost: Lost) -> None:
        assert self._on_lost
        self.losses += 1
        self._on_lost(lost)

    def _fitting(self, schema: Schema, batch: Payloads) -> Iterator[tuple[Payloads, Records]]:
        start, bad = 0, parse_good_records(schema, batch.payloads)[1]
        for stop in [*sorted(bad), len(batch)]:
            if good := batch.cut(start, stop):
                yield good, parse_records(schema, good.payloads)
            if stop in bad:
                begin, end = batch.position(stop), batch.position(stop + 1)
                self._lose(Lost(batch.path, begin, end, f"the record {bad[stop]}"))
                self.records -= 1
            start = stop + 1

    def _neighbour(self, part: RecordPart) -> "PartReader":
        """Its losses are another part's to report."""
        return PartReader(self._source, part, (lambda _: None) if self._on_lost else None)

    def _before(self, schema: Schema) -> Records | None:
        part, within = self._part, self._part.within
        if within.start:
            file = self._files[part.files.start]
            return _last(schema, file.read(Range(within.previous, within.start, within.first - 1)))
        for place in reversed(range(part.stream.start, part.files.start)):
            if not self._on_lost and (found := _last_by_index(schema, self._files[place])):
                return found
            reader, losses = self._neighbour(RecordPart(part.stream, 0, range(place, place + 1))), 0
            for _ in reader.payloads():
                losses = reader.losses
            if reader.losses > losses:
                return None
            if reader.batch:
                return _last(schema, [reader.batch])
        return None

    def _after(self, schema: Schema, losses: int) -> Iterator[Records]:
        if self.losses > losses:
            return
        part = self._part
        rests = [RecordPart(part.stream, 0, range(part.files.stop, part.stream.stop))]
        if part.within.end is not None:
            first = part.within.first + self.records
            rest = replace(part.within, start=part.within.end, end=None, first=first)
            rests.insert(0, replace(part, within=rest))
        for reader in map(self._neighbour, rests):
            for _, records in reader.parsed(schema):
                if reader.losses:
                    return
                yield records


def _check_no_others(schema: Schema, batch: Payloads) -> None:
    """The parser passes over features that the schema, which came from a sample, does not have."""
    known = {each.key for each in schema.features}
    for group in group_records(batch.payloads, as_sequences=True, unset_is_null=True):
        for key, column in by_key(group.context, group.feature_lists).items():
            if key not in known and kind_of(column):
                what = f"has a feature {key!r}, which the first records do not"
                raise batch.error(group.start + int(valid(column).argmax()), what, _AS_IT_IS)


def _last(schema: Schema, batches: Iterable[Payloads]) -> Records | None:
    """None where it does not fit the schema, which the part that has it will report."""
    for batch in deque(batches, maxlen=1):
        with contextlib.suppress(BadRecord):
            return parse_records(schema, batch.cut(len(batch) - 1, len(batch)).payloads)
    return None


def _last_by_index(schema: Schema, file: RecordFile) -> Records | None:
    with contextlib.suppress(DataError):
        if file.records and file.compression == "none":
            return _last(schema, file.read_from(file.records - 1))
    return None
