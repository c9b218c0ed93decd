"""preference: a prompt with a chosen and a rejected answer, for DPO and reward models."""

import os
import re
from collections.abc import Iterator
from itertools import takewhile
from typing import Annotated, Any, NamedTuple

import numpy as np
import pyarrow as pa
from pydantic import Field, PositiveInt

from corpusmill.schemas import lists
from corpusmill.schemas.counts import EMPTY, Counts
from corpusmill.schemas.errors import DataError, UsageError
from corpusmill.schemas.options import Column, Flag
from corpusmill.schemas.schema import Feature, Records, Schema
from corpusmill.transforms.readers.batch import Batch
from corpusmill.transforms.readers.helpers.columns import ABSENT, dig
from corpusmill.transforms.recipes.block import Block, Cut, Placement
from corpusmill.transforms.recipes.conversations import forms
from corpusmill.transforms.recipes.conversations.forms import ASSISTANT, USER, Conversation
from corpusmill.transforms.recipes.conversations.joints import MESSAGES
from corpusmill.transforms.recipes.conversations.templated import (
    Templated,
)
from corpusmill.transforms.recipes.helpers.sequences import TOO_LONG, Sequences, bare
from corpusmill.transforms.recipes.kit import Kit
from corpusmill.transforms.recipes.optional.decoding import Span

_FEATURES = _PROMPT, *_ANSWERS = ("prompt", "chosen", "rejected")
TIE = "tie"  # the reason for dropping a pair whose answers are the same
_SPEAKER = re.compile(r"(?:^|\n\n)(Human|Assistant): ?")  # as in hh-rlhf


class _Pair(NamedTuple):
    whole: list[Conversation]  # with the chosen answer, and with the rejected one
    asked: int  # how many of their messages are the prompt
    implicit: bool = False  # the row had two whole texts, whose shared start is the prompt

    def is_empty(self) -> bool:
        answers = (each.messages[self.asked :] for each in self.whole)
        return any(map(forms.is_blank, (self.whole[0].messages[: self.asked], *answers)))


