"""chat: the forms that it reads, the masks of each kind of template, and the way back."""

import csv
import json
from itertools import groupby

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corpusmill.schemas.errors import CorpusmillError, DataError
from corpusmill.transforms.recipes.conversations.forms import read_conversation
from tests import jobs
from tests.transforms.recipes.conversations import (
    CHATML,
    SPECIAL,
    lines_of,
    records_of,
    said,
    small_model,
    spelt,
)

TWO = said("Q1", "A1", "Q2", "A2")
CALL = {"type": "function", "function": {"name": "add", "arguments": {"a": 1}}}
CALLING = [
    *said("Q"),
    {"role": "assistant", "content": "", "tool_calls": [CALL]},
    {"role": "tool", "content": "2"},
    {"role": "assistant", "content": "A"},
]


def build(folder, conversations, template=CHATML, spaced=False, **options):
    rows = [{"messages": each} if isinstance(each, list) else each for each in conversations]
    options.setdefault("tokenizer", small_model(folder, template, spaced=spaced))
    return jobs.build(folder, "chat", lines_of(folder, rows), **options)


def marked(dataset):
    """Each record's text, with « and » around what is trained."""
    texts = []
    for record in records_of(dataset):
        step, text = dataset.kit.tokenizer.decoder(), ""
        pairs = zip(record["text"], record["loss_mask"], strict=True)
        for trained, run in groupby(pairs, lambda pair: pair[1]):
            part = step([number for number, _ in run], False)
            text += f"«{part}»" if trained else part
        texts.append(text)
    return texts


def loop(body, after="", before=""):
    prompt = "{% if add_generation_prompt %}" + after + "{% endif %}"
    return before + "{% for m in messages %}" + body + "{% endfor %}" + prompt


def by_role(user, assistant, **more):
    return loop(
        "{% if m.role == 'user' %}" + user + "{% else %}" + assistant + "{% endif %}", **more
    )


TEMPLATES = {
    "a default system prompt is not trained": (
        loop(
            "<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n",
            "<|im_start|>assistant\n",
            "S\n",
        ),
        "S\n<|im_start|>user\nQ1<|im_end|>\n<|im_start|>assistant\n«A1<|im_end|>»\n"
        "<|im_start|>user\nQ2<|im_end|>\n<|im_start|>assistant\n«A2<|im_end|>»\n",
    ),
    "the user's turn ends in the header": (
        by_role(
            "[Q]{{ m.content }}[A]", "{{ m.content }}{{ eos_token }}", before="{{ bos_token }}"
        ),
        "<s>[Q]Q1[A]«A1</s>»[Q]Q2[A]«A2</s>»",
    ),
    "the next header follows the answer": (
        by_role("{{ m.content }}[A]", "{{ m.content }}</s><s>[Q]"),
        "Q1[A]«A1</s>»<s>[Q]Q2[A]«A2</s>»<s>[Q]",
    ),
    "only the last answer thinks": (
        by_role(
            "<|user|>{{ m.content }}",
            "<|assistant|>{{ '<think></think>' * loop.last }}{{ m.content }}</s>",
            after="<|assistant|>",
        ),
        "<|user|>Q1<|assistant|>«A1</s>»<|user|>Q2<|assistant|>«<think></think>A2</s>»",
    ),
    "the prompt prefills": (
        by_role(
            "<|user|>{{ m.content }}",
            "<|assistant|>{{ '<think></think>' * loop.last }}{{ m.content }}</s>",
            after="<|assistant|><think>",
        ),
        "<|user|>Q1<|assistant|>«A1</s>»<|user|>Q2<|assistant|><think>«</think>A2</s>»",
    ),
    "the text ends once more": (
        loop("<|{{ m.role }}|>{{ m.content }}<|im_end|>", "<|assistant|>{% else %}</s>"),
        "<|user|>Q1<|im_end|><|assistant|>«A1<|im_end|>»"
        "<|user|>Q2<|im_end|><|assistant|>«A2<|im_end|>»</s>",
    ),
    "the next role ends the turn": (
        loop("<|{{ m.role }}|>{{ m.content }}", "<|assistant|>"),
        "<|user|>Q1<|assistant|>«A1<|user|>»Q2<|assistant|>«A2»",
    ),
    "a loop over indices, with a macro and misplaced marks": (
        "{% macro turn(m) %}<|{{ m.role }}|>{{ m.content }}</s>{% endmacro %}"
        "{% for i in range(messages | length) %}{% generation %}{{ turn(messages[i]) }}"
        "{% endgeneration %}{% endfor %}{{ '<|assistant|>' * add_generation_prompt }}",
        "<|user|>Q1</s><|assistant|>«A1</s>»<|user|>Q2</s><|assistant|>«A2</s>»",
    ),
    "contents must be parts, and the date is fixed": (
        by_role(
            "{{ m.content[0].text }}:",
            "{{ m.content[0].text }}</s>",
            before="{{ strftime_now('%F') }}",
        ),
        "2025-01-01Q1:«A1</s>»Q2:«A2</s>»",
    ),
}


