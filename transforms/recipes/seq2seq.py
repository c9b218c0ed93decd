"""seq2seq: pairs of texts, as T5, SeqIO and Tensor2Tensor read them."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

import numpy as np
import pyarrow as pa
from pydantic import BeforeValidator, Field, model_validator

from corpusmill.schemas import lists
from corpusmill.schemas.counts import EMPTY, PADDING, Counts
from corpusmill.schemas.errors import UsageError
from corpusmill.schemas.options import Column, Flag
from corpusmill.schemas.schema import Records, Schema
from corpusmill.transforms.readers.batch import Batch
from corpusmill.transforms.readers.helpers.columns import ABSENT, dig
from corpusmill.transforms.recipes.block import Block, Cut, Placement
from corpusmill.transforms.recipes.helpers.packing import Packer, batches, best_fit_pairs
from corpusmill.transforms.recipes.helpers.sequences import (
    Sequences,
    admit,
    bare,
    check_room,
    tokens_admitted,
    too_long_notices,
)
from corpusmill.transforms.recipes.helpers.texts import pair_lines
from corpusmill.transforms.recipes.kit import Kit
from corpusmill.transforms.recipes.optional.decoding import Span, misfit
from corpusmill.transforms.recipes.recipe import Recipe
from corpusmill.transforms.tokenizers.tokenizer import END_OF_TEXT, Tokenizer, TokenizerOptions

_SIDES = ("inputs", "targets")
_PACKED = ("", "_segment_ids", "_positions")
_LONGEST = 1 << 24


def _two_lengths(value: Any) -> str:
    given = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    lengths = [int(each) if each.strip().isdecimal() else 0 for each in given.split(",")]
    if len(lengths) > 2 or not 2 <= min(lengths) <= max(lengths) <= _LONGEST:
        raise ValueError(f"Give IN,OUT such as 512,128, each from 2 to {_LONGEST:,}")
    return f"{lengths[0]},{lengths[-1]}"


class Seq2seq(Recipe, TokenizerOptions):
    tokenizer_advice = "Name one, such as --tokenizer google-t5/t5-small or --tokenizer bytes."
    too_short = "Check that both sides hold text, and that the pairs fit in --length."
    cannot_remove = None

    inputs: Column = Field("inputs", description="the source or prompt")
    targets: Column = Field("targets", description="its translation or answer")
    length: Annotated[Annotated[str, BeforeValidator(_two_lengths)] | None, Flag("IN,OUT")] = Field(
        None, description="the most ids on each side (default: all)"
    )
    too_long: Literal["truncate", "drop"] = Field(
        "truncate", description="what becomes of a pair beyond --length"
    )
    packing: Literal["none", "best-fit"] = Field(
        "none", description="an unpadded record a pair; several whole pairs in each record"
    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.too_long == "drop" and not self.length and self.packing == "none":
            raise UsageError("--too-long drop has no limit to go by", "Add --length IN,OUT.")
        return self

    @property
    def limits(self) -> np.ndarray:
        """Formats 1 and 2 packed to 512 where no length was given."""
        if self.length:
            return np.array(self.length.split(","), np.int64)
        return np.full(2, 512 if self.packing == "best-fit" else np.iinfo(np.int64).max)

    def reserved_words(self) -> tuple[str, ...]:
        return (END_OF_TEXT,)

    def check(self, kit: Kit) -> None:
        if kit.tokenizer.eos is None:
            what = "the tokenizer has no end-of-text token"
            raise UsageError(what, "Name one of its tokens with --eos-token, to end each side.")
        if self.packing != "none" and not self.length:
            raise UsageError(
                f"--packing {self.packing} has no length to go by", "Add --length IN,OUT."
            )
        check_room(int(self.limits.min()), *_around(kit.tokenizer))

    def columns(self) -> tuple[str, ...]:
        return self.inputs, self.targets

    def stand_ins(self, row: Mapping[str, Any], kit: Kit) -> tuple[dict[str, Any], tuple[str, ...]]:
        lacking = dig(row, self.targets) in (None, ABSENT)
        return ({self.targets: "a"}, ("targets",)) if lacking else ({}, ())

    def token_columns(self) -> tuple[str, ...]:
        return _SIDES

    def prepare(self, batch: Batch, kit: Kit) -> pa.Table:
        sides = []
        for texts in map(batch.texts, self.columns()):
            tokens = kit.tokenizer.encode(texts, batch.counts)
            sides.append(bare(tokens, kit, *_around(kit.tokenizer)))
            blank = np.fromiter(map(str.isspace, texts), bool, len(texts))
            batch.drop(blank | (lists.lengths(sides[-1]) == 0), EMPTY)
        return pa.Table.from_arrays(sides, _SIDES)

    def cut(self, kit: Kit) -> Cut:
        if self.packing == "none":
            return Cut()
        # Packing costs more than in step with the block, and each block leaves a window part full.
        return Cut(size=min(max(1 << 20, 128 * int(self.limits.sum())), 1 << 24))

    def _packers(self, kit: Kit) -> list[Packer]:
        padding, limits = kit.tokenizer.padding if kit.spec else 0, self.limits.tolist()
        return [Packer(x, self.packing, n, padding) for x, n in zip(_SIDES, limits, strict=True)]

    def tokens_kept(self, rows: pa.Table, kit: Kit) -> np.ndarray:
        opening, closing = map(len, _around(kit.tokenizer))
        rooms = (self.limits - opening - closing).tolist()
        return tokens_admitted([rows[side] for side in _SIDES], rooms, self.too_long, closing)

    def record_schema(self, kit: Kit) -> Schema:
        return Schema(
            tuple(x for packer in self._packers(kit) for x in packer.features(packer.padding))
        )

    def shape(self, block: Block, kit: Kit) -> Iterator[Records]:
        sides = [Sequences.of(block.rows[side]).framed(*_around(kit.tokenizer)) for side in _SIDES]
        sides = admit(block, sides, self.limits.tolist(), self.too_long)
        sizes = np.stack([side.sizes for side in sides])
        pieces = Placement.of_rows(np.arange(sizes.shape[1]), sides[0].tokens + sides[1].tokens)
        pieces, width = replace(pieces, size=sizes[0]), 0
        if self.packing == "best-fit" and len(pieces):
            windows, width = best_fit_pairs(sizes, self.limits), int(self.limits.sum())
            block.counts.note(PADDING, (windows.max() + 1) * width - sizes.sum())
            pieces = replace(pieces, record=windows).take(np.argsort(windows, kind="stable"))
        block.write(replace(pieces.closed_up(), row=sides[0].rows[pieces.row]))
        firsts = [side.bounds for side in sides]
        for some in batches(pieces, width):
            records: dict[str, pa.Array] = {}
            for packer, side, bounds in zip(self._packers(kit), sides, firsts, strict=True):
                own = replace(some, size=side.sizes[some.row]).closed_up()
                records |= packer.fill(side, bounds[some.row], own)
            yield records

    def notices(self, counts: Counts, kit: Kit) -> list[str]:
        return too_long_notices(counts, "pair", f"{self.limits[0]},{self.limits[1]}")

    def unshape(self, span: Span, kit: Kit) -> Iterator[pa.Table]:
        for records in span.records:
            sides = zip(self._packers(kit), self._segments(records, kit), strict=True)
            columns = [packer.unpack(records, pieces).as_lists() for packer, pieces in sides]
            if kit.spec:
                columns = [kit.tokenizer.decode(_text_ids(each, kit.tokenizer)) for each in columns]
            yield pa.Table.from_arrays(columns, _SIDES)

    def _segments(self, records: Records, kit: Kit) -> tuple[Placement, Placement]:
        inputs, targets = (packer.segments(records) for packer in self._packers(kit))
        if not np.array_equal([inputs.record, inputs.row], [targets.record, targets.row]):
            raise misfit("packed pairs", "inputs and targets have different segments")
        return inputs, targets

    def keep_only(self, records: Records, pieces: Placement, kit: Kit) -> tuple[Records, Placement]:
        inputs, targets = self._segments(records, kit)
        every, wanted = (each.record * _LONGEST + each.start for each in (inputs, pieces))
        kept, moved = self._packers(kit)[0].keep_only(records, pieces)
        answers, _ = self._packers(kit)[1].keep_only(records, targets.take(np.isin(every, wanted)))
        return {**kept, **answers}, moved

    def as_lines(self, rows: pa.Table, to: str, kit: Kit) -> pa.Array:
        return pair_lines(rows["inputs"], rows["targets"])

    def originals(self, batch: Batch, kit: Kit) -> pa.Table:
        return pa.Table.from_arrays([batch.strings(column) for column in self.columns()], _SIDES)

    @classmethod
    def recognise(cls, schema: Schema) -> Self | None:
        # A side that is always one number is a label, not a text.
        if schema.proto != "example" or any(
            each.kind != "int64" or each.optional or each.length == 1 for each in schema.features
        ):
            return None
        names = {each.name for each in schema.features}
        if names == {side + suffix for side in _SIDES for suffix in _PACKED}:
            return cls.model_construct(packing="best-fit")
        return cls.model_construct() if names == set(_SIDES) else None


def _around(tokenizer: Tokenizer) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The tokenizer's own special ids. Where they do not end a text, the end-of-text id does."""
    assert tokenizer.eos is not None
    ended = tokenizer.eos in tokenizer.closing
    return tokenizer.opening, tokenizer.closing if ended else (tokenizer.eos,)


def _text_ids(side: pa.Array, tokenizer: Tokenizer) -> pa.Array:
    """Without the special ids, and without any padding after the last end-of-text id."""
    if tokenizer.eos is not None and len(closing := _around(tokenizer)[1]) > 1:
        return Sequences.of(side).unframed(tokenizer.opening, closing).as_lists()
    ids, bounds = lists.values(side), lists.offsets(side)
    real = np.flatnonzero((ids == tokenizer.eos) | ((ids != 0) & (ids != tokenizer.pad)))
    if not len(real):
        return side
    last = real[np.searchsorted(real, bounds[1:]) - 1]
    closed = (last >= bounds[:-1]) & (last < bounds[1:]) & (ids[last] == tokenizer.eos)
    sizes = np.where(closed, last, bounds[1:]) - bounds[:-1]
    found = Sequences.of(lists.sliced(side, 0, sizes))
    return found.unframed(tokenizer.opening, []).as_lists()
