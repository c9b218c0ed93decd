"""Finds the hashes of rows that were read in format 2, whose ledger has none.

A row's text is known where it decodes exactly, and the whole row where its input is unchanged.
"""

import contextlib
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from corpusmill import storage
from corpusmill.dataset.dataset import Dataset
from corpusmill.dataset.decoding.options import SourceOptions
from corpusmill.dataset.decoding.source import Source
from corpusmill.dataset.decoding.whole import WholeRows
from corpusmill.dataset.ledger import ByFate, Ledger, having, parents
from corpusmill.dataset.record_files import RecordSource
from corpusmill.dataset.source_lines import stored_reading
from corpusmill.schemas import ledger, lists
from corpusmill.schemas.counts import DUPLICATE
from corpusmill.schemas.errors import CorpusmillError
from corpusmill.schemas.hashing import hash_texts
from corpusmill.schemas.ledger import REMOVED, WRITTEN
from corpusmill.schemas.manifest import Input, LedgerFile
from corpusmill.schemas.removals import FOLDER, Name, Removals, file_keys, hash_names
from corpusmill.transforms.inputs.digests import digest_inputs
from corpusmill.transforms.readers.helpers.table_batch import TableBatch
from corpusmill.transforms.readers.opening import open_batches


def earlier_removals(dataset: Dataset) -> Removals:
    """What a dataset of format 2 keeps out: ids, whole inputs, and single lines."""
    manifest, book = dataset.manifest, Ledger(dataset)
    files = (file for file in manifest.files if file.name.startswith(f"{FOLDER}/"))
    ids = np.frombuffer(b"".join(storage.read_bytes(dataset.path(file)) for file in files), "<u8")
    found, whole = Removals.of(ids, ids), {x.path: x for x in manifest.inputs if x.removed}
    for path, file in whole.items():
        found |= Removals.of(file_keys(file), hash_names(Name.REQUESTED_FILE, [path]))
    rows, requests = [], []
    for part, entries in book.find(ByFate([REMOVED])):
        for entry in entries.select(["row", "file", "id"]).to_pylist():
            label = book.present_path(part, entry["file"])
            path = next(filter(book.input_paths.get, parents(label)), label)
            kind = Name.ID if entry["id"] and path not in whole else Name.REQUESTED_FILE
            rows.append(entry["row"])
            requests.append(hash_names(kind, [entry["id"] if kind == Name.ID else path])[0])
    return found | keys_from_inputs(book, np.array(rows, np.int64), np.array(requests, np.uint64))


def keys_from_inputs(
    book: Ledger, rows: np.ndarray, requests: np.ndarray, known: np.ndarray | None = None
) -> Removals:
    """Reads the rows again. Where that fails, and a row is not `known`, marks its file."""
    manifest, entries = book.dataset.manifest, book.look_up(rows, "line", "id")
    inputs = {each.path: each for each in manifest.inputs}
    wanted: dict[str, dict[tuple[str, int], int]] = defaultdict(dict)
    for place, row in enumerate(rows.tolist()):
        entry = entries[row]
        # After a step, an id may stand for one of several rows on its line.
        if not (entry["id"] and manifest.steps):
            path = next(filter(inputs.get, parents(entry["file"])), "")
            wanted[path][entry["file"], entry["line"]] = place
    keys, owners = [], []
    for path, places in wanted.items():
        with contextlib.suppress(CorpusmillError, OSError, KeyError):
            for spot, hashes in _read_again(book.dataset, inputs[path], set(places)):
                if (found := places.pop(spot, None)) is not None:
                    keys += hashes
                    owners += [found] * len(hashes)
        for place in () if path not in inputs or inputs[path].removed else places.values():
            if not (entries[int(rows[place])]["id"] or (known is not None and known[place])):
                keys.append(hash_names(Name.UNKNOWN_ROWS, [path])[0])
                owners.append(place)
    return Removals.of(np.array(keys, np.uint64), requests[owners])


def _read_again(
    dataset: Dataset, file: Input, places: set[tuple[str, int]]
) -> Iterator[tuple[tuple[str, int], list[int]]]:
    now = storage.stat(file.path)
    if not now or now.size != file.bytes:
        return
    file = file.model_copy(update={"modified": now.modified})
    if digest_inputs([file])[0].digest != file.digest:
        return
    recipe = dataset.recipe
    with open_batches(file, stored_reading(dataset)) as (_, batches):
        for batch in batches:
            spots = [(batch.label(file.path), line) for line in batch.lines.tolist()]
            if rows := [row for row, spot in enumerate(spots) if spot in places]:
                hashes = [batch.hashes()]
                if recipe.is_known_by_text() and not dataset.manifest.steps:
                    hashes.append(hash_texts(recipe.plain_texts(batch)))
                yield from ((spots[row], [each[row] for each in hashes]) for row in rows)


def decoded_hashes(book: Ledger, files: Sequence[LedgerFile]) -> dict[str, np.ndarray]:
    """By the name of each of those files of the ledger: its rows' text hashes."""
    dataset = book.dataset
    found = {file.name: np.zeros(file.rows, np.uint64) for file in files}
    if not (files and dataset.recipe.is_known_by_text() and dataset.manifest.shards):
        return found
    schema, options = dataset.manifest.record_schema, SourceOptions.checked({})
    rows = WholeRows(Source(RecordSource.of(dataset), options, schema, dataset.kit, dataset.recipe))
    numbers = {file.name: number for number, file in enumerate(book.files)}
    for file in files:
        tables = rows.tables(range(numbers[file.name], numbers[file.name] + 1))
        hashes = [each for table in tables for each in _text_hashes(table, dataset)]
        entries = book.read(file, "fate", "records")
        written = having(entries["fate"], WRITTEN.__eq__) & (lists.lengths(entries["records"]) > 0)
        if len(hashes) == written.sum():
            found[file.name][written] = hashes
    for file in files:  # a duplicate has the text of its twin
        entries = book.read(file, "fate", "twin")
        places = np.flatnonzero(having(entries["fate"], DUPLICATE.__eq__))
        twins = ledger.filled(entries["twin"], -1)[places]
        for place, twin, home in zip(places, twins, book.homes(twins), strict=True):
            if home >= 0 and (other := book.files[home]).name in found:
                found[file.name][place] = found[other.name][twin - other.first_row]
    return found


def _text_hashes(rows: pa.Table, dataset: Dataset) -> np.ndarray:
    """A decoded column has the name of the option that said where it was in the input."""
    recipe = dataset.recipe
    options = recipe.model_dump()
    own = {x: x for x in rows.column_names if x in options and not isinstance(options[x], tuple)}
    try:
        reader = type(recipe).checked(options | own)
        return hash_texts(reader.plain_texts(TableBatch(np.arange(len(rows)), rows)))
    except CorpusmillError:
        return np.zeros(len(rows), np.uint64)
