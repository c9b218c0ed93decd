"""Runs in transformers' own environment: each conversation's ids, and its marked twin's mask.

python chat_judge.py MODEL ROWS TEMPLATE...

It prints a line for each template: for each row, null or {"ids", "mask"}. The mask is null unless
the twin renders the same text. It shares no code with corpusmill, not even to read the rows.
"""

import itertools
import json
import sys
from datetime import datetime
from pathlib import Path

# AutoTokenizer would drop the step of SmolLM2's tokenizer.json that parts digits.
from transformers import TokenizersBackend
from transformers.utils import chat_template_utils

ROLES = {"human": "user", "gpt": "assistant", "observation": "tool", "function_call": "assistant"}


class NewYear(datetime):
    @classmethod
    def now(cls):
        return cls(2025, 1, 1)


def converted(row, empty, dump, in_parts):
    """OpenAI's form, in one of the dialects that templates take."""
    messages = []
    for given in row.get("messages") or row["conversations"]:
        name = given.get("role") or given["from"]
        kind = "tool_call" if name == "function_call" else "text"
        parts = given.get("content") or [{"type": kind, "value": given["value"]}]
        values = {kind: [] for kind in ("text", "reasoning", "tool_call")}
        for part in parts:
            values[part["type"]].append(part["value"])
        message = {"role": ROLES.get(name, name), "content": "".join(values["text"])}
        for key in ("reasoning_content", "reasoning", "thinking") if values["reasoning"] else ():
            message[key] = "".join(values["reasoning"])
        if calls := [json.loads(each) for each in values["tool_call"]]:
            for call in calls if dump else ():
                call["arguments"] = json.dumps(call["arguments"], ensure_ascii=False)
            message["tool_calls"] = [{"type": "function", "function": call} for call in calls]
            message["content"] = message["content"] or empty
        if in_parts:
            message["content"] = [{"type": "text", "text": message["content"]}]
        messages.append(message)
    tools = json.loads(row.get("tools") or "[]")
    tools = [t if "function" in t else {"type": "function", "function": t} for t in tools]
    return messages, tools or None


def render(tokenizer, template, messages, tools):
    try:
        return tokenizer.apply_chat_template(
            messages, tools, chat_template=template, tokenize=False
        )
    except Exception:
        return None


def judge(tokenizer, stock, twin, row):
    plain, _ = converted(row, "", False, False)
    for in_parts, dump, empty in itertools.product((False, True), (False, True), ("", None)):
        messages, tools = converted(row, empty, dump, in_parts)
        text = render(tokenizer, stock, messages, tools)
        if text is not None and not loses(tokenizer, stock, plain, messages, text):
            break
    else:
        return None
    ids = tokenizer.apply_chat_template(messages, tools, chat_template=stock)["input_ids"]
    if not twin or render(tokenizer, twin, messages, tools) != text:
        return {"ids": ids, "mask": None}
    marked = tokenizer.apply_chat_template(
        messages, tools, chat_template=twin, return_assistant_tokens_mask=True
    )
    return {"ids": ids, "mask": marked["assistant_masks"]}


def loses(tokenizer, template, plain, messages, text):
    """Whether the first question, a system prompt, a tool's reply or a call is not in the text."""
    first = {m["role"]: m["content"] for m in reversed(plain) if m["role"] != "assistant"}
    if any(max(each.replace('"', " ").split(), key=len)[:4] not in text for each in first.values()):
        return True
    renamed = json.loads(json.dumps(messages))
    calls = [call["function"] for each in renamed for call in each.get("tool_calls", ())]
    for number, call in enumerate(calls):
        call["name"] = f"unheard_of_{number}"
    text = render(tokenizer, template, renamed, None) or "" if calls else ""
    return any(call["name"] not in text for call in calls)


def main(model, rows, *templates):
    chat_template_utils.datetime = NewYear
    tokenizer = TokenizersBackend.from_pretrained(model)
    rows = [json.loads(line) for line in Path(rows).read_bytes().splitlines()]
    for path in map(Path, templates):
        twin = path.with_stem(f"{path.stem}_training")
        twin = twin.read_text() if twin.exists() else None
        print(json.dumps([judge(tokenizer, path.read_text(), twin, row) for row in rows]))


if __name__ == "__main__":
    main(*sys.argv[1:])
