"""A crawl to records, beside datatrove's same steps. It needs CORPUSMILL_REAL_DATA."""

import gzip
import io
import json
import os
import sys
from pathlib import Path

from warcio import StatusAndHeaders, WARCWriter

from benchmarks.agreement import require
from benchmarks.lm import PEERS, build, environment, tokenizer_file
from benchmarks.measure import Bench, Goal, remove

_COPIES = 12  # of each page, in each of two files


def crawl(bench: Bench) -> None:
    if "CORPUSMILL_REAL_DATA" not in os.environ:
        print("Skipping crawl: CORPUSMILL_REAL_DATA is not set.", file=sys.stderr)
        return
    found = sorted(Path(os.environ["CORPUSMILL_REAL_DATA"]).glob("web/pages/*.html.gz"))
    pages = [gzip.decompress(each.read_bytes()) for each in found]
    pages *= max(round(_COPIES * bench.scale), 1)
    source, out, other = (bench.folder / name for name in ("crawl", "crawled", "out"))
    remove(source)
    source.mkdir()
    for name in "ab":  # datatrove gives a file to one process
        _write_warc(source / f"{name}.warc.gz", pages)

    peer, steps = bench.folder / "datatrove", ("--workers", 2, "--filter", "web", "--near-dedup")
    python = environment(bench.folder, "datatrove_filters")
    job = f"A crawl of {2 * len(pages):,} pages to records"
    theirs, ours, fast, bare = bench.race(
        {
            f"{job}, by datatrove": (
                [python, PEERS / "datatrove_crawl.py", source, tokenizer_file(), peer],
                peer,
            ),
            job: build(source, out, *steps),
            f"{job}, --extract fast": build(source, other, *steps, "--extract", "fast"),
            f"{job}, with no step": build(source, other, "--workers", 2),
        }
    )
    kept = json.loads((out / "manifest.json").read_text())["counts"]["rows_written"]
    wanted = sum(each.stat().st_size // 8 for each in peer.glob("*.ds.index"))
    require(abs(kept - wanted) <= wanted / 10, f"the {kept} and {wanted} pages that stay")
    against = "datatrove's same steps"
    bench.goals += [
        Goal(job, against, theirs.median / ours.median, 1),
        Goal(f"{job}, `--extract fast`", against, theirs.median / fast.median, 1),
        Goal(job, "extraction and no step", ours.median / bare.median, 2, "times as long", True),
    ]


def _write_warc(path: Path, pages: list[bytes]) -> None:
    with open(path, "wb") as stream:
        writer = WARCWriter(stream, gzip=True)
        for number, page in enumerate(pages):
            http = StatusAndHeaders("200 OK", [("Content-Type", "text/html")], protocol="HTTP/1.1")
            writer.write_record(
                writer.create_warc_record(
                    f"https://example.org/{path.name}/{number}",
                    "response",
                    io.BytesIO(page),
                    len(page),
                    warc_headers_dict={"WARC-Identified-Payload-Type": "text/html"},
                    http_headers=http,
                )
            )
