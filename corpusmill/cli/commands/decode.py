"""`corpusmill decode`: records back to text or rows."""

import sys
from typing import TYPE_CHECKING

from corpusmill.cli.commands import arguments
from corpusmill.cli.output import is_stream, open_stream
from corpusmill.dataset.decoding.options import DecodeOptions
from corpusmill.schemas.errors import DataError, UsageError
from corpusmill.schemas.wording import plural
from corpusmill.views.terminal import notice, size, visible

if TYPE_CHECKING:
    from corpusmill.dataset.decoding.rows import Decoded, Decoding

_DESCRIPTION = """\
Turn records back into text or rows. SOURCE is a dataset's folder, or anyone's TFRecord files.

With no -o, the rows stream to standard output. With -o, the job runs on Beam and takes Beam's
options.

  corpusmill decode data -o rows.parquet
  corpusmill decode theirs.tfrecord --tokenizer vocab.txt"""


def main(argv: list[str]) -> None:
    parser = arguments.parser("decode", "SOURCE... [-o OUT] [options]", _DESCRIPTION)
    parser.add_argument("sources", nargs="+", metavar="SOURCE", help="a folder, a file or a glob")
    parser.add_argument(
        "-o", "--output", metavar="OUT", help="one file, or a file per shard where it ends in /"
    )
    arguments.add_options(parser, DecodeOptions)
    values, beam = arguments.parse_with_beam(parser, argv)
    paths, out = values.pop("sources"), values.pop("output", "-")
    options = DecodeOptions.checked(values)

    from corpusmill.cli.progress import Progress
    from corpusmill.pipelines import decode
    from corpusmill.runners.launch import Launch
    from corpusmill.transforms.exporters import compressed

    launch, streaming = Launch(beam, options.workers), bool(out) and is_stream(out)
    if not out or (streaming and not launch.local):
        raise UsageError("the output needs a path", "Add -o OUT.")
    launch.check([*paths, out])
    decoding = decode.prepare(paths, options, out)
    _introduce(decoding)
    if streaming:
        binary = "gzip" if out.lower().endswith(".gz") else None
        binary = decoding.to if decoding.exporter().binary else binary
        with open_stream(out, binary) as file, compressed(file, out) as stream:
            done = decode.decode_to_stream(decoding, stream, lambda lost: notice(str(lost)))
    else:
        with Progress() as listener:
            done = decode.decode_to_files(decoding, out, launch, listener)
        for lost in done.lost:
            notice(str(lost))
        made = f"{plural(done.records, 'record')} to " * (not options.whole)
        made += plural(done.rows, "row")
        print(visible(f"Decoded {made} of {decoding.to}, in {out}"), file=sys.stderr)
    _conclude(done)


def _introduce(decoding: "Decoding") -> None:
    source = decoding.source
    if source.records.passed_over:
        notice(source.records.passed_over_notice)
    for text in source.notices:
        notice(text)
    if source.schema is None:
        notice("Each record is given as base64.")
    sequences = source.schema and source.schema.proto == "sequence"
    if sequences and not source.recipe and decoding.exporter().fixed_columns:
        notice(
            f"In {decoding.to}, feature lists become plain columns. To get equal records from "
            "`build table`, give it the record files themselves."
        )
    if decoding.whole:
        return
    if decoding.mends():
        notice("The texts come in pieces, since their windows were shuffled. --whole joins them.")
    if source.records.dataset and len(splits := source.records.splits) > 1:
        notice(f"The splits come in turn: {', '.join(splits)}. --split NAME picks one.")


def _conclude(done: "Decoded") -> None:
    if done.lost:
        known = sum(each.end - each.start for each in done.lost if each.end is not None)
        open_ended = any(each.end is None for each in done.lost)
        amount = f"{'at least ' * open_ended}{size(known)} in {plural(len(done.lost), 'range')}"
        if not done.records:
            raise DataError("no record could be salvaged", "Check that these are TFRecord files.")
        notice(f"Salvaged {plural(done.records, 'record')}, and lost {amount}.")