class Preference(Templated):
    too_short = "Check that both answers hold text, and that the pairs fit in --length."

    prompt: Column | None = Field(
        None, description="text or messages (default: messages, conversations or prompt)"
    )
    chosen: Column = Field("chosen", description="the better answer, as text or messages")
    rejected: Column = Field("rejected", description="the worse answer")
    length: Annotated[PositiveInt | None, Flag("L")] = Field(
        None, description="drop a pair whose prompt and longer answer have more tokens"
    )

    def check(self, kit: Kit) -> None:
        if self.sources(kit) or kit.tokenizer.splits_words:
            super().check(kit)
        elif kit.tokenizer.eos is None:
            what = f"{self.tokenizer} has neither a chat template nor an end-of-text token"
            raise UsageError(what, "Give --chat-template FILE or --eos-token TOKEN.")

    def token_columns(self) -> tuple[str, ...]:
        return _FEATURES

    def plain_texts(self, batch: Batch) -> list[str]:
        return [
            forms.spoken(x.whole[0].messages + x.whole[1].messages[x.asked :]) if x else ""
            for x in self.parsed(batch)
        ]

    def sides(self, batch: Batch) -> list[list[str]]:
        def texts(pair: _Pair) -> list[str]:
            answers = (forms.spoken(each.messages[pair.asked :]) for each in pair.whole)
            return [forms.spoken(pair.whole[0].messages[: pair.asked], [USER]), *answers]

        rows = [texts(pair) if pair else [""] * 3 for pair in self.parsed(batch)]
        return [[row[side] for row in rows] for side in range(3)]

    def read_row(self, row: dict[str, Any]) -> _Pair:
        sides = [
            forms.as_messages(forms.required(row, column), ASSISTANT, column)
            for column in (self.chosen, self.rejected)
        ]
        column = self.prompt or _prompt_column(row)
        if (
            column is None
            and all(isinstance(dig(row, x), str) for x in (self.chosen, self.rejected))
            and all(len(x) == 1 for x in sides)
        ):
            return _of_texts(sides[0][0]["content"], sides[1][0]["content"])
        return self._pair(row, sides, column)

    def _pair(
        self, row: dict[str, Any], sides: list[list[forms.Message]], column: str | None
    ) -> _Pair:
        if all(side and side[0]["role"] != ASSISTANT for side in sides):
            pairs = zip(sides[0][:-1], sides[1][:-1], strict=False)
            prompt = [one for one, _ in takewhile(lambda pair: pair[0] == pair[1], pairs)]
            sides = [side[len(prompt) :] for side in sides]
        else:
            prompt = forms.read_prompt(row, None if column == "instruction" else column)
            # UltraFeedback's `messages` is the whole of the chosen conversation.
            for side in sides:
                if side and len(prompt) > len(side) and prompt[-len(side) :] == side:
                    prompt = prompt[: -len(side)]
        if not all(side and side[0]["role"] == side[-1]["role"] == ASSISTANT for side in sides):
            raise DataError(
                "chosen and rejected are not two answers of the assistant to one prompt",
                "They must first differ in a message of the assistant, and end with one.",
            )
        whole = [forms.in_context(prompt + side, row, column) for side in sides]
        return _Pair(whole, len(whole[0].messages) - len(sides[0]))

    def prepare(self, batch: Batch, kit: Kit) -> pa.Table:
        pairs = self.parsed(batch)
        batch.drop(np.array([pair is not None and pair.is_empty() for pair in pairs], bool), EMPTY)
        if self.sources(kit):
            columns = self._in_template(pairs, batch, kit)
        else:
            columns = self._plain(pairs, batch, kit)
        batch.drop(np.array([bool(x) and x.whole[0] == x.whole[1] for x in pairs], bool), TIE)
        return pa.Table.from_arrays(columns, _FEATURES)

    def _plain(self, pairs: list[_Pair | None], batch: Batch, kit: Kit) -> list[pa.Array]:
        def texts(pair: _Pair) -> tuple[str, ...]:
            if any([m["role"] for m in each.messages] != [USER, ASSISTANT] for each in pair.whole):
                what = f"the row is a conversation, and {self.tokenizer} has no chat template"
                raise DataError(what, "Give --chat-template FILE.")
            chosen, rejected = (each.messages for each in pair.whole)
            return tuple(message["content"] for message in (*chosen, rejected[1]))

        rows = [row or ("", "", "") for row in self.each_row(batch, texts, pairs)]
        prompts, *sides = map(list, zip(*rows, strict=True))
        asked, *answers = kit.tokenizer.encode_continued(prompts, sides, batch.counts)
        assert kit.tokenizer.eos is not None
        frames = [(kit.tokenizer.opening, []), *[((), [kit.tokenizer.eos])] * 2]
        framing = zip([asked, *answers], frames, strict=True)
        return [Sequences.of(bare(ids, kit, *x)).framed(*x).as_lists() for ids, x in framing]

    def _as_turns(self, pair: _Pair) -> _Pair:
        """A template needs to know who speaks, which whole texts say only as hh-rlhf's do."""
        sides = []
        for each in pair.whole:
            before, *parts = _SPEAKER.split("".join(x["content"] for x in each.messages))
            if before.strip() or not parts:
                what = "the row has no prompt, and its texts do not say who speaks"
                raise DataError(what, "Give it a column prompt, or write both answers as messages.")
            roles = (USER if name == "Human" else ASSISTANT for name in parts[::2])
            sides.append(
                [{"role": a, "content": b} for a, b in zip(roles, parts[1::2], strict=True)]
            )
        return self._pair({}, sides, None)

    def _in_template(self, pairs: list[_Pair | None], batch: Batch, kit: Kit) -> list[pa.Array]:
        renderer = self.renderer(kit)

        def render(pair: _Pair) -> list[tuple[str, list[int]]]:
            """Each side's text, and where its answer starts and stops."""
            sides, pair = [], self._as_turns(pair) if pair.implicit else pair
            for conversation in pair.whole:
                rendered = renderer.render(conversation, escape=not self.parse_special_tokens)
                turns = [turn for turn in rendered.turns if turn.message >= pair.asked]
                sides.append((rendered.text, [turns[0].start, turns[-1].stop]))
            for note in rendered.notes:
                batch.counts.note(note, 1)
            (one, [start, _]), (other, [other_start, _]) = sides
            if not one.startswith(other[: min(start, other_start)]):
                what = "the chat template writes the prompt differently before the two answers"
                raise DataError(what, "Give both answers the same form, or another template.")
            return sides

        rows, sides, starts = self.each_row(batch, render, pairs), [], []
        every = np.arange(len(rows))
        for side in 0, 1:
            texts, places = zip(*(row[side] if row else ("", [0, 0]) for row in rows), strict=True)
            ids, located = renderer.tokenize(batch, list(texts), places)
            start, stop = located.reshape(-1, 2).T - lists.offsets(ids)[:-1]
            sides.append(Sequences.of(ids).sliced(every, 0, stop))
            starts.append(start)
        # An answer can change the last few ids before it.
        shared = np.minimum(lists.shared_start(*(x.as_lists() for x in sides)), np.minimum(*starts))
        answers = [side.sliced(every, shared, side.sizes - shared) for side in sides]
        return [each.as_lists() for each in (sides[0].sliced(every, 0, shared), *answers)]

    def settle(self, surveys: Iterator[tuple[str, Any]], kit: Kit) -> dict[str, Any]:
        return super().settle(surveys, kit) if self.sources(kit) else {"plain": True}

    def notices(self, counts: Counts, kit: Kit) -> list[str]:
        plain = (
            f"{self.tokenizer} has no chat template, so each answer follows its prompt as it is."
        )
        return super().notices(counts, kit) + [plain] * ("plain" in kit.facts)

    def cut(self, kit: Kit) -> Cut:
        return Cut(size=1 << 20)

    def tokens_kept(self, rows: pa.Table, kit: Kit) -> np.ndarray:
        prompt, *answers = (lists.lengths(rows[name]) for name in _FEATURES)
        return self.count_tokens(rows) * (prompt + np.maximum(*answers) <= (self.length or np.inf))

    def record_schema(self, kit: Kit) -> Schema:
        return Schema(tuple(Feature(name, "int64", tokens=True) for name in _FEATURES))

    def shape(self, block: Block, kit: Kit) -> Iterator[Records]:
        tokens = self.count_tokens(block.rows)
        long = self.tokens_kept(block.rows, kit) < tokens
        block.drop(np.flatnonzero(long), TOO_LONG, tokens=tokens[long].sum())
        block.write(Placement.of_rows(np.flatnonzero(~long), tokens[~long]))
        kept = block.rows.filter(lists.mask(~long))
        for name in _FEATURES:
            block.count_unknown(lists.values(kept[name]))
        if len(kept):
            yield {name: lists.whole(kept[name]) for name in _FEATURES}

    def unshape(self, span: Span, kit: Kit) -> Iterator[pa.Table]:
        return (self._decoded(records, kit) for records in span.records)

    def _decoded(self, records: Records, kit: Kit) -> pa.Table:
        prompts = Sequences.of(records[_PROMPT])
        if "plain" in kit.facts:
            asked_ids = prompts.unframed(kit.tokenizer.opening, []).as_lists()
            columns = {_PROMPT: kit.tokenizer.decode(asked_ids)}
            for name in _ANSWERS:
                ids = Sequences.of(records[name])
                own = ids.sliced(ids.rows, 0, np.maximum(ids.sizes - 1, 0)).as_lists()
                columns[name] = kit.tokenizer.decode_after(asked_ids, own)
            return pa.table(columns)
        asked = self.parse(prompts.as_lists(), kit)
        sides = [
            self.parse(prompts.followed_by(Sequences.of(records[n])).as_lists(), kit)
            for n in _ANSWERS
        ]
        # A prompt ends in its answer's header, which may read as an empty message.
        counts = [len(messages) - (messages[-1]["role"] == ASSISTANT) for messages in asked]
        columns = {_PROMPT: [whole[:n] for whole, n in zip(sides[0], counts, strict=True)]}
        for name, side in zip(_ANSWERS, sides, strict=True):
            columns[name] = [whole[n:] for whole, n in zip(side, counts, strict=True)]
        return pa.table({name: pa.array(rows, MESSAGES) for name, rows in columns.items()})

    def originals(self, batch: Batch, kit: Kit) -> pa.Table:
        rows = self.prepare(batch, kit)
        return self._decoded({name: lists.whole(rows[name]) for name in _FEATURES}, kit)


def _prompt_column(row: dict[str, Any]) -> str | None:
    """`input.messages` is OpenAI's."""
    usual = (*forms.MESSAGE_COLUMNS, "prompt", "instruction", "input.messages")
    return next((name for name in usual if dig(row, name) not in (None, ABSENT)), None)


def _of_texts(chosen: str, rejected: str) -> _Pair:
    """The prompt is their shared start, up to the space before the word in which they part."""
    shared = os.path.commonprefix([chosen, rejected])  # noqa: RUF071 (by character is meant)
    if speakers := list(_SPEAKER.finditer(shared)):
        prompt = shared[: speakers[-1].end()].rstrip(" ")
    else:
        prompt = (
            shared[: max(map(shared.rfind, " \n"))].rstrip()
            if re.search("[ \n]", shared)
            else shared
        )
    if not prompt.strip():
        what = "the row has no prompt, and its two texts do not begin alike"
        raise DataError(what, "Name the prompt's column with --prompt.")
    asked = {"role": USER, "content": prompt}
    answers = ({"role": ASSISTANT, "content": text[len(prompt) :]} for text in (chosen, rejected))
    return _Pair([Conversation([asked, answer]) for answer in answers], 1, implicit=True)
