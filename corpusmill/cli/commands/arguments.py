"""Flags from option models, and their parsing."""

import argparse
import shlex
from collections.abc import Collection, Iterator
from typing import Any, Literal, NoReturn, get_args, get_origin

from corpusmill.runners.beam_flags import split_flags, unknown_flag
from corpusmill.schemas.errors import UsageError
from corpusmill.schemas.options import Options, flag, flag_of


class _StoreOnce(argparse.Action):
    """Stores a value. argparse's own action lets a second value replace the first in silence."""

    def __call__(self, _: Any, given: argparse.Namespace, value: Any, name: Any = None) -> None:
        first = getattr(given, self.dest, self.default)
        if name and first not in (self.default, value):
            fix = "Give it once."
            if self.metavar == "COLUMN":
                joined = f"concat({_sql_name(first)}, chr(10), {_sql_name(value)})"
                step = shlex.quote(f"{self.dest}={joined}")
                fix = f"To join the two columns with a newline: --set {step} {name} {self.dest}"
            raise UsageError(f"{name} takes one value, and is given {first!r} and {value!r}", fix)
        setattr(given, self.dest, value)


def _sql_name(column: str) -> str:
    plain = all(step.isidentifier() for step in column.split("."))
    return column if plain else '"' + column.replace('"', '""') + '"'


class _Parser(argparse.ArgumentParser):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        for name in None, "store":
            self.register("action", name, _StoreOnce)

    def error(self, message: str) -> NoReturn:
        raise UsageError(message, f"`{self.prog} --help` lists the options.")


class _Help(argparse.HelpFormatter):
    def __init__(self, prog: str) -> None:
        super().__init__(prog, max_help_position=30)

    def _fill_text(self, text: str, width: int, indent: str) -> str:
        """A description keeps its paragraphs, and its indented lines as they stand."""
        fill = super()._fill_text
        return "\n\n".join(
            each if each.startswith("  ") else fill(each, width, indent)
            for each in text.split("\n\n")
        )


def parser(command: str, usage: str, description: str) -> argparse.ArgumentParser:
    """`usage` is what follows the command's name."""
    name = f"corpusmill {command}"
    return _Parser(
        name,
        f"{name} {usage.removeprefix(name).strip()}",
        description,
        formatter_class=_Help,
        allow_abbrev=False,
        argument_default=argparse.SUPPRESS,
    )


def add_options(to: Any, model: type[Options], skip: Collection[str] = ()) -> None:
    """Adds a flag, to a parser or a group, for each field that has a description."""
    for name, field in model.model_fields.items():
        if not field.description or name in skip:
            continue
        kinds = list(_within(field.annotation))
        text = field.description
        if field.annotation is bool:
            action = argparse.BooleanOptionalAction if field.default else "store_true"
            to.add_argument(flag(name), action=action, help=text.replace("%", "%%"))
            continue
        repeated = any(get_origin(kind) is tuple for kind in kinds) and field.default == ()
        choices = [str(v) for kind in kinds if get_origin(kind) is Literal for v in get_args(kind)]
        marked = flag_of(field)
        if repeated:
            text += "; repeatable"
        elif not field.is_required() and field.default is not None:
            text += f" (default: {field.default})"
        to.add_argument(
            flag(name),
            action="append" if repeated else "store",
            type=int if choices and all(map(str.isdigit, choices)) else str,
            metavar=marked.metavar if marked else "|".join(choices) or "N",
            help=text.replace("%", "%%"),
        )


def _within(annotation: Any) -> Iterator[Any]:
    yield annotation
    if get_origin(annotation) is not Literal:
        for each in get_args(annotation):
            yield from _within(each)


def parse(parser: argparse.ArgumentParser, argv: list[str]) -> dict[str, Any]:
    """The values that were given."""
    values, rest = parser.parse_known_intermixed_args(argv)
    for word in rest:
        if word.startswith("-"):
            raise unknown_flag(word, parser._option_string_actions)
    if rest:
        parser.error(f"{rest[0]!r} is one argument too many")
    return vars(values)


def parse_with_beam(
    parser: argparse.ArgumentParser, argv: list[str]
) -> tuple[dict[str, Any], tuple[str, ...]]:
    """The values that were given, and Beam's flags."""
    own = parser._option_string_actions
    others: list[int] = []
    for place, word in enumerate(argv):
        if word == "--":
            break
        if word.startswith("--") and word.partition("=")[0] not in own:
            # The word after it is its value, unless Beam says that it takes none.
            valued = "=" not in word and not "".join(argv[place + 1 : place + 2]).startswith("-")
            others += range(place, min(place + 1 + valued, len(argv)))
    if {"-h", "--help"} & set(argv):
        parser.parse_args(["--help"])
    flags, spare = split_flags([argv[place] for place in others], list(own))
    kept = [word for place, word in enumerate(argv) if place not in others or word in spare]
    return parse(parser, kept), tuple(flags)
