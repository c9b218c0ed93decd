"""A small real build of each record layout."""

import json
import random

import pytest

from corpusmill.dataset.dataset import Dataset
from corpusmill.pipelines.build import run_build
from corpusmill.pipelines.job.options import Job
from tests.conftest import ROOT
from tests.jobs import in_process

TEXT = "the mill wheel turns when rain fills its pond and grain falls between two stones"
WORDS = TEXT.split()
PAIR = {"inputs": "text", "targets": "reply", "tokenizer": "bytes"}
FITTED = {**PAIR, "packing": "best-fit"}
FEW_WORDS = {"tokenizer": "whitespace", "vocab_size": 9}
TOPIC = {"label": "topic", "tokenizer": "whitespace"}
TEMPLATED = {"tokenizer": "bytes", "chat_template": ROOT / "examples/data/mill_chat.jinja"}
LAYOUTS = {
    "lm": ("lm", "rows.jsonl", {"tokenizer": "bytes", "length": 48, "shards": 3}),
    "lm-best-fit": ("lm", "rows.jsonl", {**FITTED, "length": 128}),
    "lm-unpacked": ("lm", "rows.jsonl", {**FEW_WORDS, "packing": "none"}),
    "lm-gzip": ("lm", "rows.jsonl", {"tokenizer": "chars", "length": 50, "compression": "gzip"}),
    "chat": ("chat", "chats.jsonl", {**TEMPLATED, "packing": "best-fit", "length": 256}),
    "preference": ("preference", "chats.jsonl", TEMPLATED),
    "tag": ("tag", "names.conll", {"tokenizer": "vocab.txt"}),
    "ctrl": ("ctrl", "book.txt", {"tokenizer": "chars", "control_code": "Books", "length": 64}),
    "classify": ("classify", "rows.jsonl", {**TOPIC, **FEW_WORDS}),
    "classify-example": ("classify", "rows.jsonl", {**TOPIC, "proto": "example"}),
    "table": ("table", "rows.jsonl", {"shards": 2}),
    "table-sequence": ("table", "rows.jsonl", {"proto": "sequence"}),
    "table-batches": ("table", "rows.jsonl", {"batch_size": 4, "keep": ["topic", "score"]}),
    "table-text": ("table", "rows.jsonl", {"text": "text", "tokenizer": "bytes"}),
    "documents": ("documents", "rows.jsonl", {"container": "tfrecord"}),
    "relations": ("relations", "pairs.json", {}),
    "relations-raw": ("relations", "pairs.json", {"proto": "raw"}),
    "sparse": ("sparse", "rows.libsvm", {}),
    "sparse-fields": ("sparse", "rows.ffm", {"batch_size": 4}),
    "seq2seq": ("seq2seq", "rows.jsonl", {**PAIR, "shards": 2}),
    "seq2seq-best-fit": ("seq2seq", "rows.jsonl", {**FITTED, "length": "128,64"}),
    "bert": ("bert", "book.txt", {"tokenizer": "vocab.txt", "length": 32, "passes": 2}),
}
NEEDING_NO_BEAM = LAYOUTS.keys() - {"lm-gzip"}
ROWS = 30


def cases(quick=NEEDING_NO_BEAM):
    """The layouts' names as parameters. Those that are not quick go to the second tier."""
    return [pytest.param(n, marks=() if n in quick else pytest.mark.slow) for n in LAYOUTS]


def build_layout(folder, name, **more):
    recipe, file, options = LAYOUTS[name]
    files = _inputs()
    for each in files:
        (folder / each).write_text(files[each])
    if options.get("tokenizer") in files:
        options = options | {"tokenizer": folder / options["tokenizer"]}
    job = Job.checked(
        {"recipe": recipe, "input": folder / file, "output": folder / name, **options, **more}
    )
    with in_process():
        run_build(job)
    return Dataset.find(job.output)


def _inputs():
    chance = random.Random(0)

    def sentence(most=12):
        return " ".join(chance.choices(WORDS, k=chance.randint(4, most)))

    rows = [
        {
            "text": sentence(),
            "reply": sentence(6),
            "topic": ["water", "water", "grain"][n % 3],
            "score": n / 4,
            "sacks": [n] * (n % 4),
            "grid": [[n, 1]] * (1 + n % 3),
            "miller": {"age": 20 + n} if n % 5 else None,
        }
        for n in range(ROWS)
    ]
    pairs = [
        {"token": sentence().split(), "relation": ["no_relation", "feeds"][n % 2]}
        | {"subj_start": 0, "subj_end": 0, "obj_start": 2, "obj_end": 3}
        | {"subj_type": "PLACE", "obj_type": "THING"}
        for n in range(ROWS)
    ]
    chats = [
        {"prompt": row["text"], "rejected": row["topic"]}
        | dict.fromkeys(("completion", "chosen"), row["reply"])
        for row in rows
    ]
    tagged = ("".join(f"{word} {word[0]}\n" for word in row["text"].split()) for row in rows)
    return {
        "chats.jsonl": "".join(json.dumps(row) + "\n" for row in chats),
        "names.conll": "\n".join(tagged),
        "rows.jsonl": "".join(json.dumps(row) + "\n" for row in rows),
        "pairs.json": json.dumps(pairs),
        "book.txt": "\n\n".join("\n".join(sentence() for _ in range(5)) for _ in range(6)),
        "rows.libsvm": "".join(f"{n % 2} {n % 3 + 1}:0.5 9:{n}\n" for n in range(ROWS)),
        "rows.ffm": "".join(f"{n % 2} 1:9:{n} 0:{n % 3}:0.5 2:9:1\n" for n in range(ROWS)),
        "vocab.txt": "\n".join(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS[:-1], ""]),
    }
