"""What --dry-run prints."""

import json
from dataclasses import asdict

from corpusmill.cli.terminal import notice, size, visible
from corpusmill.cli.views.funnel import count_lines
from corpusmill.cli.views.listing import show_records
from corpusmill.cli.views.wording import share
from corpusmill.dataset.decoding.options import SourceOptions
from corpusmill.dataset.decoding.source import Source
from corpusmill.dataset.inspecting.examine import examine
from corpusmill.dataset.record_files import RecordSource
from corpusmill.pipelines.job import Job
from corpusmill.pipelines.preview import preview
from corpusmill.schemas.wording import plural
from corpusmill.transforms.containers import TFRECORD


def show_preview(job: Job, *, as_json: bool) -> None:
    found = preview(job)
    for text in found.notices:
        notice(text)
    records, stored = (round(n * found.scale) for n in (found.counts.records, found.record_bytes))
    if as_json:
        rates = {"unknown_rate": found.unknown_rate, "padding_rate": found.padding_rate}
        estimate = {"status": "dry run", "records": records, "bytes": stored, **rates}
        shown = {
            reason: [each._asdict() for each in some] for reason, some in found.examples.items()
        }
        estimate |= {"examples": shown} if shown else {}
        print(json.dumps(estimate | {"sample": asdict(found.counts), "scale": found.scale}))
        return
    if first := found.first:
        source = Source(
            RecordSource(()), SourceOptions.checked({}), found.schema, found.kit, job.layout
        )
        show_records(
            (examine(source, first.cut(n, n + 1), n) for n in range(len(first))), full=False
        )
        print()
    whole = f"{size(found.input_bytes)} in {plural(found.files, 'file')}"
    print(f"Sampled {share(1, found.scale)} of {whole}")
    print(*map(visible, count_lines(found.counts, "", job.step, found.examples)), sep="\n")
    if found.kit.spec:
        print(f"  unknown  {share(found.unknown_rate, 1)} of the tokens")
        print(f"  padding  {share(found.padding_rate, 1)} of the records' ids")
    before = [
        flag
        for flag, on in (
            ("--dedup", job.dedup),
            ("--near-dedup", "near_dedup" in job.step),
            ("compression", job.compression != "none"),
        )
        if on
    ]
    caveat = f", before {' and '.join(before)}" if before else ""
    caveat = " as TFRecord" * (job.container != TFRECORD) + caveat
    print(f"Estimate: {plural(records, 'record')}, {size(stored)}{caveat}. Nothing was written.")
