"""The `corpusmill` command: finds the subcommand, and turns its failure into a few lines."""

import contextlib
import os
import signal
import sys
from importlib import import_module
from typing import NoReturn

from corpusmill import __version__
from corpusmill.runners import failure, startup
from corpusmill.schemas.errors import CorpusmillError, UsageError, suggest
from corpusmill.views.terminal import complain, tell

COMMANDS = {
    "build": "turn a corpus into TFRecord shards",
    "run": "the same, with the options in a job file",
    "decode": "turn records back into text or rows",
    "head": "show a few records",
    "inspect": "describe the records: schema, counts, lengths and parsing code",
    "verify": "check every checksum, and a dataset against its manifest",
    "trace": "from a record to its input rows, and from a row to its fate",
    "remove": "take rows out of a dataset, by id or by file",
    "train-tokenizer": "train a byte-level BPE tokenizer on a corpus",
    "make-tf-records": "stand in for the script of that name in Salesforce CTRL",
}
# Whoever closes the pipe has all they wanted of these. For the others, the status is the answer.
_STREAMING = ("decode", "head", "inspect", "trace")
_HELP = """\
usage: corpusmill COMMAND ...

Raw corpora to TFRecord shards on Apache Beam, and TFRecords back to text.

{commands}

  corpusmill build lm books/ -o data --tokenizer openai-community/gpt2 --length 1024
  corpusmill decode data

`corpusmill COMMAND --help` lists a command's options."""


class _Stopped(KeyboardInterrupt):
    """SIGTERM, which unwinds as Ctrl-C does."""


def run() -> NoReturn:
    """The entry point of a process that is ours alone."""
    startup.own_process()
    signal.signal(signal.SIGTERM, _stop)
    for stream in filter(None, (sys.stdout, sys.stderr)):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    startup.leave(main(sys.argv[1:]))


def main(argv: list[str]) -> int:
    try:
        status = _dispatch(argv) or 0
        sys.stdout.flush()
    except SystemExit as stop:  # --help
        return int(stop.code or 0)
    except BrokenPipeError:
        with contextlib.suppress(OSError, ValueError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0 if argv[0] in _STREAMING else 128 + signal.SIGPIPE
    except KeyboardInterrupt as stop:
        building = argv[0] in ("build", "run")
        kept = " Run it again to carry on from the staged work." if building else ""
        tell(f"Stopped.{kept}\n")
        return 128 + (signal.SIGTERM if isinstance(stop, _Stopped) else signal.SIGINT)
    except failure.EXPECTED as caught:
        error: CorpusmillError = failure.explained(caught)
        complain(error)
        return error.status
    return status


def _dispatch(argv: list[str]) -> int | None:
    if not argv or argv[0] in ("-h", "--help", "help"):
        listed = "\n".join(f"  {name:17}{text}" for name, text in COMMANDS.items())
        print(_HELP.format(commands=listed), file=sys.stdout if argv else sys.stderr)
        return 0 if argv else UsageError.status
    if argv[0] == "--version":
        print(f"corpusmill {__version__}")
        return 0
    if argv[0] not in COMMANDS:
        fix = f"{suggest(argv[0], COMMANDS)}The commands are {', '.join(COMMANDS)}."
        raise UsageError(f"there is no command {argv[0]!r}", fix)
    return import_module(f"corpusmill.cli.commands.{argv[0].replace('-', '_')}").main(argv[1:])


def _stop(*_: object) -> NoReturn:
    raise _Stopped
