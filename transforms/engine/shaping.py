"""A block of staged rows is numericalized, and shaped into records by the recipe."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import xxhash

from corpusmill.schemas import lists, wire
from corpusmill.schemas.counts import BAD_ROW, UNKNOWN
from corpusmill.schemas.ledger import NO_PIECES, PIECE
from corpusmill.schemas.schema import Records, Schema
from corpusmill.transforms.engine.origins import COPY, FILE, LINE, SOURCE, own_columns
from corpusmill.transforms.engine.prepared import Reject
from corpusmill.transforms.engine.step import ROW
from corpusmill.transforms.recipes.block import Block
from corpusmill.transforms.recipes.kit import Kit
from corpusmill.transforms.recipes.recipe import Recipe


def random_for(seed: int, split: str, block: int, purpose: int = 0) -> np.random.Generator:
    return np.random.default_rng([seed, xxhash.xxh3_64_intdigest(split.encode()), block, purpose])


def numericalized(rows: pa.Table, recipe: Recipe, kit: Kit) -> pa.Table:
    """The rows with ids in their token columns. Only a word splitter's are not ids already."""
    for name in recipe.token_columns():
        tokens = lists.whole(rows[name])
        if (ids := kit.tokenizer.numericalize(tokens)) is not tokens:
            rows = rows.set_column(rows.schema.get_field_index(name), name, ids)
    return rows


class Shaper:
    """Takes a block's staged rows, then gives its records, and then its bad rows."""

    def __init__(self, block: Block, recipe: Recipe, kit: Kit) -> None:
        self.block, self._recipe, self._kit = block, recipe, kit
        self.origins: list[pa.Table] = []  # FILE, LINE and ROW, for each of `block.tables`
        self.longest: dict[str, int] = {}  # by feature
        self._unknown = 0  # in all the rows, for a recipe that does not count those it writes

    @classmethod
    def of_split(
        cls, tables: list[pa.Table], split: str, seed: int | None, recipe: Recipe, kit: Kit
    ) -> "Shaper":
        """For rows that are at hand, taken as a whole split in one block."""
        random = np.random.default_rng() if seed is None else random_for(seed, split, 0)
        size = sum(int(recipe.weights(own_columns(table)).sum()) for table in tables)
        shaper = cls(Block(split, [], random, size), recipe, kit)
        for table in tables:
            shaper.add(table, 0, len(table))
        return shaper

    def add(self, table: pa.Table, start: int, stop: int) -> None:
        """The rows from `start` to `stop` begin in this block, so it is the one to count them."""
        rows = numericalized(own_columns(table), self._recipe, self._kit)
        names, kit = self._recipe.token_columns(), self._kit
        if names and (unknown := kit.tokenizer.unk) not in (None, kit.tokenizer.eos):
            self.block.unknown_id = unknown
            found = (lists.values(rows[name][start:stop]) == unknown for name in names)
            self._unknown += int(sum(map(np.count_nonzero, found)))
        self.block.tables.append(rows)
        marks = (SOURCE, COPY) if SOURCE in table.schema.names else ()
        self.origins.append(table.select([FILE, LINE, ROW, *marks]))

    def records(self, schema: Schema) -> Iterator[Records]:
        if not self.origins:
            return
        files = pa.concat_tables(self.origins).unify_dictionaries()[FILE].chunks
        self.block.files = np.concatenate([lists.to_numpy(chunk.indices) for chunk in files])
        for records in self._recipe.shape(self.block, self._kit):
            _measure(records, schema, self.longest)
            self.block.counts.records += len(next(iter(records.values()), ()))
            yield records
        written = self.block.unknown
        self.block.counts.note(UNKNOWN, self._unknown if written is None else written)

    def pieces(self, number: int) -> np.ndarray:
        """After `records`: where the rows lie in them. `number` is the block's."""
        if not self.origins:
            return NO_PIECES
        placement, _ = self.block.provenance()
        pieces = np.empty(len(placement), PIECE)
        pieces["row"] = self._numbers()[placement.row]
        pieces["copy"] = self.marks(COPY)[placement.row]
        pieces["rank"] = (number << 32) + np.arange(len(pieces))
        for name in "record", "start", "size", "tokens":
            pieces[name] = getattr(placement, name)
        return pieces

    def fates(self) -> dict[str, list[int]]:
        """After `records`: the rows that were dropped here, by reason. No repeat is listed."""
        _, reasons = self.block.provenance()
        firsts = {reason: rows[self.marks(COPY)[rows] == 0] for reason, rows in reasons.items()}
        return {why: self._numbers()[rows].tolist() for why, rows in firsts.items() if len(rows)}

    def marks(self, name: str) -> np.ndarray:
        """Each row's SOURCE or COPY, which is 0 outside a mixture."""
        if name not in self.origins[0].schema.names:
            return np.zeros(sum(map(len, self.origins)), np.int32)
        return np.concatenate([lists.to_numpy(each[name]) for each in self.origins])

    def _numbers(self) -> np.ndarray:
        return np.concatenate([lists.to_numpy(each[ROW]) for each in self.origins])

    def bad_rows(self) -> list[Reject]:
        """Counts and gives the rows that only the whole input showed to be bad."""
        block = self.block
        if not block.problems:
            return []
        rows = sorted(block.problems)
        tokens = np.concatenate([self._recipe.count_tokens(table) for table in block.tables])
        block.counts.drop(BAD_ROW, rows=len(rows), tokens=tokens[rows].sum())
        places = pa.concat_tables(self.origins).take(rows).to_pylist()
        return [
            Reject(
                place[FILE], place[LINE], found.what, found.fix, block.shown.get(row), place[ROW]
            )
            for (row, found), place in zip(sorted(block.problems.items()), places, strict=True)
        ]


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
