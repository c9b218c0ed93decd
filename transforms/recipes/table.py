"""table: any columns, a row or a batch of rows to a record."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import groupby
from typing import Annotated, Any, Literal, Self

import msgspec
import numpy as np
import pyarrow as pa
from pydantic import Field, model_validator

from corpusmill.schemas import lists
from corpusmill.schemas.counts import Counts
from corpusmill.schemas.errors import UsageError
from corpusmill.schemas.options import Flag, Repeated
from corpusmill.schemas.schema import Records, Schema
from corpusmill.transforms.readers.batch import Batch, Reading
from corpusmill.transforms.readers.helpers.header import by_number
from corpusmill.transforms.recipes.block import Block, Placement
from corpusmill.transforms.recipes.helpers import row_batches
from corpusmill.transforms.recipes.helpers.numerals import ROUNDED
from corpusmill.transforms.recipes.helpers.row_batches import SIZE, BatchedRows
from corpusmill.transforms.recipes.helpers.sequences import Sequences, bare
from corpusmill.transforms.recipes.helpers.table import column_types, restoring, staging
from corpusmill.transforms.recipes.helpers.table.choices import Choices
from corpusmill.transforms.recipes.helpers.table.column_types import Node, TypeChooser
from corpusmill.transforms.recipes.helpers.table.conforming import Conformer
from corpusmill.transforms.recipes.helpers.table.layout import RowCodec
from corpusmill.transforms.recipes.helpers.table.notices import notices_for
from corpusmill.transforms.recipes.helpers.table.survey import Seen, survey
from corpusmill.transforms.recipes.recipe import Kit, Span
from corpusmill.transforms.tokenizers.tokenizer import TokenizerOptions

_ROW = "/row"  # staged beside the token columns, whose names hold no slash
_Columns = Annotated[Repeated, Flag("COLUMN")]


class Table(BatchedRows, TokenizerOptions):
    keep: _Columns = Field((), description="store only these columns")
    drop: _Columns = Field((), description="leave these columns out")
    column: Annotated[Repeated, Flag("NAME:TYPE")] = Field(
        (),
        description="a column's type: int64, float, bool, string, bytes, json, ragged (not a "
        "tensor), or a tensor's own, such as raw-uint8 or raw-float64",
    )
    text: _Columns = Field((), description="store these columns as the tokenizer's ids")
    null: Annotated[Repeated, Flag("TEXT")] = Field(
        (), description="a cell that means null, such as NA, beside the empty one"
    )
    decimal: Literal["point", "comma"] | None = Field(
        None, description="the cells' decimal mark; the other one then marks thousands"
    )
    proto: Literal["example", "sequence"] | None = Field(
        None, description="sequence puts lists in feature lists (default: example)"
    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if bool(self._choices.texts) != bool(self.tokenizer):
            raise UsageError("--text and --tokenizer go together", "Give both, or neither.")
        return self

    @cached_property
    def _choices(self) -> Choices:
        return Choices.parse(self.keep, self.drop, self.text, self.column)

    def columns(self) -> tuple[str, ...]:
        return self.keep + self.text if self.keep else ()

    def reading(self, reading: Reading) -> Reading:
        reading = replace(reading, columns=self.columns(), stored=True)
        if by_number(self.text) and reading.format is None:
            return replace(reading, format="csv-noheader")
        return reading

    def text_columns(self) -> tuple[str, ...]:
        return tuple(self._choices.texts)

    def identity(self, batch: Batch) -> Sequence[bytes]:
        return staging.identities(batch, self._choices)

    def is_known_by_text(self) -> bool:
        """A text here may be a title or a name, which many different rows share."""
        return False

    def prompts(self, batch: Batch) -> Sequence[str | bytes]:
        """Which column is the answer is not known, so all the texts count."""
        return self.plain_texts(batch) if self.has_text() else self.identity(batch)

    def token_columns(self) -> tuple[str, ...]:
        return tuple(f"/{name}" if name[:1] == "_" else name for name in self._choices.texts)

    def prepare(self, batch: Batch, kit: Kit) -> pa.Table:
        staged = staging.stage(batch, self._choices, self.null)
        column_types.check_header(batch, staged, self._choices)
        columns = {_ROW: staged, SIZE: lists.from_numpy(staging.sizes(staged) // 4 + 4)}
        for name, path in zip(self.token_columns(), self._choices.texts, strict=True):
            tokens = kit.tokenizer.encode(Conformer(None).texts(staged, path), batch.counts)
            if any(around := kit.tokenizer.around):
                tokens = Sequences.of(bare(tokens, kit, *around)).framed(*around).as_lists()
            columns[name] = tokens
        notes = {"semicolons": "yes"} if getattr(batch, "delimiter", None) == ";" else {}
        if batch.form == "typed":
            notes["schema"] = restoring.pack_schema(batch.table().schema)
        return pa.table(columns, metadata=notes)

    def survey(self, rows: pa.Table) -> Any:
        notes = rows.schema.metadata or {}
        seen = survey(lists.whole(rows[_ROW]), self.decimal, semicolons=b"semicolons" in notes)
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
        earlier = _root(kit) if kit.facts else None
        root = TypeChooser(self._choices, self.proto, self.batch_size > 1).root(seen, earlier)
        column_types.check_columns(root, None if earlier else seen, self._choices)
        column_types.check_features(RowCodec(root, self.proto, self.batch_size).schema)
        return {"columns": msgspec.to_builtins(root), "original": original or "", "sizes": sizes}

    def record_schema(self, kit: Kit) -> Schema:
        return RowCodec(_root(kit), self.proto, self.batch_size).schema

    def shape(self, block: Block, kit: Kit) -> Iterator[Records]:
        codec = RowCodec(_root(kit), self.proto, self.batch_size)
        tables = self._conformed(block, codec.root, len(codec.schema.features))
        for rows, groups in row_batches.in_batches(tables, self.batch_size):
            yield codec.encode(lists.whole(rows[_ROW]), groups)
        sound = np.flatnonzero(block.sound())
        tokens = np.concatenate([self.count_tokens(each) for each in block.tables])
        block.write(Placement.of_rows(sound, tokens[sound], self.batch_size))

    def _conformed(self, block: Block, root: Node, features: int) -> Iterator[pa.Table]:
        start = 0
        for _, alike in groupby(block.tables, lambda table: table.schema):
            for some in row_batches.slices(pa.concat_tables(alike), features):
                rows, conformer = self._conform(some, root)
                first, start, bad = start, start + len(some), sorted(conformer.problems)
                if bad:
                    texts = staging.shown(lists.whole(some[_ROW].take(bad)))
                    for row, text in zip(bad, texts, strict=True):
                        problem = conformer.problems[row]
                        block.reject(first + row, problem.what, problem.fix, text)
                    some = some.filter(~np.isin(np.arange(len(some)), bad))
                    rows, conformer = self._conform(some, root)
                for name in self.token_columns():
                    block.count_unknown(lists.values(some[name]))
                block.counts.note(ROUNDED, conformer.rounded)
                if len(rows):
                    yield pa.table({_ROW: rows})

    def _conform(self, staged: pa.Table, root: Node) -> tuple[pa.StructArray, Conformer]:
        ids = (
            lists.whole(staged[name]).cast(pa.large_list(pa.int64()))
            for name in self.token_columns()
        )
        conformer = Conformer(self.decimal, dict(zip(self._choices.texts, ids, strict=True)))
        return conformer.rows(lists.whole(staged[_ROW]), root), conformer

    def notices(self, counts: Counts, kit: Kit) -> list[str]:
        return notices_for(counts, _root(kit), self.record_schema(kit))

    def unshape(self, span: Span, kit: Kit) -> Iterator[pa.Table]:
        codec = RowCodec(_root(kit), self.proto, self.batch_size)
        return (self._restore(codec.decode(records), codec.root, kit) for records in span.records)

    def keep_only(self, records: Records, pieces: Placement, kit: Kit) -> tuple[Records, Placement]:
        if self.batch_size == 1:
            return super().keep_only(records, pieces, kit)
        codec = RowCodec(_root(kit), self.proto, self.batch_size)
        listed = codec.decode_as_stored(records)
        kept, groups = row_batches.regrouped(lists.offsets(listed), pieces)
        return codec.encode(listed.flatten().take(kept), groups), pieces.closed_up()

    def originals(self, batch: Batch, kit: Kit) -> pa.Table:
        conformer, root = Conformer(self.decimal), _root(kit)
        rows = conformer.rows(staging.stage(batch, self._choices, self.null), root)
        for row, problem in conformer.problems.items():
            batch.reject(row, problem.what, problem.fix)
        return self._restore(rows, root, kit)

    def _restore(self, rows: pa.StructArray, root: Node, kit: Kit) -> pa.Table:
        original = restoring.unpack_schema(kit.facts["original"])
        fields = [each for each in original if not self._choices.alters((each.name,))]
        original = pa.schema(fields, original.metadata)
        return restoring.restore(rows, root, original, partial(_spelt, kit))


def _root(kit: Kit) -> Node:
    return msgspec.convert(kit.facts["columns"], Node)


def _spelt(kit: Kit, ids: pa.Array) -> pa.Array:
    return kit.tokenizer.decode(Sequences.of(ids).unframed(*kit.tokenizer.around).as_lists())
