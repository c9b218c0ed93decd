"""What --dry-run prints."""

import json

from corpusmill.dataset.decoding.options import SourceOptions
from corpusmill.dataset.decoding.source import Source
from corpusmill.dataset.inspecting.examine import examine
from corpusmill.dataset.record_files import RecordSource
from corpusmill.pipelines.disk_space import peak_room
from corpusmill.pipelines.job.options import Job
from corpusmill.pipelines.preview import Preview, preview, preview_sources
from corpusmill.schemas.counts import Counts
from corpusmill.schemas.options import flag
from corpusmill.schemas.wording import plural
from corpusmill.transforms.containers import TFRECORD
from corpusmill.transforms.engine.mixing.source_counts import epoch_notices
from corpusmill.transforms.engine.step import CorpusStep
from corpusmill.views.funnel import count_lines, source_lines
from corpusmill.views.listing import show_records
from corpusmill.views.terminal import notice, size, visible
from corpusmill.views.wording import share


def show_preview(job: Job, *, as_json: bool) -> None:
    if job.source:
        return _show_sources(job, as_json)
    found = preview(job)
    for text in found.notices:
        notice(text)
    records, stored = (round(n * found.scale) for n in (found.counts.records, found.record_bytes))
    room = peak_room(job, round(found.row_bytes * found.scale), stored)
    if as_json:
        rates = {"unknown_rate": found.unknown_rate, "padding_rate": found.padding_rate}
        estimate = {"status": "dry run", "records": records, "bytes": stored, "room": room, **rates}
        shown = {
            reason: [each._asdict() for each in some] for reason, some in found.examples.items()
        }
        estimate |= {"examples": shown} if shown else {}
        print(json.dumps(estimate | {"sample": found.counts.as_json(), "scale": found.scale}))
        return
    _show_sample(found, job)
    _show_estimate(records, stored, room, job)


def _show_sources(job: Job, as_json: bool) -> None:
    found = preview_sources(job)
    mixture = Counts(sources={name: estimate for name, (_, estimate) in found.items()})
    shares, sources, records, stored = mixture.shares(), {}, 0, 0
    for name, (each, estimate) in found.items():
        for text in (*each.notices, *epoch_notices(name, estimate.epochs)):
            notice(text)
        records += estimate.records
        stored += each.record_bytes * estimate.records // (each.counts.records or 1)
        taken = {"train_tokens": estimate.train_tokens, "epochs": estimate.epochs}
        sample = {"sample": each.counts.as_json(), "scale": each.scale}
        sources[name] = taken | {"share": shares[name]} | sample
        if not as_json:
            print(f"Source {name}")
            _show_sample(each, job.source_jobs[name])
            print()
    rows = round(sum(each.row_bytes * each.scale for each, _ in found.values()))
    room = peak_room(job, rows, stored)
    if as_json:
        whole = {"status": "dry run", "records": records, "bytes": stored, "room": room}
        print(json.dumps(whole | {"sources": sources}))
    else:
        _show_estimate(records, stored, room, job)
        print(*source_lines(mixture, job.recipe), sep="\n")


def _show_estimate(records: int, stored: int, room: int, job: Job) -> None:
    print(f"Room: about {size(room)} in the output folder while it runs")
    print(f"Estimate: {plural(records, 'record')}, {size(stored)}{_caveat(job)}")


def _show_sample(found: Preview, job: Job) -> None:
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
    lines = count_lines(found.counts, "", job.step, found.examples, job.recipe)
    print(*map(visible, lines), sep="\n")
    if found.kit.spec:
        print(f"  unknown  {share(found.unknown_rate, 1)} of the tokens")
        print(f"  padding  {share(found.padding_rate, 1)} of the records' ids")


def _caveat(job: Job) -> str:
    before = [flag(step.name) for step in job.steps if isinstance(step, CorpusStep)]
    before = list(dict.fromkeys(before)) + ["compression"] * (job.compression != "none")
    caveat = f", before {' and '.join(before)}" if before else ""
    return " as TFRecord" * (job.container != TFRECORD) + f"{caveat}. Nothing was written."
