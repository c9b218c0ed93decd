"""The forms in which rows hold conversations, as the one form that templates take."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from corpusmill.schemas.errors import DataError, suggest
from corpusmill.transforms.readers.helpers.columns import ABSENT, dig

Message = dict[str, Any]

SYSTEM, USER, ASSISTANT, TOOL = "system", "user", "assistant", "tool"
# Templates differ in where they look for the assistant's reasoning.
REASONING_KEYS = ("reasoning_content", "reasoning", "thinking")
MESSAGE_COLUMNS = ("messages", "conversations")
_MEDIA_COLUMNS = ("image", "images", "audio", "audios", "video", "videos")
# Every column that a row's conversation may draw on, unless an option names another.
COLUMNS = (
    *(*MESSAGE_COLUMNS, "prompt", "completion", "instruction", "input", "output", "history"),
    *("context", "response", "system", "tools", "functions", "documents", "chat_template_kwargs"),
    *_MEDIA_COLUMNS,
)
_ROLES = {role: role for role in (SYSTEM, USER, ASSISTANT, TOOL, "developer")} | {
    "human": USER,
    "gpt": ASSISTANT,
    "function_call": ASSISTANT,
    "observation": TOOL,
    "function": TOOL,
    "ipython": TOOL,
}
_USUAL, _CALL_KEYS = (SYSTEM, USER, ASSISTANT), ("tool_calls", "function_call")
_FORM = 'Write a message as {"role": "user", "content": "..."}, or with "from" and "value".'
_TEXT_ONLY = "Only text can be tokenized: leave out images, audio and video, or these rows."


@dataclass(frozen=True, slots=True)
class Conversation:
    """Messages in OpenAI's form, with text as each one's content and tool arguments parsed."""

    messages: list[Message]
    tools: list[Any] | None = None
    variables: dict[str, Any] | None = None  # the row's own, for the template
    given: int = 0  # the first messages, which are a prompt and are never trained

    def trains(self, number: int) -> bool:
        """Trainers spell a turn that is only context in several ways."""
        message = self.messages[number]
        opted_out = 0 in (message.get("weight"), message.get("loss"), message.get("train"))
        return number >= self.given and not opted_out and not message.get("masked")


def read_conversation(row: dict[str, Any], column: str | None = None) -> Conversation:
    """Raises DataError, with no place, for a row that holds none."""
    messages, given = read_prompt(row, column), 0
    if not column and not any(has(row, name) for name in MESSAGE_COLUMNS):
        answer = "response" if has(row, "response") and not has(row, "output") else "output"
        if has(row, "prompt"):
            answer = "completion" if has(row, "completion") or answer == "output" else answer
            given = len(messages) * any(each["role"] == ASSISTANT for each in messages)
        messages += as_messages(required(row, answer), ASSISTANT, answer)
    whole = in_context(messages, row, column)
    return replace(whole, given=given and given + len(whole.messages) - len(messages))


def read_prompt(row: dict[str, Any], column: str | None) -> list[Message]:
    """The messages in that column, or in the first usual one. It is all but a separate answer."""
    column = column or next((name for name in (*MESSAGE_COLUMNS, "prompt") if has(row, name)), None)
    if column:
        value = required(row, column)
        return as_messages(_parsed(value) if column in MESSAGE_COLUMNS else value, USER, column)
    if not has(row, "instruction"):
        raise DataError(
            f"the row has no conversation: its columns are {', '.join(row)[:300] or 'none'}",
            "Name the column that holds it. Without that, a row needs messages, conversations, "
            "prompt or instruction.",
        )
    parts = [row[name] for name in ("instruction", "input", "context") if has(row, name)]
    history = _parsed(row.get("history")) or []
    if not all(isinstance(part, str) for part in parts):
        raise DataError("instruction, input and context must be text", "Write them as strings.")
    if not isinstance(history, list) or any(type(x) is not list or len(x) != 2 for x in history):
        raise DataError("history is not a list of pairs", "Write [[question, answer], ...].")
    texts = [*(text for pair in history for text in pair), "\n\n".join(filter(None, parts))]
    return [
        _message({"role": ASSISTANT if n % 2 else USER, "content": text}, n + 1)
        for n, text in enumerate(texts)
    ]


def is_blank(messages: Iterable[Message]) -> bool:
    return not any(each["content"].strip() or "tool_calls" in each for each in messages)


def spoken(messages: Iterable[Message], roles: Collection[str] = (USER, ASSISTANT)) -> str:
    """The text that curation judges. A system prompt is left out, since many rows share one."""
    return "\n".join(each["content"] for each in messages if each["role"] in roles)


def has(row: dict[str, Any], column: str) -> bool:
    return row.get(column) is not None


def required(row: dict[str, Any], column: str) -> Any:
    value = dig(row, column)
    if value is ABSENT:
        what = f"the row has no column {column!r}: it has {', '.join(row)[:300] or 'none'}"
        raise DataError(what, f"{suggest(column, row)}Check the column's name.")
    return value


def as_messages(value: Any, role: str, column: str) -> list[Message]:
    """A list of messages or one message, which a CSV cell holds as JSON; or the text of one."""
    if isinstance(value, str):
        listed = _listed(value)
        if not (listed and all(map(_is_message, listed))):
            return [{"role": role, "content": value}]
        value = listed
    if not isinstance(value, list | dict):
        raise DataError(f"{column} is {value!r:.40}, which is neither text nor messages", _FORM)
    listed = value if isinstance(value, list) else [value]
    return [_message(each, number) for number, each in enumerate(listed, 1)]


def without_nulls(value: Any) -> Any:
    """A typed file gives each record the keys of all the others, with null for those it lacked."""
    if isinstance(value, dict):
        return {key: without_nulls(each) for key, each in value.items() if each is not None}
    return list(map(without_nulls, value)) if isinstance(value, list) else value


def in_context(
    messages: list[Message], row: dict[str, Any], column: str | None = None
) -> Conversation:
    """With the system prompt, the tools and the variables that stand beside the messages."""
    if isinstance(beside := dig(row, (column or "").rpartition(".")[0]), dict):
        row = row | beside
    for name in _MEDIA_COLUMNS:
        if row.get(name):
            raise DataError(f"the row has {name}", _TEXT_ONLY)
    if system := row.get("system"):
        first = _message({"role": SYSTEM, "content": system}, 1)
        if not messages or messages[0]["role"] != SYSTEM:
            messages = [first, *messages]
        elif messages[0]["content"] != first["content"]:
            raise DataError("the system column and the system message differ", "Keep one of them.")
    variables = _variables(row)
    if not (tools := _parsed(row.get("tools")) or _parsed(row.get("functions"))):
        return Conversation(messages, None, variables)
    tools = [*map(_parsed, tools)] if isinstance(tools, list) else [tools]
    if not all(isinstance(tool, dict) for tool in tools):
        raise DataError("tools is not a list of JSON objects", "Give each tool's JSON schema.")
    bare = [tool for tool in tools if "function" not in tool and "name" in tool]
    wrapped = [{"type": "function", "function": tool} if tool in bare else tool for tool in tools]
    return Conversation(messages, wrapped, variables)


def _variables(row: dict[str, Any]) -> dict[str, Any] | None:
    given, documents = _parsed(row.get("chat_template_kwargs")) or {}, _parsed(row.get("documents"))
    if not isinstance(given, dict):
        fix = 'Write it as {"enable_thinking": false}.'
        raise DataError("chat_template_kwargs is not a JSON object", fix)
    if documents and isinstance(documents, list) and all(type(x) is dict for x in documents):
        given = {"documents": documents} | given
    return given or None


def _is_message(value: Any) -> bool:
    keys = value.keys() if isinstance(value, dict) else set()
    return keys >= {"from", "value"} or ("role" in keys and bool(keys & {"content", *_CALL_KEYS}))


def _message(given: Any, number: int) -> Message:
    if not isinstance(given, dict):
        raise DataError(f"message {number} is {given!r:.40}, and not a record", _FORM)
    if len(given) == 2 and type(given.get("content")) is str and given.get("role") in _USUAL:
        return {"role": given["role"], "content": given["content"]}
    # A typed file gives every message every key, with null for those that it lacked.
    message = {key: value for key, value in given.items() if value is not None}
    name = message.pop("role", None) or message.pop("from", None)
    content = message.pop("content", None) if "content" in message else message.pop("value", None)
    role = _ROLES.get(name.lower()) if isinstance(name, str) else None
    if role is None:
        what = f"has the unknown role {name!r:.40}" if name else "has no role"
        fix = f"{suggest(str(name), _ROLES)}The roles are {', '.join(_ROLES)}."
        raise DataError(f"message {number} {what}", fix)
    calls = [x for key in _CALL_KEYS if key in message for x in _listed(message.pop(key))]
    if name.lower() == "function_call":
        calls, content = calls + _listed(content), ""
    reasoning = next(filter(None, map(message.get, REASONING_KEYS)), None)
    if isinstance(content, list):
        content, in_parts, more_calls = _parts(content, number)
        reasoning = in_parts or reasoning
        calls += more_calls
    elif role == TOOL and isinstance(content, dict):
        content = msgspec.json.format(msgspec.json.encode(content), indent=0).decode()
    message |= dict.fromkeys(REASONING_KEYS if reasoning else (), reasoning)
    if not isinstance(content, str) and not (content is None and calls):
        what = "has no content" if content is None else f"has {content!r:.40} in place of text"
        raise DataError(f"message {number} {what}", _FORM)
    if media := next((key for key in _MEDIA_COLUMNS if message.get(key)), None):
        raise DataError(f"message {number} has {media}", _TEXT_ONLY)
    if calls and role != ASSISTANT:
        raise DataError(f"message {number} calls a tool, and is not the assistant's", "Mend it.")
    if calls:
        message["tool_calls"] = [_call(each, number) for each in calls]
    return {"role": role, "content": content or "", **message}


def _parts(parts: list[Any], number: int) -> tuple[str, str, list[Any]]:
    """The text, the reasoning and the tool calls of a content that is a list."""
    text, reasoning, calls = "", "", []
    for part in parts:
        part = part if isinstance(part, dict) else {"type": "text", "text": part}
        kind = part.get("type")
        value = next((part[key] for key in ("text", "value", kind) if has(part, str(key))), None)
        if kind == "tool_call":
            calls.append(value)
        elif kind not in ("text", "input_text", "output_text", "reasoning", "thinking"):
            raise DataError(f"message {number} has a part of the type {kind!r:.40}", _TEXT_ONLY)
        elif not isinstance(value, str):
            fix = 'Write it as {"type": "text", "text": "..."}.'
            raise DataError(f"message {number} has a {kind} part with no text", fix)
        elif kind in REASONING_KEYS:
            reasoning += value
        else:
            text += value
    return text, reasoning, calls


def _call(given: Any, number: int) -> dict[str, Any]:
    call = _parsed(given)
    if isinstance(call, dict) and isinstance(function := call.get("function") or call, dict):
        name, arguments = function.get("name"), _parsed(function.get("arguments") or {})
        unread = {key for key in function if has(function, key)} - {
            "name",
            "arguments",
            "id",
            "type",
        }
        if isinstance(name, str) and isinstance(arguments, dict) and not unread:
            known = {"id": call["id"]} if has(call, "id") else {}
            return {**known, "type": "function", "function": {"name": name, "arguments": arguments}}
    what = f"message {number} has a tool call that cannot be read: {given!r:.80}"
    raise DataError(what, 'Write it as {"name": "...", "arguments": {...}}.')


def _listed(value: Any) -> list[Any]:
    value = _parsed(value)
    return value if isinstance(value, list) else [] if value is None else [value]


def _parsed(value: Any) -> Any:
    """A list or a record, where a text holds one as JSON, as a CSV cell must."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with suppress(msgspec.DecodeError, RecursionError):
            return msgspec.json.decode(value)
    return value
