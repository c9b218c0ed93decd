"""A conversation means what it means to transformers and TRL, in any form that people store."""

import csv
import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from huggingface_hub import hf_hub_download

import corpusmill
from corpusmill.schemas.errors import CorpusmillError
from tests import jobs
from tests.dataset.ledgers import write
from tests.pipelines.samples import GPT2

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TURNS = """{% for m in messages %}<|im_start|>{{ m.role }}
{% if m.reasoning_content %}<think>{{ m.reasoning_content }}</think>{% endif %}{{ m.content }}
{%- for call in m.tool_calls or [] %}{{ call.function | tojson }}{% endfor %}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""
FULL = (
    "{% for x in [tools, documents, effort, mark_token] if x %}{{ x | tojson }}{% endfor %}" + TURNS
)


def said(*texts):
    return [{"role": "assistant" if n % 2 else "user", "content": x} for n, x in enumerate(texts)]


def tool(name, key):
    return {"type": "function", "function": {"name": name, "parameters": {key: "text"}}}


def call(name, key):
    function = {"name": name, "arguments": {key: "1"}}
    return {
        "role": "assistant",
        "content": "",
        "tool_calls": [{"type": "function", "function": function}],
    }


@pytest.fixture
def build(tmp_path):
    """Gives each record's features of ids as text, and a chat's trained part as `trained`."""
    (tmp_path / "full.jinja").write_text(FULL)

    def run(recipe, rows, **options):
        path = write(tmp_path / "a.jsonl", rows) if isinstance(rows, list) else rows
        options = {"tokenizer": SMOL, "chat_template": tmp_path / "full.jinja"} | options
        dataset, found = jobs.build(tmp_path, recipe, path, **options), []
        for record in corpusmill.records(dataset.folder):
            if recipe == "chat":
                record["trained"] = record["text"][record.pop("loss_mask") == 1]
            spelt = dataset.kit.tokenizer.decode(
                pa.array(record.values(), pa.large_list(pa.int64()))
            )
            found.append(dict(zip(record, spelt.to_pylist(), strict=True)))
        return found

    return run


def test_parquet_gives_a_call_no_other_rows_arguments(build, tmp_path):
    rows = [
        {"messages": [*said("Go"), call(*x)], "tools": [tool(*x)]}
        for x in (("tide", "port"), ("wake", "hour"))
    ]
    pq.write_table(pa.Table.from_pylist(rows), path := tmp_path / "a.parquet")
    assert build("chat", path) == build("chat", rows)


def test_messages_as_json_text_are_messages(build, tmp_path):
    asked, good, bad = *said("Sky?", "Blue."), said("", "Green.")[1]
    with open(path := tmp_path / "a.csv", "w") as file:
        csv.writer(file).writerows(
            [["prompt", "chosen", "rejected"], [json.dumps([x]) for x in (asked, good, bad)]]
        )
    wanted = build("preference", [{"prompt": [asked], "chosen": [good], "rejected": [bad]}])
    assert build("preference", path) == wanted
    ultra = {"prompt": "Sky?", "chosen": "Blue.", "rejected": "Green.", "messages": [asked, good]}
    human = {
        name: f"\n\nHuman: Sky?\n\nAssistant: {ultra[name]}" for name in ("chosen", "rejected")
    }
    assert build("preference", [ultra, human]) == wanted * 2


def test_an_answer_that_is_json_stays_text(build):
    assert (
        build("chat", [{"prompt": "List", "completion": '[{"a": 1}]'}])[0]["trained"]
        == '[{"a": 1}]<|im_end|>'
    )


def test_the_shared_start_of_two_texts_is_their_prompt(build):
    start = "\n\nHuman: Is the tide in?\n\nAssistant:"
    rows = [{"chosen": f"{x} Not yet.", "rejected": f"{x} No idea."} for x in (start, "The tide?")]
    found = build("preference", rows, tokenizer=GPT2, chat_template=None)
    assert [(x["prompt"], x["chosen"]) for x in found] == [
        (x, " Not yet.<|endoftext|>") for x in (start, "The tide?")
    ]


def test_a_tie_is_dropped_and_counted(tmp_path):
    path = write(
        tmp_path / "a.jsonl", [{"prompt": "Q", "chosen": "a", "rejected": x} for x in "ab"]
    )
    counts = jobs.build(tmp_path, "preference", path, tokenizer=GPT2).manifest.counts
    assert (counts.rows_written, counts.rows_dropped) == (1, {"tie": 1})


def test_only_the_completion_and_turns_that_do_not_opt_out_are_trained(build):
    *before, last = said("Capital?", "Sydney.", "Sure?", "Canberra.")
    rows = [{"prompt": before, "completion": [last], "system": "Be brief."}]
    for mark in {"weight": 0}, {"loss": False}, {"train": False}, {"masked": True}:
        rows.append({"messages": [before[0], before[1] | mark, before[2], last]})
    assert [each["trained"] for each in build("chat", rows)] == ["Canberra.<|im_end|>"] * 5


def test_tools_are_found_under_their_other_names(build):
    messages, tools = [*said("Go"), call("tide", "port")], [tool("tide", "port")]
    wanted = build("chat", [{"messages": messages, "tools": tools}])
    assert build("chat", [{"messages": messages, "functions": [tools[0]["function"]]}]) == wanted
    row = {"input": {"messages": said("Go"), "tools": tools}, "good": messages[1:], "bad": "No"}
    [pair] = build("preference", [row], chosen="good", rejected="bad")
    assert pair["prompt"] + pair["chosen"] == wanted[0]["text"].rstrip()


@pytest.mark.parametrize(
    ("row", "lost"),
    [
        ({"messages": said("Hi", "Hello"), "tools": [tool("tide", "port")]}, "the row's tools"),
        (
            {"messages": [*said("2+2?"), said("", "4")[1] | {"thinking": "Add."}]},
            "reasoning of message 2",
        ),
    ],
)
def test_what_the_template_would_lose_makes_a_bad_row(build, row, lost):
    with pytest.raises(CorpusmillError, match=f"(?s)line 1.*{lost}.*--chat-template"):
        build("chat", [row], chat_template=None)
    assert build("chat", [row])


def test_a_template_whose_end_token_the_tokenizer_lacks_is_refused(build):
    with pytest.raises(
        CorpusmillError, match=r"ends a turn with <\|im_end\|>, which is no token"
    ) as refused:
        build("chat", [{"messages": said("Hi", "Hello")}], tokenizer=GPT2)
    assert refused.value.status == 2


def test_reasoning_is_one_key(build):
    asked, answer = said("7 x 8?", "56")
    rows = [
        {"messages": [asked, answer | {key: "Count."}]}
        for key in ("reasoning_content", "thinking", "reasoning")
    ]
    assert {each["trained"] for each in build("chat", rows)} == {
        "<think>Count.</think>56<|im_end|>"
    }


def test_a_models_named_template_and_a_rows_variables_are_used(build, tmp_path):
    (named := tmp_path / "model" / "additional_chat_templates").mkdir(parents=True)
    shutil.copy(hf_hub_download(SMOL, "tokenizer.json"), named.parent)
    config = {"eos_token": "<|im_end|>", "extra_special_tokens": {"mark_token": "<repo_name>"}}
    (named.parent / "tokenizer_config.json").write_text(json.dumps(config))
    (named.parent / "chat_template.jinja").write_text(TURNS)
    (named / "tool_use.jinja").write_text(FULL)
    plain = {
        "messages": said("Hi", "Hello"),
        "documents": [{"title": "A"}],
        "chat_template_kwargs": {"effort": "high"},
    }
    found = build(
        "chat",
        [plain, plain | {"tools": [tool("tide", "port")]}],
        tokenizer=named.parent,
        chat_template=None,
    )
    opening = json.dumps([tool("tide", "port")]) + '[{"title": "A"}]"high""<repo_name>"'
    assert found[1]["text"] == opening + found[0]["text"]


def test_dollys_context_is_part_of_the_question(build):
    dolly = {"instruction": "Who?", "context": "Anna mills.", "response": "Anna"}
    assert build("chat", [dolly]) == build(
        "chat", [{"messages": said("Who?\n\nAnna mills.", "Anna")}]
    )


@pytest.mark.parametrize(
    "attack",
    [
        "messages.append(1)",
        "messages[0].__class__.__mro__",
        "('{0.__class__}' | attr('format'))(1).__class__.__base__",
    ],
)
def test_a_template_stays_in_the_sandbox(build, tmp_path, attack):
    (tmp_path / "bad.jinja").write_text("{{ " + attack + " }}" + TURNS)
    with pytest.raises(CorpusmillError, match="unsafe"):
        build("chat", [{"messages": said("Hi", "Hello")}], chat_template=tmp_path / "bad.jinja")
