"""The tokenizer and the files that options name. The submitter alone fetches them."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from corpusmill import storage
from corpusmill.dataset.dataset import Dataset
from corpusmill.runners.user_code import package_digest
from corpusmill.schemas.errors import UsageError
from corpusmill.schemas.manifest import TokenizerSpec
from corpusmill.transforms.engine.files import digest
from corpusmill.transforms.engine.step import Step
from corpusmill.transforms.readers.helpers.encoding import decode_side_file
from corpusmill.transforms.recipes.kit import lent_facts
from corpusmill.transforms.recipes.recipe import Recipe
from corpusmill.transforms.tokenizers import VOCABULARY, fetch_tokenizer, is_hub_name


@dataclass(frozen=True)
class Materials:
    """The tokenizer and the other files that a job needs, fetched before launch."""

    spec: TokenizerSpec | None
    assets: dict[str, bytes]
    code: dict[str, str] = field(default_factory=dict)  # digests of the users' code that it runs
    facts: dict[str, Any] = field(default_factory=dict)  # those that --like takes over

    @property
    def digests(self) -> dict[str, str]:
        return {name: hashlib.sha256(data).hexdigest() for name, data in self.assets.items()}


def fetch_materials(
    recipe: Recipe,
    encoding: str | None,
    previous: Dataset | None = None,
    steps: Sequence[Step] = (),
    like: Dataset | None = None,
) -> Materials:
    named = {} if like else recipe.option_files()
    files = {name: _clean(path, encoding) for name, path in named.items()}
    code: dict[str, str] = {}
    for step in steps:
        files |= step.fetch()
        code |= step.code()
    code |= {module: package_digest(module) for module in modules_of(recipe, steps)}
    if like:
        return _lent(like, files, code)
    options = recipe.tokenizer_options()
    if options is None:
        return Materials(None, files, code)
    if previous and is_hub_name(options.tokenizer or ""):
        # A nightly job must not depend on the hub, nor follow a model that changes there.
        manifest = previous.manifest
        if manifest.job.get("tokenizer") == options.tokenizer:
            stored = {name: previous.assets[name] for name in manifest.sources}
            return Materials(manifest.tokenizer, stored | files, code)
    spec, assets = fetch_tokenizer(
        options,
        storage.read_bytes,
        reserved=recipe.reserved_words(),
        encoding=encoding,
        companions=recipe.companions(),
    )
    return Materials(spec, assets | files, code)


def _lent(dataset: Dataset, files: dict[str, bytes], code: dict[str, str]) -> Materials:
    manifest = dataset.manifest
    names = (name for name in (*manifest.sources, VOCABULARY) if name in dataset.assets)
    assets = {name: dataset.assets[name] for name in names} | files
    code = code | {"--like": digest(manifest.facts.get("labels"))}
    return Materials(manifest.tokenizer, assets, code, lent_facts(manifest.facts))


def modules_of(recipe: Recipe, steps: Sequence[Step]) -> list[str]:
    """The top-level packages, other than corpusmill, whose code the recipe and the steps run."""
    named = [type(each).__module__ for each in (recipe, *steps)]
    named += [module for step in steps for module in step.modules()]
    return sorted({name.partition(".")[0] for name in named} - {"corpusmill"})


def _clean(path: str, encoding: str | None) -> bytes:
    if storage.stat(path) is None:
        raise UsageError("there is no such file", "Check the path.", file=path)
    return decode_side_file(storage.read_bytes(path), path, encoding).encode()
