"""Mixes books, web text and Chinese, trains as two processes, kills them, and resumes.

python examples/mixture.py CORPORA OUT

CORPORA holds english/*.txt, web/*.jsonl with a column `text`, and chinese/*_dev.txt with a title, a
tab and a label on each line. The model is a table of next-byte scores, so NumPy is all it needs.
"""

import multiprocessing
import sys
import time
import zlib
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np

import corpusmill

IDS, BATCH, STEPS, RATE = 258, 16, 200, 50.0


def build(corpora: Path, data: Path) -> None:
    books = {"input": corpora / "english/*.txt", "document": "paragraph"}
    web = {"input": corpora / "web/*.jsonl", "where": "length(text) >= 100"}
    chinese = {"input": corpora / "chinese/*_dev.txt", "format": "tsv-noheader", "text": "1"}
    manifest = corpusmill.build(
        recipe="lm",
        source=[
            {"name": "books", "weight": 0.5, **books},
            {"name": "web", "weight": 0.3, **web},
            {"name": "chinese", "weight": 0.2, **chinese},
        ],
        tokens="500K",
        output=data,
        tokenizer="bytes",
        length=129,
        tail="drop",
        dedup=True,
    )
    for name, counts in manifest.counts.sources.items():
        print(f"{name}: {counts.tokens_written:,} tokens, {counts.epochs:.2f} epochs")


def learn(scores: np.ndarray, ids: np.ndarray) -> tuple[float, np.ndarray]:
    """The loss on a batch, and its gradient."""
    pairs = np.zeros_like(scores)
    np.add.at(pairs, (ids[:, :-1], ids[:, 1:]), 1 / ids[:, 1:].size)
    chances = np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)
    return -(pairs * np.log(chances)).sum(), chances * pairs.sum(axis=1, keepdims=True) - pairs


def checkpoint(out: Path) -> tuple[int, np.ndarray]:
    """The step to take next is all that the stream needs."""
    if not (out / "model.npz").exists():
        return 0, np.zeros((IDS, IDS))
    with np.load(out / "model.npz") as saved:
        return int(saved["step"]), saved["scores"]


def train(rank: int, peer: Connection, out: Path, start: int, scores: np.ndarray) -> None:
    batches = corpusmill.stream(
        out / "data", batch_size=BATCH, rank=rank, world_size=2, start=start, build=1
    )
    with open(out / f"rank{rank}.log", "a", buffering=1) as log:
        print("start", start, file=log)
        for step in range(start, STEPS):
            ids = next(batches)["text"]
            loss, gradient = learn(scores, ids)
            print(step, f"{zlib.crc32(ids.tobytes()):08x}", f"{loss:.4f}", file=log)
            if rank == 1:
                peer.send(gradient)
                scores = peer.recv()
            else:
                scores = scores - RATE * (gradient + peer.recv()) / 2
                np.savez(out / "next.npz", step=batches.step, scores=scores)
                (out / "next.npz").replace(out / "model.npz")
                peer.send(scores)


def run(out: Path, kill_at: int | None = None) -> None:
    start, scores = checkpoint(out)
    context = multiprocessing.get_context("spawn")
    ranks = [
        context.Process(target=train, args=(rank, peer, out, start, scores))
        for rank, peer in enumerate(context.Pipe())
    ]
    for process in ranks:
        process.start()
    while any(each.is_alive() for each in ranks):
        if any(each.exitcode for each in ranks) or (kill_at and checkpoint(out)[0] >= kill_at):
            for process in ranks:
                process.kill()
        time.sleep(0.01)
    ending = "stopped" if any(each.exitcode for each in ranks) else "finished"
    print(f"began at step {start}, and {ending} with {checkpoint(out)[0]} of {STEPS} steps taken")


def main(corpora: Path, out: Path) -> None:
    build(corpora, out / "data")
    run(out, kill_at=STEPS // 4)
    run(out)
    lines = (out / "rank0.log").read_text().splitlines()
    losses = [line.split()[2] for line in lines if not line.startswith("start")]
    print(f"loss: {losses[0]} -> {losses[-1]}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
