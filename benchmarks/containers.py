"""Each container's build against TFRecord's, and `stream` against Grain."""

import statistics
import subprocess
import sys
from pathlib import Path

from benchmarks import corpus
from benchmarks.agreement import require
from benchmarks.lm import build
from benchmarks.measure import Bench, Goal

STREAM = Path(__file__).parent / "usual" / "stream.py"


def containers(bench: Bench) -> None:
    source = corpus.jsonl(bench.folder, megabytes := bench.megabytes(500))
    for packing, others in ("concat", ("arrayrecord", "parquet")), ("none", ("megatron",)):
        options = "--workers", 2, "--packing", packing
        usual, *timings = bench.race(
            {
                f"lm --container {name} --packing {packing}, {megabytes} MB": build(
                    source, bench.folder / f"container-{name}", "--container", name, *options
                )
                for name in ("tfrecord", *others)
            }
        )
        for name, timing in zip(others, timings, strict=True):
            ratio = timing.median / usual.median
            bench.goals.append(
                Goal(f"`--container {name}`", "TFRecord", ratio, 1.25, "times as long", True)
            )


def stream(bench: Bench) -> None:
    source = corpus.jsonl(bench.folder, megabytes := bench.megabytes(500))
    runs = {}
    for reader, name in ("grain", "arrayrecord"), ("stream", "arrayrecord"), ("stream", "tfrecord"):
        command, out = build(source, bench.folder / f"{name}-{megabytes}", "--container", name)
        subprocess.run(list(map(str, command)), check=True, capture_output=True)
        runs[f"{reader} on {name}, {megabytes} MB"] = [sys.executable, STREAM, out, reader], None
    timings = bench.race(runs)
    require(len({line.split()[-1] for each in timings for line in each.printed}) == 1, "stream")
    grain, *ours = (statistics.median(float(x.split()[0]) for x in t.printed) for t in timings)
    for name, rate in zip(("ArrayRecord", "TFRecord"), ours, strict=True):
        job = f"`stream` on {name}: {rate:,.0f} records/s"
        bench.goals.append(Goal(job, "Grain on ArrayRecord", rate / grain, 1))
