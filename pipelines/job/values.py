"""A job's options, from the forms that Python and TOML allow to those that its fields take."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from corpusmill.runners.user_code import remember
from corpusmill.schemas.errors import UsageError
from corpusmill.schemas.options import listed
from corpusmill.transforms.engine.step import CorpusStep
from corpusmill.transforms.recipes import recipe_class
from corpusmill.transforms.steps import STEPS


def plain_options(values: Mapping[str, Any], fields: Collection[str]) -> dict[str, Any]:
    """`fields` are the job's own. Each of its sources is made plain too."""
    options = {
        name: _plain(value)
        for name, value in _with_steps(values, fields).items()
        if name != "source"
    }
    if tables := values.get("source"):
        if not all(isinstance(table, Mapping) for table in listed(tables)):
            fix = "Write each as a [[source]] table, or in Python as a dict in a list."
            raise UsageError(f"source cannot be {tables!r}", fix)
        recipe = {"recipe": values.get("recipe")}
        options["source"] = [
            plain_options(recipe | dict(table), fields) for table in listed(tables)
        ]
        for table, given in zip(options["source"], listed(tables), strict=True):
            if "recipe" not in given:
                del table["recipe"]
    return options


def _with_steps(values: Mapping[str, Any], fields: Collection[str]) -> dict[str, Any]:
    """The options, with those that name a step moved into `step`, in the order given."""
    options: dict[str, Any] = {}
    steps: list[str] = []
    last: list[str] = []
    recipe = values.get("recipe")
    own = set(fields).union(recipe_class(recipe).model_fields if isinstance(recipe, str) else ())
    for key, value in values.items():
        name = key.replace("-", "_")
        if name != "step" and (name in own or name not in STEPS):
            options[name] = value
            continue
        for entry in listed(value) if name == "step" else [{name: value}]:
            if isinstance(entry, Mapping) and not entry:
                raise UsageError("a [[step]] is empty", f"Give it one of {', '.join(STEPS)}.")
            entries = _step_entries(entry) if isinstance(entry, Mapping) else [entry]
            (last if name != "step" and compares_rows(name) else steps).extend(entries)
    steps += last
    if "dedup" in steps and steps.index("dedup") == closing_steps(steps):  # as the flag says
        steps.remove("dedup")
        options["dedup"] = True
    return options | {"step": steps} if steps else options


def compares_rows(step: str) -> bool:
    """Whether NAME or NAME=ARGUMENT is a corpus step. As a flag or a key, such a step runs last."""
    return issubclass(STEPS.load(str(step).partition("=")[0]), CorpusStep)


def closing_steps(steps: Sequence[str]) -> int:
    """Where the corpus steps at the end begin, after any that edits. There --dedup runs."""
    kinds = (STEPS.load(str(step).partition("=")[0]) for step in steps)
    others = (n for n, x in enumerate(kinds, 1) if not issubclass(x, CorpusStep) or x.edits)
    return max(others, default=0)


def _step_entries(table: Mapping[str, Any]) -> Iterator[str]:
    for key, value in table.items():
        name = key.replace("-", "_")
        for argument in listed(_plain(value)):
            if callable(argument):
                argument = _function_name(argument)
            if argument is not False and argument is not None:
                yield name if argument is True else f"{name}={argument}"


def _function_name(function: Any) -> str:
    """One from a notebook's cell, or a lambda, travels with the job."""
    module, name = getattr(function, "__module__", ""), getattr(function, "__qualname__", "")
    if module == "__main__" or not name.isidentifier():
        own = getattr(function, "__name__", "")
        return f"{remember(function)}:{own if own.isidentifier() else 'function'}"
    return f"{module}:{name}"


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        pairs = []
        for name, held in value.items():
            # TOML reads the key `task.train` as a table within a table.
            joint = "." if isinstance(held, Mapping) else "="
            each = _plain(held)
            pairs += [f"{name}{joint}{one}" for one in (each if isinstance(each, list) else [each])]
        return pairs
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return value.__fspath__() if hasattr(value, "__fspath__") else value
