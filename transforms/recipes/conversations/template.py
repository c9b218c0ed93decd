"""Where the assistant speaks in a rendered conversation.

The sandbox's trace gives each assistant message's segment. Probes, which are small conversations
with a mark in place of each text, show the segment's header and what follows its end-of-turn
token. Then each conversation's outline is rendered with marks, to prove that the turns hold all
of the assistant's texts and no one else's.
"""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from itertools import takewhile
from typing import Any, NamedTuple

from corpusmill.schemas.errors import DataError, UsageError
from corpusmill.transforms.recipes.conversations.forms import (
    ASSISTANT,
    REASONING_KEYS,
    SYSTEM,
    TOOL,
    USER,
    Conversation,
    Message,
)
from corpusmill.transforms.recipes.conversations.sandbox import Sandbox, Segment

# Notes: what the template leaves out, as it does when the model is served.
NO_REASONING = "turns whose reasoning the template leaves out"
UNTRAINED_REASONING = "turns whose reasoning is not trained"
NO_END = "turns with no end-of-turn token"

_LOST = {
    NO_REASONING: (
        "is left out by the chat template",
        "Give a --chat-template that has a place for it, or take the reasoning out of the rows.",
    ),
    UNTRAINED_REASONING: (
        "would not be trained, since the template's generation prompt turns thinking off",
        "Add --template-variable enable_thinking=true, or take the reasoning out of the rows.",
    ),
}

# A turn is located from the special token before it, so with none the cost is quadratic.
_UNENDED_TURNS = 200

MARK = re.compile(r"zq(text|first|call|reason|tools)(\d+)qz")
# Headers are compared in whole tags and words: <think> and <tool_call> have nothing in common.
_TAG = r"<[^<>\s]+>|\[[^\[\]\s]+\]"
_ATOM = re.compile(rf"{_TAG}|\w+|.", re.DOTALL)


class Outline(NamedTuple):
    """A message without its texts."""

    role: str
    text: bool = True
    calls: int = 0
    reasoning: tuple[str, ...] = ()


class Turn(NamedTuple):
    """What the assistant generates of one message, as positions in the text."""

    message: int
    start: int
    stop: int


@dataclass(frozen=True, slots=True)
class Rendered:
    text: str
    turns: list[Turn]
    notes: tuple[str, ...]


ASKS, ANSWERS, CALLS = Outline(USER), Outline(ASSISTANT), Outline(ASSISTANT, text=False, calls=1)
_BEFORE = {
    SYSTEM: (Outline(SYSTEM),),
    ASSISTANT: (ASKS, ANSWERS),
    TOOL: (ASKS, CALLS, Outline(TOOL)),
}


