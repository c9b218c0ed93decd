"""One new row to the features that a build would store for it, with no pipeline."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from corpusmill.dataset.arrays import as_rows
from corpusmill.dataset.dataset import Dataset
from corpusmill.schemas import tensors
from corpusmill.schemas.errors import DataError, UsageError
from corpusmill.schemas.schema import Feature
from corpusmill.transforms.engine.shaping import numericalized
from corpusmill.transforms.readers.derived import json_batch, to_json
from corpusmill.transforms.recipes import recipe_of
from corpusmill.transforms.recipes.block import Block
from corpusmill.transforms.recipes.contract import SOURCE_ROW
from corpusmill.transforms.recipes.kit import lent_facts

_ITEMS = {"int64": pa.int64(), "float": pa.float32(), "bytes": pa.large_binary()}


class Encoder:
    """The job's steps are not run, and a row that would be packed with others stands alone."""

    def __init__(self, dataset: Dataset) -> None:
        recipe = recipe_of(dataset.manifest.recipe, dataset.manifest.job, keeping=False)
        alone = {"packing": "none"} if "packing" in type(recipe).model_fields else {}
        self._recipe = recipe.model_construct(None, **dict(recipe) | alone)
        self._kit = dataset.kit.knowing(lent_facts(dataset.manifest.facts), dict(dataset.assets))
        self._selection = tensors.select(
            self._recipe.record_schema(self._kit), None, join_sparse=False
        )
        self._random = np.random.default_rng(0)

    def encode(self, row: Mapping[str, Any] | str) -> dict[str, Any]:
        recipe, kit = self._recipe, self._kit
        if isinstance(row, str):
            if len(columns := recipe.text_columns()) != 1:
                raise UsageError("this recipe's row is more than one text", "Give a dict.")
            row = {columns[0]: row}
        added, unasked = recipe.stand_ins(row := dict(row), kit)
        batch = json_batch(np.ones(1, np.int64), [to_json(row | added).encode() + b"\n"])
        rows = recipe.prepare(batch, kit)
        _refuse(batch.problems, list(batch.dropped.values()))
        rows = rows.drop_columns([SOURCE_ROW]) if SOURCE_ROW in rows.column_names else rows
        rows = numericalized(rows, recipe, kit)
        size, files = int(recipe.weights(rows).sum()), np.zeros(len(rows), np.int64)
        block = Block("train", [rows], self._random, size, files=files)
        made = [each for each in recipe.shape(block, kit) if len(next(iter(each.values())))]
        _refuse(block.problems, list(block.dropped))
        if (count := sum(len(next(iter(each.values()))) for each in made)) != 1:
            what = f"a build makes {count} records of this row, and encode gives one"
            raise DataError(what, "Build such rows with --like.")
        schema = self._selection.schema
        [record] = as_rows(
            self._selection, {x.key: _as_parsed(made[0], x) for x in schema.features}
        )
        return {name: value for name, value in record.items() if name not in unasked}


def _refuse(problems: Mapping[int, Any], reasons: list[str]) -> None:
    for problem in problems.values():
        raise DataError(problem.what, problem.fix)
    for reason in reasons:
        raise DataError(f"a build would drop this row, as {reason}", "Give another.")


def _as_parsed(records: Mapping[str, pa.Array], feature: Feature) -> pa.Array:
    kind = pa.large_list(_ITEMS[feature.kind])
    kind = pa.large_list(kind) if feature.sequence and feature.length != 1 else kind
    if (column := records.get(feature.key)) is None:
        return pa.nulls(1, kind)
    return column if column.type == kind else column.cast(kind)
