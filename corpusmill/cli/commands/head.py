"""`corpusmill head`: a few records, as a person wants them."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from pydantic import Field, PositiveInt

from corpusmill.cli.commands import arguments
from corpusmill.dataset.decoding.options import SourceOptions
from corpusmill.schemas.errors import DataError
from corpusmill.schemas.limits import SHOWN_VALUES
from corpusmill.schemas.options import Flag
from corpusmill.views.terminal import notice

if TYPE_CHECKING:
    from corpusmill.dataset.decoding.source import Source
    from corpusmill.dataset.inspecting.examine import Record

_DESCRIPTION = """\
Shows a few records: each feature's name, type, length and values, with text beside ids.
SOURCE is a dataset folder, or anyone's TFRecord files, folders and globs.

  corpusmill head data -n 1 --at 5000 --full
  corpusmill head pretrain.tfrecord --tokenizer vocab.txt"""
_SAMPLE_BYTES = 256 << 10


class _Options(SourceOptions):
    records: PositiveInt = 3
    at: Annotated[int, Flag("INDEX")] = Field(
        0, description="the first record's number, from 0; -1 is the last record"
    )
    full: bool = Field(False, description="show long lists and texts whole")


def main(argv: list[str]) -> None:
    parser = arguments.parser("head", "SOURCE [-n N] [--at INDEX] [options]", _DESCRIPTION)
    parser.add_argument("sources", nargs="+", metavar="SOURCE", help="what to read")
    parser.add_argument("-n", "--records", metavar="N", help="records to show (default: 3)")
    arguments.add_options(parser, _Options)
    values = arguments.parse(parser, argv)
    sources = values.pop("sources")
    options = _Options.checked(values)

    from corpusmill.dataset.decoding.source import Source
    from corpusmill.dataset.inspecting.examine import head, hints
    from corpusmill.views.listing import show_records

    most = None if options.full else SHOWN_VALUES
    source = Source.open(sources, options, sample_bytes=_SAMPLE_BYTES, most_values=most)
    for text in hints(source):
        notice(text)
    records = head(source, options.records, options.at, most)
    if not show_records(_with_origins(records, source, options), full=options.full):
        notice("There are no records.")


def _with_origins(
    records: Iterator["Record"], source: "Source", options: _Options
) -> Iterator["Record"]:
    dataset, found = source.records.dataset, None
    for record in records:
        if found is None and dataset and dataset.manifest.ledger:
            from corpusmill.dataset.trace import origins

            numbers = range(record.number, record.number + options.records)
            try:
                found = origins(dataset, options.split, numbers)
            except DataError as error:
                notice(str(error))
                found = {}
        record.origins = (found or {}).get(record.number, [])
        yield record
