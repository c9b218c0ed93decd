"""The batches of a range of a dataset's shard: its decoded rows, or its features as stored."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from corpusmill.dataset.dataset import Dataset
from corpusmill.dataset.decoding import parts
from corpusmill.dataset.decoding.options import SourceOptions
from corpusmill.dataset.decoding.parts import RecordPart
from corpusmill.dataset.decoding.rows import Decoded, Decoding
from corpusmill.dataset.decoding.source import Source
from corpusmill.dataset.decoding.whole import WholeRows
from corpusmill.dataset.ledger import Ledger
from corpusmill.dataset.record_files import RecordSource
from corpusmill.schemas.counts import SHORT_TAIL, TRUNCATED
from corpusmill.schemas.errors import DataError
from corpusmill.schemas.example.grouping import group_records
from corpusmill.schemas.strings import as_strings
from corpusmill.transforms.exporters.fragments import Fragment, regroup
from corpusmill.transforms.readers.batch import BATCH_BYTES, Batch, Reading
from corpusmill.transforms.readers.helpers.content import Content
from corpusmill.transforms.readers.helpers.fragments import fragments
from corpusmill.transforms.readers.helpers.table_batch import TableBatch, typed_batch
from corpusmill.transforms.readers.tfrecord import RecordBatch

CUT_OFF = "tokens that the input dataset had cut from its texts"


def features(dataset: Dataset, content: Content, reading: Reading) -> Iterator[Batch]:
    records, count = RecordSource.of(dataset), 0
    for part in _own_part(records, content):
        for batch in (file := records.files[part.files.start]).read(part.within):
            content.source.share_read = (count + len(batch)) / file.count()
            for group in group_records(batch.payloads, as_sequences=True, unset_is_null=True):
                yield RecordBatch(count + 1, group)
            content.source.lines = count = count + len(batch)


def decoding_of(dataset: Dataset, split: str | None = None) -> Decoding:
    records, options = RecordSource.of(dataset, split), SourceOptions.checked({})
    schema = dataset.manifest.record_schema
    return Decoding(Source(records, options, schema, dataset.kit, dataset.recipe))


def whole_rows(dataset: Dataset, content: Content) -> Iterator[Batch]:
    """The rows of one split that a file of the ledger lists, joined from their records."""
    source = content.source
    place = [dataset.path(file) for file in Ledger(dataset).files].index(source.path)
    for table in WholeRows(decoding_of(dataset, source.split).source).tables(
        range(place, place + 1)
    ):
        batch = typed_batch(source.lines + 1, table)
        batch.plain = bool(dataset.manifest.facts.get("plain")) and dataset.kit.document == "file"
        source.lines += len(table)
        yield batch


def rows(dataset: Dataset, content: Content, reading: Reading) -> Iterator[Batch]:
    """The rows that start in the range. A text may run on into the next shard."""
    decoding, manifest = decoding_of(dataset), dataset.manifest
    records = decoding.source.records
    if reason := decoding.why_in_pieces():
        what = f"the dataset's texts do not come back whole: {reason}"
        fix = "Build from its inputs, which its manifest lists."
        if decoding.mends():
            fix = "Give the dataset's folder as the INPUT, and not its shards."
        raise DataError(what, fix, file=dataset.folder)
    cut_off = sum(manifest.counts.tokens_dropped.get(each, 0) for each in (TRUNCATED, SHORT_TAIL))
    whole_files = bool(manifest.facts.get("plain")) and dataset.kit.document == "file"
    for part in _own_part(records, content):
        cut_off *= part.order == (0, 0)
        read, count = Decoded(), records.files[part.files.start].count()
        items = regroup(
            decoding.tables(part, read), fragments=bool(reading.find_cut) and not reading.skip
        )
        for batch in _batches(items, content, reading):
            batch.plain = whole_files
            batch.counts.note(CUT_OFF, cut_off)
            cut_off, content.source.share_read = 0, read.records / count
            yield batch


def _batches(
    items: Iterator[pa.Table | Fragment], content: Content, reading: Reading
) -> Iterator[Batch]:
    source = content.source
    source.lines = 0
    for item in items:
        if isinstance(item, Fragment):
            source.lines += 1
            # Cut again, at places where the new tokenizer gives the ids of the whole text.
            for each in fragments(_text(item, items), replace(reading, exact=True), 1):
                text = pa.table({"text": as_strings([each.data.decode()])})
                batch = TableBatch(np.array([source.lines]), text)
                batch.begins[0], batch.ends[0] = each.begins, each.ends
                yield batch
        elif len(item):
            yield typed_batch(source.lines + 1, item)
            source.lines += len(item)


def _text(fragment: Fragment, rest: Iterator[pa.Table | Fragment]) -> Iterator[bytes]:
    yield fragment.text.encode()
    for each in rest:
        if isinstance(each, Fragment):
            yield each.text.encode()
            if each.ends:
                return


def _own_part(records: RecordSource, content: Content) -> Iterator[RecordPart]:
    """The records that fall to the content's byte range, if any do."""
    files = records.files
    place = [file.path for file in files].index(content.source.path)
    whole = next(each for each in parts.bundles(files, 0) if place in each.files)
    divided = parts.divide(whole, files, BATCH_BYTES) if content.ranged else [whole]
    if own := content.share([each.size(files) for each in divided]):
        within = replace(divided[own[0]].within, end=divided[own[-1]].within.end)
        yield replace(whole, within=within)