class Template:
    def __init__(self, source: str, variables: Mapping[str, Any], special: re.Pattern[str]) -> None:
        """`special` finds the tokenizer's special tokens in a text."""
        self._sandbox, self._special = Sandbox(source, variables), special
        self._eos = variables.get("eos_token")
        self.header = cache(self._header)
        self._prove = lru_cache(maxsize=4096)(self._proof)

    def render(self, conversation: Conversation) -> Rendered:
        """Raises DataError where the assistant's turns are not certain."""
        messages, tools = conversation.messages, conversation.tools
        text, segments = self._render(messages, tools)
        numbers, notes = self._prove(tuple(map(_outline, messages)), bool(tools))
        spans = self._spans(text, segments)
        if len(spans) != len(numbers):
            raise _uncertain("which turns it writes depends on what they say")
        turns = [Turn(number, *span) for number, span in zip(numbers, spans, strict=True)]
        for number, start, stop in turns:
            # Reasoning within a content is beyond the proof, and many templates cut it out.
            thought, closed, _ = messages[number]["content"].partition("</think>")
            if (
                closed
                and (thought := thought.rpartition("<think>")[2].strip()) not in text[start:stop]
            ):
                notes += ((UNTRAINED_REASONING if thought in text else NO_REASONING, number),)
        # Templates drop the reasoning of earlier turns, as they do when the model is served.
        for note, number in notes:
            if note in _LOST and number == max(numbers, default=-1) and conversation.trains(number):
                raise DataError(
                    f"the reasoning of message {number + 1} {_LOST[note][0]}", _LOST[note][1]
                )
        return Rendered(text, turns, tuple(note for note, _ in notes))

    def check(self) -> None:
        """Raises where no answer could be found, or none would end in a token of its own."""
        if NO_END in self.probe(ASKS, ANSWERS).notes and (tag := re.search(_TAG, self.closing[0])):
            what = (
                f"the chat template ends a turn with {tag[0]}, which is no token of this tokenizer"
            )
            raise UsageError(
                what, "Give the model's own template, or a tokenizer that has the token."
            )

    def probe(self, *outlines: Outline, tools: bool = False) -> Rendered:
        """Renders a conversation of marks."""
        return self.render(Conversation(_marked(outlines), _TOOLS if tools else None))

    def _render(
        self, messages: list[Message], tools: list[Any] | None, *, prompt: bool = False
    ) -> tuple[str, list[Segment]]:
        if self._takes_json_text:
            messages = _with_json_text(messages)
        if self._takes_parts:
            messages = _in_parts(messages)
        return self._sandbox.render(messages, tools, prompt=prompt)

    def _spans(self, text: str, segments: list[Segment]) -> list[tuple[int, int]]:
        spans, before, begun = [], USER, set()
        for place, (message, start, stop) in enumerate(segments, 1):
            if message["role"] == ASSISTANT:
                if id(message) not in begun:
                    begun.add(id(message))
                    start = self._after_header(text, start, stop, before)
                # Some templates write a tool's reply in the middle of the turn that called it.
                later = segments[place][0] if place < len(segments) else message
                broken = later["role"] == TOOL and self._embeds_replies
                spans.append((start, max(start, self._end(text, start, stop, broken))))
            before = message["role"]
        return spans

    def _after_header(self, text: str, start: int, stop: int, before: str) -> int:
        header, prompt = self.header(before)
        if not text.startswith(header, start, stop):
            raise _uncertain("a turn does not begin as the generation prompt does")
        if text.startswith(prompt, start, stop):
            # After a prefilled "<think>\n", empty reasoning leaves a line end in the same token.
            start += len(prompt)
            return start + (prompt.endswith("<think>\n") and text.startswith("\n</", start))
        start += len(header)
        # A prompt that closes the reasoning leaves none for the assistant to generate.
        closes = prompt[prompt.find("</think>") :] if "</think>" in prompt else None
        if closes and text.startswith("<think>", start) and closes in text[start:stop]:
            return text.index(closes, start) + len(closes)
        return start

    def _end(self, text: str, start: int, stop: int, broken: bool) -> int:
        closing, surplus = self.closing
        # With no end-of-turn token, the model stops by generating the next turn's first token.
        if (broken or not closing) and (following := self._special.match(text, stop)):
            return following.end()
        own = text[start:stop].rstrip()
        return start + len(own.removesuffix(next(filter(own.endswith, surplus), "")).rstrip())

    @cached_property
    def closing(self) -> tuple[str, list[str]]:
        """What ends an answer, through its end-of-turn token; and what its segment may add."""
        text, segments = self._render(_marked((ASKS, ANSWERS, ASKS, ANSWERS)), None)
        endings = [_answer(text, segments, number)[2].rstrip() for number in (1, 3)]
        # What only the last answer has, or only the others, is not the assistant's.
        shared = common_start(*endings) if common_start(*endings) in endings else ""
        closings = []
        for ending in endings:
            tokens = list(self._special.finditer(shared or ending))
            tokens = [each for each in tokens if each[0] == self._eos][:1] or tokens
            closings.append(ending[: tokens[-1].end()] if tokens else shared or ending)
        surplus = [ending[len(own) :] for ending, own in zip(endings, closings, strict=True)]
        return closings[0], sorted(filter(None, surplus), key=len, reverse=True)

    def _header(self, before: str) -> tuple[str, str]:
        """How every answer begins after a message of that role, and the generation prompt there.

        The prompt may go on beyond the header, as with a prefilled <think>.
        """
        try:
            return self._probe_header(_BEFORE.get(before, (ASKS,)))
        except DataError:
            if before == USER or not self.header(USER)[0]:
                raise
            return self.header(USER)  # which each turn is then seen to begin with

    def _probe_header(self, earlier: tuple[Outline, ...]) -> tuple[str, str]:
        unasked, asked = (self._render(_marked(earlier), None, prompt=p)[0] for p in (False, True))
        anchor, headers = _mark("text", len(earlier) - 1), []
        for later in (ANSWERS,), (ANSWERS, ASKS, ANSWERS):
            text, segments = self._render(_marked((*earlier, *later)), None)
            start, opening, _ = _answer(text, segments, len(earlier))
            lead, tail = text[:start].rpartition(anchor)[2], asked.rpartition(anchor)[2]
            prompt = tail[len(lead) :]
            header = common_start(prompt, opening)
            # The rest of the opening is the assistant's where it follows the whole prompt.
            rest = opening[len(header) :] if header != prompt or asked == unasked else ""
            if (re.sub(_TAG, "", rest) if header else rest).strip():
                raise _uncertain(f"its generation prompt does not show whose {rest!r:.60} is")
            if len(later) == 1 and not (tail.startswith(lead.rstrip()) or lead.startswith(tail)):
                raise _uncertain("its generation prompt does not lead to the assistant's turn")
            headers.append((header, prompt))
        (last, prompt), (middle, _) = headers
        return re.split("</?think>", common_start(last, middle))[0], prompt

    def _proof(
        self, outlines: tuple[Outline, ...], tools: bool
    ) -> tuple[tuple[int, ...], tuple[tuple[str, int], ...]]:
        """The message of each span, and notes by message. Raises where a text is lost."""
        text, segments = self._render(_marked(outlines), _TOOLS if tools else None)
        written = _marks(text)
        if tools and ("tools", 0) not in written:
            fix = "Give a --chat-template that has a place for them, or take them out of the rows."
            raise DataError("the chat template leaves out the row's tools", fix)
        notes: list[tuple[str, int]] = []
        for number, (role, has_text, calls, reasoning) in enumerate(outlines):
            for kind in ["text"] * has_text + ["call", "first"][:calls]:
                if (kind, number) not in written:
                    what = (
                        f"{'the text' if kind == 'text' else 'a tool call'} of message {number + 1}"
                    )
                    fix = "Give a --chat-template that has a place for it."
                    raise DataError(f"the chat template leaves out {what} ({role})", fix)
            notes += [(NO_REASONING, number)] * bool(
                reasoning and ("reason", number) not in written
            )
        numbers: list[int] = []
        for start, stop in self._spans(text, segments):
            marks = _marks(text[start:stop])
            owners = {number for _, number in marks} or set(numbers[-1:])
            if len(owners) != 1 or outlines[min(owners)].role != ASSISTANT:
                raise _uncertain("it writes several messages as one")
            numbers += owners
            written -= marks
            ends = [each.end() for each in self._special.finditer(text, start, stop)]
            notes += [(NO_END, numbers[-1])] * (start < stop and stop not in ends)
        if any(
            outlines[n].role == ASSISTANT
            for kind, n in written
            if kind in ("text", "first", "call")
        ):
            raise _uncertain("it writes the assistant's text outside its turn")
        if sum(note == NO_END for note, _ in notes) > _UNENDED_TURNS:
            what = f"more than {_UNENDED_TURNS} of the assistant's turns end in no special token"
            raise DataError(what, "End each with eos_token in the template, or divide the row.")
        notes += [(UNTRAINED_REASONING, n) for kind, n in written if kind == "reason"]
        return tuple(numbers), tuple(notes)

    @cached_property
    def _takes_parts(self) -> bool:
        """Templates of models that see images may take a content only as a list of parts."""
        messages = _marked((ASKS, ANSWERS))
        return not self._shows(messages, "text") and self._shows(_in_parts(messages), "text")

    @cached_property
    def _takes_json_text(self) -> bool:
        """Some templates take a call's arguments only as the text of their JSON."""
        messages = _marked((ASKS, CALLS))
        return not self._shows(messages, "call") and self._shows(_with_json_text(messages), "call")

    @cached_property
    def _embeds_replies(self) -> bool:
        """Whether a call that ends the conversation has the token that opens the reply."""
        with suppress(DataError):
            alone, segments = self._render(_marked((ASKS, CALLS)), None)
            text, replied = self._render(_marked(_BEFORE[TOOL]), None)
            stop = next((start for each, start, _ in replied if each["role"] == TOOL), len(text))
            return segments[-1][2] > stop and text.startswith(alone[: segments[-1][2]])
        return False

    def _shows(self, messages: list[Message], kind: str) -> bool:
        with suppress(DataError):
            return _mark(kind, 1) in self._sandbox.render(messages, None)[0]
        return False


