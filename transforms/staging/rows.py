"""A reader's batch to the rows that are staged: prepared, sifted, counted and given a split."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import xxhash

from corpusmill.schemas import lists, wire
from corpusmill.schemas.counts import BAD_ROW, Counts
from corpusmill.schemas.manifest import TRAIN
from corpusmill.transforms.readers.batch import Batch
from corpusmill.transforms.recipes.recipe import SOURCE_ROW, Kit
from corpusmill.transforms.staging.work import Rules

# Columns that the pipeline adds to staged rows, and takes off again before `Recipe.shape`.
FILE, LINE, KEY, PLACE = "_file", "_line", "_key", "_place"


@dataclass
class Prepared:
    tables: dict[str, pa.Table]  # by split
    counts: Counts


def prepare_rows(
    batch: Batch, file: str, split: str, rules: Rules, kit: Kit, place: int = 0
) -> Prepared:
    """`place` numbers the first row, so that --dedup can tell the earlier of two."""
    holding = bool(rules.holdouts) and split == TRAIN
    keyed = holding and rules.holdout_key
    content = _hashes(rules.recipe.identity(batch)) if rules.dedup or holding else None
    chosen = _hashes(batch.texts(rules.holdout_key or "")) if keyed else content
    table = rules.recipe.prepare(batch, kit)
    table, owners = sound_rows(table, batch)

    counts = _count(batch, owners)
    counts.tokens_read += int(rules.recipe.count_tokens(table).sum())
    names = pa.DictionaryArray.from_arrays(
        lists.from_numpy(np.zeros(len(table), np.int32)),
        wire.from_bytes([file.encode()]).cast(pa.string()),
    )
    table = table.append_column(FILE, names)
    table = table.append_column(LINE, lists.from_numpy(batch.lines[owners].astype(np.int64)))
    if rules.dedup and content is not None:
        # The rows that come of one input row are not repeats of each other.
        keys = content[owners]
        keys[:, 1] += (np.arange(len(owners)) - np.searchsorted(owners, owners)).astype(np.uint64)
        column = pa.Array.from_buffers(pa.binary(16), len(keys), [None, pa.py_buffer(keys)])
        table = table.append_column(KEY, column)
        table = table.append_column(PLACE, lists.from_numpy(place + np.arange(len(table))))
    if not holding or chosen is None:
        return Prepared({split: table}, counts)
    edges = np.cumsum([fraction for _, fraction in rules.holdouts])
    sides = np.searchsorted(edges, chosen[owners, 0] / 2.0**64, side="right")
    splits = [*(name for name, _ in rules.holdouts), split]
    return Prepared(
        {name: table.filter(lists.mask(sides == n)) for n, name in enumerate(splits)}, counts
    )


def sound_rows(table: pa.Table, batch: Batch) -> tuple[pa.Table, np.ndarray]:
    """The rows that were neither rejected nor dropped, and the batch's row behind each."""
    owners = np.arange(len(table))
    if SOURCE_ROW in table.column_names:
        owners = lists.to_numpy(table[SOURCE_ROW]).astype(np.int64)
        table = table.drop_columns([SOURCE_ROW])
    if batch.problems or batch.dropped:
        keep = ~np.isin(owners, [*batch.problems, *batch.dropped])
        table, owners = table.filter(lists.mask(keep)), owners[keep]
    return table, owners


def _count(batch: Batch, owners: np.ndarray) -> Counts:
    counts = Counts()
    counts += batch.counts
    # A row that fans out counts as the rows that it makes; a document, at its last fragment.
    made = np.bincount(owners, minlength=len(batch))
    counts.rows_read += int((np.maximum(made, 1) * batch.ends).sum())
    for row, reason in (batch.dropped | dict.fromkeys(batch.problems, BAD_ROW)).items():
        counts.drop(reason, rows=int(batch.ends[row]))
    return counts


def _hashes(contents: Sequence[str | bytes]) -> np.ndarray:
    """XXH3-128 of each, as two numbers. Splits and stored keys rest on it, so it never changes."""
    hashed = xxhash.xxh3_128_digest
    digests = b"".join([hashed(x.encode() if isinstance(x, str) else x) for x in contents])
    return np.frombuffer(digests, ">u8").astype(np.uint64).reshape(-1, 2)