@pytest.mark.parametrize(("template", "wanted"), TEMPLATES.values(), ids=TEMPLATES)
def test_the_mask_is_on_what_the_assistant_generates(tmp_path, template, wanted):
    dataset = build(tmp_path, [TWO], template)
    assert marked(dataset) == [wanted]
    assert jobs.rows(dataset) == [{"messages": TWO}]


PAIRS = (
    "{% for i in range(1, messages | length, 2) %}"
    "{{ messages[i - 1].content }}{{ messages[i].content }}</s>{% endfor %}"
)
REFUSED = {
    "no generation prompt": (
        "{% for m in messages %}<|{{ m.role }}|>{{ m.content }}</s>{% endfor %}",
        "whose",
    ),
    "another generation prompt": (loop("<s>{{ m.role }}:{{ m.content }}</s>", "<s>bot:"), "whose"),
    "no loop": ("{{ messages | map(attribute='content') | join('</s>') }}", "outside its turn"),
    "a question inside the answer's turn": (PAIRS, "with certainty"),
    "raising": ("{{ raise_exception('Roles must alternate') }}", "Roles must alternate"),
    "reaching for Python": ("{{ messages.__class__.__mro__ }}", "unsafe"),
    "changing its input": ("{{ messages[0].clear() }}", "unsafe"),
    "reading a file": ("{% include 'rows.jsonl' %}", "no loader"),
    "drawing lots": ("{{ messages | random }}", "random"),
    "broken": ("{% for %}", "not sound Jinja at line 1"),
    "settings in place of a template": (json.dumps({"chat_template": CHATML}), "this is JSON"),
    "none": (None, "has no chat template"),
}


@pytest.mark.parametrize(("template", "why"), REFUSED.values(), ids=REFUSED)
def test_a_mask_is_never_guessed(tmp_path, template, why):
    with pytest.raises(CorpusmillError, match=why):
        build(tmp_path, [TWO], template)


def test_a_row_that_the_template_would_lose_part_of_is_bad(tmp_path):
    first_call = CHATML.replace("in m.tool_calls", "in (m.tool_calls or [])[:1]")
    template = first_call.replace("in messages", "in messages if m.role != 'system'")
    twice = [*said("Q"), {"role": "assistant", "tool_calls": [CALL, CALL]}]
    rows = [CALLING, twice, said("Q", "A", system="S")]
    dataset = build(tmp_path, rows, template, on_error="skip", max_rejects="9")
    with open(f"{dataset.folder}/rejects.jsonl") as lines:
        assert [json.loads(line)["reason"] for line in lines] == [
            "the chat template leaves out a tool call of message 2 (assistant)",
            "the chat template leaves out the text of message 1 (system)",
        ]
    [text] = marked(dataset)
    assert '«<call>{"name": "add", "arguments": {"a": 1}}</call><|im_end|>»' in text
    assert "tool\n2<|im_end|>\n<|im_start|>assistant\n«A<|im_end|>»" in text
    roles = [message["role"] for message in jobs.rows(dataset)[0]["messages"]]
    assert roles == ["user", "assistant", "tool", "assistant"]


def test_what_the_template_leaves_out_of_a_trained_turn_makes_a_bad_row(tmp_path):
    thought = [*said("Q"), {"role": "assistant", "content": "A", "reasoning_content": "R"}]
    for row, why in (thought, "reasoning"), ({"messages": TWO, "tools": [{"name": "a"}]}, "tools"):
        with pytest.raises(DataError, match=f"line 1: .*{why}"):
            build(tmp_path, [row])


