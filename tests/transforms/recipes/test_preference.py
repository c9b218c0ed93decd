"""preference: the prompt and either answer are one conversation, up to its end-of-turn token."""

import json

import pytest

from corpusmill.schemas.errors import DataError
from tests import jobs
from tests.transforms.recipes.conversations import (
    CHATML,
    SMOL,
    lines_of,
    records_of,
    said,
    small_model,
    spelt,
)
from tests.transforms.tokenizers import kinds

GOOD, BAD = ({"role": "assistant", "content": text} for text in ("good", "bad"))
PAIR = {"prompt": said("Q"), "chosen": [GOOD], "rejected": [BAD]}
TEXTS = {"prompt": "Q", "chosen": "good", "rejected": "bad"}


def build(folder, rows, template=CHATML, **options):
    model = small_model(folder, template)
    return jobs.build(folder, "preference", lines_of(folder, rows), tokenizer=model, **options)


def texts(dataset):
    return [[spelt(dataset, ids) for ids in record.values()] for record in records_of(dataset)]


def test_every_form_gives_the_same_record(tmp_path):
    whole = {"chosen": said("Q", "good"), "rejected": said("Q", "bad")}
    shared = {"conversations": [{"from": "human", "value": "Q"}], "chosen": GOOD, "rejected": BAD}
    dataset = build(tmp_path, [PAIR, TEXTS, whole, whole | {"prompt": "Q"}, shared])
    prompt = "<|im_start|>user\nQ<|im_end|>\n<|im_start|>assistant\n"
    assert texts(dataset) == [[prompt, "good<|im_end|>", "bad<|im_end|>"]] * 5
    assert jobs.rows(dataset) == [PAIR] * 5


def test_earlier_turns_and_a_shared_start_stay_where_they_belong(tmp_path):
    sides = {
        name: said("Q1", "A1", "Q2", f"So {name}", system="S") for name in ("chosen", "rejected")
    }
    [[prompt, *answers]] = texts(dataset := build(tmp_path, [sides]))
    assert prompt.count("system") == 1 and prompt.endswith("Q2<|im_end|>\n<|im_start|>assistant\n")
    assert answers == ["So chosen<|im_end|>", "So rejected<|im_end|>"]
    assert jobs.rows(dataset)[0]["prompt"] == sides["chosen"][:-1]


def test_a_token_that_one_answer_shares_with_the_header_goes_with_both_answers(tmp_path):
    dataset = build(tmp_path, [TEXTS | {"chosen": "\n\n\nx"}])
    [[prompt, *answers]] = texts(dataset)
    assert prompt.endswith("assistant")
    assert answers == ["\n\n\n\nx<|im_end|>", "\nbad<|im_end|>"]
    assert jobs.rows(dataset) == [PAIR | {"chosen": [GOOD | {"content": "\n\n\nx"}]}]


def test_a_model_with_no_template_takes_texts_and_refuses_conversations(tmp_path):
    dataset = build(tmp_path, [TEXTS], None)
    assert texts(dataset) == [["Q", "good</s>", "bad</s>"]]
    assert jobs.rows(dataset) == [TEXTS]
    with pytest.raises(DataError, match="has no chat template"):
        build(tmp_path, [TEXTS | {"system": "S"}], None)


def test_long_and_empty_pairs_are_counted(tmp_path):
    rows = [
        TEXTS,
        TEXTS | {"rejected": "x" * 20},
        TEXTS | {"chosen": ""},
        TEXTS | {"chosen": "bad"},
    ]
    dataset = build(tmp_path, rows, length=25)
    assert dataset.manifest.counts.rows_dropped == {"empty": 1, "too long": 1, "tie": 1}
    assert "written comes back: 1." in jobs.main("verify", dataset.folder, "--round-trip").stdout


@pytest.mark.parametrize(
    ("row", "why"),
    [
        ({"chosen": said("Q", "good"), "rejected": said("R", "bad")}, "not two answers"),
        ({"prompt": "Q", "chosen": "good"}, "no column 'rejected'"),
        (TEXTS | {"chosen": None}, "neither text nor messages"),
        ({"question": "Q", "chosen": "good", "rejected": "bad"}, "has no prompt"),
    ],
)
def test_a_bad_row_is_named(tmp_path, row, why):
    with pytest.raises(DataError, match=f"line 1: .*{why}"):
        build(tmp_path, [row])


@pytest.mark.slow
def test_real_pairs_are_the_ids_that_chat_gives_and_come_back(real, tmp_path):
    kinds.ready(SMOL)
    path = real / "chat" / "preference_sharegpt.json"
    rows, dataset = (
        json.loads(path.read_bytes()),
        jobs.build(tmp_path, "preference", path, tokenizer=SMOL),
    )
    for side in "chosen", "rejected":
        whole = lines_of(
            tmp_path, [{"conversations": [*r["conversations"], r[side]]} for r in rows]
        )
        wanted = records_of(jobs.build(tmp_path, "chat", whole, tokenizer=SMOL))
        assert [r["prompt"] + r[side] for r in records_of(dataset)] == [
            r["text"][:-1] for r in wanted
        ]
        assert [r[side][0]["content"] for r in jobs.rows(dataset)] == [
            r[side]["value"] for r in rows
        ]
    path = real / "chat" / "stack_exchange_paired.json"
    columns = {"prompt": "question", "chosen": "response_j", "rejected": "response_k"}
    dataset = jobs.build(tmp_path, "preference", path, tokenizer=kinds.GPT2, **columns)
    rows = json.loads(path.read_bytes())
    for side in "chosen", "rejected":  # a token that lies across the two goes to the answer
        wanted = [r["question"] + r[columns[side]] for r in rows]
        assert [r["prompt"] + r[side] for r in jobs.rows(dataset)] == wanted
