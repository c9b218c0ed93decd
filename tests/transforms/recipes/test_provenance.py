"""Each recipe says which rows its records hold, finds them there, and can give them up."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from itertools import pairwise
from unittest import mock

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corpusmill.schemas.errors import UsageError
from corpusmill.schemas.example.codec import encode_records
from corpusmill.schemas.example.parsing import parse_records
from corpusmill.transforms.recipes import recipe_class
from corpusmill.transforms.recipes.block import Block
from corpusmill.transforms.recipes.optional.decoding import MORE, Span
from tests.dataset.every_recipe import TEMPLATED
from tests.jobs import build
from tests.transforms.recipes.conversations import said
from tests.transforms.recipes.tabular import batches_of, jsonl, write

BYTES = {"tokenizer": "bytes"}
EOS = 257
PAIRED = BYTES | {"inputs": "inputs", "targets": "targets"}
few = settings(max_examples=max(settings().max_examples // 20, 1))
# Each number makes one row, whose size it decides. The first rows make sure of some records.
numbers = st.lists(st.integers(1, 40), min_size=4, max_size=25).map(lambda some: [1, 2, 30, *some])


def text(n, size):
    return {"text": f"{n}:" + "abcdefgh"[n % 8] * size}


def pair(n, size):
    return {"inputs": f"{n}:" + "q" * (size % 7), "targets": "a" * size}


def exchange(n, size):
    return {"messages": said(f"{n}:", "a" * size)}


def choice(n, size):
    return {"prompt": f"{n}:", "chosen": "a" * size, "rejected": "b"}


def tagged(n, size):
    return {"words": [f"{n}:", "a" * size], "tags": ["O", "X"]}


def labelled(n, size):
    return text(n, size) | {"label": "xyz"[size % 3]}


def nested(n, size):
    inner = [{"a": k, "b": None if k % 2 else "b"} for k in range(size % 4)]
    return {"n": n, "list": inner, "grid": [[n, size]] * 2, "note": None if size % 2 else "é"}


def related(n, size):
    spans = {"subj_start": 0, "subj_end": 0, "obj_start": size // 4 + 1, "obj_end": size // 4 + 1}
    tokens = [f"w{n}", *["the"] * (size // 4 + 1)]
    return {"tokens": tokens, **spans, "subj_type": "A", "obj_type": "B", "label": "on"}


def line(n, size):
    values = [0.5] * (size % 4)
    return {"label": n, "qid": size, "indices": [*range(1, len(values) + 1)], "values": values}


# The recipe, its rows as they decode, and its options.
CASES = {
    "lm": ("lm", text, BYTES | {"length": 16}),
    "lm with bos": ("lm", text, BYTES | {"length": 16, "bos_token": "<eos>"}),
    "lm pairs": ("lm", pair, PAIRED | {"length": 16, "packing": "concat"}),
    "lm best-fit": ("lm", text, BYTES | {"length": 24, "packing": "best-fit"}),
    "lm best-fit pairs": ("lm", pair, PAIRED | {"length": 64}),
    "lm dropping": ("lm", text, BYTES | {"length": 24, "packing": "none", "too_long": "drop"}),
    "seq2seq": ("seq2seq", pair, BYTES | {"length": "12,20", "too_long": "drop"}),
    "seq2seq packed": ("seq2seq", pair, BYTES | {"length": "30,50", "packing": "best-fit"}),
    "chat": ("chat", exchange, TEMPLATED | {"length": 60}),
    "chat packed": ("chat", exchange, TEMPLATED | {"length": 60, "packing": "best-fit"}),
    "preference": ("preference", choice, BYTES | {"length": 30}),
    "tag": ("tag", tagged, BYTES | {"length": 30}),
    "classify": ("classify", labelled, BYTES),
    "table": ("table", nested, {}),
    "table in batches": ("table", nested, {"batch_size": 3}),
    "table in steps": ("table", nested, {"batch_size": 3, "proto": "sequence"}),
    "table with ids": ("table", nested, BYTES | {"batch_size": 3, "text": "note"}),
    "sparse": ("sparse", line, {}),
    "sparse in batches": ("sparse", line, {"batch_size": 3}),
    "relations": ("relations", related, {"length": 6}),
}


@dataclass
class Shaped:
    block: Block
    records: dict  # as they come back from a shard
    placement: object
    reasons: dict

    def key(self, row):
        return repr(self.block.rows.slice(row, 1).to_pylist())


def shaped_blocks(tmp_path, recipe, path, **options):
    """The dataset, and what each of its blocks came to."""
    kind, found = recipe_class(recipe), []
    shape = kind.shape

    def watched(self, block, kit):
        schema, made = self.record_schema(kit), list(shape(self, block, kit))
        payloads = [pa.array([], pa.large_binary()), *(encode_records(schema, x) for x in made)]
        payloads = pa.concat_arrays(payloads)
        found.append(Shaped(block, parse_records(schema, payloads), *block.provenance()))
        return iter(made)

    with mock.patch.object(kind, "shape", watched):
        return build(tmp_path, recipe, path, **options), found


def built(tmp_path, case, sizes):
    recipe, make, options = CASES[case]
    given = [make(n, size) for n, size in enumerate(sizes)]
    path = jsonl(tmp_path, given)
    if recipe == "sparse":
        entries = ("".join(f" {index}:0.5" for index in row["indices"]) for row in given)
        lines = (f"{r['label']} qid:{r['qid']}{x}\n" for r, x in zip(given, entries, strict=True))
        path = write(tmp_path, "rows.libsvm", "".join(lines))
    size = 6 if "batch_size" in options else 100
    return given, *shaped_blocks(tmp_path, recipe, path, block_size=size, **options)


def whole_rows(dataset, blocks):
    """Each row's pieces, from all the blocks, put together again."""
    recipe, kit, pieces = dataset.recipe, dataset.kit, defaultdict(dict)
    for each in (each for each in blocks if len(each.placement)):
        excerpts = recipe.excerpts(each.records, each.placement, kit)
        assert len(excerpts) == len(each.placement)
        for n, (row, offset) in enumerate(
            zip(each.placement.row, each.placement.offset, strict=True)
        ):
            pieces[each.key(row)][offset] = excerpts.slice(n, 1)
    if not pieces:
        return []
    ordered = [own[offset] for own in pieces.values() for offset in sorted(own)]
    counts = np.array([len(own) for own in pieces.values()])
    return plain(recipe.rejoin(pa.concat_tables(ordered), counts, kit))