def test_reasoning_that_is_cut_out_of_a_content_makes_a_bad_row(tmp_path):
    rows = [said("Q", "<think>\nR\n</think>A")]
    with pytest.raises(DataError, match="reasoning of message 2 is left out"):
        build(tmp_path, rows, CHATML.replace("m.content", "m.content.split('</think>')[-1]"))
    assert list(build(tmp_path, rows).manifest.counts.notes) == ["trained tokens"]


def test_turns_with_no_end_are_counted_and_limited(tmp_path):
    template = by_role("Q: {{ m.content }} A:", " {{ m.content }} ")
    assert (
        build(tmp_path, [TWO], template).manifest.counts.notes["turns with no end-of-turn token"]
        == 2
    )
    with pytest.raises(DataError, match="more than 200"):
        build(tmp_path, [said(*"QA" * 201)], template)


def test_steps_see_the_row_and_judge_what_is_said(tmp_path):
    question = "how many sacks of rye does the miller carry up to the loft each day"
    (tmp_path / "exam.txt").write_text(question)
    rows = [said(question, "A"), said("Q", "A", system=question), said("Q", "A")]
    rows = [{"messages": messages, "n": n} for n, messages in enumerate(rows)]
    steps = [{"decontaminate": str(tmp_path / "exam.txt")}, {"where": "n < 2"}]
    assert jobs.rows(build(tmp_path, rows, step=steps)) == [{"messages": rows[1]["messages"]}]


def test_reasoning_is_trained_only_where_the_prompt_leaves_room_for_it(tmp_path):
    template = by_role(
        "{{ m.content }}",
        "<|assistant|><think>{{ m.reasoning }}</think>{{ m.content }}</s>",
        after="<|assistant|><think>{{ '' if thinks else '</think>' }}",
    )
    rows = [[*said("Q"), {"role": "assistant", "content": "A", "reasoning": "R"}]]
    with pytest.raises(DataError, match="would not be trained"):
        build(tmp_path, rows, template)
    thinking = build(tmp_path, rows, template, template_variable="thinks=true")
    assert marked(thinking) == ["Q<|assistant|><think>«R</think>A</s>»"]


_BITS = st.sampled_from([*SPECIAL, "a", "b", " ", " a", "\n", "\n\n", "<", "user\n", "zqtext1qz"])
_TEXTS = st.lists(_BITS, max_size=6).map(lambda bits: "".join(bits) + ".")
_CONVERSATIONS = st.lists(st.tuples(_TEXTS, _TEXTS), min_size=1, max_size=3).map(
    lambda pairs: said(*(text for pair in pairs for text in pair))
)


