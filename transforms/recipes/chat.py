"""chat: conversations in a model's own template, with a mask on what the assistant says."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

import numpy as np
import pyarrow as pa
from pydantic import Field, PositiveInt, model_validator

from corpusmill.schemas import lists
from corpusmill.schemas.counts import EMPTY, TRAINED
from corpusmill.schemas.errors import DataError, UsageError
from corpusmill.schemas.options import Column, Flag
from corpusmill.schemas.schema import Records, Schema
from corpusmill.transforms.readers.batch import Batch
from corpusmill.transforms.recipes.block import Block, Cut, Placement
from corpusmill.transforms.recipes.conversations.forms import (
    ASSISTANT,
    USER,
    Conversation,
    is_blank,
    read_conversation,
    spoken,
)
from corpusmill.transforms.recipes.conversations.joints import MESSAGES
from corpusmill.transforms.recipes.conversations.template import Turn
from corpusmill.transforms.recipes.conversations.templated import Templated
from corpusmill.transforms.recipes.helpers.packing import LOSS_MASK, Packer
from corpusmill.transforms.recipes.helpers.sequences import Sequences, admit, tokens_admitted
from corpusmill.transforms.recipes.kit import Kit
from corpusmill.transforms.recipes.optional.decoding import Span, end_lines


class Chat(Templated):
    too_short = "Check that the assistant's answers hold text, and begin within --length."

    messages: Column | None = Field(
        None, description="where the conversation is (default: messages or conversations)"
    )
    train_on: Literal["assistant", "last", "all"] = Field(
        "assistant", description="where loss_mask is 1: its turns, its last turn, or everywhere"
    )
    packing: Literal["none", "best-fit"] = Field(
        "none", description="an unpadded record a conversation; several whole ones in each record"
    )
    length: Annotated[PositiveInt | None, Flag("L")] = Field(
        None, le=1 << 24, description="the most tokens in a record (default: no limit)"
    )
    too_long: Literal["drop", "truncate"] = Field(
        "drop", description="what becomes of a conversation beyond --length"
    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.length and (self.packing != "none" or self.too_long != "drop"):
            flag = "--too-long truncate" if self.packing == "none" else "--packing best-fit"
            raise UsageError(f"{flag} has no length to go by", "Add --length, such as 4096.")
        return self

    def token_columns(self) -> tuple[str, ...]:
        return ("text",)

    def plain_texts(self, batch: Batch) -> list[str]:
        return [spoken(each.messages) if each else "" for each in self.parsed(batch)]

    def sides(self, batch: Batch) -> list[list[str]]:
        rows: list[Any] = [each.messages if each else [] for each in self.parsed(batch)]
        return [[spoken(messages, [role]) for messages in rows] for role in (USER, ASSISTANT)]

    def read_row(self, row: dict[str, Any]) -> Conversation:
        conversation = read_conversation(row, self.messages)
        if not any(message["role"] == ASSISTANT for message in conversation.messages):
            fix = "Give it an answer. Plain text is for the lm recipe."
            raise DataError("the conversation has no turn of the assistant", fix)
        return conversation

    def prepare(self, batch: Batch, kit: Kit) -> pa.Table:
        renderer = self.renderer(kit)

        def render(conversation: Conversation) -> tuple[str, list[int], bool]:
            rendered = renderer.render(conversation, escape=not self.parse_special_tokens)
            for note in rendered.notes:
                batch.counts.note(note, 1)
            turns = self._trained(rendered.turns, conversation)
            answers = (conversation.messages[turn.message] for turn in rendered.turns)
            empty = is_blank(answers)
            return rendered.text, [place for turn in turns for place in turn[1:]], empty

        rows = [row or ("", [], False) for row in self.each_row(batch, render, self.parsed(batch))]
        batch.drop(np.array([row[2] for row in rows], bool), EMPTY)
        ids, places = renderer.tokenize(batch, [row[0] for row in rows], [row[1] for row in rows])
        bounds = lists.offsets(ids)
        mask = np.full(bounds[-1], self.train_on == "all", np.uint8)
        mask[lists.spans(places[::2], np.maximum(places[1::2] - places[::2], 0))] = 1
        return pa.table({"text": ids, LOSS_MASK: lists.from_offsets(mask, bounds)})

    def _trained(self, turns: list[Turn], conversation: Conversation) -> list[Turn]:
        return [
            turn
            for turn in turns
            if turn.start < turn.stop
            and conversation.trains(turn.message)
            and (self.train_on == "assistant" or turn.message == turns[-1].message)
        ]

    def cut(self, kit: Kit) -> Cut:
        return Cut(size=max(1 << 20, min(256 * (self.length or 0), 1 << 24)))

    def _packer(self, kit: Kit) -> Packer:
        return Packer("text", self.packing, self.length or 0, kit.tokenizer.padding, masked=True)

    def tokens_kept(self, rows: pa.Table, kit: Kit) -> np.ndarray:
        return tokens_admitted([rows["text"]], [self.length], self.too_long)

    def record_schema(self, kit: Kit) -> Schema:
        return Schema(self._packer(kit).features(kit.tokenizer.padding))

    def shape(self, block: Block, kit: Kit) -> Iterator[Records]:
        read = Sequences.of(block.rows["text"], block.rows[LOSS_MASK])
        [kept] = admit(block, [read], [self.length], self.too_long)
        assert kept.mask is not None
        block.counts.note(TRAINED, int(np.count_nonzero(kept.mask)))
        return self._packer(kit).pack(block, kept)

    def unshape(self, span: Span, kit: Kit) -> Iterator[pa.Table]:
        for records in span.records:
            yield self._decoded(self._packer(kit).unpack(records).as_lists(), kit)

    def _decoded(self, ids: pa.LargeListArray, kit: Kit) -> pa.Table:
        return pa.table({"messages": pa.array(self.parse(ids, kit), MESSAGES)})

    def originals(self, batch: Batch, kit: Kit) -> pa.Table:
        return self._decoded(lists.whole(self.prepare(batch, kit)["text"]), kit)

    def as_lines(self, rows: pa.Table, to: str, kit: Kit) -> pa.Array:
        texts = [
            "\n".join(f"{each['role']}: {each['content']}" for each in messages)
            for messages in rows["messages"].to_pylist()
        ]
        return end_lines(pa.table({"text": pa.array(texts, pa.large_string())}), "\n\n")

    def keep_only(self, records: Records, pieces: Placement, kit: Kit) -> tuple[Records, Placement]:
        return self._packer(kit).keep_only(records, pieces)
