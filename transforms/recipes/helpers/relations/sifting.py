"""The pairs that cannot be written, though their rows were sound."""

import numpy as np
import pyarrow as pa

from corpusmill.schemas import lists
from corpusmill.schemas.counts import TRUNCATED
from corpusmill.transforms.readers.batch import Batch
from corpusmill.transforms.recipes.block import Block, Placement
from corpusmill.transforms.recipes.helpers.labels.numbering import (
    reject_labels,
    reject_listed_labels,
)
from corpusmill.transforms.recipes.helpers.relations.facts import Facts
from corpusmill.transforms.recipes.helpers.relations.features import fitting
from corpusmill.transforms.recipes.helpers.sequences import TRUNCATED_ROWS, truncated
from corpusmill.transforms.recipes.recipe import SOURCE_ROW


def reject_foreign_ids(rows: pa.Table, batch: Batch, size: int) -> None:
    ids = lists.values(rows["word_ids"])
    owners = np.repeat(lists.to_numpy(rows[SOURCE_ROW]), lists.lengths(rows["word_ids"]))
    for at in np.flatnonzero((ids < 0) | (ids >= size)).tolist():
        what = f"word_ids holds {ids[at]}, and the vocabulary has {size:,} ids"
        batch.reject(owners[at], what, "Give --vocab the file that the ids came from.")


def sifted(block: Block, facts: Facts, length: int | None) -> pa.Table:
    """The block's pairs that are written. Each of its pairs is accounted for."""
    rows = block.rows
    _reject_unnumbered(block, facts)
    sound, fits = block.sound(), fitting(rows, length)
    kept, lost = sound & fits, sound & ~fits
    tokens = lists.lengths(rows["tokens"])
    written = np.minimum(tokens, length or tokens)[kept]
    block.write(Placement.of_rows(np.flatnonzero(kept), written))
    block.drop(np.flatnonzero(lost), "entity beyond --length", tokens=tokens[lost].sum())
    block.counts.drop(TRUNCATED, tokens=tokens[kept].sum() - written.sum())
    if length:
        block.counts.note(TRUNCATED_ROWS, np.sum(lists.to_numpy(rows["size"])[kept] > length))
    rows = rows if kept.all() else rows.filter(kept)
    block.counts.note("pairs with no dependency path", _pathless(rows["path"]))
    block.count_unknown(lists.values(truncated(rows["tokens"], length)))
    return rows


def _reject_unnumbered(block: Block, facts: Facts) -> None:
    rows, (task, labels) = block.rows, facts.task(block.split)
    unlabelled = labels.unlabelled if isinstance(labels.unlabelled, str) else None
    reject_labels(facts.labels_of(rows, block.split), block.reject, [labels], "label", unlabelled)
    for side in "12":
        reject_labels(rows[f"type{side}"], block.reject, [facts.types], "entity type")
    reject_listed_labels(rows["tags"], block.reject, [facts.tags], "chunk tag")
    if facts.names_tasks:
        holding = np.flatnonzero(lists.lengths(rows["task"]))
        for row in holding[lists.values(rows["task"]) != task].tolist():
            what = f"the row's task is not {task}, the id that the split {block.split} has"
            block.reject(row, what, "Give the splits in the order of their tasks' ids.")


def _pathless(paths: pa.ChunkedArray) -> int:
    marks = np.diff(lists.bounds_of(lists.values(paths))[lists.offsets(paths)])
    return int(np.count_nonzero((lists.lengths(paths) > 0) & (marks == 0)))
