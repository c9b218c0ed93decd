"""Awkward inputs at two sizes: time must grow in step with the input, and memory not at all."""

import gzip
import os
import random
import statistics
import string
import sys
from collections.abc import Callable
from pathlib import Path

from benchmarks import corpus
from benchmarks.lm import GPT2
from benchmarks.measure import Bench, Goal, corpusmill, remove


def one_line(path: Path, size: int) -> None:
    text = corpus.english().replace("\n", " ")
    path.write_text((text * (1 + size // len(text)))[:size], "utf-8")


def tiny_files(path: Path, count: int) -> None:
    path.mkdir()
    for n in range(count):
        (path / f"{n}.txt").write_text(corpus.english()[300 * n : 300 * n + 300], "utf-8")


def chinese(path: Path, size: int) -> None:
    """Drawn at random, with a mark of punctuation every twenty characters or so."""
    characters = [*map(chr, range(0x4E00, 0x4E00 + 2000)), *"，。" * 50]
    path.write_text("".join(random.Random(0).choices(characters, k=size // 3)), "utf-8")


def one_word(path: Path, size: int) -> None:
    path.write_text("".join(random.Random(0).choices(string.ascii_lowercase, k=size)))


def expanding(path: Path, size: int) -> None:
    """A passage that is short enough for gzip to see it repeat."""
    passage = corpus.english()[100_000:110_000].encode()
    path.write_bytes(gzip.compress(passage * (size // len(passage))))


SHAPES: dict[str, tuple[Callable[[Path, int], None], int]] = {
    "200 MB on one line": (one_line, 200_000_000),
    "20,000 tiny files": (tiny_files, 20_000),
    "50 MB of Chinese with no spaces": (chinese, 50_000_000),
    "a word of 100 kB under fastBPE": (one_word, 100_000),
    "gzip that expands a hundredfold, to 200 MB": (expanding, 200_000_000),
}


def growth(bench: Bench) -> None:
    for name, (make, full) in SHAPES.items():
        if make is one_word and "CTRL_DIR" not in os.environ:
            print(f"Skipping {name}: CTRL_DIR is not set.", file=sys.stderr)
            continue
        recipe = ["lm", "--tokenizer", GPT2]
        if make is one_word:
            recipe = [
                "ctrl",
                "--tokenizer",
                f"fastbpe:{os.environ['CTRL_DIR']}",
                "--control-code",
                "Books",
            ]
        contenders, out = {}, bench.folder / "out"
        for label, share in (name, 1), (f"{name}: a tenth of it", 0.1):
            remove(path := bench.folder / f"awkward-{share}.txt")
            make(path, round(full * share * bench.scale))
            contenders[label] = corpusmill("build", *recipe, path, "-o", out, "--workers", 2), out
        large, small = bench.race(dict(contenders))
        if make is tiny_files:
            spent = statistics.median(large.cpu) - statistics.median(small.cpu)
            each = 1000 * spent / (0.9 * full * bench.scale)
            bench.goals.append(Goal(name, "a tenth of it", each, 1, "ms more CPU a file", True))
        bench.growth(name, large, small, 1.5 if make is tiny_files else 1.2, 12)
