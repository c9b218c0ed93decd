"""Makes a ledger file's entries from the chunks that hold its rows, and from their pieces."""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from corpusmill.schemas import ledger, lists
from corpusmill.schemas.errors import CorpusmillError
from corpusmill.schemas.strings import as_strings
from corpusmill.transforms.engine.chunks import Chunk
from corpusmill.transforms.engine.origins import DETAIL, FATE, FILE, HASHES, ID, LINE, SPLIT, TWIN
from corpusmill.transforms.engine.step import ROW

Fates = dict[str, list[int]]  # the rows that a block dropped, by reason
_NAMES = {ROW: "row", FILE: "file", LINE: "line", ID: "id"} | dict(
    zip(HASHES, ledger.HASHES, strict=True)
)


def make_entries(
    span: range, chunks: Sequence[Chunk], pieces: np.ndarray, late: Iterable[Fates]
) -> dict[str, pa.Array]:
    """The ledger's columns for a range of rows."""
    chunks = sorted(chunks, key=lambda chunk: chunk.number)
    origins = _origins(span, chunks)
    rows = np.arange(span.start, span.stop)
    fates, names = ledger.codes(origins[FATE])
    names.append(ledger.WRITTEN)
    for reason, dropped in sorted(each for block in late for each in block.items()):
        fates[np.array(dropped) - span.start] = len(names)
        names.append(reason)
    placed = np.isin(rows, pieces["row"]) | (fates == names.index(ledger.WRITTEN))
    twins = ledger.filled(origins[TWIN], -1)
    ids = origins["id"]
    hashes = ledger.hash_ids(ids.to_pylist()) if ids.null_count < len(ids) else np.zeros(len(ids))
    return {
        **{name: origins[name] for name in (*_NAMES.values(), DETAIL)},
        **ledger.piece_columns(rows, pieces),
        "source": _sources(rows, chunks),
        "id_hash": lists.from_numpy(hashes.astype(np.uint32)),
        "fate": as_strings(names).take(lists.from_numpy(fates)),
        "twin": ledger.where(twins >= 0, origins[TWIN]),
        "split": ledger.where(placed, origins[SPLIT]),
    }


def _origins(span: range, chunks: Sequence[Chunk]) -> pa.Table:
    """An entry for each row. A document in fragments is as its first, unless it was dropped."""
    tables = [each for chunk in chunks for each in chunk.dropped()]
    tables += [each for chunk in chunks for each in chunk.origins()]
    schema = pa.schema(map(ledger.SCHEMA.field, (*_NAMES.values(), FATE, DETAIL, TWIN, SPLIT)))
    table = pa.concat_tables(_conformed(each, span, schema) for each in tables)
    found, firsts = np.unique(lists.to_numpy(table["row"]), return_index=True)
    if len(found) != len(span):
        what = f"the ledger has {len(found):,} of the {len(span):,} rows from row {span.start:,}"
        fix = "Nothing was published. This is a fault in corpusmill: please report it."
        raise CorpusmillError(what, fix)
    return table.take(lists.from_numpy(firsts))


def _sources(rows: np.ndarray, chunks: Sequence[Chunk]) -> pa.Array:
    if not chunks[0].source:
        return pa.nulls(len(rows))
    homes = np.searchsorted([chunk.first_row for chunk in chunks], rows, side="right") - 1
    return as_strings([chunk.source for chunk in chunks]).take(lists.from_numpy(homes))


def _conformed(table: pa.Table, span: range, schema: pa.Schema) -> pa.Table:
    rows = lists.to_numpy(table[ROW])
    table = table.filter(lists.mask((rows >= span.start) & (rows < span.stop)))
    found = {_NAMES.get(name, name): table[name] for name in table.column_names}
    arrays = [found.get(each.name, pa.nulls(len(table))).cast(each.type) for each in schema]
    return pa.Table.from_arrays(arrays, schema=schema)