@pytest.mark.parametrize("spaced", [False, True])
@settings(max_examples=max(settings().max_examples // 10, 1))
@given(st.lists(_CONVERSATIONS, min_size=5, max_size=20))
def test_any_text_stays_text_is_trained_whole_and_comes_back(tmp_path_factory, spaced, rows):
    template = loop("<|{{ m.role }}|>{{ m.content }}<|im_end|>", "<|assistant|>")
    dataset = build(tmp_path_factory.mktemp("any"), rows, template, spaced)
    assert jobs.rows(dataset) == [{"messages": messages} for messages in rows]
    special = set(map(dataset.kit.tokenizer.token_id, SPECIAL))
    for messages, text, record in zip(rows, marked(dataset), records_of(dataset), strict=True):
        turns = {"user": "<|user|>{}<|im_end|>", "assistant": "<|assistant|>«{}<|im_end|>»"}
        assert text == "".join(turns[m["role"]].format(m["content"]) for m in messages)
        assert sum(number in special for number in record["text"]) == 2 * len(messages)


def test_a_token_across_the_header_and_the_answer_is_trained(tmp_path):
    template = by_role("{{ m.content }}", " A: {{ m.content }}</s>", after=" A: ")
    assert marked(build(tmp_path, [said("Q", "ab"), said("Q", "é")], template)) == [
        "Q A:« ab</s>»",
        "Q A: «é</s>»",
    ]


def test_a_spelt_token_is_parsed_only_when_asked(tmp_path):
    rows = [said("Q", "a</s>b")]
    dataset = build(tmp_path, rows, parse_special_tokens=True)
    assert dataset.kit.tokenizer.token_id("</s>") in records_of(dataset)[0]["text"]
    with pytest.raises(DataError, match=r"line 1: .* the chat template acts on"):
        build(tmp_path, rows, CHATML.replace("m.content", "m.content.split('</s>')[-1]"))


@pytest.mark.parametrize(
    ("train_on", "weight", "wanted"),
    [
        ("last", 1, "Q1:A1</s>Q2:«A2</s>»"),
        ("all", 1, "«Q1:A1</s>Q2:A2</s>»"),
        ("assistant", 0, "Q1:«A1</s>»Q2:A2</s>"),
    ],
)
def test_what_is_trained_can_be_chosen(tmp_path, train_on, weight, wanted):
    template = by_role("{{ m.content }}:", "{{ m.content }}</s>")
    rows = [[*TWO[:3], TWO[3] | {"weight": weight}]]
    assert marked(build(tmp_path, rows, template, train_on=train_on)) == [wanted]


def test_packing_keeps_conversations_whole_with_their_masks(tmp_path):
    rows = [said("Q" * n, "A" * (n % 7 + 1)) for n in range(1, 30)]
    alone = records_of(build(tmp_path, rows, length=50))
    dataset = build(tmp_path, rows, length=50, packing="best-fit")
    found = []
    for record in records_of(dataset):
        columns = zip(record["text_segment_ids"], record["text"], record["loss_mask"], strict=True)
        for segment, run in groupby(columns, lambda each: each[0]):
            _, ids, mask = map(list, zip(*run, strict=True))
            assert segment or not any(mask)
            found += [{"text": ids, "loss_mask": mask}] if segment else []
    assert sorted(found, key=str) == sorted(alone, key=str)
    assert dataset.manifest.counts.rows_dropped == {"too long": len(rows) - len(alone)}
    assert 0 < len(alone) < len(rows)


def test_no_record_is_written_without_a_trained_token(tmp_path):
    rows = [said("Q", "A" * 40), said("Q" * 40, "A"), said("Q", " ")]
    dataset = build(tmp_path, rows, length=24, too_long="truncate")
    assert marked(dataset) == ["<|im_start|>user\nQ<|im_end|>\n<|im_start|>assistant\n«AAAA»"]
    assert dataset.manifest.counts.rows_dropped == {"empty": 1, "no trained token": 1}


_SHARED = [{"from": "human", "value": "Q"}, {"from": "gpt", "value": "A"}]
_PARTS = [{"type": "text", "text": "A"}, {"type": "text", "value": ""}]
FORMS = [
    {"messages": said("Q", "A", system="S")},
    {"conversations": _SHARED, "system": "S", "tools": "[]"},
    {"messages": json.dumps(said("Q", "A")), "system": "S"},
    {"messages": [*said("Q", system="S"), {"role": "Assistant", "content": _PARTS, "name": None}]},
    {"prompt": "Q", "completion": "A", "system": "S"},
    {"prompt": said("Q", system="S"), "completion": [{"role": "assistant", "content": "A"}]},
    {"instruction": "Q", "input": "", "output": "A", "system": "S"},
]


def test_every_form_gives_the_same_record_so_all_but_one_are_repeats(tmp_path):
    dataset = build(tmp_path, FORMS, dedup=True)
    assert jobs.rows(dataset) == FORMS[:1]
    assert dataset.manifest.counts.rows_dropped == {"duplicate": len(FORMS) - 1}


def test_tables_hold_conversations_too(tmp_path):
    model, wanted = small_model(tmp_path), jobs.shard_bytes(build(tmp_path, [CALLING]))
    pq.write_table(pa.Table.from_pylist([{"talk": CALLING}]), tmp_path / "rows.parquet")
    with open(tmp_path / "rows.csv", "w", newline="") as stream:
        csv.writer(stream).writerows([["id", "talk"], [1, json.dumps(CALLING)]])
    for name in "rows.parquet", "rows.csv":
        dataset = jobs.build(tmp_path, "chat", tmp_path / name, tokenizer=model, messages="talk")
        assert jobs.shard_bytes(dataset) == wanted


def test_alpaca_has_an_input_and_a_history():
    row = {"instruction": "Q2", "input": "I", "output": "A2", "history": [["Q1", "A1"]]}
    assert read_conversation(row).messages == said("Q1", "A1", "Q2\n\nI", "A2")


@pytest.mark.parametrize(
    "message",
    [
        {"from": "function_call", "value": json.dumps(CALL["function"])},
        {
            "role": "assistant",
            "content": None,
            "function_call": {"name": "add", "arguments": '{"a":1}'},
        },
        {"role": "assistant", "content": [{"type": "tool_call", "value": json.dumps(CALL)}]},
    ],
)
def test_each_form_of_a_call_is_read_alike(message):
    assert read_conversation({"messages": [message]}).messages == [CALLING[1]]


BAD_ROWS = {
    "unknown role 'asistant'\nDid you mean assistant": [{"role": "asistant", "content": "A"}],
    "no turn of the assistant": said("Q"),
    "message 2 has no content": [*said("Q"), {"role": "assistant", "text": "A"}],
    "message 1 has 7 in place of text": said(7, "A"),
    "message 1 is 'Q', and not a record": ["Q", "A"],
    "type 'image_url'": said([{"type": "image_url", "image_url": {"url": "a.png"}}], "A"),
    "type 'input_audio'": said([{"type": "input_audio"}], "A"),
    "the row has images": {"messages": TWO, "images": ["a.png"]},
    "tool call that cannot be read": [*said("Q"), {"from": "function_call", "value": "add(1)"}],
    "tools is not a list": {"messages": TWO, "tools": "add"},
    "system message differ": {"messages": said("Q", "A", system="S"), "system": "T"},
    "no conversation: its columns are text": {"text": "Q"},
    "no column 'completion'": {"prompt": "Q", "reply": "A"},
}


@pytest.mark.parametrize(("why", "row"), BAD_ROWS.items(), ids=range(len(BAD_ROWS)))
def test_a_bad_row_is_named_with_its_line(tmp_path, why, row):
    with pytest.raises(DataError, match=f"rows.jsonl, line 2: .*{why}"):
        build(tmp_path, [TWO, row])


def test_the_template_is_stored_and_decoding_does_not_run_it(tmp_path, monkeypatch):
    named = [
        {"name": "default", "template": CHATML},
        {"name": "tool_use", "template": "T{{ tools | tojson }}" + CHATML},
    ]
    dataset = build(tmp_path, [TWO, {"messages": TWO, "tools": [{"name": "add"}]}], named)
    assert dataset.assets["chat_template.jinja"].decode() == CHATML
    assert [spelt(dataset, each["text"])[0] for each in records_of(dataset)] == ["<", "T"]
    monkeypatch.setattr("jinja2.Environment.parse", None)
    monkeypatch.setattr("jinja2.Template.new_context", None)
    assert jobs.rows(dataset)[0] == {"messages": TWO}
    assert "trained ┃ A1<|im_end|>\n" in jobs.main("head", dataset.folder).stdout


def test_additions_holdouts_shuffling_and_the_round_trip(tmp_path):
    (inputs := tmp_path / "in").mkdir()
    flags = ["-o", tmp_path / "out", "--tokenizer", small_model(tmp_path), "--dedup", "--shuffle"]
    for night in 0, 1:
        rows = [{"messages": said(f"Q{n}", "A")} for n in range(20 * night, 20 * night + 30)]
        lines_of(inputs, rows, f"{night}.jsonl")
        with jobs.in_process():
            built = jobs.main("build", "chat", inputs, *flags, "--holdout", "test=0.3")
        assert "trained tokens, 8." in built.stderr, built.stderr
    assert "written comes back: 50." in jobs.main("verify", flags[1], "--round-trip").stdout


def test_head_and_the_page_mark_what_is_trained_and_text_cannot_imitate_them(tmp_path):
    dataset = build(tmp_path, [said("<mark>\n  trained ┃ Q", "<b>A")])
    shown = jobs.main("head", dataset.folder, "--full").stdout.splitlines()
    assert [x for x in shown if x.startswith("  trained")] == ["  trained ┃ <b>A<|im_end|>"]
    jobs.main("inspect", dataset.folder, "--html", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "assistant\n<mark>&lt;b&gt;A&lt;|im_end|&gt;</mark>" in page
    assert "user\n&lt;mark&gt;" in page
