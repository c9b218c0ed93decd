"""Staged pairs to the values of their records, without those that cannot be written."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from corpusmill.schemas import lists
from corpusmill.schemas.counts import TRUNCATED
from corpusmill.transforms.recipes.block import Block, Placement
from corpusmill.transforms.recipes.helpers.sequences import TRUNCATED_ROWS, truncated
from corpusmill.transforms.recipes.labels.numbering import (
    reject_labels,
    reject_listed_labels,
)
from corpusmill.transforms.recipes.relations.facts import Facts
from corpusmill.transforms.recipes.relations.sentence import PER_TOKEN


def written_pairs(block: Block, facts: Facts, length: int | None) -> pa.Table:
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


def token_features(
    rows: pa.Table, facts: Facts, distance: int, length: int | None
) -> dict[str, pa.LargeListArray]:
    sizes = lists.to_numpy(rows["size"])
    places = lists.spans(np.zeros(len(sizes), np.int64), sizes).astype(np.int32)
    found = {"word_ids": _filled(np.zeros(len(places), np.uint8), rows["tokens"], sizes)}
    ends = []
    for side in "12":
        start, end = (np.repeat(lists.to_numpy(rows[x + side]), sizes) for x in ("start", "end"))
        away = places - np.clip(places, start, end)
        types = facts.types.ids(rows[f"type{side}"]).astype(np.int32)
        found[f"et_ids{side}"] = np.repeat(types, sizes) * (away == 0)
        found[f"position_ids{side}"] = np.clip(away, -distance, distance) + (distance + 1)
        ends.append(end)
    thirds = np.ones(len(places), np.uint8) + (places > ends[0]) + (places > ends[1])
    tags = lists.whole(rows["tags"])
    tag_ids = lists.from_offsets(facts.tags.ids(tags.flatten()), lists.offsets(tags))
    found["chunks"] = _filled(thirds, tag_ids, sizes)
    found["spath_ids"] = _filled(np.zeros(len(places), np.uint8), rows["path"], sizes)
    bounds = lists.bounds_of(sizes)
    whole = {n: lists.from_offsets(_filled(found[n], rows[n], sizes), bounds) for n in PER_TOKEN}
    return {name: truncated(steps, length) for name, steps in whole.items()}


def pair_features(
    rows: pa.Table, facts: Facts, split: str, length: int | None
) -> dict[str, np.ndarray]:
    (task, labels), ones = facts.task(split), np.ones(len(rows), np.int64)
    sizes = _filled(lists.to_numpy(rows["size"]), rows["seq_len"], ones)
    return {
        "label": labels.ids(facts.labels_of(rows, split)),
        "task": _filled(task * ones, rows["task"], ones),
        "seq_len": np.minimum(sizes, length or sizes),
    }


def fitting(rows: pa.Table, length: int | None) -> np.ndarray:
    """The pairs that keep both entities when they are cut to the length."""
    last = np.maximum(lists.to_numpy(rows["end1"]), lists.to_numpy(rows["end2"]))
    return last < (length or np.inf)


def slices(rows: pa.Table, tokens: int) -> Iterator[pa.Table]:
    """Runs of rows with about that many tokens."""
    starts = lists.bounds_of(lists.to_numpy(rows["size"]))[:-1]
    firsts = np.unique(starts // tokens, return_index=True)[1].tolist()
    for first, stop in zip(firsts, [*firsts[1:], len(rows)], strict=False):
        yield rows.slice(first, stop - first)


def _filled(
    computed: np.ndarray, held: pa.Array | pa.ChunkedArray, sizes: np.ndarray
) -> np.ndarray:
    """The computed values, replaced by those of each list that is not empty."""
    holding = lists.lengths(held) > 0
    if not holding.any():
        return computed
    if holding.all():
        return lists.values(held)
    values = computed.astype(np.int64)
    values[np.repeat(holding, sizes)] = lists.values(held)
    return values