def plain(table):
    return [{k: v for k, v in row.items() if k != MORE} for row in table.to_pylist()]


def check_counts(dataset, blocks):
    counts, reasons = dataset.manifest.counts, Counter()
    for each in blocks:
        pieces, records = each.placement, len(next(iter(each.records.values())))
        assert sorted(set(pieces.record.tolist())) == list(range(records))
        places = list(zip(pieces.record, pieces.start, pieces.start + pieces.size, strict=True))
        assert all((a[0], a[2]) <= b[:2] for a, b in pairwise(places))
        for reason, rows in each.reasons.items():
            reasons[reason] += len(rows)
            assert not np.isin(rows, pieces.row).any()
    assert reasons == counts.rows_dropped
    written = {each.key(row) for each in blocks for row in each.placement.row}
    assert len(written) == counts.rows_written


def too_long(case, row):
    if case == "lm dropping":
        return len(row["text"]) + 1 > 24
    if case == "seq2seq":
        return len(row["targets"]) + 1 > 20
    if case.startswith("chat"):  # the template adds 23 ids
        return 23 + sum(len(each["content"]) for each in row["messages"]) > 60
    if case == "preference":
        return len(row["prompt"] + row["chosen"]) + 1 > 30
    if case == "tag":
        return len("".join(row["words"])) + 2 > 30
    return case == "relations" and row["obj_end"] >= 6


def same(found, wanted):
    def spelt(rows):
        return sorted(
            repr(sorted((k, v + 0.0 if type(v) is int else v) for k, v in r.items())) for r in rows
        )

    return spelt(found) == spelt(wanted)


@pytest.mark.parametrize("case", CASES)
@few
@given(sizes=numbers, seed=st.integers(0, 99))
def test_every_row_is_found_where_it_is_placed_and_can_go(tmp_path, case, sizes, seed):
    given, dataset, blocks = built(tmp_path, case, sizes)
    check_counts(dataset, blocks)
    assert sum(x.placement.tokens.sum() for x in blocks) == dataset.manifest.counts.tokens_written
    written = [row for row in given if not too_long(case, row)]
    found = whole_rows(dataset, blocks)
    assert same(found, written)

    recipe, kit, schema = dataset.recipe, dataset.kit, dataset.manifest.record_schema
    assert recipe.cannot_remove is None
    keys = dict.fromkeys(each.key(row) for each in blocks for row in each.placement.row)
    stays = dict(zip(keys, np.random.default_rng(seed).random(len(keys)) < 0.6, strict=True))
    after = []
    for each in blocks:
        pieces = each.placement.take(
            np.array([stays[each.key(r)] for r in each.placement.row], bool)
        )
        if len(pieces):
            records, moved = recipe.keep_only(each.records, pieces, kit)
            stored = parse_records(schema, encode_records(schema, records))
            after.append(replace(each, records=stored, placement=moved))
    left = [row for row, kept in zip(found, stays.values(), strict=True) if kept]
    assert same(whole_rows(dataset, after), left)
    # Nothing else is left for a plain decode, which takes the blocks in order.
    after.sort(key=lambda each: (_number(each), each.block.skip))
    tables = recipe.unshape(Span([each.records for each in after]), kit)
    assert same([row for table in tables for row in plain(table)], left)


def _number(shaped):
    """That of an lm block's first row. Other recipes' blocks decode in any order."""
    first = shaped.block.rows.slice(0, 1).to_pylist()[0]
    ids = "flags" in first and (first.get("text") or first["inputs"])
    return int(bytes(ids).partition(b":")[0]) if ids else 0


