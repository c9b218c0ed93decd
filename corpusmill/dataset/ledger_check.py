"""`verify`: the ledger against the manifest's counts and its shards."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from corpusmill import storage
from corpusmill.dataset.dataset import RESTORE, Dataset
from corpusmill.dataset.ledger import Ledger
from corpusmill.schemas import ledger, lists
from corpusmill.schemas.counts import REPEATED_ROWS
from corpusmill.schemas.errors import DataError
from corpusmill.schemas.manifest import LEDGER, Build


def ledger_faults(dataset: Dataset) -> Iterator[DataError]:
    book, manifest = Ledger(dataset), dataset.manifest
    first_row, first_records = 0, Counter[str]()
    for number, build in enumerate(manifest.builds):
        records = Counter[str]()
        for shard in manifest.shards:
            records[shard.split] += shard.records * (shard.build == number)
        spans = {
            name: range(first_records[name], first_records[name] + n) for name, n in records.items()
        }
        if build.ledger is not None and (what := _fault(book, build, first_row, spans)):
            what = f"the ledger of build {number + 1 + (manifest.replaced_builds or 0)} {what}"
            yield DataError(what, RESTORE, file=storage.join(dataset.folder, LEDGER))
        first_row += build.counts.rows_read
        first_records += records


def _fault(book: Ledger, build: Build, first_row: int, spans: dict[str, range]) -> str | None:
    counts, fates, rows, tokens = build.counts, Counter[str](), 0, 0
    held = {name: np.zeros(len(span), bool) for name, span in spans.items()}
    for file in build.ledger or ():
        entries = book.read(file)
        expected = np.arange(file.rows) + first_row + rows
        if file.first_row != first_row + rows or (lists.to_numpy(entries["row"]) != expected).any():
            return f"does not number its rows in order, in {file.name}"
        if ledger.record_ranges(entries) != file.records or not _mark(entries, spans, held):
            return f"names records that the manifest does not give it, in {file.name}"
        fates += ledger.count_fates(entries)
        rows, tokens = rows + file.rows, tokens + int(ledger.pieces_of(entries)["tokens"].sum())
    if rows != counts.rows_read:
        return f"has {rows:,} rows, and the counts say {counts.rows_read:,}"
    if "unknown" in fates:  # format 2 let a recipe leave its rows' fates unstated
        return None
    counted = Counter(counts.rows_dropped | {ledger.WRITTEN: counts.rows_written})
    for fate in counted | fates:
        # A mixture's repeat that was dropped is counted, and leaves no entry.
        fewer = fate != ledger.WRITTEN and REPEATED_ROWS in counts.notes
        if fates[fate] > counted[fate] or (fates[fate] < counted[fate] and not fewer):
            return f"has {fates[fate]:,} rows as {fate!r}, and the counts say {counted[fate]:,}"
    if tokens not in (0, counts.tokens_written):
        return f"has {tokens:,} tokens, and the counts say {counts.tokens_written:,}"
    for name, flags in held.items():
        if not flags.all():
            return f"has no row for record {spans[name][int(flags.argmin())]:,} of {name}"
    return None


def _mark(entries: pa.Table, spans: dict[str, range], held: dict[str, np.ndarray]) -> bool:
    """Marks the records that hold the rows. False where one is not the build's."""
    for name, records in ledger.records_by_split(entries).items():
        span = spans.get(name, range(0))
        if records.min() < span.start or records.max() >= span.stop:
            return False
        held[name][records - span.start] = True
    return True
