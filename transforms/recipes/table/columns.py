"""A row's columns as features, each in the type that the whole input gives it."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from itertools import groupby
from typing import Annotated, Any, ClassVar, Literal

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from corpusmill.schemas import lists
from corpusmill.schemas.counts import Counts
from corpusmill.schemas.options import Flag, Repeated
from corpusmill.schemas.schema import Records, Schema
from corpusmill.transforms.readers.batch import Batch
from corpusmill.transforms.recipes.block import Block, Placement
from corpusmill.transforms.recipes.helpers import row_batches
from corpusmill.transforms.recipes.helpers.numerals import ROUNDED
from corpusmill.transforms.recipes.helpers.row_batches import SIZE
from corpusmill.transforms.recipes.helpers.sequences import Sequences
from corpusmill.transforms.recipes.kit import Kit
from corpusmill.transforms.recipes.optional.decoding import Span
from corpusmill.transforms.recipes.recipe import Recipe
from corpusmill.transforms.recipes.table import arrays, column_types, restoring, staging
from corpusmill.transforms.recipes.table.choices import Choices
from corpusmill.transforms.recipes.table.column_types import Node, TypeChooser
from corpusmill.transforms.recipes.table.conforming import Conformer
from corpusmill.transforms.recipes.table.layout import RowCodec
from corpusmill.transforms.recipes.table.notices import notices_for
from corpusmill.transforms.recipes.table.survey import Seen, survey

ROW = "/row"  # staged beside the token columns, whose names hold no slash
Names = Annotated[Repeated, Flag("COLUMN")]

_UTF8 = "string", "json", "decimal"


class Columns(Recipe):
    """What `table`, `documents` and --keep share."""

    cannot_remove = None
    exact: ClassVar[bool] = False  # no number is rounded

    keep: Names = Field((), description="store only these columns")
    drop: Names = Field((), description="leave these columns out")
    column: Annotated[Repeated, Flag("NAME:TYPE")] = Field(
        (),
        description="a column's type: int64, float, bool, string, bytes, json, ragged (not a "
        "tensor), or a tensor's own, such as raw-uint8 or raw-float64",
    )
    null: Annotated[Repeated, Flag("TEXT")] = Field(
        (), description="a cell that means null, such as NA, beside the empty one"
    )
    decimal: Literal["point", "comma"] | None = Field(
        None, description="the cells' decimal mark; the other one then marks thousands"
    )

    @cached_property
    def _choices(self) -> Choices:
        return Choices.parse(self.keep, self.drop, (), self.column)

    @property
    def _form(self) -> tuple[str | None, int]:
        """The kind of proto, and the rows in each."""
        return None, 1

    def _codec(self, root: Node) -> RowCodec:
        return RowCodec(root, *self._form)

    def columns(self) -> tuple[str, ...]:
        return self.keep + self.text_columns() if self.keep else ()

    def stores(self, annotation: str) -> bool:
        return annotation in self.keep

    def _stage(self, batch: Batch) -> pa.StructArray:
        staged = staging.stage(batch, self._choices, self.null)
        if unwanted := [name for name in batch.annotations if not self.stores(name)]:
            fields = {k: v for k, v in arrays.fields_of(staged).items() if k not in unwanted}
            return arrays.record_of(fields, np.ones(len(staged), bool))
        return staged

    def prepare(self, batch: Batch, kit: Kit) -> pa.Table:
        staged = self._stage(batch)
        column_types.check_header(batch, staged, self._choices)
        notes = {"semicolons": "yes"} if getattr(batch, "delimiter", None) == ";" else {}
        if batch.form == "typed":
            notes["schema"] = restoring.pack_schema(batch.table().schema)
        sizes = lists.from_numpy(staging.sizes(staged) // 4 + 4)
        return pa.table({ROW: staged, SIZE: sizes}, metadata=notes)

    def weights(self, rows: pa.Table) -> np.ndarray:
        return lists.to_numpy(rows[SIZE])

    def identity(self, batch: Batch) -> Sequence[bytes]:
        return staging.identities(batch, self._choices)

    def survey(self, rows: pa.Table) -> Any:
        notes = rows.schema.metadata or {}
        seen = Seen()
        for staged in _staged(rows):
            seen += survey(staged.drop_null(), self.decimal, semicolons=b"semicolons" in notes)
        return [
            msgspec.to_builtins(seen),
            notes.get(b"schema", b"").decode(),
            row_batches.measure(rows),
        ]

    def settle(self, surveys: Iterator[tuple[str, Any]], kit: Kit) -> dict[str, Any]:
        # Splits are surveyed in turns that depend on the parts, and "first" must not.
        by_split = {split: Seen() for split in kit.splits}
        original, sizes = kit.facts.get("original"), [0, 0, 0]
        for split, (found, schema, measured) in surveys:
            by_split[split] += msgspec.convert(found, Seen, str_keys=True)
            original = restoring.shared_schema(original, schema)
            sizes = row_batches.add_measures(sizes, measured)
        seen = Seen()
        for each in by_split.values():
            seen += each
        earlier, (proto, batch_size) = root_of(kit) if kit.facts else None, self._form
        root = TypeChooser(self._choices, proto, batch_size > 1, self.exact).root(seen, earlier)
        column_types.check_columns(root, None if earlier else seen, self._choices)
        column_types.check_features(self._codec(root).schema)
        return {"columns": msgspec.to_builtins(root), "original": original or "", "sizes": sizes}

    def record_schema(self, kit: Kit) -> Schema:
        return self._codec(root_of(kit)).schema

    def shape(self, block: Block, kit: Kit) -> Iterator[Records]:
        codec = self._codec(root_of(kit))
        tables = self._conformed(block, codec.root, len(codec.schema.features))
        for rows, groups in row_batches.in_batches(tables, self._form[1]):
            yield codec.encode(lists.whole(rows[ROW]), groups)
        sound = np.flatnonzero(block.sound())
        tokens = np.concatenate([self.count_tokens(each) for each in block.tables])
        block.write(Placement.of_rows(sound, tokens[sound], self._form[1]))

    def _conformed(self, block: Block, root: Node, features: int) -> Iterator[pa.Table]:
        start = 0
        for _, alike in groupby(block.tables, lambda table: table.schema):
            for some in row_batches.slices(pa.concat_tables(alike), features):
                rows, conformer = self.conform(some, root)
                first, start, bad = start, start + len(some), sorted(conformer.problems)
                if bad:
                    for row in bad:
                        [own] = [x[row : row + 1] for x in _staged(some) if x[row].is_valid]
                        problem, [text] = conformer.problems[row], staging.shown(own)
                        block.reject(first + row, problem.what, problem.fix, text)
                    some = some.filter(~np.isin(np.arange(len(some)), bad))
                    rows, conformer = self.conform(some, root)
                for name in self.token_columns():
                    block.count_unknown(lists.values(some[name]))
                block.counts.note(ROUNDED, conformer.rounded)
                if len(rows):
                    yield pa.table({ROW: rows})

    def notices(self, counts: Counts, kit: Kit) -> list[str]:
        return notices_for(counts, root_of(kit), self.record_schema(kit))

    def unshape(self, span: Span, kit: Kit) -> Iterator[pa.Table]:
        codec = self._codec(root_of(kit))
        return (self._restore(codec.decode(records), codec.root, kit) for records in span.records)

    def originals(self, batch: Batch, kit: Kit) -> pa.Table:
        conformer, root = Conformer(self.decimal), root_of(kit)
        rows = conformer.rows(self._stage(batch), root)
        for row, problem in conformer.problems.items():
            batch.reject(row, problem.what, problem.fix)
        return self._restore(rows, root, kit)

    def _restore(self, rows: pa.StructArray, root: Node, kit: Kit) -> pa.Table:
        original = restoring.unpack_schema(kit.facts["original"])
        fields = [each for each in original if not self._choices.alters((each.name,))]
        original = pa.schema(fields, original.metadata)
        return restoring.restore(rows, root, original, partial(_spelt, kit))

    def conform(self, staged: pa.Table, root: Node) -> tuple[pa.StructArray, Conformer]:
        """Staged rows in their columns' types, and a conformer that holds their problems."""
        ids = (
            lists.whole(staged[name]).cast(pa.large_list(pa.int64()))
            for name in self.token_columns()
        )
        conformer = Conformer(self.decimal, dict(zip(self._choices.texts, ids, strict=True)))
        first, *others = (conformer.rows(each, root) for each in _staged(staged))
        return pc.coalesce(first, *others) if others else first, conformer

    def plain_features(self, kit: Kit) -> dict[str, tuple[bool, bool]]:
        found = plain_values(root_of(kit), single=self._form[1] == 1)
        return {name: (single, node.kind in _UTF8) for name, node, single in found}


def _staged(rows: pa.Table) -> list[pa.StructArray]:
    """A mixture has a column for each type of staged row, which is null where a row has another."""
    return [lists.whole(rows[name]) for name in rows.column_names if name.startswith(ROW)]


def plain_values(node: Node, name: str = "", *, single: bool) -> Iterator[tuple[str, Node, bool]]:
    """Each feature that is no tensor and no ids: its name, its values, and whether it has one."""
    if node.raw or node.kind == "tokens":
        return
    if node.kind == "list":
        yield from plain_values(node.children[0], name, single=False)
    elif node.kind == "record":
        for child in node.children:
            inner = f"{name}/{child.name}" if name else child.name
            yield from plain_values(child, inner, single=single)
    else:
        yield name, node, single


def root_of(kit: Kit) -> Node:
    return msgspec.convert(kit.facts["columns"], Node)


def _spelt(kit: Kit, ids: pa.Array) -> pa.Array:
    return kit.tokenizer.decode(Sequences.of(ids).unframed(*kit.tokenizer.around).as_lists())
