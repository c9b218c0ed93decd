"""Curation: the filters beside datatrove's, extraction, near-duplicates and decontamination.

All but `near_dedup` read real files from the folder that CORPUSMILL_REAL_DATA names.
"""

import gzip
import json
import random
import re
import subprocess
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks import corpus
from benchmarks.agreement import require
from benchmarks.lm import PEERS, build, environment
from benchmarks.measure import Bench, Goal, folder_in, remove
from corpusmill.transforms.readers.warc.pages import EXTRACTORS
from corpusmill.transforms.steps.near_dedup.minhash import band_keys
from corpusmill.transforms.steps.quality_filter import rules


def curation(bench: Bench) -> None:
    real = folder_in("CORPUSMILL_REAL_DATA")
    truth = json.loads((real / "web/pages_truth.json").read_text())
    articles = [each["articleBody"] for each in truth.values()]
    pages = [
        gzip.decompress((real / f"web/pages/{n}.html.gz").read_bytes()).decode() for n in truth
    ]
    for name, target in ("precise", 0.94), ("fast", 0.9):
        score = _f1(list(map(EXTRACTORS[name], pages)), articles)
        bench.goals.append(
            Goal(f"`--extract {name}`", "marked articles", 100 * score, 100 * target, "% F1")
        )
    _filters(bench, _column(real / "web/c4_demo.jsonl", "text") + articles, pages)
    _planted_pairs(bench)
    _planted_questions(bench, real / "tables/jsonl/gsm8k_test.jsonl")


def near_dedup(bench: Bench) -> None:
    """Half of the documents are edited copies, or all are copies of one page."""
    shapes: dict[str, tuple[Callable[[int], list[str]], int]] = {
        "documents, half of them edited copies": (_edited_copies, 200_000),
        "copies of one page": (lambda count: [corpus.english()[9000:9300]] * count, 1_000_000),
    }
    for name, (make, full) in shapes.items():
        contenders = {}
        for share in 1, 0.1:
            count = round(full * share * bench.scale)
            path = _write(bench.folder / f"near-{share}.jsonl", make(count))
            more = "--near-dedup", "--workers", 2
            contenders[f"lm --near-dedup, {count:,} {name}"] = build(
                path, bench.folder / "out", *more
            )
        large, small = bench.race(contenders)
        job = f"`--near-dedup`, {round(full * bench.scale):,} {name}"
        bench.growth(job, large, small, 1.3, 12)


def _filters(bench: Bench, articles: list[str], pages: list[str]) -> None:
    from resiliparse.extract.html2text import extract_plain_text

    texts = articles + [
        extract_plain_text(page, list_bullets=False, alt_texts=False) for page in pages
    ]
    source, out = _write(bench.folder / "judged.jsonl", texts), bench.folder / "verdicts.json"
    python = environment(bench.folder, "datatrove_filters")
    subprocess.run([python, PEERS / "datatrove_filters.py", source, out], check=True)
    peer = json.loads(out.read_text())
    seconds = []
    for _ in range(bench.runs):
        began = time.process_time()
        dropped = rules.judge(texts, "web", {}).dropped
        band_keys(texts)
        seconds.append(time.process_time() - began)
    english = [n for n, text in enumerate(texts) if rules.Language.of(text).english]
    same = [(n in dropped) == bool(peer["verdicts"][n]["dropped"]) for n in english]
    job = f"`--filter web`, {len(same)} English articles and whole pages"
    bench.goals.append(Goal(job, "datatrove's verdicts", 100 * np.mean(same), 98, "%"))
    ratio = peer["seconds"] / np.median(seconds)
    bench.goals.append(Goal("Filters and signatures, by CPU time", "datatrove's", ratio, 25))


def _planted_pairs(bench: Bench) -> None:
    """Texts of 190 shingles, of which each pair shares a known number."""
    draw, worst = random.Random(0), 0.0
    words = sorted(set(re.findall(r"[a-z]{3,}", corpus.english()[:2_000_000])))
    for shared in 127, 143, 156, 169, 180:
        firsts = [draw.choices(words, k=194) for _ in range(5000)]
        seconds = [each[: shared + 4] + draw.choices(words, k=190 - shared) for each in firsts]
        left, right = (band_keys(list(map(" ".join, side))) for side in (firsts, seconds))
        expected = 1 - (1 - (shared / (380 - shared)) ** 8) ** 14
        worst = max(worst, abs((left == right).any(axis=1).mean() - expected))
    job = "`--near-dedup`, pairs at similarity 0.5 to 0.9"
    bench.goals.append(Goal(job, "1-(1-s^8)^14", 100 * worst, 3, "points off", True))


def _planted_questions(bench: Bench, evaluation: Path) -> None:
    questions, prose = _column(evaluation, "question"), corpus.english()
    around = [prose[900 * n : 900 * n + 900] for n in range(len(questions))]
    planted = [
        f"{text[:400]} {each} {text[400:]}" for text, each in zip(around, questions, strict=True)
    ]
    source = _write(bench.folder / "planted.jsonl", planted + around)
    command, out = build(source, bench.folder / "out", "--decontaminate", f"{evaluation}:question")
    remove(out)
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    counts = json.loads((out / "manifest.json").read_text())["counts"]
    require(counts["rows_written"] >= len(around), "the texts with no question, and those kept,")
    found = 100 * counts["rows_dropped"].get("contaminated", 0) / len(questions)
    bench.goals.append(Goal("`--decontaminate`", "GSM8K's questions, planted", found, 100, "%"))


def _edited_copies(count: int) -> list[str]:
    entries, draw = corpus.english().split("\n\n"), random.Random(0)
    texts = ["\n\n".join(draw.choices(entries, k=8)) for _ in range(count // 2)]
    return texts + [f"{text} Read more" for text in texts]


def _f1(found: list[str], wanted: list[str]) -> float:
    """As the article extraction benchmark has it: mean precision and recall of word 4-grams."""
    scores = []
    for pair in zip(found, wanted, strict=True):
        split = (re.findall(r"\w+", text) for text in pair)
        ours, theirs = (Counter(zip(w, w[1:], w[2:], w[3:], strict=False)) for w in split)
        shared = (ours & theirs).total()
        scores.append((shared / max(ours.total(), 1), shared / theirs.total()))
    precision, recall = np.mean(scores, axis=0)
    return 2 * precision * recall / (precision + recall)


def _column(path: Path, name: str) -> list[str]:
    return [json.loads(line)[name] for line in path.read_bytes().splitlines()]


def _write(path: Path, texts: list[str]) -> Path:
    with open(path, "w") as stream:
        stream.writelines(json.dumps({"text": text}) + "\n" for text in texts)
    return path
