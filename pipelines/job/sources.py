"""A job's `[[source]]` tables. Each makes a job of its own, with the options that all share."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import BeforeValidator, PositiveInt

from corpusmill.schemas import limits
from corpusmill.schemas.errors import UsageError, suggest
from corpusmill.schemas.manifest import TRAIN
from corpusmill.schemas.options import flag_of, listed
from corpusmill.transforms.engine.step import CorpusStep
from corpusmill.transforms.readers.reader import reader_fields
from corpusmill.transforms.recipes import RECIPES, recipe_class
from corpusmill.transforms.recipes.recipe import Recipe
from corpusmill.transforms.steps import STEPS

Table = Mapping[str, Any]
_FILES = "input", "split", "exclude"
_SHARES = "weight", "epochs"
_READING = "format", "document", "encoding", "sheet", "holdout_key", "id"
_UNITS = {"": 1, "K": 10**3, "M": 10**6, "B": 10**9, "T": 10**12}


def _count(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if not (found := re.fullmatch(r"(\d+(?:\.\d+)?) ?([KMBT]?)", value.strip().upper())):
        raise ValueError('Give a number of tokens such as 500000, "300M" or "2B"')
    return round(float(found[1]) * _UNITS[found[2]])


TokenCount = Annotated[PositiveInt, BeforeValidator(_count)]


def check_sources(tables: Sequence[Table], recipe: str) -> None:
    """The checks of the tables themselves. Each source's job checks the values of its options."""
    kind = recipe_class(recipe)
    if not _mixes(kind):
        able = ", ".join(name for name in RECIPES if _mixes(recipe_class(name)))
        fix = f"Give all the files as the job's input. Sources are for {able}."
        raise UsageError(f"the {recipe} recipe cannot mix sources", fix)
    names = [table.get("name") for table in tables]
    for number, (name, table) in enumerate(zip(names, tables, strict=True), 1):
        if not (isinstance(name, str) and re.fullmatch(r"[^\W_][\w .-]{0,99}", name)):
            fix = 'Give it one of letters and digits, such as name = "web".'
            raise UsageError(f"source {number} has no fit name", fix)
        if names.count(name) > 1:
            raise UsageError(f"two sources are named {name!r}", "Give each a name of its own.")
        _check_keys(table, kind)
    weighted = any("weight" in each for each in tables)
    for table in (each for each in tables if "epochs" in each):
        _check_epochs(table, weighted=weighted)
    for table in tables:
        _check_weight(table, weighted=weighted)


def _feeds_train(table: Table) -> bool:
    named = (str(each).startswith(f"{TRAIN}=") for each in listed(table.get("split", [])))
    return bool(table.get("input")) or any(named)


def _mixes(kind: type[Recipe]) -> bool:
    return kind.tokens_kept is not Recipe.tokens_kept


def _check_keys(table: Table, kind: type[Recipe]) -> None:
    marks = {name: flag_of(field) for name, field in kind.model_fields.items()}
    columns = [name for name, mark in marks.items() if mark and mark.metavar.endswith("COLUMN")]
    keys = ["name", *_SHARES, *_FILES, *_READING, *reader_fields(), *columns, "step"]
    steps = [str(each).partition("=")[0] for each in table.get("step", ())]
    wide = [name for name in steps if issubclass(STEPS.load(name), CorpusStep)]
    for key in (*table, *wide):
        if key not in keys:
            raise UsageError(
                f"the source {table['name']!r} cannot have {key!r}",
                f"{suggest(key, keys)}A source has {', '.join(keys)}. All else, and a step that "
                "compares rows, is for the whole job: put it above the first [[source]].",
            )


def _check_weight(table: Table, *, weighted: bool) -> None:
    name, weight = table["name"], table.get("weight")
    if weight is None:
        if weighted and _feeds_train(table):
            fix = "Give each source a weight, or give none, to take all of each once."
            raise UsageError(f"the source {name!r} has no weight, and others have", fix)
    elif type(weight) not in (int, float) or not 0 < weight < math.inf:
        fix = "Give a number above 0, such as 0.3, with no quotes."
        raise UsageError(f"the weight of the source {name!r} cannot be {weight!r}", fix)
    elif not _feeds_train(table):
        fix = "A weight is a share of train. Give the source an input, or leave out its weight."
        raise UsageError(f"the source {name!r} has a weight and no input", fix)


def _check_epochs(table: Table, *, weighted: bool) -> None:
    name, epochs = table["name"], table["epochs"]
    if type(epochs) not in (int, float) or not 0 < epochs <= limits.EPOCHS:
        fix = (
            f"Give a number above 0 and up to {limits.EPOCHS:,}, such as 2 or 0.25, with no quotes."
        )
        raise UsageError(f"the epochs of the source {name!r} cannot be {epochs!r}", fix)
    if weighted:
        raise UsageError("the sources have both weights and epochs", "Give one or the other.")
    if not _feeds_train(table):
        fix = "Epochs repeat the rows of train. Give the source an input, or leave them out."
        raise UsageError(f"the source {name!r} has epochs and no input", fix)


def source_options(table: Table, given: Table) -> dict[str, Any]:
    """The options of a source's job. Its own steps run before the whole job's."""
    options = {key: value for key, value in given.items() if key not in ("source", "tokens")}
    options |= {key: value for key, value in table.items() if key not in ("name", *_SHARES)}
    for key in "step", "exclude":
        options[key] = [*listed(table.get(key, [])), *listed(given.get(key, []))]
    if not _feeds_train(table):
        options |= {"holdout": (), "holdout_key": None}
    return options


def recorded_source(table: Table, deciding: Table) -> dict[str, Any]:
    """What the manifest keeps of a source, given the deciding options of its job."""
    kept = {key: deciding[key] for key in sorted(table) if key in deciding}
    if "step" in kept:
        kept["step"] = kept["step"][: len(table["step"])]
    return {key: table[key] for key in ("name", *_SHARES) if key in table} | kept
