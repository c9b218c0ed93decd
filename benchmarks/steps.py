"""`documents`, the steps that score and edit rows, block lists, and training a tokenizer."""

import json
import sys
from pathlib import Path

from benchmarks import corpus
from benchmarks.agreement import require
from benchmarks.lm import PEERS, older_tokenizers
from benchmarks.measure import Bench, Goal, corpusmill

_DOMAINS = 4_600_000


def _documents(source: Path, out: Path, *more: object) -> tuple[list[object], Path]:
    return corpusmill("build", "documents", source, "-o", out, *more), out


def documents(bench: Bench) -> None:
    sizes = bench.megabytes(300), bench.megabytes(30)
    for steps in (), ("--dedup-lines", 5):
        name, out = " ".join(map(str, ["documents", *steps[:1]])), bench.folder / "out"
        large, small = bench.race(
            {
                f"{name}, {n} MB": _documents(
                    corpus.jsonl(bench.folder, n), out, "--workers", 2, *steps
                )
                for n in sizes
            }
        )
        bench.growth(f"`{name}`, {sizes[0]} MB", large, small, 1.5)


def steps(bench: Bench) -> None:
    """With one worker, the time that a step adds is its CPU time.

    It can be less than the noise in a median, so the fastest runs are compared.
    """
    size = bench.megabytes(100)
    source, out, model = (
        corpus.jsonl(bench.folder, size),
        bench.folder / "out",
        _model(bench.folder),
    )
    flags = {"--score": f"q={model}:odd", "--dedup-lines": 5, "--redact": "all"}
    alone, plain, *timed = bench.race(
        {
            "fastText alone": ([sys.executable, PEERS / "fasttext_alone.py", source, model], None),
            "documents, one worker": _documents(source, out, "--workers", 1),
            **{x: _documents(source, out, "--workers", 1, x, flags[x]) for x in flags},
        }
    )
    score, lines, redact = (size / (min(each.seconds) - min(plain.seconds)) for each in timed)
    limit = size / min(map(float, alone.printed))
    bench.goals += [
        Goal("`--score`", f"fastText alone: {limit:.0f} MB/s", 100 * score / limit, 70, "%"),
        Goal("`--dedup-lines`", "a plain build", lines, 15, "MB/s a core"),
        Goal("`--redact all`", "a plain build", redact, 20, "MB/s a core"),
    ]


def block_list(bench: Bench) -> None:
    folder, count = bench.folder, round(_DOMAINS * bench.scale)
    rows, out = folder / "pages.jsonl", folder / "out"
    pages = ({"url": f"http://site{n * 97}.example/", "text": "a"} for n in range(100_000))
    rows.write_text("".join(json.dumps(page) + "\n" for page in pages))
    contenders = {}
    for size in count, 1:
        listed = folder / f"blocked-{size}.txt"
        listed.write_text("".join(f"site{n}.example\n" for n in range(size)))
        contenders[f"{size:,} blocked domains"] = _documents(rows, out, "--block-urls", listed)
    long, short = bench.race(contenders)
    job, against = f"`--block-urls`, {count:,} domains", "one domain"
    bench.goals += [
        Goal(job, against, long.median - short.median, 10, "s more", True),
        Goal(f"{job}, more than", against, (long.memory - short.memory) / 1e6, 100, "MB", True),
    ]


def train_tokenizer(bench: Bench) -> None:
    size, ours, theirs = bench.megabytes(500), bench.folder / "trained", bench.folder / "bpe.json"
    source, older = corpus.jsonl(bench.folder, size), f"PYTHONPATH={older_tokenizers(bench.folder)}"
    peer = [sys.executable, PEERS / "bpe_trainer.py", source, ours / "tokenizer.json", theirs]
    own, other = bench.race(
        {
            "train-tokenizer": (corpusmill("train-tokenizer", source, "-o", ours), ours),
            "the trainer of tokenizers 0.23": (["env", older, *peer], theirs),
        }
    )
    models = [json.loads(each.read_text())["model"] for each in (ours / "tokenizer.json", theirs)]
    require(models[0]["merges"] == models[1]["merges"], "the merges")
    job = f"`train-tokenizer`, {size} MB"
    bench.goals.append(Goal(job, "the trainer of tokenizers 0.23", other.median / own.median, 3))


def _model(folder: Path) -> Path:
    """With DCLM's shape: word pairs, in 100 dimensions."""
    import fasttext

    if not (path := folder / "classifier.bin").exists():
        entries = (" ".join(each.split()) for each in corpus.english()[:4_000_000].split("\n\n"))
        lines = (f"__label__{('even', 'odd')[len(each) % 2]} {each}\n" for each in entries)
        (labelled := folder / "labelled.txt").write_text("".join(lines))
        options = {"wordNgrams": 2, "bucket": 200_000, "epoch": 1, "thread": 12, "verbose": 0}
        fasttext.train_supervised(str(labelled), **options).save_model(str(path))
    return path
