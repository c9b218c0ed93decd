"""corpusmill make-tf-records, which stands in for the script of that name in Salesforce CTRL."""

import os
import sys

from corpusmill.cli.commands import arguments
from corpusmill.schemas.errors import UsageError
from corpusmill.schemas.wording import plural
from corpusmill.views.terminal import notice, visible

_USAGE = "--text_file F --control_code C --sequence_len L"
_DESCRIPTION = (
    "Writes the records that CTRL's make_tf_records.py writes, to the one file "
    "<F, lower-cased>.tfrecords. For many files or shards, use `corpusmill build ctrl`."
)


def main(argv: list[str]) -> None:
    parser = arguments.parser("make-tf-records", _USAGE, _DESCRIPTION)
    for name, metavar, kind, text in (
        ("text_file", "F", str, "the text, in UTF-8"),
        ("control_code", "C", str, "the token that opens each input, such as Books"),
        ("sequence_len", "L", int, "tokens per record: 256 or 512, as the model was trained"),
    ):
        spellings = f"--{name}", f"--{name.replace('_', '-')}"
        parser.add_argument(*spellings, metavar=metavar, type=kind, required=True, help=text)
    parser.add_argument(
        "--tokenizer", metavar="T", help="default: fastbpe:.., which is ../codes and ../vocab"
    )
    given = arguments.parse(parser, argv)
    if (length := given["sequence_len"]) < 2:
        raise UsageError(f"--sequence_len cannot be {length}", "Give 2 or more, such as 256.")
    tokenizer = given.get("tokenizer") or _above()

    from corpusmill.cli.progress import Progress
    from corpusmill.pipelines.ctrl_script import make_tf_records

    with Progress() as progress:
        made = make_tf_records(
            given["text_file"], given["control_code"], length, tokenizer, progress
        )
    for text in made.notices:
        notice(text)
    print(visible(f"Wrote {plural(made.records, 'record')} to {made.path}"), file=sys.stderr)
    print(f"Skipped {made.skipped} of {made.windows}")


def _above() -> str:
    for path in "../codes", "../vocab":
        if not os.path.isfile(path):
            fix = "Run this in CTRL's training_utils folder, or add --tokenizer fastbpe:DIR."
            raise UsageError("there is no such file", fix, file=path)
    return "fastbpe:.."
