"""Describes the flags and signatures that are public."""

import inspect
import re
from importlib import import_module

from tests.jobs import main

_FLAG = re.compile(r"(--?[\w-]+)(?: (\S+))?")


def flags(command):
    """Each flag that --help lists: its choices, or else whether it takes a value."""
    ran = main(*command.split(), "--help")
    assert ran.returncode == 0, ran.stderr
    found = {}
    for spellings in re.findall(r"^  (-\S+(?: \S+)*)", ran.stdout, re.M):
        named = [_FLAG.match(each) for each in re.split(r", (?=-)", spellings)]
        value = named[-1][2] or ""
        choices = re.fullmatch(r"[a-z\d-]+(\|[a-z\d-]+)+", value)
        found |= {each[1]: value.split("|") if choices else bool(value) for each in named}
    return found


def find(name):
    module, _, path = name.partition(":")
    found = import_module(module)
    for attribute in path.split("."):
        found = getattr(found, attribute)
    return found


def parameters(name):
    """[name, kind, default] of each. The default is a repr, or None where there is none."""
    found = find(name)
    return [
        [each.name, each.kind.name, None if each.default is each.empty else repr(each.default)]
        for each in inspect.signature(found).parameters.values()
    ]
