"""A batch's sentences to the rows that are staged: one for each entity pair."""

from collections.abc import Sequence
from itertools import chain, permutations

import numpy as np
import pyarrow as pa

from corpusmill.schemas import limits, lists
from corpusmill.schemas.strings import as_strings, strings
from corpusmill.transforms.readers.batch import Batch
from corpusmill.transforms.recipes.contract import SOURCE_ROW
from corpusmill.transforms.recipes.labels.numbering import (
    reject_labels,
    reject_listed_labels,
)
from corpusmill.transforms.recipes.relations.forms import read_sentences
from corpusmill.transforms.recipes.relations.sentence import PER_TOKEN, Pair, Sentence
from corpusmill.transforms.recipes.relations.trees import CYCLE, Forest

NEGATIVE = "\0"  # the label of an added pair, until its task's no-relation class is known
READY = (*PER_TOKEN, "task", "seq_len")
_HEADS = "Count heads from 1, with 0 for the root; or from 0, with -1 for the root."


def pair_table(batch: Batch, *, negatives: bool) -> pa.Table:
    """A list column is empty in the rows whose input does not give it."""
    sentences, rows = _with_pairs(batch, negatives)
    pairs = [pair for each in sentences for pair in each.pairs]
    counts = np.fromiter((len(each.pairs) for each in sentences), np.int64, len(sentences))
    whose = np.repeat(np.arange(len(sentences)), counts)
    owners = np.array(rows, np.int64)[whose]

    def per_pair(values: pa.Array) -> pa.Array:
        return values if len(pairs) == len(sentences) else values.take(lists.from_numpy(whose))

    sizes = np.fromiter((each.size for each in sentences), np.int32, len(sentences))
    columns = {SOURCE_ROW: lists.from_numpy(owners), "size": lists.from_numpy(sizes[whose])}
    firsts, seconds, labels = zip(*pairs, strict=True) if pairs else ((), (), ())
    for side, entities in ("1", firsts), ("2", seconds):
        starts, ends, types = zip(*entities, strict=True) if pairs else ((), (), ())
        columns[f"start{side}"] = lists.from_numpy(np.array(starts, np.int32))
        columns[f"end{side}"] = lists.from_numpy(np.array(ends, np.int32))
        columns[f"type{side}"] = _strings(types)
    columns["label"] = _strings(labels)
    columns["tokens"] = per_pair(_string_lists([each.tokens for each in sentences]))
    columns["tags"] = per_pair(_string_lists([each.tags for each in sentences]))
    ready = [each.ready or {} for each in sentences] if any(s.ready for s in sentences) else []
    for name in READY:
        held = [each.get(name, ()) for each in ready]
        columns[name] = per_pair(_integer_lists(held, len(sentences)))
    table = pa.table(columns)
    heads = per_pair(_integer_lists([each.heads for each in sentences], len(sentences)))
    _check_names(table, owners, batch)
    return table.append_column("path", _paths(table, heads, owners, batch))


def reject_foreign_ids(rows: pa.Table, batch: Batch, size: int) -> None:
    ids = lists.values(rows["word_ids"])
    owners = np.repeat(lists.to_numpy(rows[SOURCE_ROW]), lists.lengths(rows["word_ids"]))
    for at in np.flatnonzero((ids < 0) | (ids >= size)).tolist():
        what = f"word_ids holds {ids[at]}, and the vocabulary has {size:,} ids"
        batch.reject(owners[at], what, "Give --vocab the file that the ids came from.")


