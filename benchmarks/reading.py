"""The way back: decode, verify and load, on the main job's datasets."""

import hashlib
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from benchmarks import corpus
from benchmarks.agreement import require
from benchmarks.lm import build
from benchmarks.measure import Bench, Goal, corpusmill

USUAL = Path(__file__).parent / "usual"


def decode(bench: Bench) -> None:
    (large, many), (small, few) = _dataset(bench, 500), _dataset(bench, 50)
    text, other, usual = (bench.folder / f"{name}.txt" for name in ("decoded", "small", "usual"))
    theirs, ours, little = bench.race(
        {
            f"a TFRecordDataset loop, {many} MB": (
                [sys.executable, USUAL / "decode.py", large, usual],
                usual,
            ),
            f"decode -o, {many} MB": (
                corpusmill("decode", large, "-o", text, "--workers", 2),
                text,
            ),
            f"decode -o, {few} MB": (
                corpusmill("decode", small, "-o", other, "--workers", 2),
                other,
            ),
        }
    )
    # The loop spells the padding as line ends, and garbles a character that a record's end cuts.
    mine, wanted = (_ascii(each) for each in (text, usual))
    require(mine == wanted, "decode")
    job = f"`decode -o`, {many} MB"
    bench.goals.append(Goal(job, "a `TFRecordDataset` loop", theirs.median / ours.median, 10))
    bench.growth(job, ours, little, 1.2)


def wide_table(bench: Bench) -> None:
    """With the shape of MNIST: a label, and 784 pixels of which most are 0."""
    random, contenders, rows = np.random.default_rng(0), {}, round(10_000 * bench.scale)
    header = ",".join(["label", *(f"pixel{n}" for n in range(784))])
    for count in rows, rows // 10:
        source, dataset = bench.folder / "wide.csv", bench.folder / f"wide-{count}"
        cells = random.integers(256, size=(count, 785)) * (random.random((count, 785)) < 0.2)
        np.savetxt(source, cells, "%d", ",", header=header, comments="")
        command = corpusmill("build", "table", source, "-o", dataset, "--overwrite")
        subprocess.run(list(map(str, command)), check=True, capture_output=True)
        out = bench.folder / "wide.parquet"
        decoding = corpusmill("decode", dataset, "-o", out, "--workers", 2)
        contenders[f"decode -o, {count:,} rows of 785 columns"] = decoding, out
    large, small = bench.race(contenders)
    require(np.array_equal(np.column_stack(pq.read_table(out).columns), cells), "decode")
    bench.growth(f"`decode` to Parquet, {rows:,} rows of 785 columns", large, small, 1.5)


def verify(bench: Bench) -> None:
    (large, many), (small, few) = _dataset(bench, 500), _dataset(bench, 50)
    summing, ours, little = bench.race(
        {
            f"sha256sum, {many} MB": (["sha256sum", *large.glob("*.tfrecord")], None),
            f"verify, {many} MB": (corpusmill("verify", large), None),
            f"verify, {few} MB": (corpusmill("verify", small), None),
        }
    )
    ratio = ours.median / summing.median
    bench.goals.append(Goal("`verify`", "`sha256sum`", ratio, 2, "times as long", True))
    bench.growth(f"`verify`, {many} MB", ours, little, 1.2)


def load(bench: Bench) -> None:
    large, many = _dataset(bench, 500)
    ways = {"tuned": "hand-tuned tf.data", "corpusmill": "load"}
    script = [sys.executable, USUAL / "load.py", large]
    both = bench.race(
        {f"{ways[way]}, 3 epochs of {many} MB": ([*script, way], None) for way in ways}
    )
    require(len({line.split()[-1] for each in both for line in each.printed}) == 1, "load")
    # Either runs at one of two rates, at random, so a median would compare their luck.
    tuned, ours = (max(float(line.split()[0]) for line in t.printed) for t in both)
    job = f"`load`: {ours:,.0f} records/s"
    bench.goals.append(Goal(job, "hand-tuned `tf.data`", 100 * ours / tuned, 95, "%"))


def _dataset(bench: Bench, full: int) -> tuple[Path, int]:
    megabytes = bench.megabytes(full)
    command, out = build(corpus.jsonl(bench.folder, megabytes), bench.folder / f"lm-{megabytes}")
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    return out, megabytes


def _ascii(path: Path) -> str:
    digest, others = hashlib.sha256(), b"\n" + bytes(range(128, 256))
    with open(path, "rb") as stream:
        while chunk := stream.read(1 << 24):
            digest.update(chunk.translate(None, others))
    return digest.hexdigest()