def test_padding_takes_the_place_of_a_row_in_a_packed_window(tmp_path):
    path = jsonl(tmp_path, [{"text": each} for each in ("aaa", "bb", "c")])
    found = {}
    for packing in "concat", "best-fit":
        dataset, [one] = shaped_blocks(tmp_path, "lm", path, length=10, packing=packing, **BYTES)
        records, _ = dataset.recipe.keep_only(one.records, one.placement.take([0, 2]), dataset.kit)
        found[packing] = {name: column.to_pylist()[0] for name, column in records.items()}
    assert found["concat"] == {"text": [*b"aaa", EOS, EOS, EOS, EOS, *b"c", EOS, EOS]}
    assert found["best-fit"] == {
        "text": [*b"aaa", EOS, *b"c", EOS, EOS, EOS, EOS, EOS],
        "text_segment_ids": [1, 1, 1, 1, 2, 2, 0, 0, 0, 0],
        "text_positions": [0, 1, 2, 3, 0, 1, 0, 0, 0, 0],
    }


@few
@given(sizes=numbers)
def test_rows_in_a_dropped_tail_have_its_reason(tmp_path, sizes):
    path = jsonl(tmp_path, [text(n, size) for n, size in enumerate([*sizes, 1, 1, 1])])
    options = BYTES | {"length": 32, "tail": "drop", "block_size": 64}
    check_counts(*shaped_blocks(tmp_path, "lm", path, **options))


@pytest.mark.parametrize("recipe", ["lm", "ctrl"])
def test_a_documents_fragments_are_one_piece_in_a_window(tmp_path, recipe):
    story = " ".join(f"word{n}" for n in range(3000))
    options = BYTES | {"length": 500} | ({"control_code": "a"} if recipe == "ctrl" else {})
    with batches_of(2000):
        dataset, [one] = shaped_blocks(tmp_path, recipe, write(tmp_path, "a.txt", story), **options)
    assert len(one.block.rows) > 3 and set(one.placement.row) == {0}
    assert one.placement.record.tolist() == list(range(dataset.manifest.counts.records))
    [found] = whole_rows(dataset, [one])
    assert found["text"] == story[: dataset.manifest.counts.tokens_written]


@few
@given(sizes=numbers)
def test_ctrl_places_each_written_token_once(tmp_path, sizes):
    given = [text(n, size) for n, size in enumerate([*sizes, 1])]
    options = BYTES | {"length": 16, "control_code": "a", "block_size": 50}
    dataset, blocks = shaped_blocks(tmp_path, "ctrl", jsonl(tmp_path, given), **options)
    check_counts(dataset, blocks)
    stream = "".join(row["text"] + "\n" for row in given)
    found = [row["text"] for row in whole_rows(dataset, blocks)]
    found.sort(key=lambda each: int(each.partition(":")[0]) if ":" in each else len(given))
    assert "".join(found) == stream[: (len(stream) - 1) // 15 * 15 + 1]
    assert "overlap" in dataset.recipe.cannot_remove


@few
@given(sizes=numbers)
def test_bert_places_each_a_and_b(tmp_path, sizes):
    given = [{"text": " ".join(f"w{n}x{k}" for k in range(size))} for n, size in enumerate(sizes)]
    options = {"tokenizer": "whitespace", "length": 16, "passes": 2, "block_size": 150}
    dataset, blocks = shaped_blocks(tmp_path, "bert", jsonl(tmp_path, given), **options)
    check_counts(dataset, blocks)
    for each in (each for each in blocks if len(each.placement)):
        ids = np.array(each.records["input_ids"].to_pylist())
        names = ("masked_lm_positions", "masked_lm_ids")
        positions, answers = (np.array(each.records[name].to_pylist()) for name in names)
        np.put_along_axis(ids, positions, answers, axis=1)
        rows, pieces = each.block.rows["text"].to_pylist(), each.placement
        assert len(pieces) == 2 * len(ids)
        for row, record, start, size, offset, _ in zip(*vars(pieces).values(), strict=True):
            assert ids[record, start : start + size].tolist() == rows[row][offset : offset + size]
    assert "paired at random" in dataset.recipe.cannot_remove
    with pytest.raises(UsageError, match="without --whole"):
        whole_rows(dataset, blocks)


def test_a_row_that_only_the_whole_input_shows_to_be_bad_is_named(tmp_path):
    path = jsonl(tmp_path, [{"n": 1}, {"n": [2]}, {"n": 3}, {"n": 4}])
    dataset, [one] = shaped_blocks(tmp_path, "table", path, on_error="skip", batch_size=2)
    check_counts(dataset, [one])
    assert one.reasons["bad row"].tolist() == [1]
    assert (one.placement.row.tolist(), one.placement.record.tolist()) == ([0, 2, 3], [0, 0, 1])


def test_a_recipe_that_only_counts_its_rows_is_told_what_to_call():
    block = Block("train", [pa.table({"ids": [[1], [2]]})], np.random.default_rng(0), 4)
    block.counts.write(rows=2, tokens=2)
    with pytest.raises(UsageError, match=r"block\.write"):
        block.provenance()
