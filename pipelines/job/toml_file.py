"""A job from a TOML file."""

import glob
import json
import os
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from corpusmill import storage
from corpusmill.pipelines.job.options import Job
from corpusmill.pipelines.job.values import plain_options
from corpusmill.schemas.errors import UsageError, suggest
from corpusmill.schemas.options import flag_of
from corpusmill.transforms.readers.helpers.encoding import decode_text
from corpusmill.transforms.readers.reader import reader_fields
from corpusmill.transforms.recipes import recipe_class
from corpusmill.transforms.steps import STEPS
from corpusmill.transforms.tokenizers import is_builtin, is_hub_name

_VARIABLE = re.compile(r"\$(\$)(?=\{)|\$\{(\w+)(?::-([^}]*))?\}")


def read_job(path: str, overrides: Mapping[str, Any], beam: Sequence[str] = ()) -> Job:
    """`overrides` and `beam` come from the command line, and win."""
    try:
        table = tomllib.loads(decode_text(storage.read_bytes(path), path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        fix = "Put text in quotes; a path with backslashes, in single quotes."
        raise UsageError(f"this is not TOML: {error}", fix, file=path) from None
    try:
        values = {key.replace("-", "_"): _filled(value) for key, value in table.items()}
        flags = [*_flags(values.pop("beam", {})), *beam]
        values = _anchored(plain_options(values, Job.model_fields), _folder_of(path))
        return Job.checked(values | dict(overrides) | {"beam": flags})
    except UsageError as error:
        error.file = error.file or path
        raise


def _filled(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _filled(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_filled(each) for each in value]
    return _VARIABLE.sub(_variable, value) if isinstance(value, str) else value


def _variable(found: re.Match[str]) -> str:
    dollar, name, default = found.groups()
    # An empty one would turn `${ROOT}/raw` into another folder.
    value = dollar or os.environ.get(name) or default
    if value is None:
        fix = f"Set it, or give a default: ${{{name}:-value}}."
        raise UsageError(f"the environment variable {name} is not set", fix)
    return value


def _flags(table: Any) -> Iterator[str]:
    if not isinstance(table, dict):
        raise UsageError("beam is not a table", "Put Beam's options under a line [beam].")
    for name, value in table.items():
        for each in value if isinstance(value, list) else [value]:
            if each is not False:
                text = each if isinstance(each, str) else json.dumps(each, default=str)
                yield f"--{name}" if each is True else f"--{name}={text}"


def _folder_of(path: str) -> str:
    return path.rpartition("/")[0] if storage.is_remote(path) else os.path.dirname(path)


def _anchored(values: dict[str, Any], folder: str) -> dict[str, Any]:
    if not isinstance(values.get("recipe"), str):
        near = [key for key in values if key != "recipe" and suggest(key, ["recipe"])]
        fix = (
            f"Did you mean recipe, for {near[0]}?" if near else 'Add a line such as recipe = "lm".'
        )
        raise UsageError("the job names no recipe", fix)
    kind = recipe_class(values["recipe"], keeping="keep" in values)
    fields = Job.model_fields | reader_fields() | kind.model_fields
    for key in values:
        if key not in fields:
            fix = f"{suggest(key, [*fields, *STEPS])}The keys are the flags of `corpusmill build`."
            raise UsageError(f"there is no key {key!r}", fix)
    sources = [_with_paths(table, fields, folder) for table in values.get("source", ())]
    return _with_paths(values, fields, folder) | ({"source": sources} if sources else {})


def _with_paths(values: dict[str, Any], fields: dict[str, Any], folder: str) -> dict[str, Any]:
    anchored = {}
    for key, value in values.items():
        marked = flag_of(fields[key]) if key in fields else None
        if marked and marked.path:
            named = "NAME=" in marked.metavar
            listed = value if isinstance(value, list) else [value]
            paths = [_path(key, str(each), folder, named) for each in listed]
            value = paths if isinstance(value, list) else paths[0]
        anchored[key] = [_step(each, folder) for each in value] if key == "step" else value
    return anchored


def _step(entry: str, folder: str) -> str:
    name, _, argument = str(entry).partition("=")
    kind = STEPS.load(name)
    if kind.begins_with_path(argument):
        return f"{name}={_joined(folder, argument)}"
    return f"{name}={kind.anchored(argument, folder)}" if argument else entry


def _path(key: str, text: str, folder: str, named: bool) -> str:
    head = re.match(r"[\w.-]+=" if named else r"\w+:(?!//)" if key == "tokenizer" else r"$^", text)
    prefix = head[0] if head else ""
    rest = text.removeprefix(prefix)
    if key == "tokenizer" and not prefix and not os.path.lexists(_joined(folder, rest)):
        if is_builtin(rest) or is_hub_name(rest):
            return text
    elif key in ("input", "split") and not os.path.lexists(_joined(folder, rest)):
        return prefix + ",".join(_input(folder, side) for side in rest.split(","))
    return prefix + _joined(folder, rest)


def _input(folder: str, path: str) -> str:
    """Before a glob, the folder's own name must not be read as one."""
    wild = glob.has_magic(path) and not os.path.lexists(_joined(folder, path))
    return _joined(glob.escape(folder) if wild else folder, path)


def _joined(folder: str, path: str) -> str:
    if not path or storage.is_remote(path):
        return path
    return os.path.join(folder, os.path.expanduser(path))
