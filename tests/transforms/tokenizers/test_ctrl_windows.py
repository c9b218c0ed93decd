"""The recipe alone, on any division of its rows into fragments, blocks, batches and spans."""

from collections import Counter
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from corpusmill.schemas import lists
from corpusmill.schemas.counts import Counts
from corpusmill.schemas.errors import DataError
from corpusmill.schemas.schema import Feature, Schema
from corpusmill.transforms.recipes.block import Block
from corpusmill.transforms.recipes.ctrl import Ctrl
from corpusmill.transforms.recipes.ctrl.windows import SHORT_TAIL, SKIPPED
from corpusmill.transforms.recipes.kit import Kit
from corpusmill.transforms.recipes.optional.decoding import MORE, Span
from corpusmill.transforms.tokenizers import VOCABULARY
from tests.transforms.tokenizers.kinds import fetch
from tests.transforms.tokenizers.reference import ctrl_windows

WORDS, UNK, CODE = ["<pad>", "<unk>", "C", "a", "b"], 1, 2
KIT = Kit(fetch("whitespace", reserved=("C",))[0], {VOCABULARY: "\n".join([*WORDS, ""]).encode()})


def several(items, most):
    return st.lists(items, min_size=1, max_size=most)


# Files of rows of fragments of ids.
corpora = several(several(several(several(st.sampled_from([3, 4, 3, 4, UNK]), 7), 2), 4), 3)


def recipe(length):
    return Ctrl(tokenizer="whitespace", control_code="C", length=length)


def shaped(files, length, size):
    fragments = [
        (number, turn == 0, ids)
        for number, file in enumerate(files)
        for row in file
        for turn, ids in enumerate(row)
    ]
    numbers, begins, ids = zip(*fragments, strict=True)
    table = pa.table(
        {"text": pa.array(ids, pa.large_list(pa.uint16())), "begins": np.uint8(begins)}
    )
    bounds = lists.bounds_of(lists.lengths(table["text"]))
    edges = [*range(0, max(bounds[-1] // size, 1) * size, size), bounds[-1]]
    records, starts, counts = [], [], Counts()
    for start, stop in pairwise(edges):
        first = np.searchsorted(bounds[1:], start, "right")
        end = np.searchsorted(bounds[:-1], stop + recipe(length).cut(KIT).overlap)
        block = Block("train", [table[first:end]], None, stop - start, start - bounds[first])
        block.last, block.files = stop == bounds[-1], np.array(numbers[first:end])
        block.file_offset = bounds[first] - bounds[numbers.index(numbers[first])]
        made = [
            row for each in recipe(length).shape(block, KIT) for row in pa.table(each).to_pylist()
        ]
        starts += [len(records) + n for n in block.starts]
        records += made
        counts += block.counts
    return records, starts, counts


def by_a_loop(files, length):
    records, texts, tokens, rows = [], [], Counter(), Counter()
    for file in files:
        ids = [number for row in file for fragment in row for number in fragment]
        starts = ctrl_windows(ids, length, UNK)[0]
        covered = (len(ids) - 1) // (length - 1) * (length - 1) + 1 if len(ids) >= length else 0
        fates = [SKIPPED] * covered + [SHORT_TAIL] * (len(ids) - covered)
        for start in starts:
            window = ids[start : start + length]
            records.append({"input": [CODE, *window[:-1]], "output": window})
            fates[start : start + length] = ["written"] * length
            if start - (length - 1) in starts:
                texts[-1] += window[1:]
            else:
                texts.append(list(window))
        tokens.update(fates)
        for a, b in pairwise(np.cumsum([0, *(sum(map(len, row)) for row in file)])):
            rows["written" if "written" in fates[a:b] or b - a > length else fates[a]] += 1
    return records, [" ".join(WORDS[n] for n in text) for text in texts], tokens, rows


@given(corpora, st.integers(2, 6), st.integers(1, 30))
def test_records_and_counts_equal_a_loop_for_any_block_size(files, length, size):
    records, _, counts = shaped(files, length, size)
    expected, _, tokens, rows = by_a_loop(files, length)
    assert records == expected
    assert Counter(counts.tokens_dropped, written=counts.tokens_written) == tokens
    assert Counter(counts.rows_dropped, written=counts.rows_written) == rows


def batches(records, size):
    kind = pa.large_list(pa.int64())
    return [
        {key: pa.array([each[key] for each in records[n : n + size]], kind) for key in records[0]}
        for n in range(0, len(records), size)
    ]


def decoded(span, kit=KIT):
    texts, goes_on = [], False
    for row in (row for table in recipe(2).unshape(span, kit) for row in table.to_pylist()):
        texts.append(texts.pop() + row["text"] if goes_on else row["text"])
        goes_on = row.get(MORE)
    assert not goes_on
    return texts


@given(corpora, st.integers(2, 5), st.integers(1, 20), st.integers(1, 6), st.integers(1, 3))
def test_texts_come_back_once_from_any_spans(files, length, block, span, batch):
    records, starts, _ = shaped(files, length, block)
    texts = []
    for first in range(0, len(records), span):
        own, after = (batches(x, batch) for x in (records[first:][:span], records[first + span :]))
        before = batches([records[first - 1]], 1)[0] if first else None
        texts += decoded(Span(own, first, before, after, starts=starts))
    assert texts == by_a_loop(files, length)[1]


def foreign(*windows, code=CODE):
    return [{"input": [code, *window[:-1]], "output": list(window)} for window in windows]


def test_other_peoples_records_are_joined_by_their_overlap_and_control_code():
    records = foreign((3, 3, 4), (4, 3, 3), (4, 4, 4)) + foreign((4, 3, 4), code=3)
    assert decoded(Span(batches(records, 3))) == ["a a b a a", "b b b", "b a b"]
    assert decoded(Span(batches(records, 3), ordered=False))[:2] == ["a a b", "b a a"]
    assert decoded(Span(batches(records[:2], 1)), Kit()) == [[3, 3, 4], [3, 3]]
    assert recipe(3).describe(batches(records, 4)[0], KIT) == {"control code": [*"CCCa"]}


def test_records_that_only_have_ctrls_features_are_not_misread():
    with pytest.raises(DataError, match="--recipe none"):
        decoded(Span(batches([{"input": [3, 4, 4], "output": [3, 3, 3]}], 1)))


def test_only_two_id_features_of_one_fixed_length_are_recognised():
    def schema(*forms):
        return Schema(tuple(Feature(*form) for form in forms))

    given_ids = ("input", "int64", 8)
    assert Ctrl.recognise(schema(("output", "int64", 8), given_ids)).length == 8
    for other in ("output", "int64", 9), ("output", "float", 8), ("target", "int64", 8):
        assert Ctrl.recognise(schema(given_ids, other)) is None
    assert Ctrl.recognise(schema(("input", "int64"), ("output", "int64"))) is None