def common_start(one: str, other: str) -> str:
    pairs = zip(_ATOM.findall(one), _ATOM.findall(other), strict=False)
    return "".join(atom for atom, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))


def _answer(text: str, segments: list[Segment], number: int) -> tuple[int, str, str]:
    """Where a probe's answer starts, and what its segment has before its text and after it."""
    for message, start, stop in segments:
        opening, found, ending = text[start:stop].partition(_mark("text", number))
        if found and message["role"] == ASSISTANT:
            return start, opening, ending
    raise _uncertain("it does not write the assistant's text in a loop over the messages")


def _uncertain(why: str) -> DataError:
    what = f"the assistant's part cannot be found with certainty in this chat template: {why}"
    return DataError(what, "Give another with --chat-template.")


def _outline(message: Message) -> Outline:
    if len(message) == 2:
        return _PLAIN[message["role"]]
    calls = len(message.get("tool_calls", ()))
    reasoning = tuple(key for key in REASONING_KEYS if message.get(key))
    return Outline(message["role"], bool(message["content"]) or not calls, calls, reasoning)


def _mark(kind: str, number: int) -> str:
    return f"zq{kind}{number}qz"


def _marks(text: str) -> set[tuple[str, int]]:
    return {(kind, int(number)) for kind, number in MARK.findall(text)}


