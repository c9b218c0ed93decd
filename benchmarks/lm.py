"""The main job: English JSONL to GPT-2 windows of 1024."""

import os
import statistics
import subprocess
import sys
from itertools import cycle
from pathlib import Path

import numpy as np

from benchmarks import corpus
from benchmarks.agreement import id_counts, require
from benchmarks.measure import Bench, Goal, Timing, corpusmill

PEERS = Path(__file__).parent / "peers"
GPT2 = "openai-community/gpt2"
T5 = "google-t5/t5-small"
_UNHASTENED = """
from corpusmill import cli
from corpusmill.runners.local import hasten
hasten.hasten_beam = lambda: None
cli.run()
"""


def tokenizer_file() -> str:
    from huggingface_hub import hf_hub_download

    return hf_hub_download(GPT2, "tokenizer.json")


def build(source: Path, out: Path, *more: object) -> tuple[list[object], Path]:
    return corpusmill("build", "lm", source, "-o", out, "--tokenizer", GPT2, *more), out


def lm(bench: Bench) -> None:
    few, many = bench.megabytes(50), bench.megabytes(500)
    small, large, folder = (
        corpus.jsonl(bench.folder, few),
        corpus.jsonl(bench.folder, many),
        bench.folder,
    )
    two, mixed, tokenizer = ("--workers", 2), ("--shuffle", "--dedup"), tokenizer_file()
    python, beam_out = sys.executable, folder / "plain-beam"
    looped, one_core = folder / "looped", ["taskset", "-c", min(os.sched_getaffinity(0))]
    timings = bench.race(
        {
            f"the tokenizer alone, with its reading, {many} MB": (
                [python, PEERS / "tokenizer_alone.py", large, tokenizer],
                None,
            ),
            f"a plain Beam job, {many} MB": (
                [python, PEERS / "plain_beam.py", large, tokenizer, beam_out],
                beam_out,
            ),
            f"the fused loop, {few} MB": _loop(small, looped),
            f"the fused loop on one core, {many} MB": (
                [*one_core, *_loop(large, looped)[0]],
                looped,
            ),
            f"the fused loop, {many} MB": _loop(large, looped),
            f"lm, {many} MB": build(large, folder / "lm", *two),
            f"lm, {few} MB": build(small, folder / "out", *two),
            f"lm, one worker, {many} MB": build(large, folder / "one", "--workers", 1),
            f"lm, one worker, {few} MB": build(small, folder / "out", "--workers", 1),
            f"lm --shuffle --dedup, {many} MB": build(large, folder / "out", *two, *mixed),
            f"lm --shuffle --dedup, {few} MB": build(small, folder / "out", *two, *mixed),
        }
    )
    alone, beam, loop_small, loop_single, loop = timings[:5]
    ours, ours_small, one, one_small, mixing, mixing_small = timings[5:]
    require(id_counts(folder / "lm") == id_counts(beam_out), "lm and the plain Beam job")
    _require_as_looped(folder / "lm", looped)
    for shard in (folder / "lm").glob("*.tfrecord"):
        require(shard.read_bytes() == (folder / "one" / shard.name).read_bytes(), "1 and 2 workers")

    limit = many / statistics.median(map(float, alone.printed))
    rate = (many - few) / (ours.median - ours_small.median)
    single = (many - few) / (one.median - one_small.median)
    bench.goals += [
        Goal(
            f"`lm`, marginal rate: {rate:.0f} MB/s",
            f"the tokenizer alone: {limit:.0f} MB/s",
            100 * rate / limit,
            60,
            "%",
        ),
        _against_loop("`lm`", ours, ours_small, loop, loop_small),
        Goal(f"`lm`, {many} MB", "a plain Beam job", beam.median / ours.median, 4.5),
        Goal(f"The fused loop, {many} MB", "a plain Beam job", beam.median / loop.median, 1),
        Goal("`lm`, two workers", "one worker, by marginal rate", rate / single, 1.9),
        Goal("The fused loop, two cores", "one core", loop_single.median / loop.median, 1),
        Goal(
            "`lm --shuffle --dedup`",
            "a plain build",
            mixing.median / ours.median,
            1.35,
            "times as long",
            True,
        ),
        Goal("`lm`, largest process", "", ours.memory / 1e6, 600, "MB", True),
    ]
    bench.growth(f"`lm`, {many} MB", ours, ours_small, 1.2)
    bench.growth(f"`lm --shuffle --dedup`, {many} MB", mixing, mixing_small, 1.2)


