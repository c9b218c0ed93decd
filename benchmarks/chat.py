"""chat beside transformers' apply_chat_template with masks."""

import json
import random
from pathlib import Path

import orjson

from benchmarks.agreement import require
from benchmarks.corpus import english
from benchmarks.lm import PEERS, environment
from benchmarks.measure import Bench, Goal, corpusmill

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def chat(bench: Bench) -> None:
    many, few = bench.megabytes(200), bench.megabytes(20)
    large, small = (conversations(bench.folder, size) for size in (many, few))
    out, other = bench.folder / "out", bench.folder / "small"
    peer = [environment(bench.folder, "transformers"), PEERS / "with_transformers.py", large, MODEL]
    flags = ["--tokenizer", MODEL, "--workers", 2]
    ours, little, theirs = bench.race(
        {
            f"chat, {many} MB": (corpusmill("build", "chat", large, "-o", out, *flags), out),
            f"chat, {few} MB": (corpusmill("build", "chat", small, "-o", other, *flags), other),
            f"chat, transformers, {many} MB": (peer, None),
        }
    )
    counts = json.loads((out / "manifest.json").read_bytes())["counts"]
    sums = [counts["rows_written"], counts["tokens_written"], counts["notes"]["trained tokens"]]
    require(sums == json.loads(theirs.printed[-1]), "chat's rows, tokens and trained tokens")
    job = f"`chat`, {many} MB"
    bench.goals.append(Goal(job, "transformers, with masks", theirs.median / ours.median, 8))
    bench.growth(job, ours, little, 1.2)


def conversations(folder: Path, megabytes: int) -> Path:
    """A system prompt and one to five exchanges, of about 3 kB in all."""
    path = folder / f"conversations-{megabytes}.jsonl"
    if path.exists():
        return path
    entries = [text for text in map(str.strip, english().split("\n\n")) if text]
    draw = random.Random(0)
    with open(unfinished := path.with_suffix(".tmp"), "wb") as stream:
        while stream.tell() < megabytes * 1e6:
            messages = [{"role": "system", "content": "Explain each word."}]
            for role, most in [("user", 2), ("assistant", 8)] * draw.randint(1, 5):
                text = "\n\n".join(draw.choices(entries, k=draw.randint(1, most)))
                messages.append({"role": role, "content": text})
            stream.write(orjson.dumps({"messages": messages}) + b"\n")
    return unfinished.rename(path)
