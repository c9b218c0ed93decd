"""The second pass: a block is numericalized, shaped, encoded and staged."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import xxhash

from corpusmill.runners import events
from corpusmill.schemas import lists, wire
from corpusmill.schemas.counts import BAD_ROW, UNKNOWN
from corpusmill.schemas.example.codec import encode_records
from corpusmill.schemas.schema import Records, Schema
from corpusmill.schemas.tfrecord.framing import frame
from corpusmill.transforms.recipes.block import Block
from corpusmill.transforms.recipes.recipe import Kit, Recipe
from corpusmill.transforms.staging import runs
from corpusmill.transforms.staging.blocks import ENCODING, BlockPlan, cut_of
from corpusmill.transforms.staging.pieces import (
    Extent,
    Reject,
    own_columns,
    read_footer,
    read_table,
)
from corpusmill.transforms.staging.rows import FILE, LINE
from corpusmill.transforms.staging.staging import refusal
from corpusmill.transforms.staging.tally import Encoded
from corpusmill.transforms.staging.work import Rules, Work, reuse, save


def encode_block(plan: BlockPlan, work: Work) -> Iterator[Encoded]:
    name = work.path("blocks", f"{plan.split}-{plan.number}")
    encoded = reuse(f"{name}.json", Encoded)
    if encoded is None or not encoded.run.is_whole():
        encoded = _encode(plan, work, name)
        save(f"{name}.json", encoded)
    events.advance(work.root, ENCODING, plan.stop - plan.start)
    yield encoded


def _encode(plan: BlockPlan, work: Work, name: str) -> Encoded:
    recipe, kit = work.rules.recipe, work.kit("settled")
    block, origins = load_block(plan, work.rules, kit)
    run = runs.Run(plan.split, plan.number, f"{name}.records")
    encoded = Encoded(run, block.counts)
    schema = recipe.record_schema(kit)
    with runs.writing(run) as writer:
        for records in recipe.shape(block, kit) if block.tables else ():
            writer.add(frame(encode_records(schema, records)))
            _measure(records, schema, encoded.longest)
    block.counts.records = run.records
    encoded.starts = [int(each) for each in block.starts]
    if rejects := late_rejects(block, origins, recipe):
        if not work.rules.reading.skip:
            raise refusal(rejects[0])
        encoded.rejects = f"{name}.rejects"
        save(encoded.rejects, rejects)
    return encoded


def random_for(seed: int, split: str, block: int, purpose: int = 0) -> np.random.Generator:
    return np.random.default_rng([seed, xxhash.xxh3_64_intdigest(split.encode()), block, purpose])


def load_block(plan: BlockPlan, rules: Rules, kit: Kit) -> tuple[Block, list[pa.Table]]:
    """The block, and the file and line of its rows."""
    recipe, cut = rules.recipe, cut_of(rules, kit)
    random = random_for(rules.seed, plan.split, plan.number)
    block = Block(plan.split, [], random, plan.stop - plan.start, last=plan.last)
    origins: list[pa.Table] = []
    for table, before, lines_before in _tables(plan, cut.overlap):
        weights = recipe.weights(own_columns(table))
        bounds = before.weight + lists.bounds_of(weights)
        own, beyond = np.searchsorted(bounds[:-1], [plan.start, plan.stop])
        first, stop = own, beyond
        if cut.within_rows:
            first = np.searchsorted(bounds[1:], plan.start, side="right")
            stop = np.searchsorted(bounds[:-1], plan.stop + cut.overlap)
        if first >= stop:
            continue
        if not block.tables:
            block.skip = max(plan.start - int(bounds[first]), 0)
            earlier = before + Extent.of(table.slice(0, first), weights[:first])
            same_file = earlier.last_file == table[FILE][int(first)].as_py()
            block.file_offset = earlier.tail if same_file else 0
        table = table.slice(first, stop - first)
        rows = numericalize(own_columns(table), recipe, kit)
        # A row that reaches into two blocks is counted by the one in which it starts.
        starting = rows.slice(max(own - first, 0), max(beyond - max(own, first), 0))
        block.counts.note(UNKNOWN, count_unknown(starting, recipe, kit))
        block.tables.append(rows)
        origins.append(origins_of(table, lines_before))
    if origins:
        block.files = file_numbers(origins)
    return block, origins


def origins_of(table: pa.Table, lines_before: int = 0) -> pa.Table:
    lines = lists.from_numpy(lists.to_numpy(table[LINE]) + lines_before)
    return pa.Table.from_arrays([table[FILE], lines], [FILE, LINE])


def file_numbers(origins: list[pa.Table]) -> np.ndarray:
    files = pa.concat_tables(origins).unify_dictionaries()[FILE].chunks
    return np.concatenate([lists.to_numpy(chunk.indices) for chunk in files])


def _tables(plan: BlockPlan, overlap: int) -> Iterator[tuple[pa.Table, Extent, int]]:
    for share in plan.shares:
        before = share.before
        for stored in read_footer(share.path, share.size).tables:
            if stored.split != plan.split:
                continue
            after = before + stored.extent
            if after.weight > plan.start and before.weight < plan.stop + overlap:
                yield read_table(share.path, stored.place), before, share.lines_before
            before = after


def numericalize(rows: pa.Table, recipe: Recipe, kit: Kit) -> pa.Table:
    for name in recipe.token_columns():
        ids = kit.tokenizer.numericalize(lists.whole(rows[name]))
        rows = rows.set_column(rows.schema.get_field_index(name), name, ids)
    return rows


def count_unknown(rows: pa.Table, recipe: Recipe, kit: Kit) -> int:
    names = recipe.token_columns()
    if not names or not len(rows) or kit.tokenizer.unk in (None, kit.tokenizer.eos):
        return 0
    return sum(int(np.count_nonzero(lists.values(rows[n]) == kit.tokenizer.unk)) for n in names)


def _measure(records: Records, schema: Schema, longest: dict[str, int]) -> None:
    for feature in schema.features:
        column = records.get(feature.key)
        if column is None or not len(column):
            continue
        if feature.raw and not feature.sequence:
            items = lists.whole(column).flatten().cast(pa.large_binary())
            width = np.dtype(feature.raw.dtype).itemsize
            most = int(wire.sizes(items).max()) // width if len(items) else 0
        else:
            most = int(lists.lengths(column).max())
        longest[feature.key] = max(longest.get(feature.key, 0), most)


def late_rejects(block: Block, origins: list[pa.Table], recipe: Recipe) -> list[Reject]:
    if not block.problems:
        return []
    rows = sorted(block.problems)
    tokens = np.concatenate([recipe.count_tokens(table) for table in block.tables])
    block.counts.drop(BAD_ROW, rows=len(rows), tokens=tokens[rows].sum())
    places = pa.concat_tables(origins).take(rows).to_pylist()
    return [
        Reject(place[FILE], place[LINE], found.what, found.fix, block.shown.get(row))
        for (row, found), place in zip(sorted(block.problems.items()), places, strict=True)
    ]
