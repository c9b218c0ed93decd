"""tag: a sentence's ids, with each word's tag on its first piece, for NER and parts of speech."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Annotated, Any, Literal, Self

import msgspec
import numpy as np
import pyarrow as pa
from pydantic import Field, PositiveInt, model_validator

from corpusmill.schemas import lists
from corpusmill.schemas.counts import EMPTY, TRUNCATED
from corpusmill.schemas.errors import UsageError
from corpusmill.schemas.options import Column, File, Flag
from corpusmill.schemas.schema import Feature, Padding, Records, Schema
from corpusmill.schemas.strings import as_strings
from corpusmill.transforms.readers.batch import Batch, Reading
from corpusmill.transforms.recipes.block import Block, Cut, Placement
from corpusmill.transforms.recipes.helpers.sequences import (
    TOO_LONG,
    TRUNCATED_ROWS,
    tokens_admitted,
)
from corpusmill.transforms.recipes.kit import Kit
from corpusmill.transforms.recipes.labels.files import LabelFiles, file_name
from corpusmill.transforms.recipes.labels.label_counts import (
    LabelCounts,
    settle_labels,
    survey_labels,
)
from corpusmill.transforms.recipes.labels.numbering import (
    allowed_labels,
    reject_listed_labels,
    stored_labels,
)
from corpusmill.transforms.recipes.optional.decoding import Span
from corpusmill.transforms.recipes.recipe import Recipe
from corpusmill.transforms.recipes.tag.tagging import (
    TAGS,
    WORDS,
    decode_words,
    encode_words,
    first_of,
    read_sentences,
)
from corpusmill.transforms.tokenizers.tokenizer import TokenizerOptions

IDS, LABELS = "input_ids", "labels"
IGNORED = -100  # the label that transformers and PyTorch leave out of the loss
_CUT_WORDS = "words cut off with their tags"


class Tag(Recipe, TokenizerOptions):
    tokenizer_advice = "Name the model, such as --tokenizer google-bert/bert-base-cased."
    cannot_remove = None
    effort = 3

    words: Column | None = Field(None, description="the list of words (default: words or tokens)")
    tags: Column | None = Field(None, description="a tag for each (default: tags or ner_tags)")
    labels: File | None = Field(
        None, description="the tags in id order, or the names of integer tags"
    )
    length: Annotated[PositiveInt | None, Flag("L")] = Field(
        None, le=1 << 24, description="the most ids in a record (default: no limit)"
    )
    too_long: Literal["drop", "truncate"] = Field(
        "drop", description="a sentence beyond --length goes, or loses its last words"
    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.too_long == "truncate" and not self.length:
            raise UsageError("--too-long truncate has no length to go by", "Add --length.")
        return self

    @cached_property
    def _files(self) -> LabelFiles:
        return LabelFiles([f"{LABELS}={self.labels}"] if self.labels else [], LABELS)

    def option_files(self) -> dict[str, str]:
        return self._files.option_files()

    def check(self, kit: Kit) -> None:
        self._files.names(LABELS, kit.assets)

    def reading(self, reading: Reading) -> Reading:
        return replace(reading, columns=(), default_format="conll")

    def stand_ins(self, row: Mapping[str, Any], kit: Kit) -> tuple[dict[str, Any], tuple[str, ...]]:
        words, tags = first_of(row, self.words, WORDS), first_of(row, self.tags, TAGS)
        if not isinstance(words, list) or isinstance(tags, list | str):
            return {}, ()
        labels = stored_labels(LABELS, kit)
        tag = str(labels.classes - 1) if labels.by_value else labels.names[-1]
        return {self.tags or TAGS[0]: [tag] * len(words)}, (LABELS,)

    def token_columns(self) -> tuple[str, ...]:
        return (IDS,)

    def identity(self, batch: Batch) -> Sequence[bytes]:
        sentences = zip(*read_sentences(batch, self.words, self.tags), strict=True)
        return list(map(msgspec.json.encode, sentences))

    def plain_texts(self, batch: Batch) -> list[str]:
        return list(map(" ".join, read_sentences(batch, self.words, self.tags)[0]))

    def prepare(self, batch: Batch, kit: Kit) -> pa.Table:
        words, tags = read_sentences(batch, self.words, self.tags)
        counts = np.fromiter(map(len, words), np.int64, len(words))
        batch.drop(counts == 0, EMPTY)
        pieces = encode_words(words, kit.tokenizer, batch)
        rows = {
            IDS: lists.from_offsets(
                pieces.flatten(), lists.offsets(pieces)[lists.bounds_of(counts)]
            ),
            "pieces": lists.from_lengths(lists.lengths(pieces).astype(np.int32), counts),
            "tags": lists.from_lengths(as_strings(list(chain.from_iterable(tags))), counts),
        }
        allowed = allowed_labels(LABELS, self._files, kit)
        reject_listed_labels(rows["tags"], batch.reject, allowed, "tag")
        return pa.table(rows)

    def survey(self, rows: pa.Table) -> Any:
        return survey_labels(lists.whole(rows["tags"]).flatten())

    def settle(self, surveys: Iterator[tuple[str, Any]], kit: Kit) -> dict[str, Any]:
        counted = LabelCounts("the tags' column")
        for split, survey in surveys:
            counted.add(split, survey)
        labels = settle_labels(LABELS, counted, self._files, kit, first="O")
        return {
            "labels": {LABELS: msgspec.to_builtins(labels)},
            "special_ids": kit.facts.get("special_ids") or kit.tokenizer.around,
        }

    def assets(self, kit: Kit) -> dict[str, bytes]:
        names = stored_labels(LABELS, kit).as_file()
        return {file_name(LABELS): names} if names else {}

    def cut(self, kit: Kit) -> Cut:
        return Cut(size=1 << 19)

    def tokens_kept(self, rows: pa.Table, kit: Kit) -> np.ndarray:
        """For a sentence that is truncated, this counts the part of a word that would fit."""
        room = self.length and max(self.length - sum(map(len, kit.tokenizer.around)), 0)
        return tokens_admitted([rows[IDS]], [room], self.too_long)

    def record_schema(self, kit: Kit) -> Schema:
        labels = Feature(LABELS, "int64", padding=Padding(IGNORED))
        return Schema((Feature(IDS, "int64", tokens=True), labels))

    def shape(self, block: Block, kit: Kit) -> Iterator[Records]:
        before, after = kit.facts["special_ids"]
        tags, labels = lists.whole(block.rows["tags"]), stored_labels(LABELS, kit)
        reject_listed_labels(tags, block.reject, [labels], "tag")
        pieces = lists.values(block.rows["pieces"])
        words = self._admit(block, pieces, (self.length or np.inf) - len(before) - len(after))
        if not words.any():
            return
        ids = lists.values(block.rows[IDS])[np.repeat(words, pieces)]
        block.count_unknown(ids)
        marks = np.full(len(ids), IGNORED)
        marks[lists.bounds_of(pieces[words])[:-1]] = labels.ids(tags.flatten())[words]
        bounds = np.unique(lists.bounds_of(pieces * words)[lists.offsets(tags)])
        yield {
            IDS: _between(before, ids, bounds, after),
            LABELS: _between([IGNORED] * len(before), marks, bounds, [IGNORED] * len(after)),
        }

    def _admit(self, block: Block, pieces: np.ndarray, room: float) -> np.ndarray:
        """Which words are written. It counts them and the others. No word is ever cut."""
        read, bounds = lists.lengths(block.rows[IDS]), lists.offsets(block.rows["pieces"])
        counts, ends = np.diff(bounds), lists.bounds_of(pieces)
        fits = ends[1:] - np.repeat(ends[bounds[:-1]], counts) <= room
        kept = np.diff(lists.bounds_of(pieces * fits)[bounds])
        long = block.sound() & (kept < read if self.too_long == "drop" else kept == 0)
        stays = block.sound() & ~long
        block.drop(np.flatnonzero(long), TOO_LONG, tokens=read[long].sum())
        block.write(Placement.of_rows(np.flatnonzero(stays), kept[stays]))
        block.counts.drop(TRUNCATED, tokens=(read - kept)[stays].sum())
        block.counts.note(TRUNCATED_ROWS, (kept < read)[stays].sum())
        block.counts.note(_CUT_WORDS, (~fits & np.repeat(stays, counts)).sum())
        return fits & np.repeat(stays, counts)

    def unshape(self, span: Span, kit: Kit) -> Iterator[pa.Table]:
        after = len(kit.facts["special_ids"][1])
        for records in span.records:
            marks, bounds = lists.values(records[LABELS]), lists.offsets(records[LABELS])
            firsts = np.flatnonzero(marks != IGNORED)
            ends = bounds[np.searchsorted(bounds, firsts, side="right")] - after
            sizes = np.minimum(np.append(firsts[1:], len(marks)), ends) - firsts
            pieces = lists.values(records[IDS])[lists.spans(firsts, sizes)]
            sentences = np.searchsorted(firsts, bounds)
            yield _decoded(lists.from_lengths(pieces, sizes), marks[firsts], sentences, kit)

    def originals(self, batch: Batch, kit: Kit) -> pa.Table:
        rows = self.prepare(batch, kit)
        ids = kit.tokenizer.numericalize(lists.whole(rows[IDS])).flatten()
        tags = lists.whole(rows["tags"])
        pieces = lists.from_lengths(ids, lists.values(rows["pieces"]))
        return _decoded(
            pieces, stored_labels(LABELS, kit).ids(tags.flatten()), lists.offsets(tags), kit
        )


def _decoded(pieces: pa.Array, tags: np.ndarray, bounds: np.ndarray, kit: Kit) -> pa.Table:
    columns = {
        "words": decode_words(pieces, kit.tokenizer),
        "tags": stored_labels(LABELS, kit).decode(tags),
    }
    return pa.table({name: lists.from_offsets(each, bounds) for name, each in columns.items()})


def _between(
    before: list[int], values: np.ndarray, bounds: np.ndarray, after: list[int]
) -> pa.LargeListArray:
    """The lists, with the same values before and after each."""
    places = np.repeat([bounds[:-1], bounds[1:]], [len(before), len(after)], axis=0).T.ravel()
    framed = np.insert(values.astype(np.int64), places, np.tile(before + after, len(bounds) - 1))
    return lists.from_lengths(framed, np.diff(bounds) + len(before) + len(after))
