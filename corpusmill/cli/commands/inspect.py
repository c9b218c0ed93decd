"""`corpusmill inspect`: what the records hold, as text, as JSON or as a page."""

from typing import Annotated, Self

from pydantic import Field, PositiveInt, model_validator

from corpusmill import storage
from corpusmill.cli.commands import arguments
from corpusmill.cli.output import is_stream, open_stream
from corpusmill.cli.progress import Progress
from corpusmill.dataset.decoding.options import SourceOptions
from corpusmill.schemas.errors import UsageError
from corpusmill.schemas.options import Flag
from corpusmill.views.terminal import notice

_DESCRIPTION = """\
Reads every record, and tells the features, counts, lengths, padding and label balance, with
TensorFlow code that parses them. SOURCE is a dataset folder, or anyone's TFRecord files,
folders and globs.

  corpusmill inspect data --html data.html
  corpusmill inspect 'shards/*.gz' --code > read.py"""
_SAMPLE_BYTES = 256 << 10
_PAGE_RECORDS = 5
_PAGE_START = b"<!doctype html"


class _Options(SourceOptions):
    as_json: bool = False
    html: Annotated[str | None, Flag("FILE")] = Field(
        None, min_length=1, description="write one self-contained page"
    )
    code: bool = Field(False, description="print the TensorFlow code alone")
    sample: PositiveInt | None = Field(
        None, description="read only about N records, from the starts of the files"
    )

    @model_validator(mode="after")
    def _one_output(self) -> Self:
        if self.as_json and self.code:
            raise UsageError("--json and --code both print", "Choose one; the JSON holds the code.")
        return self


def main(argv: list[str]) -> None:
    parser = arguments.parser("inspect", "SOURCE [--json] [--html FILE] [options]", _DESCRIPTION)
    parser.add_argument("sources", nargs="+", metavar="SOURCE", help="what to read")
    parser.add_argument("--json", dest="as_json", action="store_true", help="print JSON")
    arguments.add_options(parser, _Options)
    values = arguments.parse(parser, argv)
    sources = values.pop("sources")
    options = _Options.checked(values)

    from corpusmill.dataset.decoding.source import Source
    from corpusmill.dataset.inspecting.inspection import inspect
    from corpusmill.views.document import as_json
    from corpusmill.views.summary import show_summary

    if options.html and not is_stream(options.html):
        _check_page_path(options.html)
    source = Source.open(sources, options, sample_bytes=_SAMPLE_BYTES)
    with Progress() as listener:
        shown = _PAGE_RECORDS if options.html else 0
        found = inspect(source, sample=options.sample, shown=shown, listener=listener)
    for text in found.notices:
        notice(text)
    title = " ".join(sources) if len(sources) < 3 else f"{sources[0]} and {len(sources) - 1:,} more"
    if options.html:
        from corpusmill.views.page import render_page

        page = render_page(found, title).encode()
        with (open_stream if is_stream(options.html) else storage.create)(options.html) as stream:
            stream.write(page)
        notice(f"Wrote {options.html}")
    if options.as_json:
        print(as_json(found))
    elif options.code:
        print(found.code, end="")
    elif not options.html:
        show_summary(found, title)


def _check_page_path(path: str) -> None:
    """`--html shard-0 shard-1`, with the page's name forgotten, must not cost a shard."""
    found = storage.stat(path)
    if not found or not found.size or path.lower().endswith((".html", ".htm")):
        return
    if storage.read_bytes(path, 0, len(_PAGE_START)).lower() != _PAGE_START:
        fix = "Give --html a name of its own, such as report.html."
        raise UsageError("this file is not a page, and would be replaced", fix, file=path)
