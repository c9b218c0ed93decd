"""`corpusmill trace`: from a record to its input rows, and from a row to its fate."""

import json
from itertools import chain
from typing import Annotated

from pydantic import Field

from corpusmill.cli.commands import arguments
from corpusmill.dataset import trace
from corpusmill.dataset.ledger import ByFile, Ledger
from corpusmill.dataset.lineage import Lineage
from corpusmill.schemas.options import Flag, Options
from corpusmill.views.terminal import notice

_USAGE = "DATA (--record N | --id VALUE | --file PATH[:LINE] | --dropped [REASON]) [--json]"
_DESCRIPTION = """\
Lists input rows from a dataset's ledger, each with its file, line, fate and records.

  corpusmill trace data --record 41200
  corpusmill trace data --file crawl/part-7.jsonl:1503
  corpusmill trace data --dropped duplicate --json"""


class _Options(Options):
    record: int | None = Field(None, description="the rows in this record, numbered from 0")
    split: Annotated[str | None, Flag("NAME")] = Field(
        None, description="the record's split (default: train)"
    )
    id: Annotated[str | None, Flag("VALUE")] = Field(None, description="the rows with this --id")
    file: Annotated[str | None, Flag("PATH[:LINE]")] = Field(
        None, description="the rows of an input or a folder, or the row on one line"
    )
    dropped: str | None = None


def main(argv: list[str]) -> None:
    parser = arguments.parser("trace", _USAGE, _DESCRIPTION)
    parser.add_argument("data", metavar="DATA", help="a dataset's folder")
    arguments.add_options(parser, _Options)
    parser.add_argument(
        "--dropped", nargs="?", const="", metavar="REASON", help="the rows that were dropped"
    )
    parser.add_argument("--json", action="store_true", help="print a line of JSON for each row")
    values = arguments.parse(parser, argv)
    folder, as_json = values.pop("data"), values.pop("json", False)
    options, book = _Options.checked(values), Ledger.open(folder)
    rows = trace.ask(book, **options.model_dump())
    if book.gaps:
        notice(f"Not every row can be traced: {book.gaps}.")
    if options.file is not None:
        first, line = next(rows), ByFile.parse(options.file, book).line
        if line not in (None, first.line):
            notice(f"No row starts on line {line:,}. This is the last that starts before it.")
        rows = chain([first], rows)
    if as_json:
        lineage = Lineage(book.dataset)
        for row in rows:
            print(json.dumps(lineage.as_json(row)))
        return
    from corpusmill.views.traces import show_rows

    if not show_rows(rows, book.dataset):
        unknown = "The recipe does not say which rows its records hold."
        notice(unknown if options.dropped is None else "The ledger has no dropped row.")
