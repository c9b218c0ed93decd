"""Whole jobs on web text, beside datatrove's same steps. They need CORPUSMILL_REAL_DATA."""

import gzip
import io
import json
import random
from pathlib import Path

import pyarrow.parquet as pq
from warcio import StatusAndHeaders, WARCWriter

from benchmarks.agreement import require
from benchmarks.lm import PEERS, build, environment, tokenizer_file
from benchmarks.measure import Bench, Goal, corpusmill, folder_in, remove

_COPIES = 12  # of each page, in each of two files


def crawl(bench: Bench) -> None:
    found = sorted(folder_in("CORPUSMILL_REAL_DATA").glob("web/pages/*.html.gz"))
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
                [python, PEERS / "datatrove_curation.py", source, peer, tokenizer_file()],
                peer,
            ),
            job: build(source, out, *steps),
            f"{job}, --extract fast": build(source, other, *steps, "--extract", "fast"),
            f"{job}, with no step": build(source, other, "--workers", 2),
        }
    )
    kept = json.loads((out / "manifest.json").read_text())["counts"]["rows_written"]
    wanted = sum(each.stat().st_size // 8 for each in peer.glob("*.ds.index"))
    # datatrove holds pages in other languages to the English rules, and so drops more.
    require(wanted <= kept <= 1.15 * wanted, f"the {kept} and {wanted} pages that stay")
    against = "datatrove's same steps"
    bench.goals += [
        Goal(job, against, theirs.median / ours.median, 1),
        Goal(f"{job}, `--extract fast`", against, theirs.median / fast.median, 1),
        Goal(job, "extraction and no step", ours.median / bare.median, 2, "times as long", True),
    ]


def curated(bench: Bench) -> None:
    """datatrove would take too long on an input that hides our start-up, so rates are marginal."""
    sizes = least, few, many = [bench.megabytes(each) for each in (1, 11, 110)]
    source = {size: _web_documents(bench.folder, size) for size in sizes}
    out, other, peer = (bench.folder / name for name in ("curated", "out", "datatrove"))
    datatrove = [environment(bench.folder, "datatrove_filters"), PEERS / "datatrove_curation.py"]
    ours = corpusmill("build", "documents", "--workers", 2, "--filter", "web", "--near-dedup")
    their_small, their_large, our_small, our_large = bench.race(
        {
            f"datatrove, {least} MB of JSONL": ([*datatrove, source[least], other], other),
            f"datatrove, {few} MB of JSONL": ([*datatrove, source[few], peer], peer),
            f"documents, curated, {few} MB": ([*ours, source[few], "-o", out], out),
            f"documents, curated, {many} MB": ([*ours, source[many], "-o", other], other),
        }
    )
    kept, wanted = (
        sum(pq.read_metadata(file).num_rows for file in each.glob("*.parquet"))
        for each in (out, peer)
    )
    require(abs(kept - wanted) <= wanted / 20, f"the {kept} and {wanted} documents that stay")
    rate = (many - few) / (our_large.median - our_small.median)
    theirs = (few - least) / (their_large.median - their_small.median)
    job, against = "Curated `documents`", "datatrove's same steps"
    bench.goals += [
        Goal(f"{job}, marginal rate: {rate:.1f} MB/s", against, rate / theirs, 25),
        Goal(f"{job}, {few} MB", against, their_large.median / our_small.median, 10),
    ]


def _web_documents(parent: Path, megabytes: int) -> Path:
    """Two files of documents made of C4's lines, drawn at random. One in ten is an edited copy."""
    if (folder := parent / f"web-{megabytes}").exists():
        return folder
    real = (folder_in("CORPUSMILL_REAL_DATA") / "web/c4_demo.jsonl").read_bytes()
    lines = [x for row in real.splitlines() for x in json.loads(row)["text"].split("\n")]
    draw, text = random.Random(0), ""
    (unfinished := folder.with_suffix(".tmp")).mkdir(exist_ok=True)
    for name in "ab":
        with open(unfinished / f"{name}.jsonl", "w") as stream:
            while stream.tell() < megabytes * 5e5:
                copied = text and draw.random() < 0.1
                fresh = "\n".join(draw.sample(lines, draw.randint(3, 30)))
                text = f"{text} Read more about it." if copied else fresh
                stream.write(json.dumps({"text": text}) + "\n")
    return unfinished.rename(folder)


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
