"""`corpusmill decode`: records back to text or rows."""

import codecs
import sys
from typing import TYPE_CHECKING, BinaryIO, cast

from corpusmill.cli.commands import arguments
from corpusmill.cli.terminal import notice, plural, size, visible
from corpusmill.dataset.decoding.options import DecodeOptions
from corpusmill.schemas.errors import DataError, UsageError

if TYPE_CHECKING:
    from corpusmill.dataset.decoding.rows import Decoding
    from corpusmill.transforms.decode import Decoded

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
    from corpusmill.pipelines.decode_targets import is_stream
    from corpusmill.runners.launch import Launch

    launch, streaming = Launch(beam, options.workers), out == "-" or is_stream(out)
    if not out or (streaming and not launch.local):
        raise UsageError("the output needs a path", "Add -o OUT.")
    launch.check([*paths, out])
    decoding = decode.prepare(paths, options, out)
    _introduce(decoding)
    if out == "-":
        done = decode.decode_to_stream(decoding, _standard_output(decoding), _report)
    elif streaming:
        with open(out, "ab") as stream:
            done = decode.decode_to_stream(decoding, stream, _report)
    else:
        with Progress() as listener:
            done = decode.decode_to_files(decoding, out, launch, listener)
        for lost in done.lost:
            _report(lost)
        made = f"{plural(done.records, 'record')} to {plural(done.rows, 'row')}"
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
    if source.records.dataset and len(splits := source.records.splits) > 1:
        notice(f"The splits come in turn: {', '.join(splits)}. --split NAME picks one.")


def _report(lost: object) -> None:
    notice(str(lost))


def _conclude(done: "Decoded") -> None:
    if done.lost:
        known = sum(each.end - each.start for each in done.lost if each.end is not None)
        open_ended = any(each.end is None for each in done.lost)
        amount = f"{'at least ' * open_ended}{size(known)} in {plural(len(done.lost), 'range')}"
        if not done.records:
            raise DataError("no record could be salvaged", "Check that these are TFRecord files.")
        notice(f"Salvaged {plural(done.records, 'record')}, and lost {amount}.")


def _standard_output(decoding: "Decoding") -> BinaryIO:
    if not sys.stdout.isatty():
        return sys.stdout.buffer
    if decoding.writer().binary:
        raise UsageError(f"{decoding.to} is not for a terminal", "Add -o OUT, or redirect it.")
    return cast(BinaryIO, _Terminal())


class _Terminal:
    def __init__(self) -> None:
        self._decode = codecs.getincrementaldecoder("utf-8")("backslashreplace").decode

    def write(self, data: bytes) -> None:
        sys.stdout.write(visible(self._decode(bytes(data))))
