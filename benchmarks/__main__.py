"""python -m benchmarks [GROUP ...] [--runs N] [--scale F] [--write-docs]"""

import argparse
import json
import re
import sys
from dataclasses import asdict
from functools import partial
from pathlib import Path

from benchmarks import (
    chat,
    containers,
    crawl,
    curation,
    growth,
    ledger,
    lm,
    reading,
    recipes,
    report,
    steps,
)
from benchmarks.measure import Bench, Goal, Skipped, Timing, use_two_cores

ROOT = Path(__file__).parent.parent
GROUPS = {
    "lm": lm.lm,
    "formats": lm.formats,
    "unrepeated": lm.unrepeated,
    "peers": lm.peers,
    "book": lm.book,
    "where": lm.where,
    "sentencepiece": lm.sentencepiece,
    **{name: partial(recipes.recipe, name) for name in recipes.RECIPES},
    "chat": chat.chat,
    "decode": reading.decode,
    "wide-table": reading.wide_table,
    "verify": reading.verify,
    "load": reading.load,
    "containers": containers.containers,
    "stream": containers.stream,
    "ledger": ledger.ledger,
    "trace": ledger.trace,
    "growth": growth.growth,
    "curation": curation.curation,
    "near-dedup": curation.near_dedup,
    "crawl": crawl.crawl,
    "curated": crawl.curated,
    "documents": steps.documents,
    "steps": steps.steps,
    "block-list": steps.block_list,
    "train-tokenizer": steps.train_tokenizer,
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks")
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"of {', '.join(GROUPS)}")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1.0, help="of every input's size")
    parser.add_argument("--folder", type=Path, default=ROOT / ".cache" / "benchmarks")
    parser.add_argument(
        "--write-docs", action="store_true", help="put each group's latest results in docs/speed.md"
    )
    options = parser.parse_args()
    if unknown := set(options.groups) - set(GROUPS):
        parser.error(f"there is no group {unknown.pop()}")
    options.folder.mkdir(parents=True, exist_ok=True)
    use_two_cores()
    saved = {name: options.folder / f"results-{name}-{options.scale:g}.json" for name in GROUPS}
    chosen = options.groups or list(GROUPS)
    for name in chosen:
        try:
            GROUPS[name](bench := Bench(options.folder, options.runs, options.scale))
        except Skipped as reason:
            print(f"Skipping {name}: {reason}.", file=sys.stderr)
        saved[name].write_text(json.dumps(asdict(bench), default=str))
    goals, timings = _results([saved[name] for name in chosen])
    print(report.tables(goals), report.details(goals, timings), sep="\n")
    if options.write_docs:
        goals, _ = _results(list(filter(Path.exists, saved.values())))
        page, tables = ROOT / "docs" / "speed.md", report.tables(goals)
        between = r"(?s)(?<=<!-- results -->\n).*(?=<!-- end of results -->)"
        page.write_text(re.sub(between, lambda _: tables, page.read_text()))
        page.with_suffix(".svg").write_text(report.chart(goals))


def _results(paths: list[Path]) -> tuple[list[Goal], list[Timing]]:
    groups = [json.loads(path.read_text()) for path in paths]
    goals = [Goal(**each) for group in groups for each in group["goals"]]
    return goals, [Timing(**each) for group in groups for each in group["timings"]]


if __name__ == "__main__":
    main()