def _with_pairs(batch: Batch, negatives: bool) -> tuple[list[Sentence], list[int]]:
    """The sentences that have a pair, and the row of each."""
    kept: list[Sentence] = []
    rows: list[int] = []
    for row, sentences in read_sentences(batch):
        tokens = 0
        for each in sentences:
            most = len(each.pairs) + negatives * len(each.entities) * (len(each.entities) - 1)
            tokens += each.size * most
        if tokens > limits.PAIR_TOKENS:
            what = (
                f"the row's pairs have {tokens:,} tokens, and the limit is {limits.PAIR_TOKENS:,}"
            )
            batch.reject(row, what, "Divide it into shorter sentences or documents.")
            continue
        before = len(kept)
        for each in sentences:
            if negatives:
                each.pairs += _unrelated(each)
            if each.pairs:
                kept.append(each)
                rows.append(row)
        if len(kept) == before:
            batch.dropped[row] = "no entity pair"
        elif len(kept) - before < len(sentences):
            batch.counts.note("sentences with no pair", len(sentences) - len(kept) + before)
    return kept, rows


def _unrelated(sentence: Sentence) -> list[Pair]:
    """Relations are directed, so the reverse of a related pair is among them."""
    related = {(first[:2], second[:2]) for first, second, _ in sentence.pairs}
    by_span: dict[tuple[int, int], tuple[int, int, str]] = {}
    for each in sentence.entities:
        by_span.setdefault(each[:2], each)
    spans = (pair for pair in permutations(by_span, 2) if pair not in related)
    return [(by_span[first], by_span[second], NEGATIVE) for first, second in spans]


def _check_names(table: pa.Table, owners: np.ndarray, batch: Batch) -> None:
    def reject(pair: int, what: str, fix: str) -> None:
        batch.reject(owners[pair], what, fix)

    reject_labels(table["label"], reject)
    reject_labels(table["type1"], reject, noun="entity type")
    reject_labels(table["type2"], reject, noun="entity type")
    reject_listed_labels(table["tags"], reject, noun="chunk tag")


def _paths(table: pa.Table, heads: pa.Array, owners: np.ndarray, batch: Batch) -> pa.Array:
    sizes = lists.lengths(heads)
    if not (parsed := sizes > 0).any():
        return lists.from_lengths(np.zeros(0, np.uint8), sizes)

    def without(wrong: np.ndarray, values: np.ndarray, what: str) -> np.ndarray:
        for row in np.unique(np.repeat(owners, sizes)[wrong]).tolist():
            batch.reject(row, what, _HEADS)
        return np.where(wrong, 0, values)

    values = lists.values(heads)
    from_0 = np.minimum.reduceat(values, lists.offsets(heads)[:-1][parsed]) == -1
    values = values + np.repeat(from_0, sizes[parsed])
    if (outside := (values < 0) | (values > np.repeat(sizes, sizes))).any():
        values = without(outside, values, "a token's head is outside its sentence")
    forest = Forest(values, sizes[parsed])
    if (cyclic := forest.depths == CYCLE).any():
        forest = Forest(without(cyclic, values, "the dependency heads form a cycle"), sizes[parsed])
    first, second = (
        forest.head_tokens(*(lists.to_numpy(table[end + side])[parsed] for end in ("start", "end")))
        for side in "12"
    )
    return lists.from_lengths(forest.paths(first, second), sizes)


def _strings(texts: Sequence[str]) -> pa.LargeStringArray:
    """Three times as quick as encoding each, by way of a separator that text seldom holds."""
    data = np.frombuffer("\n".join([*texts, ""]).encode(), np.uint8)
    inner = data != ord("\n")
    ends = np.flatnonzero(~inner)
    if len(ends) != len(texts):
        return as_strings(texts)
    return strings(data[inner], np.append(0, ends - np.arange(len(ends))))


def _string_lists(rows: Sequence[Sequence[str]]) -> pa.LargeListArray:
    sizes = np.fromiter(map(len, rows), np.int64, len(rows))
    return lists.from_lengths(_strings(list(chain.from_iterable(rows))), sizes)


def _integer_lists(rows: Sequence[Sequence[int]], count: int) -> pa.LargeListArray:
    """No rows stand for `count` empty ones."""
    sizes = np.fromiter(map(len, rows), np.int64, count) if rows else np.zeros(count, np.int64)
    return lists.from_lengths(np.fromiter(chain.from_iterable(rows), np.int64, sizes.sum()), sizes)
