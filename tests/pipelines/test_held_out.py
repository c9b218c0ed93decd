"""No row that is held out, and no row with its prompt, is trained on."""

import pytest

from corpusmill.schemas.errors import CorpusmillError, DataError
from tests import jobs
from tests.dataset.ledgers import entries, texts, write
from tests.pipelines.samples import GPT2, STORY, write_jsonl

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PAIR = {"inputs": "inputs", "targets": "targets"}


def turns(prompt, n):
    return [{"role": "user", "content": prompt}, {"role": "assistant", "content": f"No. {n}"}]


def entities(prompt, n):
    kinds = [{"type": "A", "start": at, "end": at + 1} for at in (0, 1)]
    related = [{"type": f"r{n}", "head": 0, "tail": 1}]
    return {"tokens": prompt.split(), "entities": kinds, "relations": related}


# The nth row with one prompt.
LAYOUTS = {
    "lm": ("lm", lambda x, n: {"text": [x, f"{x}\n", f" {x.upper()}"][n]}, {}),
    "lm pairs": ("lm", lambda x, n: {"inputs": x, "targets": f"ref {n}"}, PAIR),
    "lm ids": (
        "lm",
        lambda x, n: {"ids": [*x.encode(), n + 9], "mask": [0] * len(x) + [1]},
        {"ids": "ids", "mask": "mask"},
    ),
    "seq2seq": ("seq2seq", lambda x, n: {"inputs": x, "targets": f"ref {n}"}, {}),
    "classify": ("classify", lambda x, n: {"text": x, "label": "abc"[n]}, {}),
    "tag": ("tag", lambda x, n: {"words": x.split(), "tags": ["O", "ABC"[n]]}, {}),
    "chat": ("chat", lambda x, n: {"messages": turns(x, n)}, {"tokenizer": SMOL}),
    "preference": (
        "preference",
        lambda x, n: {"prompt": x, "chosen": "yes", "rejected": f"no {n}"},
        {"tokenizer": GPT2},
    ),
    "relations": ("relations", entities, {"tokenizer": "whitespace"}),
    "sparse": ("sparse", lambda x, n: f"{n} qid:{x.split()[1]} {n + 1}:1", {"tokenizer": None}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_holdout_never_parts_the_rows_of_one_prompt(tmp_path, layout):
    recipe, make, options = LAYOUTS[layout]
    path = write(tmp_path / "a", [make(f"Question {k}", n) for k in range(40) for n in range(3)])
    options = {name: x for name, x in ({"tokenizer": "bytes"} | options).items() if x}
    found = [
        x["split"]
        for x in entries(jobs.build(tmp_path, recipe, path, holdout="dev=0.3", **options))
    ]
    assert found[::3] == found[1::3] == found[2::3] and 4 < found[::3].count("dev") < 22


def test_no_context_of_xquad_is_in_two_splits(tmp_path, real):
    options = {"rows": "data.paragraphs.qas", "inputs": "context", "targets": "question"}
    path = real / "tables" / "xquad.en.json"
    dataset = jobs.build(tmp_path, "seq2seq", path, tokenizer="bytes", holdout="dev=0.1", **options)
    train, dev = ({row["inputs"] for row in jobs.rows(dataset, x)} for x in ("train", "dev"))
    assert len(dev) > 10 and not train & dev


@pytest.mark.parametrize("prompt", ["Translate", "Summarise", "Answer", "Say"])
def test_one_prompt_for_all_rows_is_refused_and_a_key_mends_it(tmp_path, prompt):
    path = write(tmp_path / "a.jsonl", [{"inputs": prompt, "targets": f"{n}"} for n in range(100)])
    options = {"tokenizer": "bytes", "holdout": "dev=0.4"}
    with pytest.raises(DataError, match="--holdout-key"):
        jobs.build(tmp_path, "seq2seq", path, **options)
    splits = jobs.build(tmp_path, "seq2seq", path, holdout_key="targets", **options).manifest.splits
    assert 25 < splits["dev"] < 55


def test_a_holdout_of_one_book_is_refused_and_paragraphs_mend_it(tmp_path):
    options = {"tokenizer": "bytes", "holdout": "dev=0.3"}
    with pytest.raises(DataError, match="--document paragraph"):
        jobs.build(tmp_path, "lm", STORY, **options)
    assert jobs.rows(jobs.build(tmp_path, "lm", STORY, document="paragraph", **options), "dev")


def long(mark):
    return " ".join(f"{mark}{letter}" for letter in "abcdefghij")


@pytest.mark.parametrize("step", ["dedup", "near_dedup"])
def test_a_test_row_outranks_its_copy_in_train_or_the_addition_is_refused(tmp_path, step):
    train = write_jsonl(tmp_path / "a.jsonl", [long("x"), long("both")])
    test = write_jsonl(tmp_path / "b.jsonl", [long("y"), long("both")])
    options = {"tokenizer": "bytes", step: True, "output": tmp_path / "out"}
    jobs.build(tmp_path, "lm", train, **options)
    with pytest.raises(CorpusmillError, match=r"(?s)b\.jsonl, line 2: .* in train.*--overwrite"):
        jobs.build(tmp_path, "lm", train, split=f"test={test}", **options)
    jobs.build(tmp_path, "lm", train, split=f"test={test}", overwrite=True, **options)
    later = write_jsonl(tmp_path / "c.jsonl", [long("y"), long("z")])
    dataset = jobs.build(tmp_path, "lm", [train, later], split=f"test={test}", **options)
    assert texts(jobs.rows(dataset)) == [long("x"), long("z")]
    assert texts(jobs.rows(dataset, "test")) == [long("y"), long("both")]


@pytest.mark.parametrize("step", ["dedup", "near_dedup"])
def test_a_holdout_outranks_train_and_never_stops_a_night(tmp_path, step):
    options = {"tokenizer": "bytes", step: True, "holdout": "dev=0.5", "holdout_key": "by"}
    options["output"] = tmp_path / "out"
    write_jsonl(
        tmp_path / "in" / "1.jsonl", [{"text": long(f"w{'q' * n}"), "by": n} for n in range(9)]
    )
    first = jobs.build(tmp_path, "lm", tmp_path / "in", **options)
    copies = [{"text": long(f"w{'q' * n}"), "by": by} for n in range(10) for by in range(9)]
    write_jsonl(tmp_path / "in" / "2.jsonl", copies)
    dataset = jobs.build(tmp_path, "lm", tmp_path / "in", **options)
    assert jobs.rows(dataset) == jobs.rows(first)
    assert texts(jobs.rows(dataset, "dev")) == [
        *texts(jobs.rows(first, "dev")),
        long("w" + "q" * 9),
    ]


def test_a_short_evaluation_text_matches_a_whole_row_or_prompt_and_no_answer(tmp_path):
    asked = write_jsonl(tmp_path / "questions.jsonl", ["Who wrote Moby Dick?", "Paris"])
    rows = ["who wrote Moby Dick", "Who wrote Moby Dick? Nobody knows.", "Paris is large"]
    options = {"tokenizer": "bytes", "decontaminate": asked}
    dataset = jobs.build(tmp_path, "lm", write_jsonl(tmp_path / "a.jsonl", rows), **options)
    assert texts(jobs.rows(dataset)) == rows[1:]
    pairs = [("Who wrote Moby Dick?", "Melville"), ("The capital of France?", "Paris")]
    path = write(tmp_path / "b.jsonl", [dict(zip(PAIR, pair, strict=True)) for pair in pairs])
    assert [x["targets"] for x in jobs.rows(jobs.build(tmp_path, "seq2seq", path, **options))] == [
        "Paris"
    ]
