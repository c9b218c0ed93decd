"""`corpusmill verify`: checks every record, and a dataset against its manifest."""

from typing import TYPE_CHECKING

from corpusmill.cli.commands import arguments
from corpusmill.dataset.decoding.options import SourceOptions
from corpusmill.schemas.errors import DataError, UsageError
from corpusmill.schemas.wording import plural
from corpusmill.views.terminal import complain, notice, size, visible

if TYPE_CHECKING:
    from corpusmill.dataset.decoding.losses import Losses
    from corpusmill.dataset.record_files import RecordSource

_DESCRIPTION = """\
Check both checksums of every record, and that every compressed stream ends as it should. For a
dataset, also check each file's digest, the counts and the indexes, and that no shard is missing
or stray. The exit status is 1 where anything is wrong."""
_MOST_SHOWN = 20


def main(argv: list[str]) -> int:
    parser = arguments.parser("verify", "SOURCE... [--round-trip]", _DESCRIPTION)
    parser.add_argument("sources", nargs="+", metavar="SOURCE", help="a folder, a file or a glob")
    parser.add_argument(
        "--round-trip",
        action="store_true",
        help="also decode a dataset, compare it with its inputs, and say what the tokenizer lost",
    )
    values, beam = arguments.parse_with_beam(parser, argv)

    from corpusmill.dataset.record_files import RecordSource
    from corpusmill.runners.launch import Launch

    paths, launch = values["sources"], Launch(beam)
    if not launch.local:
        raise UsageError("verify runs on this machine", "Leave out --runner.")
    launch.check(paths)
    source = RecordSource.open(paths)
    if values.get("round_trip") and not source.dataset:
        fix = "Give a dataset's folder, or leave out --round-trip."
        raise UsageError("a round trip needs a manifest, which names the inputs", fix)
    if not _check(source, paths):
        return DataError.status
    if values.get("round_trip"):
        _round_trip(paths[0])
    return 0


def _check(source: "RecordSource", paths: list[str]) -> bool:
    from corpusmill.cli.progress import Progress
    from corpusmill.dataset.verify import absent_shards, check_source

    with Progress() as listener:
        results = check_source(source, listener)
    faults = [each.fault for each in results if each.fault]
    for fault in faults[:_MOST_SHOWN]:
        complain(fault)
    if source.passed_over:
        notice(source.passed_over_notice)
    if not source.dataset and any(file.path not in paths for file in source.files):
        for text in absent_shards(source):
            notice(text)
    files = plural(len(source.files), "shard" if source.dataset else "file")
    if faults:
        shown = f", of which the first {_MOST_SHOWN} are shown" * (len(faults) > _MOST_SHOWN)
        print(f"FAILED: {plural(len(faults), 'fault')}{shown}. {files} checked.")
        return False
    records, total = sum(each.records for each in results), sum(f.size for f in source.files)
    rest = ", and so do the manifest's digests and counts."
    rest = rest if source.dataset else ". There is no manifest to compare with."
    print(f"OK: {plural(records, 'record')} in {files}, {size(total)}. Every checksum holds{rest}")
    return True


def _round_trip(folder: str) -> None:
    from corpusmill.cli.progress import Progress
    from corpusmill.dataset.decoding.source import Source
    from corpusmill.pipelines.round_trip import round_trip

    with Progress() as listener:
        result = round_trip(Source.open(folder, SourceOptions.checked({})), listener)
    print(visible(f"Round trip: {result.verdict}"))
    if result.losses and result.losses.texts:
        print(visible("\n".join(_describe(result.losses))))


def _describe(losses: "Losses") -> list[str]:
    if not losses.first:
        return ["The tokenizer lost nothing."]
    lines = [f"The tokenizer changed {losses.changed:,} of {plural(losses.texts, 'text')}:"]
    if losses.unknown:
        lines.append(f"  {plural(losses.unknown, 'token')} became unknown")
    for kind, count, commonest in losses.characters():
        lines.append(f"  {kind} lost: {count:,} ({' '.join(map(repr, commonest))})")
    first = losses.first
    lines.append(f"  first in {first.file}, line {first.line}:")
    return [*lines, f"    was  {first.before!r}", f"    is   {first.after!r}"]
