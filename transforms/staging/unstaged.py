"""The passes over rows that are at hand, with no work folder: a preview's, or a user's."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa

from corpusmill.schemas.counts import UNKNOWN, Counts
from corpusmill.schemas.manifest import TRAIN
from corpusmill.schemas.schema import Records
from corpusmill.transforms.recipes.block import Block
from corpusmill.transforms.recipes.recipe import Kit, Recipe
from corpusmill.transforms.staging.encode import (
    count_unknown,
    file_numbers,
    late_rejects,
    numericalize,
    origins_of,
)
from corpusmill.transforms.staging.pieces import own_columns
from corpusmill.transforms.staging.settling import as_json, settle, word_counts
from corpusmill.transforms.staging.staging import refusal


@dataclass(frozen=True)
class Findings:
    """What some prepared rows add to the knowledge of the whole input."""

    split: str
    survey: Any
    words: pa.Table | None

    @classmethod
    def of(cls, table: pa.Table, split: str, recipe: Recipe, kit: Kit) -> Self:
        rows = own_columns(table)
        return cls(split, as_json(recipe.survey(rows)), word_counts(rows, split, recipe, kit))


def settle_findings(
    findings: Iterable[Findings], recipe: Recipe, kit: Kit
) -> tuple[dict[str, Any], dict[str, bytes]]:
    surveys = ((each.split, each.survey) for each in findings)
    return settle(recipe, kit, surveys, (each.words for each in findings if each.words is not None))


def shape_tables(
    tables: list[pa.Table],
    recipe: Recipe,
    kit: Kit,
    random: np.random.Generator,
    counts: Counts,
    split: str = TRAIN,
    skip: bool = False,
) -> Iterator[Records]:
    """Prepared rows, taken as a whole split in one block."""
    rows = [numericalize(own_columns(table), recipe, kit) for table in tables]
    size = sum(int(recipe.weights(table).sum()) for table in rows)
    origins = [origins_of(table) for table in tables]
    block = Block(split, rows, random, size, files=file_numbers(origins), counts=counts)
    counts.note(UNKNOWN, sum(count_unknown(table, recipe, kit) for table in rows))
    yield from recipe.shape(block, kit)
    if (rejects := late_rejects(block, origins, recipe)) and not skip:
        raise refusal(rejects[0])
