"""What the ledger adds to `lm`, and `trace` on 10 million rows."""

from benchmarks import corpus
from benchmarks.lm import build
from benchmarks.measure import Bench, Goal, corpusmill


def ledger(bench: Bench) -> None:
    few, many, out = bench.megabytes(50), bench.megabytes(500), bench.folder / "out"
    small, large = (corpus.jsonl(bench.folder, size) for size in (few, many))
    bare, kept, kept_small = bench.race(
        {
            f"lm --no-ledger, {many} MB": build(large, out, "--workers", 2, "--no-ledger"),
            f"lm with its ledger, {many} MB": build(large, out, "--workers", 2),
            f"lm with its ledger, {few} MB": build(small, out, "--workers", 2),
        }
    )
    job, cost = f"The ledger of `lm`, {many} MB", 100 * (kept.median / bare.median - 1)
    bench.goals.append(Goal(job, "`--no-ledger`", cost, 5, "%", True))
    bench.growth(job, kept, kept_small, 1.2)


def trace(bench: Bench) -> None:
    """Shuffled, so that a record's rows may be in any file of the ledger."""
    rows, source, out = round(10e6 * bench.scale), bench.folder / "ids.jsonl", bench.folder / "ids"
    with open(source, "w") as stream:
        stream.writelines(f'{{"url": "{_url(n)}", "text": "row {n}"}}\n' for n in range(rows))
    options = "--tokenizer", "bytes", "--packing", "none", "--id", "url", "--shuffle"
    command = corpusmill("build", "lm", source, "-o", out, *options)
    Bench(bench.folder, 1, 1).race({f"lm --id, {rows:,} rows": (command, out)})
    questions = {
        "--record": rows // 2,
        "--id": _url(rows - 1),
        "--file": f"{source}:{rows - 1}",
    }
    timings = bench.race(
        {
            f"trace {flag}, {rows:,} rows": (corpusmill("trace", out, flag, value, "--json"), None)
            for flag, value in questions.items()
        }
    )
    for flag, timing in zip(questions, timings, strict=True):
        if '"fate": "written"' not in timing.printed[0]:
            raise SystemExit(f"trace {flag} printed {timing.printed[0]!r}")
        bench.goals.append(Goal(f"`trace {flag}`", f"{rows:,} rows", timing.median, 1, "s", True))


def _url(n: int) -> str:
    return f"https://example.org/{n * 2654435761 % 2**32:08x}/page-{n}"
