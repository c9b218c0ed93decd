"""README.md: the card by which `datasets` and the Hub find each split of a Parquet dataset."""

import json
import re
from collections.abc import Iterator

from corpusmill.schemas.manifest import Manifest
from corpusmill.transforms.containers.parquet.trainers import column_names

_TRAINER = "Trainer(model, arguments, train_dataset=data['train'], {}).train()"
_LINES = {
    "classify": _TRAINER.format("processing_class=tokenizer"),
    "tag": _TRAINER.format("data_collator=DataCollatorForTokenClassification(tokenizer)"),
    "seq2seq": _TRAINER.format("data_collator=DataCollatorForSeq2Seq(tokenizer, model)"),
    "lm": "data = data.map(lambda row: {'labels': row.get('labels', row['input_ids'])})\n"
    + _TRAINER.format("data_collator=DataCollatorForSeq2Seq(tokenizer)"),
    "chat": "# max_length would cut the rows, and packing=True would mix up their seq_lengths.\n"
    "SFTTrainer(model, SFTConfig(max_length=None{packed}), train_dataset=data['train']).train()",
    "preference": "DPOTrainer(model, train_dataset=data['train']).train()\n"
    "RewardTrainer(model, train_dataset=data['train']).train()",
}


def card(manifest: Manifest) -> bytes:
    """It names no path, and no option that can hold the user's own text."""
    files = [{"split": name, "path": paths} for name, paths in _splits(manifest).items()]
    counts, spec = manifest.counts, manifest.tokenizer
    made = [f"Built by corpusmill with the recipe {_code(manifest.recipe)}."]
    if spec:
        name = manifest.job["tokenizer"] if spec.settings.get("commit") else spec.kind
        made.append(f"The tokenizer is {_code(name)}, whose files are in `assets/`.")
    steps = [each.partition("=")[0] for each in manifest.steps]
    if steps := [*steps, *["dedup"] * bool(manifest.job.get("dedup"))]:
        made.append(f"The steps were {', '.join(map(_code, steps))}.")
    made.append(f"Of {counts.rows_read:,} rows read, {counts.rows_written:,} were written.")
    table = [f"| {_code(name)} | {records:,} |" for name, records in manifest.splits.items()]
    lines = list(_training(manifest)) or ["\ndata = load_dataset(FOLDER)"]
    parts = [
        f"---\nconfigs: {json.dumps([{'config_name': 'default', 'data_files': files}])}\n---",
        "<!-- Each build writes this card again, until you edit it. -->",
        " ".join(made),
        "\n".join(["| Split | Records |", "|---|--:|", *table]),
        "\n".join(["```python", "from datasets import load_dataset", *lines, "```"]),
    ]
    return ("\n\n".join(parts) + "\n").encode()


def _splits(manifest: Manifest) -> dict[str, list[str]]:
    """A glob for each split's files. `datasets` takes fewer names than we do."""
    found: dict[str, list[str]] = {}
    for split, records in manifest.splits.items():
        name = re.sub(r"-|\.(?!\w)", "_", split)
        while name in found or name == "all" or (name != split and name in manifest.splits):
            name += "_"
        ends = {x.name.removeprefix(split) for x in manifest.shards if x.split == split}
        if records:
            found[name] = sorted({split + re.sub(r"\d", "?", end) for end in ends})
    return found


def _training(manifest: Manifest) -> Iterator[str]:
    recipe, packing = manifest.recipe, manifest.job.get("packing")
    if recipe == "seq2seq" and not column_names(recipe, manifest.record_schema):
        return
    if recipe == "lm" and packing == "best-fit":
        recipe = "chat"
    if recipe in _LINES:
        packed = ", padding_free=True" * (packing == "best-fit")
        lines = _LINES[recipe].replace("{packed}", packed).replace("'", '"')
        names = sorted(set(re.findall(r"\b([A-Z]\w+)\(", lines)))
        yield f"from {'transformers' if 'Trainer' in names else 'trl'} import {', '.join(names)}"
        yield f"\ndata = load_dataset(FOLDER)\n{lines}"


def _code(text: str) -> str:
    return f"`{re.sub(r'[`|<>]', '_', ' '.join(text.split()))}`"