def _loop(source: Path, out: Path) -> tuple[list[object], Path]:
    return [sys.executable, PEERS / "fused_loop.py", source, tokenizer_file(), out], out


def _require_as_looped(dataset: Path, looped: Path) -> None:
    """The loop drops the last short window of each half."""
    lost = np.array(id_counts(dataset)) - id_counts(looped)
    require(lost.min() >= 0 and lost.sum() < 2048, "lm and the fused loop")


def _against_loop(job: str, *timings: Timing) -> Goal:
    ours, ours_small, loop, loop_small = (each.median for each in timings)
    ratio = (ours - ours_small) / (loop - loop_small)
    return Goal(f"{job}, marginal time", "one fused loop", ratio, 1.3, "times as long", True)


def formats(bench: Bench) -> None:
    """The files in which real corpora come."""
    import pyarrow.json
    import pyarrow.parquet
    from backports import zstd

    large, out = corpus.jsonl(bench.folder, bench.megabytes(500)), bench.folder / "out"
    packed, table = large.with_suffix(".jsonl.zst"), large.with_suffix(".parquet")
    if not table.exists():
        packed.write_bytes(zstd.compress(large.read_bytes()))
        pyarrow.parquet.write_table(pyarrow.json.read_json(large), table, row_group_size=1000)
    plain, *others = bench.race(
        {f"lm, {each.name}": build(each, out, "--workers", 2) for each in (large, packed, table)}
    )
    for name, timing in zip(("one zstd file", "Parquet"), others, strict=True):
        ratio = timing.median / plain.median
        bench.goals.append(
            Goal(f"`lm` from {name}", "plain JSONL", ratio, 1.5, "times as long", True)
        )


def unrepeated(bench: Bench) -> None:
    """The dictionary's entries come again and again, which suits the tokenizer's cache of words."""
    few, many = bench.megabytes(20), bench.megabytes(200)
    small, large = (corpus.source_code(bench.folder, n) for n in (few, many))
    out, looped = bench.folder / "out", bench.folder / "looped"
    ours_small, ours, loop_small, loop = bench.race(
        {
            f"lm, {few} MB of code": build(small, out, "--workers", 2),
            f"lm, {many} MB of code": build(large, out, "--workers", 2),
            f"the fused loop, {few} MB of code": _loop(small, looped),
            f"the fused loop, {many} MB of code": _loop(large, looped),
        }
    )
    _require_as_looped(out, looped)
    rate = (many - few) / (ours.median - ours_small.median)
    job = f"`lm` on text that does not repeat, at {rate:.0f} MB/s"
    bench.goals.append(_against_loop(job, ours, ours_small, loop, loop_small))


def peers(bench: Bench) -> None:
    many, folder, tokenizer = bench.megabytes(200), bench.folder, tokenizer_file()
    large = corpus.jsonl(folder, many)
    halves = _halves(large)  # neither peer shares one file between its processes when it reads
    contenders = {f"lm, beside the peers, {many} MB": build(large, folder / "lm", "--workers", 2)}
    command, out = build(large, folder / "older", "--workers", 2)
    older = ["env", f"PYTHONPATH={older_tokenizers(folder)}", *command]
    contenders[f"lm with tokenizers 0.23, {many} MB"] = older, out
    for name in "datatrove", "datasets":
        command = [
            environment(folder, name),
            PEERS / f"with_{name}.py",
            halves,
            tokenizer,
            folder / name,
        ]
        contenders[f"{name}, {many} MB"] = command, folder / name
    ours, alike, *others = bench.race(dict(contenders))
    wanted = id_counts(folder / "lm")
    require(id_counts(folder / "older") == wanted, "tokenizers 1.x and 0.23")
    for name, timing in zip(("datatrove", "datasets"), others, strict=True):
        require(id_counts(folder / name) == wanted, f"lm and {name}")
        against = {
            "datatrove": "datatrove's tokenizer step",
            "datasets": "`datasets.map` and a writer",
        }
        for job, own, target in ("`lm`", ours, 15), ("`lm` with their tokenizer", alike, 1):
            ratio = timing.median / own.median
            bench.goals.append(Goal(f"{job}, {many} MB", against[name], ratio, target))


