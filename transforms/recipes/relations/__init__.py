"""relations: one record for each entity pair, with seven features for each token."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import msgspec
import numpy as np
import pyarrow as pa
from pydantic import Field, PositiveInt, model_validator

from corpusmill.schemas import lists, wire
from corpusmill.schemas.counts import Counts
from corpusmill.schemas.errors import UsageError
from corpusmill.schemas.options import Flag, Repeated, flag
from corpusmill.schemas.schema import Feature, Raw, Records, Schema, list_key
from corpusmill.transforms.readers.batch import Batch, Reading
from corpusmill.transforms.recipes.block import Block, Cut
from corpusmill.transforms.recipes.kit import Kit
from corpusmill.transforms.recipes.labels.files import LabelFiles
from corpusmill.transforms.recipes.labels.numbering import UNLABELLED
from corpusmill.transforms.recipes.optional.decoding import Span
from corpusmill.transforms.recipes.recipe import Recipe
from corpusmill.transforms.recipes.relations import decoded, features
from corpusmill.transforms.recipes.relations.entity_pairs import (
    pair_table,
    reject_foreign_ids,
)
from corpusmill.transforms.recipes.relations.facts import (
    Facts,
    check_label_files,
    settle_pairs,
    survey_pairs,
)
from corpusmill.transforms.recipes.relations.forms import read_sentences
from corpusmill.transforms.recipes.relations.sentence import PER_TOKEN
from corpusmill.transforms.tokenizers.tokenizer import TokenizerOptions

_FORMATS = {"semeval": "text", "tacred": "json", "spert": "json", "dygie": "json"}
_CONTEXT = ("label", "task", "seq_len")
_BATCH_TOKENS = 1 << 16


class Relations(Recipe, TokenizerOptions):
    too_short = "Check that the sentences have relations, or add --negatives."
    cannot_remove = None

    tokenizer: Annotated[str | None, Flag("T")] = Field(
        "whitespace", description="the input is split into words already, so there is no other"
    )
    negatives: bool = Field(False, description="add the unrelated entity pairs of each sentence")
    max_distance: Annotated[PositiveInt, Flag("D")] = Field(
        60, le=1 << 24, description="where position_ids are clipped"
    )
    labels: Annotated[Repeated, Flag("[TASK=]FILE", path=True)] = Field(
        (), description="a task's labels in id order, or the names of integer labels"
    )
    unlabelled: Annotated[str | None, Flag("VALUE")] = Field(
        None,
        min_length=1,
        description="the value that means no label, such as -1; it is stored as -1",
    )
    length: Annotated[PositiveInt | None, Flag("L")] = Field(
        None, le=1 << 30, description="cut each sentence; a pair that loses an entity is dropped"
    )
    proto: Literal["sequence", "raw"] = Field(
        "sequence", description="a SequenceExample, or an Example of raw int64 bytes"
    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for name in "tokenizer", "stop_words", "user_dict":
            if getattr(self, name) != type(self).model_fields[name].default:
                raise UsageError(
                    f"{flag(name)} would change the tokens that spans and heads count",
                    "Leave it out. --vocab, --vocab-size, --min-count and --lowercase apply.",
                )
        return self

    @cached_property
    def _files(self) -> LabelFiles:
        return LabelFiles(self.labels, "")

    def option_files(self) -> dict[str, str]:
        return self._files.option_files()

    def check(self, kit: Kit) -> None:
        check_label_files(self._files, kit, negatives=self.negatives)

    def reading(self, reading: Reading) -> Reading:
        form = _FORMATS.get(reading.format or "", reading.format)
        return replace(reading, format=form, document="paragraph", columns=())

    def token_columns(self) -> tuple[str, ...]:
        return ("tokens",)

    def plain_texts(self, batch: Batch) -> list[str]:
        texts = [""] * len(batch)
        for row, sentences in read_sentences(batch):
            texts[row] = "\n".join(" ".join(each.tokens) for each in sentences)
        return texts

    def identity(self, batch: Batch) -> Sequence[str | bytes]:
        contents = [b""] * len(batch)
        for row, sentences in read_sentences(batch):
            held = [(each.tokens, each.pairs, each.entities, each.ready) for each in sentences]
            contents[row] = msgspec.json.encode(held)
        return contents

    def prepare(self, batch: Batch, kit: Kit) -> pa.Table:
        rows = pair_table(batch, negatives=self.negatives)
        if self.vocab:
            reject_foreign_ids(rows, batch, kit.tokenizer.size)
        words = kit.tokenizer.encode_words(rows["tokens"])
        return rows.set_column(rows.column_names.index("tokens"), "tokens", words)

    def weights(self, rows: pa.Table) -> np.ndarray:
        return lists.to_numpy(rows["size"]).astype(np.int64)

    def survey(self, rows: pa.Table) -> Any:
        return survey_pairs(rows)

    def settle(self, surveys: Iterator[tuple[str, Any]], kit: Kit) -> dict[str, Any]:
        facts = settle_pairs(
            surveys, kit, self._files, self.unlabelled, has_vocabulary=bool(self.vocab)
        )
        return msgspec.to_builtins(facts)

    def cut(self, kit: Kit) -> Cut:
        return Cut(size=1 << 18)

    def record_schema(self, kit: Kit) -> Schema:
        context = [Feature(name, "int64", 1, scalar=True) for name in _CONTEXT]
        raw = self.proto == "raw"
        words, *others = (
            Feature(name, "bytes", 1, raw=Raw("int64"))
            if raw
            else Feature(name, "int64", 1, sequence=True, scalar=True)
            for name in PER_TOKEN
        )
        words = replace(words, tokens=self._knows_words(Facts.of(kit)))
        return Schema((*context, words, *others), "example" if raw else "sequence")

    def _knows_words(self, facts: Facts) -> bool:
        return bool(self.vocab) or "word_ids" not in facts.ready

    def assets(self, kit: Kit) -> dict[str, bytes]:
        return Facts.of(kit).files()

    def shape(self, block: Block, kit: Kit) -> Iterator[Records]:
        facts = Facts.of(kit)
        for rows in features.slices(
            features.written_pairs(block, facts, self.length), _BATCH_TOKENS
        ):
            context = features.pair_features(rows, facts, block.split, self.length)
            block.counts.note(UNLABELLED, (context["label"] < 0).sum())
            records = {name: lists.from_matrix(context[name]) for name in _CONTEXT}
            for name, steps in self._token_features(rows, facts).items():
                if self.proto == "raw":
                    data = wire.binary(lists.values(steps).astype("<i8"), lists.offsets(steps) * 8)
                    records[name] = lists.from_offsets(data, np.arange(len(rows) + 1))
                else:
                    records[list_key(name)] = steps
            yield records

    def _token_features(self, rows: pa.Table, facts: Facts) -> dict[str, pa.LargeListArray]:
        return features.token_features(rows, facts, self.max_distance, self.length)

    def notices(self, counts: Counts, kit: Kit) -> list[str]:
        return Facts.of(kit).notices

    def unshape(self, span: Span, kit: Kit) -> Iterator[pa.Table]:
        facts = Facts.of(kit)
        for records in span.records:
            columns = decoded.entity_columns(records, facts)
            if self._knows_words(facts):
                words = kit.tokenizer.decode_words(decoded.token_lists(records, "word_ids"))
                columns = {"tokens": words, **columns}
            columns |= decoded.class_columns(records, facts)
            yield pa.table(columns | decoded.ready_columns(records, facts))

    def originals(self, batch: Batch, kit: Kit) -> pa.Table:
        """`kit.splits` opens with the batch's split, which names its task."""
        facts, rows = Facts.of(kit), pair_table(batch, negatives=self.negatives)
        if self.vocab and "word_ids" in facts.ready:
            raise UsageError(
                "the input has ids, and these decode to words", "Leave out --round-trip."
            )
        rows = rows.filter(features.fitting(rows, self.length))
        context = features.pair_features(rows, facts, kit.splits[0], self.length)
        records = {name: lists.from_matrix(values) for name, values in context.items()}
        if facts.ready:
            ids = kit.tokenizer.numericalize(kit.tokenizer.encode_words(rows["tokens"]))
            numbered = rows.set_column(rows.column_names.index("tokens"), "tokens", ids)
            records |= {list_key(n): x for n, x in self._token_features(numbered, facts).items()}
        columns = decoded.staged_columns(rows, facts, self.length, words=self._knows_words(facts))
        columns |= decoded.class_columns(records, facts)
        return pa.table(columns | decoded.ready_columns(records, facts))

    def describe(self, records: Records, kit: Kit) -> dict[str, list[str]]:
        columns = decoded.class_columns(records, Facts.of(kit))
        return {name: list(map(str, column.to_pylist())) for name, column in columns.items()}
