"""Computes what depends on the whole input: the vocabulary, and the recipe's facts."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import msgspec
import pyarrow as pa

from corpusmill.schemas import lists
from corpusmill.schemas.manifest import is_train
from corpusmill.transforms.recipes.kit import LIKE, Kit
from corpusmill.transforms.recipes.recipe import Recipe
from corpusmill.transforms.tokenizers import VOCABULARY


def needs_vocabulary(kit: Kit) -> bool:
    return bool(kit.spec) and VOCABULARY not in kit.assets and kit.tokenizer.splits_words


@dataclass(frozen=True)
class Survey:
    """What some prepared rows add to the facts."""

    split: str
    found: Any  # by `Recipe.survey`
    words: pa.Table | None  # with their counts, where the rows feed a vocabulary

    @classmethod
    def of(cls, rows: pa.Table, split: str, recipe: Recipe, kit: Kit) -> Self:
        words = None
        if is_train(split) and needs_vocabulary(kit):
            columns = [lists.whole(rows[name]) for name in recipe.token_columns()]
            words = kit.tokenizer.count_words(columns)
        return cls(split, as_json(recipe.survey(rows)), words)


def settle_surveys(
    surveys: Iterable[Survey], recipe: Recipe, kit: Kit
) -> tuple[dict[str, Any], dict[str, bytes]]:
    found = ((each.split, each.found) for each in surveys)
    return settle(recipe, kit, found, (each.words for each in surveys if each.words is not None))


def settle(
    recipe: Recipe, kit: Kit, surveys: Iterator[tuple[str, Any]], words: Iterable[pa.Table]
) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The facts, and the assets that come of them."""
    added = {VOCABULARY: kit.tokenizer.build_vocabulary(words)} if needs_vocabulary(kit) else {}
    if added:
        kit = kit.knowing(kit.facts, {**kit.assets, **added})
    facts = as_json(recipe.settle(surveys, kit)) | ({LIKE: True} if LIKE in kit.facts else {})
    return facts, added | recipe.assets(kit.knowing(facts, kit.assets))


def as_json(value: Any) -> Any:
    """Returns the value as it would be after writing it as JSON and reading it back."""
    return msgspec.json.decode(msgspec.json.encode(value))
