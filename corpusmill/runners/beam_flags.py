"""Beam's own flags. Beam passes over one that it does not know; here that is an error."""

import argparse
import difflib
from collections.abc import Collection, Sequence
from typing import NoReturn

from corpusmill.schemas.errors import UsageError


class _Strict(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(message, "Check the options that go to Beam.")


def value_of(flags: Sequence[str], name: str) -> str | None:
    """One flag's value, with no import of Beam."""
    parser = _Strict(add_help=False, allow_abbrev=False)
    parser.add_argument(f"--{name}", dest="value")
    return parser.parse_known_args(flags)[0].value


def beam_parser() -> argparse.ArgumentParser:
    from apache_beam.options.pipeline_options import PipelineOptions, _BeamArgumentParser

    import corpusmill.runners.remote.cluster_flags  # noqa: F401 (it declares more flags)

    class Parser(_Strict, _BeamArgumentParser):
        pass

    parser = Parser(add_help=False, allow_abbrev=False, conflict_handler="resolve")
    for view in PipelineOptions.__subclasses__():
        view._add_argparse_args(parser)
    return parser


def split_flags(arguments: Sequence[str], own: Sequence[str] = ()) -> tuple[list[str], list[str]]:
    """Beam's flags with their values, and the other words. `own` are flags to suggest too."""
    if not any(each.startswith("-") for each in arguments):
        return [], list(arguments)
    if len(arguments) == 1 and arguments[0].lower() == "--runner=directrunner":
        return list(arguments), []
    parser = beam_parser()
    rest = parser.parse_known_args(arguments)[1]
    for each in rest:
        if each.startswith("-"):
            raise unknown_flag(each, own, parser._option_string_actions)
    flags = list(arguments)
    for each in rest:
        del flags[len(flags) - 1 - flags[::-1].index(each)]
    return flags, rest


def unknown_flag(word: str, own: Collection[str], beams: Collection[str] = ()) -> UsageError:
    """Beam has hundreds of flags, so one of them is suggested only for a slip of a letter or so."""
    name = word.partition("=")[0]
    found = _nearest(name, own, 0.75) or _nearest(name, beams, 0.87) or _nearest(name, own, 0.65)
    near = f"Did you mean {found[0]}? " if found else ""
    return UsageError(f"there is no option {name}", f"{near}--help lists the options.")


def _nearest(name: str, flags: Collection[str], likeness: float) -> list[str]:
    """The nearest flag, if any. Dashes are left out, since they make all short flags alike."""
    bare = {each.lstrip("-").replace("_", "-"): each for each in reversed(list(flags))}
    found = difflib.get_close_matches(name.lstrip("-").replace("_", "-"), bare, 1, likeness)
    return [bare[each] for each in found]


def check_flags(flags: Sequence[str]) -> None:
    for word in split_flags(flags)[1]:
        raise UsageError(f"{word!r} is not an option of Beam's", "Write one as --name=value.")