def _marked(outlines: Sequence[Outline]) -> list[Message]:
    messages, call_id = [], "call00000"
    for number, (role, text, calls, reasoning) in enumerate(outlines):
        message: Message = {"role": role, "content": _mark("text", number) if text else ""}
        message |= dict.fromkeys(reasoning, _mark("reason", number))
        if calls:
            call_id = f"call{number:05}"
            # Some templates write only a message's first call.
            names = [_mark("first", number)] * (calls - 1) + [_mark("call", number)]
            message["tool_calls"] = [
                {
                    "id": call_id,
                    "type": "function",
                    "function": {"name": n, "arguments": {"k": "v"}},
                }
                for n in names
            ]
        messages.append(message | ({"tool_call_id": call_id} if role == TOOL else {}))
    return messages


def _in_parts(messages: list[Message]) -> list[Message]:
    return [each | {"content": [{"type": "text", "text": each["content"]}]} for each in messages]


def _with_json_text(messages: list[Message]) -> list[Message]:
    messages = deepcopy(messages)
    for function in (call["function"] for m in messages for call in m.get("tool_calls", ())):
        function["arguments"] = json.dumps(function["arguments"], ensure_ascii=False)
    return messages


_PLAIN = {role: Outline(role) for role in (SYSTEM, USER, ASSISTANT, TOOL, "developer")}
_PARAMETERS = {"type": "object", "properties": {"key": {"type": "string", "description": "A key"}}}
_TOOLS = [
    {
        "type": "function",
        "function": {"name": _mark("tools", 0), "description": "A tool", "parameters": _PARAMETERS},
    }
]
