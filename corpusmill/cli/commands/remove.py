"""`corpusmill remove`: takes rows out of a dataset, with no need of its inputs."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from corpusmill import storage
from corpusmill.cli.commands import arguments
from corpusmill.cli.progress import Progress
from corpusmill.pipelines.removals.remove import (
    Request,
    forget_removal,
    preview_removal,
    run_removal,
)
from corpusmill.runners.launch import Launch
from corpusmill.schemas.errors import DataError
from corpusmill.schemas.options import File, Flag, Options, Repeated
from corpusmill.schemas.wording import plural
from corpusmill.views.funnel import unit_of
from corpusmill.views.terminal import notice, tell, visible
from corpusmill.views.traces import fate, place

_USAGE = "DATA (--id VALUE | --ids FILE | --file PATH[:LINE])... [--dry-run] [Beam options]"
_DESCRIPTION = """\
Takes rows and their exact copies out of a dataset, and keeps them out of its folder through
additions, --refresh and --overwrite. Only the shards that hold them are rewritten.

  corpusmill remove data --id u7 --id u9 --dry-run
  corpusmill remove data --file crawl/part-7.jsonl"""


class _Options(Options):
    id: Annotated[Repeated, Flag("VALUE")] = Field((), description="the rows with this --id")
    ids: File | None = Field(None, description="a text file with an id on each line")
    file: Annotated[Repeated, Flag("PATH[:LINE]")] = Field(
        (), description="the rows of an input or a folder, or those that start on one line"
    )
    copies: Literal["remove", "keep"] | None = Field(
        None, description="what becomes of equal rows elsewhere (default: remove; for a file, ask)"
    )
    forget: bool = Field(False, description="lift the removal that these ids or files made")
    dry_run: bool = Field(False, description="show what would go, and change nothing")
    workers: PositiveInt | None = Field(
        None, description="local processes (default: every core, or none for a small job)"
    )


def main(argv: list[str]) -> None:
    parser = arguments.parser("remove", _USAGE, _DESCRIPTION)
    parser.add_argument("data", metavar="DATA", help="a dataset's folder")
    arguments.add_options(parser, _Options)
    values, beam = arguments.parse_with_beam(parser, argv)
    folder = values.pop("data")
    options = _Options.checked(values)
    launch = Launch(beam, options.workers)
    launch.check([folder])
    ids = [*options.id, *(_read_ids(options.ids) if options.ids else ())]
    request = Request(ids, options.file, options.copies)
    if options.forget:
        forget_removal(folder, request, dry_run=options.dry_run)
        verb = "Would lift" if options.dry_run else "Lifted"
        tell(
            visible(f"{verb} the removal from {folder}. --overwrite then reads those rows again.\n")
        )
        return
    if options.dry_run:
        done = preview_removal(folder, request)
    else:
        with Progress() as listener:
            done = run_removal(folder, request, launch, listener)

    choice, shards = done.choice, done.choice.book.dataset.manifest.shards
    for text in done.notices:
        notice(text)
    if not choice.rows:
        tell(visible(f"Nothing to remove: those rows have gone from {folder} already.\n"))
        return
    unit = unit_of(choice.book.dataset.manifest.recipe)
    tokens = f" and {plural(choice.tokens, unit)}" * bool(choice.tokens)
    verb, how = ("Would remove", "to rewrite") if options.dry_run else ("Removed", "rewritten")
    rewritten = f"{len(choice.shards):,} of {plural(len(shards), 'shard')} {how}"
    summary = visible(f"{verb} {plural(choice.rows, 'row')}{tokens} from {folder}: {rewritten}")
    if not options.dry_run:
        tell(f"{summary}\n")
        return
    print(summary)
    for row in choice.examples:
        print(f"  {place(row)}  {fate(row)}")
    if more := choice.rows - len(choice.examples):
        print(f"  and {more:,} more")


def _read_ids(path: str) -> list[str]:
    data = storage.read_bytes(path)
    try:
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError:
        raise DataError("this is not UTF-8 text", "Save it as UTF-8.", file=path) from None
    if not (ids := [line for line in text.replace("\r", "\n").split("\n") if line.strip()]):
        raise DataError("there is no id here", "Put one on each line.", file=path)
    return ids
