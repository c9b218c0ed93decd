"""A chat template, run in Jinja's sandbox and traced to see which message each output is for.

Templates write a conversation in a loop over its messages. A note is compiled into every loop,
which records how much had been written when each iteration began. The text is not touched.
"""

import json
from collections.abc import Iterator, Mapping
from datetime import datetime
from functools import lru_cache
from itertools import accumulate
from typing import Any, NoReturn

import jinja2
from jinja2 import nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.runtime import LoopContext
from jinja2.sandbox import ImmutableSandboxedEnvironment

from corpusmill.schemas.errors import DataError

TODAY = datetime(2025, 1, 1)  # what a template is told, so that shards do not change by the day
_TRACE = "corpusmill_trace"
_DICT_METHODS = frozenset(dir(dict))
_LOOP_FACTS = frozenset(("first", "last", "index", "index0"))
# Their output is held back, so a position noted within them would be wrong.
_BUFFERED = (nodes.Macro, nodes.AssignBlock, nodes.FilterBlock, nodes.CallBlock)

# A message, and where the text starts and stops that was written while a loop stood at it.
Segment = tuple[Mapping[str, Any], int, int]


class Sandbox:
    """Renders as transformers' `apply_chat_template` does."""

    def __init__(self, source: str, variables: Mapping[str, Any]) -> None:
        self._template = _compiled(source)
        self._variables = {
            **self._template.environment.globals,
            "raise_exception": _raise,
            "strftime_now": TODAY.strftime,
            "documents": None,
            **variables,
        }

    def render(
        self, messages: list[Any], tools: list[Any] | None, *, prompt: bool = False
    ) -> tuple[str, list[Segment]]:
        """The text and its segments. With `prompt`, it ends by asking the assistant to speak."""
        chunks: list[str] = []
        notes: list[tuple[int, int, Any]] = []
        variables = self._variables | {
            "messages": messages,
            "tools": tools,
            "add_generation_prompt": prompt,
            _TRACE: (chunks, notes),
        }
        try:
            context = self._template.new_context(variables, shared=True)
            for chunk in self._template.root_render_func(context):
                chunks.append(chunk)
        except Exception as error:  # a template is a program, and may raise anything
            raise DataError(
                f"the chat template refuses this conversation: {error!s:.200}",
                "Mend the conversation, or give a --chat-template that takes it.",
            ) from None
        return "".join(chunks), _segments(chunks, notes)


@lru_cache(maxsize=16)
def _compiled(source: str) -> jinja2.Template:
    environment = _Environment(
        trim_blocks=True, lstrip_blocks=True, extensions=[loopcontrols, _Generation]
    )
    del environment.filters["random"], environment.globals["lipsum"]
    environment.filters |= {"tojson": _to_json, _TRACE: _note}
    try:
        tree = environment.parse(source)
        _add_notes(tree, 0)
        tree.set_environment(environment)
        return environment.from_string(tree)
    except (jinja2.TemplateError, SyntaxError, RecursionError) as error:
        line = f" at line {error.lineno}" if hasattr(error, "lineno") else ""
        what = f"the chat template is not sound Jinja{line}: {error}"
        raise DataError(what, "Mend it, or give another with --chat-template.") from None


def _segments(chunks: list[str], notes: list[tuple[int, int, Any]]) -> list[Segment]:
    """Text belongs to the innermost loop that stands at a message."""
    segments: list[Segment] = []
    owners: list[Any] = [None]
    position, positions = 0, [0, *accumulate(map(len, chunks))]
    for count, depth, item in notes:
        owner, stop = owners[-1], positions[count]
        if owner is not None and stop > position:
            goes_on = segments and segments[-1][0] is owner and segments[-1][2] == position
            segments.append((owner, segments.pop()[1] if goes_on else position, stop))
        position = stop
        owners[depth + 1 :] = [item if type(item) is dict and "role" in item else owners[depth]]
    return segments


def _note(item: Any, trace: tuple[list[str], list[Any]], depth: int) -> None:
    trace[1].append((len(trace[0]), depth, item))


def _add_notes(node: nodes.Node, depth: int) -> None:
    """Notes the item at the start of each iteration of a loop that writes, and the loop's end."""

    def note(item: nodes.Expr) -> nodes.Stmt:
        arguments = [nodes.Name(_TRACE, "load"), nodes.Const(depth)]
        return nodes.ExprStmt(nodes.Filter(item, _TRACE, arguments, [], None, None), lineno=1)

    def noted(children: list[Any]) -> Iterator[Any]:
        for child in children:
            yield child
            if isinstance(child, nodes.For) and child.recursive:
                continue
            if isinstance(child, nodes.For) and child.find(nodes.Output) and (item := _item(child)):
                _add_notes(child, depth + 1)
                child.body.insert(0, note(item))
                yield note(nodes.Const(None))
            elif isinstance(child, nodes.Stmt) and not isinstance(child, _BUFFERED):
                _add_notes(child, depth)

    for name, children in node.iter_fields(only=("body", "elif_", "else_")):
        setattr(node, name, list(noted(children)))


def _item(loop: nodes.For) -> nodes.Expr | None:
    """The loop's variable; in a loop over a range, the item that the variable is the index of."""
    if not isinstance(loop.target, nodes.Name):
        return None
    variable = nodes.Name(loop.target.name, "load")
    if not (isinstance(loop.iter, nodes.Call) and getattr(loop.iter.node, "name", "") == "range"):
        return variable
    for each in loop.find_all(nodes.Getitem):
        if isinstance(each.node, nodes.Name) and getattr(each.arg, "name", "") == variable.name:
            items = nodes.Name(each.node.name, "load")
            known = nodes.Filter(items, "default", [nodes.List([])], [], None, None)
            return nodes.Getitem(known, variable, "load")
    return None


class _Environment(ImmutableSandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        # `message.role` and `loop.last` are safe, and checking them is most of a template's work.
        if type(obj) is dict and attribute not in _DICT_METHODS:
            return obj[attribute] if attribute in obj else self.undefined(obj=obj, name=attribute)
        if type(obj) is LoopContext and attribute in _LOOP_FACTS:
            return getattr(obj, attribute)
        return super().getattr(obj, attribute)


class _Generation(Extension):
    """Accepts transformers' {% generation %} marks, and pays them no heed."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return nodes.Scope(body, lineno=line)


def _to_json(
    value: Any,
    ensure_ascii: bool = False,
    indent: int | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    """Jinja's own filter escapes HTML and sorts keys, which no model was trained on."""
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


def _raise(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)
