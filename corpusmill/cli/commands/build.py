"""corpusmill build RECIPE INPUT... -o DIR"""

import argparse
import json
import sys
import time
from collections.abc import Callable
from typing import Any

from corpusmill.cli import report
from corpusmill.cli.commands import arguments
from corpusmill.cli.progress import Progress
from corpusmill.pipelines.build import run_build
from corpusmill.pipelines.job.options import Job
from corpusmill.pipelines.job.values import compares_rows
from corpusmill.runners import failure
from corpusmill.runners.beam_flags import unknown_flag, value_of
from corpusmill.schemas.errors import UsageError
from corpusmill.schemas.options import flag
from corpusmill.transforms.readers.reader import reader_classes
from corpusmill.transforms.recipes import RECIPES, recipe_class
from corpusmill.transforms.recipes.recipe import Recipe
from corpusmill.transforms.steps import STEPS
from corpusmill.transforms.tokenizers.tokenizer import TokenizerOptions

_USAGE = "INPUT... -o DIR [options] [Beam options]"
_MODES = {
    "dry_run": "read a sample, show its records and the estimated size, and write nothing",
    "json": "print the run's summary as JSON, for a scheduler",
    "no_wait": "leave the job running on a cluster, where it publishes by itself",
}


def main(argv: list[str]) -> int:
    if not argv or argv[0].startswith("-"):
        return _list_recipes(argv)
    keeping = any(word.partition("=")[0] in ("--keep", "-h", "--help") for word in argv)
    recipe, kind = argv[0], recipe_class(argv[0], keeping=keeping)
    parser = arguments.parser(f"build {recipe}", _USAGE, f"Builds {RECIPES[recipe][1]}.")
    parser.add_argument(
        "input", nargs="*", metavar="INPUT", help="a file, folder or glob; A,B for aligned files"
    )
    parser.add_argument("-o", "--output", metavar="DIR", help="the dataset's folder")
    tokenizing = issubclass(kind, TokenizerOptions)
    shared = TokenizerOptions.model_fields if tokenizing else {}
    arguments.add_options(parser.add_argument_group(f"{recipe} options"), kind, skip=shared)
    if tokenizing:
        others = kind.model_fields.keys() - shared.keys()
        arguments.add_options(parser.add_argument_group("tokenizer options"), kind, skip=others)
    arguments.add_options(parser.add_argument_group("job options"), Job)
    add_modes(parser)
    values, beam = parse_job(parser, argv[1:], kind)
    modes = take_modes(values)
    if "dry_run" in modes:
        values.setdefault("output", "-")
    run_job(lambda: Job.checked({"recipe": recipe, "beam": beam, **values}), modes)
    return 0


def parse_job(
    parser: argparse.ArgumentParser, argv: list[str], kind: type[Recipe]
) -> tuple[dict[str, Any], tuple[str, ...]]:
    """Adds the flags of the readers and the steps. Gives the values, and Beam's flags."""
    group, added = parser.add_argument_group("options of one input format"), set(kind.model_fields)
    for reader in reader_classes().values():
        arguments.add_options(group, reader, skip=added | Job.model_fields.keys())
        added |= reader.model_fields.keys()
    _add_steps(parser, argv)
    values, beam = arguments.parse_with_beam(parser, argv)
    for word in beam:
        # Dataflow's --label and --labels would swallow a mistaken flag for the labels of rows.
        if word.partition("=")[0] in ("--label", "--labels") and not value_of(beam, "runner"):
            raise unknown_flag(word, parser._option_string_actions)
    if "step" in values:
        values["step"].sort(key=compares_rows)
    return values, beam


def _add_steps(parser: argparse.ArgumentParser, argv: list[str]) -> None:
    """Only the steps that are named are imported, unless help is asked for."""
    group = parser.add_argument_group("steps, which run on each row in the order given")
    words = {word.partition("=")[0] for word in argv}
    for name, (_, text) in STEPS.items():
        if flag(name) in parser._option_string_actions:
            continue
        metavar = STEPS.load(name).metavar if words & {flag(name), "-h", "--help"} else None
        valued = {"action": "append", "metavar": metavar, "type": f"{name}={{}}".format}
        how: Any = valued if metavar else {"action": "append_const", "const": name}
        group.add_argument(flag(name), dest="step", help=text.replace("%", "%%"), **how)


def add_modes(parser: argparse.ArgumentParser) -> None:
    for name, text in _MODES.items():
        parser.add_argument(flag(name), action="store_true", help=text)


def take_modes(values: dict[str, Any]) -> set[str]:
    return {name for name in _MODES if values.pop(name, False)}


def run_job(make_job: Callable[[], Job], modes: set[str]) -> None:
    try:
        if "dry_run" in modes:
            from corpusmill.cli.preview import show_preview

            show_preview(make_job(), as_json="json" in modes)
        else:
            _build(make_job(), modes)
    except failure.EXPECTED as error:
        if "json" in modes:
            print(json.dumps({"status": "failed", "error": failure.explained(error).as_json()}))
        raise


def _build(job: Job, modes: set[str]) -> None:
    started = time.monotonic()
    with Progress() as progress:
        outcome = run_build(job, wait="no_wait" not in modes, listener=progress)
    summary = report.Summary(job.output, outcome, time.monotonic() - started, progress.reused)
    summary.show()
    if "json" in modes:
        print(json.dumps(summary.as_json()))


def _list_recipes(argv: list[str]) -> int:
    asked = bool({"-h", "--help"} & set(argv))
    listed = "\n".join(f"  {name:11}{text}" for name, (_, text) in RECIPES.items())
    print(
        f"usage: corpusmill build RECIPE {_USAGE}\n\nThe recipe comes first:\n\n{listed}\n\n"
        "`corpusmill build RECIPE --help` lists a recipe's options.",
        file=sys.stdout if asked else sys.stderr,
    )
    return 0 if asked else UsageError.status