def where(bench: Bench) -> None:
    """With one worker, the time that a step adds is its CPU time."""
    many = bench.megabytes(500)
    plain = build(corpus.jsonl(bench.folder, many), bench.folder / "out", "--workers", 1)
    stepped = [*plain[0], "--where", "length(text) >= 1"], plain[1]
    without, within = bench.race({f"lm, one worker, {many} MB": plain, "with --where": stepped})
    cost = 1000 * (within.median - without.median) / many
    bench.goals.append(Goal("`lm --where`", "a plain build", cost, 30, "ms more for each MB", True))


def sentencepiece(bench: Bench) -> None:
    from huggingface_hub import hf_hub_download

    few, many = bench.megabytes(20), bench.megabytes(200)
    small, large = (corpus.jsonl(bench.folder, n) for n in (few, many))
    pair = "--inputs", "text", "--targets", "text"
    for job, recipe, file, flags in (
        ("`seq2seq` with T5", "seq2seq", "tokenizer.json", pair),
        ("`lm` with a SentencePiece model", "lm", "spiece.model", ()),
    ):
        path, out = hf_hub_download(T5, file), bench.folder / "out"
        ours = corpusmill("build", recipe, "-o", out, "--tokenizer", path, "--workers", 2, *flags)
        alone, big, little = bench.race(
            {
                f"{file} alone": (
                    [sys.executable, PEERS / "tokenizer_alone.py", large, path],
                    None,
                ),
                f"{job}, {many} MB": ([*ours, large], out),
                f"{job}, {few} MB": ([*ours, small], out),
            }
        )
        limit = many / statistics.median(map(float, alone.printed))
        rate = (2 if flags else 1) * (many - few) / (big.median - little.median)
        against = f"the tokenizer alone: {limit:.0f} MB/s"
        bench.goals.append(Goal(f"{job}, marginal rate", against, 100 * rate / limit, 70, "%"))


def book(bench: Bench) -> None:
    path = bench.folder / "book.txt"
    path.write_text(corpus.english()[:1_200_000], "utf-8")  # as long as Moby-Dick
    importing = [sys.executable, "-c", "import apache_beam"], None
    command, out = build(path, bench.folder / "out")
    unpatched = [sys.executable, "-c", _UNHASTENED, *command[3:]], out
    ours, beam, slower = bench.race(
        {"lm, one book": (command, out), "import apache_beam": importing, "unhastened": unpatched}
    )
    ratio = ours.median / beam.median
    bench.goals += [
        Goal("`lm`, one book", "importing Beam", ratio, 1.5, "times as long", True),
        Goal("`lm`, one book", "the same without `hasten.py`", slower.median / ours.median, 1.1),
    ]


def _halves(path: Path) -> Path:
    folder = path.with_suffix(".halves")
    folder.mkdir(exist_ok=True)
    with (
        open(path, "rb") as lines,
        open(folder / "a.jsonl", "wb") as a,
        open(folder / "b.jsonl", "wb") as b,
    ):
        for line, half in zip(lines, cycle([a, b])):
            half.write(line)
    return folder


def older_tokenizers(folder: Path) -> Path:
    """A folder with the peers' version of tokenizers alone, to stand first on the path."""
    if not (home := folder / "tokenizers-0.23").exists():
        install = [sys.executable, "-m", "uv", "--quiet", "pip", "install", "--no-deps"]
        subprocess.run([*install, "--target", home, "tokenizers==0.23.3"], check=True)
    return home


def environment(folder: Path, peer: str) -> Path:
    """The peers need tokenizers 0.x, which cannot stand beside ours."""
    home = folder / f"environment-{peer}"
    if not (home / "installed").exists():
        uv = [sys.executable, "-m", "uv", "--quiet"]
        subprocess.run([*uv, "venv", "--clear", "--python", sys.executable, home], check=True)
        wanted = ["--compile-bytecode", "-r", PEERS / f"{peer}.txt"]
        subprocess.run([*uv, "pip", "install", "--python", home, *wanted], check=True)
        (home / "installed").touch()
    return home / "bin" / "python"
