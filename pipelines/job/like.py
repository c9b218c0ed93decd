"""--like DATASET: a new dataset whose rows become ids and labels as that one's did."""

import os
from typing import Any

from corpusmill import storage
from corpusmill.dataset.dataset import Dataset
from corpusmill.runners.launch import Launch
from corpusmill.schemas.errors import UsageError
from corpusmill.schemas.options import flag, listed, path_options
from corpusmill.transforms.recipes import recipe_class
from corpusmill.transforms.tokenizers.tokenizer import TokenizerOptions


def lender(folder: str) -> Dataset:
    if not (dataset := Dataset.find(storage.absolute(folder))):
        fix = "Give the folder that a build wrote."
        raise UsageError("--like needs a dataset, and there is none here", fix, file=folder)
    return dataset


def with_options_of_like(options: dict[str, Any]) -> dict[str, Any]:
    """Columns and lengths may be given anew. What decides an id may not."""
    if not isinstance(folder := options.get("like"), str):
        return options
    Launch(tuple(listed(options.get("beam", ())))).connect([folder])
    dataset = lender(folder)
    name, job = dataset.manifest.recipe, dataset.manifest.job
    if options.setdefault("recipe", name) != name:
        what = f"--like names a dataset of {name}, and this job builds {options['recipe']}"
        raise UsageError(what, f"Use the recipe {name}.", file=folder)
    kind = recipe_class(name)
    defaults = {key: field.get_default() for key, field in kind.model_fields.items()}
    theirs = {key: job[key] for key in defaults if key in job and _differs(job[key], defaults[key])}
    for key in options.keys() & {*TokenizerOptions.model_fields, *path_options(kind)}:
        if key in defaults and _differs(options[key], theirs.get(key, defaults[key])):
            what = f"--like takes {flag(key)} from its dataset, so that the ids are the same"
            raise UsageError(what, f"Leave out {flag(key)}, or --like.")
    return {"container": dataset.container, **theirs, **options}


def _differs(one: Any, other: Any) -> bool:
    return list(listed(one)) != list(listed(other))


def lender_of(folder: str | None, output: str) -> Dataset | None:
    dataset = lender(folder) if folder else None
    if dataset and os.path.realpath(dataset.folder) == os.path.realpath(storage.absolute(output)):
        raise UsageError("--like names the output itself", "Give -o a new folder.", file=folder)
    return dataset
