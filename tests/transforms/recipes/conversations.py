"""Small models and conversations for the tests of chat and preference."""

import json

import pyarrow as pa

from corpusmill.dataset.record_files import RecordSource
from corpusmill.schemas.example.parsing import parse_records
from tests.transforms.tokenizers.kinds import folder_of

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def records_of(dataset, split="train"):
    found = []
    for batch in RecordSource.open(dataset.folder, split).read():
        columns = parse_records(dataset.manifest.record_schema, batch.payloads)
        values = (column.to_pylist() for column in columns.values())
        found += [dict(zip(columns, each, strict=True)) for each in zip(*values, strict=True)]
    return found


CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}"
    "{% for call in m.tool_calls %}<call>{{ call.function | tojson }}</call>{% endfor %}"
    "<|im_end|>\n{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
SPECIAL = ("<|im_start|>", "<|im_end|>", "<|user|>", "<|assistant|>", "<s>", "</s>")


def said(*texts, system=None):
    """The user and the assistant by turns."""
    roles = ["user", "assistant"] * len(texts)
    first = [{"role": "system", "content": system}] if system else []
    return first + [{"role": r, "content": text} for r, text in zip(roles, texts, strict=False)]


def small_model(folder, template=CHATML, *, spaced=False, **config):
    """Byte-level BPE with a few merges; or, `spaced`, one that marks spaces as Llama 2's does."""
    merges = [["▁", "a"], ["a", "b"]] if spaced else [["Ġ", "a"], ["a", "b"], ["Ċ", "Ċ"]]
    if spaced:
        alphabet = ["▁", "\n", *map(chr, range(33, 127))]
        step = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": False}
    else:
        alphabet = [*map(chr, range(33, 127)), *map(chr, range(161, 324))]
        step = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    vocab = {piece: n for n, piece in enumerate([*alphabet, *map("".join, merges)])}
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    added = [
        {"id": n, "content": token, "special": True, **flags}
        for n, token in enumerate(SPECIAL, len(vocab))
    ]
    model = {"type": "BPE", "vocab": vocab, "merges": merges}
    file = {"version": "1.0", "added_tokens": added, "pre_tokenizer": step, "decoder": step}
    config = {"bos_token": "<s>", "eos_token": "</s>", "chat_template": template} | config
    files = {"tokenizer.json": file | {"model": model}, "tokenizer_config.json": config}
    return folder_of(folder / "model", files)


def lines_of(folder, rows, name="rows.jsonl"):
    (folder / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return folder / name


def spelt(dataset, ids):
    return dataset.kit.tokenizer.decode(pa.array([ids], pa.large_list(pa.int64())))[0].as_py()
