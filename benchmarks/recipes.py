"""Each recipe beside the script that people would write for it."""

import sys
from importlib import import_module
from pathlib import Path

from benchmarks.agreement import record_digest, require
from benchmarks.measure import Bench, Goal, corpusmill, folder_in

# Megabytes of input, enough that start-up is small; the target; the rival.
RECIPES = {
    "classify": (100, 10, "jieba and a `tf.train` loop"),
    "table": (200, 10, "a `tf.train` loop"),
    "relations": (200, 10, "a `tf.train` loop"),
    "sparse": (300, 10, "a `tf.train` loop"),
    "bert": (20, 10, "a per-token Python loop"),
    "ctrl": (100, 15, "the published algorithm, with a word cache"),
}


def recipe(name: str, bench: Bench) -> None:
    if name == "ctrl":
        folder_in("CTRL_DIR")
    full, target, against = RECIPES[name]
    usual = import_module(f"benchmarks.usual.{name}")
    many, few = bench.megabytes(full), bench.megabytes(full // 10)
    large, small = (_input(usual, bench.folder / f"{name}-input-{n}", n) for n in (many, few))
    out, other, file = (bench.folder / each for each in ("out", "small", "usual.tfrecord"))
    flags = [*usual.ARGUMENTS, "--workers", 2]
    theirs, ours, little = bench.race(
        {
            f"{name}, the usual script, {many} MB": (
                [sys.executable, usual.__file__, large, file],
                file,
            ),
            f"{name}, {many} MB": (corpusmill("build", name, large, "-o", out, *flags), out),
            f"{name}, {few} MB": (corpusmill("build", name, small, "-o", other, *flags), other),
        }
    )
    mine, wanted = record_digest(out), record_digest(file)
    if name == "bert":  # its choices are random, and the script loses the text that it truncates
        require(1 <= mine[0] / wanted[0] < 1.15, f"bert's {mine[0]} and {wanted[0]} records")
    else:
        require(mine == wanted, name)
    job = f"`{name}`, {many} MB"
    bench.goals.append(Goal(job, against, theirs.median / ours.median, target))
    bench.growth(job, ours, little, 1.2)


def _input(usual: object, folder: Path, megabytes: int) -> Path:
    if not (folder / ".made").exists():
        folder.mkdir(exist_ok=True)
        (folder / ".made").write_text(usual.make_input(folder, megabytes).name)
    return folder / (folder / ".made").read_text()
