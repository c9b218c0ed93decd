"""bert: masked sentence pairs, as BERT's pre-training code reads them."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

import numpy as np
import pyarrow as pa
from pydantic import Field, model_validator

from corpusmill.schemas import lists
from corpusmill.schemas.counts import EMPTY, PADDING, Counts
from corpusmill.schemas.errors import DataError, UsageError
from corpusmill.schemas.options import Column, Flag
from corpusmill.schemas.schema import Feature, Padding, Records, Schema
from corpusmill.schemas.wording import plural
from corpusmill.transforms.readers.batch import Batch, Reading
from corpusmill.transforms.recipes.bert import frames, text
from corpusmill.transforms.recipes.bert.masking import Masker
from corpusmill.transforms.recipes.bert.pairs import SPECIALS, draw_pairs
from corpusmill.transforms.recipes.bert.vocabulary import NAMES, special_ids
from corpusmill.transforms.recipes.block import Block, Cut, Placement
from corpusmill.transforms.recipes.helpers.texts import pair_lines
from corpusmill.transforms.recipes.kit import Kit
from corpusmill.transforms.recipes.optional.decoding import Span
from corpusmill.transforms.recipes.recipe import Recipe
from corpusmill.transforms.tokenizers.tokenizer import TokenizerOptions

LONE_TOKEN = "lone token"
SAME_DOCUMENT = "random Bs from A's own document"
_BATCH_TOKENS = 1 << 18  # random choices are drawn by the batch, so this is part of the format
_FEWEST_PREDICTIONS = 20


class Bert(Recipe, TokenizerOptions):
    tokenizer_advice = (
        "Give a WordPiece vocab.txt, or a name such as google-bert/bert-base-uncased."
    )
    effort = 16
    cannot_remove = "each document is paired at random with others, whose records would go too"
    too_short = "Give at least two documents, with a blank line between them."

    text: Column = Field("text", description="where the document is: a name, dotted path or number")
    length: Annotated[int, Flag("L")] = Field(
        128, ge=SPECIALS + 2, le=1 << 14, description="tokens per record"
    )
    max_predictions: Annotated[int, Flag("P")] = Field(
        _FEWEST_PREDICTIONS,
        ge=1,
        le=1 << 14,
        description="the most masked positions in a record "
        "(default: by the length and the rate, at least 20)",
    )
    passes: int = Field(10, ge=1, le=100, description="times that the text is paired and masked")
    mask_rate: Annotated[float, Flag("FRACTION")] = Field(
        0.15, gt=0, le=1, description="the share of a record's positions to predict"
    )
    short_rate: Annotated[float, Flag("FRACTION")] = Field(
        0.1, ge=0, le=1, description="the share of records that get a random, shorter length"
    )
    masking: Literal["word", "token"] = Field(
        "word", description="choose whole words, or each token by itself"
    )

    @model_validator(mode="after")
    def _predictions_follow_length(self) -> Self:
        if "max_predictions" not in self.model_fields_set:
            wanted = round(self.mask_rate * self.length)
            object.__setattr__(self, "max_predictions", max(wanted, _FEWEST_PREDICTIONS))
        return self

    def reserved_words(self) -> tuple[str, ...]:
        return tuple(names[0] for names in NAMES.values())

    def check(self, kit: Kit) -> None:
        special_ids(kit.tokenizer)

    def columns(self) -> tuple[str, ...]:
        return (self.text,)

    def reading(self, reading: Reading) -> Reading:
        reading = super().reading(reading)
        return replace(reading, document="paragraph") if reading.document == "file" else reading

    def token_columns(self) -> tuple[str, ...]:
        return ("text",)

    def prepare(self, batch: Batch, kit: Kit) -> pa.Table:
        rows = text.tokenize(batch.texts(self.text), kit.tokenizer, batch.counts)
        batch.drop(lists.lengths(rows["text"]) == 0, EMPTY)
        return rows

    def survey(self, rows: pa.Table) -> Any:
        return int(np.count_nonzero(self.count_tokens(rows) > 1))

    def merge_surveys(self, surveys: list[Any]) -> list[Any]:
        return [sum(surveys)]

    def settle(self, surveys: Iterator[tuple[str, Any]], kit: Kit) -> dict[str, Any]:
        documents: Counter[str] = Counter()
        for split, count in surveys:
            documents[split] += count
        # A small holdout or a quiet night may have one. That gets a notice, as a lone block does.
        total = kit.facts.get("documents", 0) + documents.total()
        if total == 1:
            raise DataError(
                "the corpus has only one document, and a random B must come from another",
                "Put a blank line between documents, or give more files or rows.",
            )
        return {"documents": total}

    def cut(self, kit: Kit) -> Cut:
        # Each pass writes the block again, so one of the usual size would keep a worker too long.
        return Cut(size=1 << 20)

    def record_schema(self, kit: Kit) -> Schema:
        def ids(name: str, length: int, mask: str) -> Feature:
            padding = Padding(kit.tokenizer.padding if kit.spec else 0, zero_in=mask)
            return Feature(name, "int64", length, tokens=True, padding=padding)

        return Schema(
            (
                ids(frames.IDS, self.length, frames.REAL),
                *(Feature(name, "int64", self.length) for name in frames.BY_TOKEN[1:]),
                Feature(frames.POSITIONS, "int64", self.max_predictions),
                ids(frames.ANSWERS, self.max_predictions, frames.WEIGHTS),
                Feature(frames.WEIGHTS, "float", self.max_predictions),
                Feature(frames.LABEL, "int64", 1),
            )
        )

    def shape(self, block: Block, kit: Kit) -> Iterator[Records]:
        sound = self.count_tokens(block.rows) > 1
        rows, lone = np.flatnonzero(sound), np.flatnonzero(~sound)
        block.drop(lone, LONE_TOKEN, tokens=len(lone))
        block.unknown = 0
        if not len(rows):
            return
        corpus = text.Corpus.of(block.rows.take(lists.from_numpy(rows)), kit.tokenizer)
        pairs = draw_pairs(corpus, self.length, self.passes, self.short_rate, block.random)
        written = corpus.ids[pairs.covered(len(corpus.ids))]
        block.count_unknown(written)
        block.counts.write(tokens=len(written))
        block.counts.drop(LONE_TOKEN, tokens=len(corpus.ids) - len(written))
        block.counts.note(PADDING, (self.length - pairs.lengths).sum())
        block.counts.note(SAME_DOCUMENT, pairs.random.sum() if len(rows) == 1 else 0)

        framer = frames.Frames(corpus, kit.tokenizer, self.length, self.masking == "word")
        masker = Masker(kit.tokenizer, self.max_predictions, self.mask_rate, block)
        step = max(_BATCH_TOKENS // self.length, 1)
        order = block.random.permutation(len(pairs.random))
        block.write(pairs.take(order).placement(corpus.documents, rows), rows=len(rows))
        for start in range(0, len(order), step):
            some = pairs.take(order[start : start + step])
            matrices, words = framer.fill(some)
            matrices |= masker.mask(matrices[frames.IDS], words, some.lengths)
            yield {name: lists.from_matrix(matrix) for name, matrix in matrices.items()}

    def notices(self, counts: Counts, kit: Kit) -> list[str]:
        notices = []
        if same := counts.notes.get(SAME_DOCUMENT):
            notices.append(
                f"In {plural(same, 'record')} the random B comes from a far part of A's own "
                "document, which is so long that no other is near it. "
                "Blank lines divide a document."
            )
        if (wanted := round(self.mask_rate * self.length)) > self.max_predictions:
            notices.append(
                f"A full record has {self.max_predictions} masked positions, where the rate asks "
                f"for {wanted}. Add --max-predictions {wanted} to keep to the rate."
            )
        return notices

    def unshape(self, span: Span, kit: Kit) -> Iterator[pa.Table]:
        for records in span.records:
            sides = frames.unmasked_sides(records)
            if kit.spec:
                sides = [kit.tokenizer.decode(side) for side in sides]
            random = lists.whole(records[frames.LABEL]).flatten().cast(pa.bool_())
            yield pa.Table.from_arrays([*sides, random], ["a", "b", "is_random_next"])

    def excerpts(self, records: Records, pieces: Placement, kit: Kit) -> pa.Table:
        what = "bert has no whole documents: its records are random pairs, not the input's rows"
        raise UsageError(what, "Decode without --whole.")

    def as_lines(self, rows: pa.Table, to: str, kit: Kit) -> pa.Array:
        return pair_lines(rows["a"], rows["b"])

    def originals(self, batch: Batch, kit: Kit) -> pa.Table:
        what = "bert has no round trip: its records are random pairs, not the input's rows"
        raise UsageError(what, "Verify without --round-trip.")

    def describe(self, records: Records, kit: Kit) -> dict[str, list[str]]:
        labels = lists.values(records[frames.LABEL]).tolist()
        return {"B": ["random" if label else "follows A" for label in labels]}

    @classmethod
    def recognise(cls, schema: Schema) -> Self | None:
        ours = cls.model_construct()
        kinds = {each.name: each.kind for each in ours.record_schema(Kit()).features}
        theirs = {each.name: None if each.optional else each.kind for each in schema.features}
        label = schema.find(frames.LABEL)
        same = schema.proto == "example" and theirs == kinds and label and label.length == 1
        return ours if same else None
