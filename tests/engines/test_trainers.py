"""Stock trainers train on our Parquet folders, by the lines of each folder's own card."""

import json
import math

import pytest

from tests.conftest import ROOT
from tests.dataset.ledgers import write
from tests.engines.trainers import beside_trainers
from tests.jobs import build

pytestmark = pytest.mark.slow
BERT, T5 = "google-bert/bert-base-uncased", "google-t5/t5-small"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SCRIPT = """
import functools, json, re, sys
import transformers, trl
from transformers import AutoConfig, AutoTokenizer

SMALL = dict(
    hidden_size=16, intermediate_size=16, num_hidden_layers=1, num_attention_heads=2,
    num_key_value_heads=2, head_dim=8, d_model=16, d_ff=16, num_layers=1, num_decoder_layers=1,
)
SETTINGS = dict(
    output_dir="runs", max_steps=2, per_device_train_batch_size=2, use_cpu=True, bf16=False,
    report_to=[], save_strategy="no",
)

def saved(name, head, more, folder):
    config = AutoConfig.from_pretrained(name, **more)
    config.update({key: value for key, value in SMALL.items() if hasattr(config, key)})
    kind = getattr(transformers, "AutoModelFor" + head)
    kind.from_config(config).float().save_pretrained(folder)
    AutoTokenizer.from_pretrained(name).save_pretrained(folder)
    return kind.from_pretrained(folder)

found = {}
for key, (folder, name, head, more) in json.loads(sys.argv[1]).items():
    trainers, model = [], saved(name, head, more, key)

    def kept(kind, config, **fixed):
        def make(given, arguments=None, **options):
            arguments = arguments or config(**SETTINGS)
            trainers.append(kind(fixed.get("model", given), args=arguments, **options))
            return trainers[-1]
        return make

    card = re.search("```python(.*)```", open(folder + "/README.md").read(), re.S)[1]
    imports, lines = card.split("\\n\\n")
    exec(imports, names := {})
    names |= dict(
        FOLDER=folder, model=model, tokenizer=AutoTokenizer.from_pretrained(name),
        arguments=transformers.TrainingArguments(**SETTINGS),
        SFTConfig=functools.partial(trl.SFTConfig, **SETTINGS),
        Trainer=kept(transformers.Trainer, None),
        SFTTrainer=kept(trl.SFTTrainer, trl.SFTConfig),
        DPOTrainer=kept(trl.DPOTrainer, trl.DPOConfig),
        RewardTrainer=kept(trl.RewardTrainer, trl.RewardConfig, model=key),
    )
    exec(lines, names)
    data = names["data"]
    found[key] = {
        "splits": {split: len(rows) for split, rows in data.items()},
        "losses": [each.state.log_history[-1]["train_loss"] for each in trainers],
        "names": getattr(data["train"].features.get("label"), "names", None),
        "problem": getattr(model.config, "problem_type", None),
    }
print(json.dumps(found))
"""


def test_each_folder_loads_with_every_split_and_trains(tmp_path):
    rows = [
        {
            "text": "the mill turns " * (n + 1),
            "b": "it moves",
            "label": "ab"[n % 2],
            "score": n / 3,
            "topics": ["x", "y", "z"][: n % 4],
            "words": ["The", "Mill"] * (n + 1),
            "tags": ["O", "B-LOC"] * (n + 1),
            "prompt": f"What is {n}?",
            "chosen": " A number.",
            "rejected": " Flour.",
        }
        for n in range(6)
    ]
    path = write(tmp_path / "a.jsonl", rows)
    split = {"hard-cases": write(tmp_path / "b.jsonl", rows[:2])}
    chats = ROOT / "examples" / "data" / "chats.jsonl"
    classes, causal = "SequenceClassification", "CausalLM"
    cases = {
        "pairs": ("classify", BERT, classes, {"num_labels": 2}, {"pair": "b"}),
        "target": ("classify", BERT, classes, {"num_labels": 1}, {"target": "score"}),
        "several": ("classify", BERT, classes, {"num_labels": 3}, {"label": "topics"}),
        "tag": ("tag", BERT, "TokenClassification", {"num_labels": 2}, {}),
        "seq2seq": ("seq2seq", T5, "Seq2SeqLM", {}, {"inputs": "text", "targets": "b"}),
        "lm": ("lm", SMOL, causal, {}, {"length": 16}),
        "lm-packed": ("lm", SMOL, causal, {}, {"length": 32, "packing": "best-fit"}),
        "chat": ("chat", SMOL, causal, {}, {"input": chats}),
        "packed": (
            "chat",
            SMOL,
            causal,
            {},
            {"input": chats, "packing": "best-fit", "length": 256},
        ),
        "preference": ("preference", SMOL, causal, {}, {}),
    }
    jobs, splits = {}, {}
    for key, (recipe, name, head, more, options) in cases.items():
        options = {"split": {} if recipe == "chat" else split, "container": "parquet", **options}
        dataset = build(tmp_path, recipe, path, tokenizer=name, **options)
        jobs[key] = dataset.folder, name, head, more
        splits[key] = {x.replace("-", "_"): count for x, count in dataset.manifest.splits.items()}
    found = json.loads(beside_trainers(SCRIPT, json.dumps(jobs), cwd=tmp_path))
    assert {key: each["splits"] for key, each in found.items()} == splits
    for key, each in found.items():
        assert len(each["losses"]) == 1 + (key == "preference")
        assert all(0 < loss < math.inf for loss in each["losses"]), key
    assert found["pairs"]["names"] == ["a", "b"]
    problems = [found[key]["problem"] for key in ("target", "several")]
    assert problems == ["regression", "multi_label_classification"]
