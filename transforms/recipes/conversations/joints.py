"""Rendered text back to messages, without the template.

A joint is what the template writes between the texts of two messages. A build learns them from
probes and stores them in the manifest, so decoding only has to search for them.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import pairwise

import pyarrow as pa

from corpusmill.schemas.errors import DataError
from corpusmill.transforms.recipes.conversations.forms import (
    ASSISTANT,
    REASONING_KEYS,
    SYSTEM,
    TOOL,
    USER,
)
from corpusmill.transforms.recipes.conversations.template import (
    ANSWERS,
    ASKS,
    CALLS,
    MARK,
    Outline,
    Template,
    common_start,
)
from corpusmill.transforms.recipes.conversations.tokens import ESCAPE, SpecialTokens, any_of
from corpusmill.transforms.recipes.kit import read_facts

START, END = "start", "end"  # stand for a role before the first message, and after the last
MESSAGES = pa.large_list(pa.struct({"role": pa.large_string(), "content": pa.large_string()}))

_SYSTEM, _TOOL = Outline(SYSTEM), Outline(TOOL)
# Where two roles follow the same joint, it means that of the earlier probe.
_PROBES = (
    (ASKS, ANSWERS, ASKS, ANSWERS),
    (_SYSTEM, ASKS, ANSWERS, ASKS),
    (ASKS, CALLS, _TOOL, ANSWERS, ASKS, CALLS, _TOOL, CALLS, _TOOL, ANSWERS),
    (ASKS, Outline(ASSISTANT, text=False, calls=2), _TOOL, _TOOL, ANSWERS),
    (ASKS, CALLS),
    (ASKS, CALLS, _TOOL),
    (ASKS, CALLS, _TOOL, ASKS, ANSWERS),
    (ASKS, ASKS, ANSWERS, ANSWERS),
    (ANSWERS, ASKS, ANSWERS),
    (_SYSTEM, ANSWERS),
    (_SYSTEM, _SYSTEM, ASKS, _SYSTEM, ANSWERS, _SYSTEM, ASKS, ANSWERS),
    (Outline("developer"), ASKS, ANSWERS),
    (_SYSTEM, Outline("developer"), ASKS, ANSWERS),
)


def learn_joints(template: Template, special: SpecialTokens) -> dict[str, dict[str, str]]:
    """For each role, the joints that may follow its text, and the role that each leads to."""
    joints: dict[str, dict[str, str]] = {}
    probes = (_joints_in(outlines, template, special) for outlines in _PROBES)
    for found in (*probes, _joints_beside_tools(template, special)):
        with suppress(DataError):  # a template need not take every order of roles
            for before, joint, after in found:
                # As it comes back from the tokenizer, which may change the spaces beside a token.
                left, right = "x" * (before != START), "x" * (after != END)
                [joint] = special.decode(special.encode([left + joint + right]))
                joint = joint.removeprefix(left).removesuffix(right)
                if joint.strip() or before == START:
                    joints.setdefault(before, {}).setdefault(joint, after)
    # Reasoning, or a list of tools, may be written as if an answer began there.
    thinks = Outline(ASSISTANT, reasoning=REASONING_KEYS)
    for role, outlines in (ASSISTANT, (ASKS, thinks)), (SYSTEM, (_SYSTEM, ASKS, ANSWERS)):
        with suppress(DataError):
            text = template.probe(*outlines, tools=role == SYSTEM).text
            between = MARK.split(text)[::3][-2 if role == ASSISTANT else 1]
            own = joints.get(role, {}).items()
            joints[role] = {j: after for j, after in own if after != ASSISTANT or j not in between}
    return joints


def _joints_beside_tools(
    template: Template, special: SpecialTokens
) -> Iterator[tuple[str, str, str]]:
    """A list of tools stands within a joint. It is read as a system prompt, up to a question."""
    plain = template.probe(ASKS, ANSWERS, ASKS, ANSWERS)
    header = MARK.split(plain.text[plain.turns[0].stop :])[0].lstrip()
    if special.pattern.search(header):
        yield from ((role, header, USER) for role in (SYSTEM, ASSISTANT))
    text = template.probe(ASKS, ANSWERS, ASKS, ANSWERS, tools=True).text
    shared = common_start(plain.text, text)
    if not MARK.search(shared):
        opening = special.pattern.match(text, len(shared))
        yield START, shared + (opening[0] if opening else ""), SYSTEM


def _joints_in(
    outlines: tuple[Outline, ...], template: Template, special: SpecialTokens
) -> Iterator[tuple[str, str, str]]:
    rendered = template.probe(*outlines)
    text = rendered.text
    marks = {int(each[2]): each.span() for each in MARK.finditer(text) if each[1] == "text"}
    turns = {turn.message: turn for turn in reversed(rendered.turns)}
    # Each message's role, the places at which its content may start, and where it stops.
    contents = [(START, [0], 0)]
    for number, outline in enumerate(outlines):
        starts, stop = ([marks[number][0]], marks[number][1]) if outline.text else ([], 0)
        if turn := turns.get(number):
            header = template.header(outlines[number - 1].role if number else USER)[0]
            starts.append(text.rindex(header, 0, turn.start) + len(header))
            last = [m.start() for m in special.pattern.finditer(text, turn.start, turn.stop)][-1:]
            stop = stop or (last or [turn.stop])[0]
        contents.append((outline.role, starts, stop))
    contents.append((END, [len(text), *(turn.stop for turn in rendered.turns[-1:])], 0))
    for (before, _, stop), (after, starts, _) in pairwise(contents):
        for start in starts:
            if stop <= start:
                # The header of a tool's reply may hold the tool's name.
                yield before, MARK.split(text[stop:start])[0], after


class Parser:
    def __init__(self, facts: object) -> None:
        self._joints = read_facts(facts, dict[str, dict[str, str]], "joints")
        self._patterns = {role: _pattern(joints) for role, joints in self._joints.items()}

    def messages(self, text: str) -> list[dict[str, str]]:
        """What the template writes for tools, calls and reasoning stays in the contents."""
        messages, (role, start) = [], self._first(text)
        while True:
            found = self._patterns[role].search(text, start) if role in self._patterns else None
            content = text[start : found.start() if found else None]
            messages.append({"role": role, "content": content.replace(ESCAPE, "")})
            if not found or found.end() == len(text):
                return messages
            role, start = self._joints[role][found[0]], found.end()

    def _first(self, text: str) -> tuple[str, int]:
        if START in self._patterns and (found := self._patterns[START].match(text)):
            return self._joints[START][found[0]], found.end()
        # A list of tools has changed the preamble.
        joints = self._joints.get(START, ())
        return SYSTEM, max((len(common_start(j, text[: len(j) + 1])) for j in joints), default=0)


def _pattern(joints: Mapping[str, str]) -> re.Pattern[str]:
    last = any_of(joint for joint, role in joints.items() if role == END)
    others = any_of(joint for joint, role in joints.items() if role != END)
    return re.compile(rf"(?:{last.pattern})\Z|{others.pattern}")
