"""classify, tag, seq2seq and preference in Parquet, as transformers and TRL take them."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from corpusmill.schemas import lists
from corpusmill.schemas.schema import Records, Schema
from corpusmill.transforms.containers.parquet.features import Features
from corpusmill.transforms.recipes.helpers.sequences import Sequences
from corpusmill.transforms.recipes.kit import Kit
from corpusmill.transforms.recipes.labels.numbering import class_names
from corpusmill.transforms.recipes.optional.decoding import Span
from corpusmill.transforms.recipes.recipe import Recipe

Plain = Mapping[str, tuple[bool, bool]]
_ANSWERS = "chosen", "rejected"


class Renamed(Features):
    """The features under the trainers' names, with the classes' names where `datasets` looks."""

    def __init__(self, schema: Schema, plain: Plain, recipe: str, facts: Mapping[str, Any]) -> None:
        super().__init__(schema, plain)
        self._names, self._classes = column_names(recipe, schema), class_names(facts)
        # transformers tells several classes a row from one by their floats.
        self._flags = [
            name for name, each in facts.get("labels", {}).items() if each.get("several")
        ]

    def table(self, encoded: pa.LargeBinaryArray) -> pa.Table:
        rows = _cast(super().table(encoded), self._flags, pa.float32())
        described = {}
        for key in sorted(self._classes.keys() - self._flags):
            label = {"names": self._classes[key], "_type": "ClassLabel"}
            listed = {"feature": label, "_type": "LargeList"}
            described[self._names.get(key, key)] = label if key in self._single else listed
        notes = {"huggingface": json.dumps({"info": {"features": described}})}
        rows = rows.rename_columns([self._names.get(key, key) for key in rows.column_names])
        return rows.replace_schema_metadata(notes if described else None)

    def records(self, table: pa.Table, numbers: Sequence[int]) -> Records:
        """Format 2 has the features' own names."""
        if "input_ids" in table.column_names:
            keys = {name: key for key, name in self._names.items()}
            table = table.rename_columns([keys.get(name, name) for name in table.column_names])
        return super().records(_cast(table, self._flags, pa.int64()), numbers)


def column_names(recipe: str, schema: Schema) -> dict[str, str]:
    """By the feature's key, where the column has another name."""
    keys = {each.name: each.key for each in schema.features}
    if recipe == "seq2seq" and "inputs_positions" not in keys:
        names = {"inputs": "input_ids", "targets": "labels"}
    elif recipe == "classify":
        names = {"text": "input_ids", "token_type_ids": "token_type_ids"}
        own = schema.features[: list(keys).index("text")]
        if len(answers := [each for each in own if each.name != "pair_start"]) == 1:
            names[answers[0].name] = "label" if answers[0].scalar else "labels"
    else:
        names = {}
    free = (name for name in keys.keys() & names.keys() if names[name] not in keys.keys() - {name})
    return {keys[name]: names[name] for name in free}


def _cast(rows: pa.Table, names: Sequence[str], kind: pa.DataType) -> pa.Table:
    for name in names:
        rows = rows.set_column(
            rows.column_names.index(name), name, rows[name].cast(pa.large_list(kind))
        )
    return rows


class Preferences(Features):
    """DPOTrainer tokenizes the texts or messages itself. RewardTrainer takes each side's ids."""

    def __init__(self, schema: Schema, plain: Plain, recipe: Recipe | None, kit: Kit) -> None:
        super().__init__(schema, plain)
        self._recipe, self._kit = recipe, kit

    def table(self, encoded: pa.LargeBinaryArray) -> pa.Table:
        assert self._recipe
        rows = super().table(encoded)
        ids = {name: lists.whole(rows[name]) for name in ("prompt", *_ANSWERS)}
        records = Features(self.schema).records(rows, ())
        [decoded] = self._recipe.unshape(Span([records], ordered=False), self._kit)
        for name in ids:
            rows = rows.set_column(rows.column_names.index(name), name, decoded[name])
        prompts = Sequences.of(ids["prompt"])
        for name in _ANSWERS:
            rows = rows.append_column(
                f"{name}_ids", prompts.followed_by(Sequences.of(ids[name])).as_lists()
            )
        return rows.append_column("prompt_length", lists.from_numpy(prompts.sizes.astype(np.int64)))

    def records(self, table: pa.Table, numbers: Sequence[int]) -> Records:
        """Format 2 has the three features as they are."""
        if "prompt_length" in table.column_names:
            asked = lists.to_numpy(table["prompt_length"])
            ids = {
                name: lists.sliced(lists.whole(table[f"{name}_ids"]), asked) for name in _ANSWERS
            }
            ids["prompt"] = lists.sliced(lists.whole(table["chosen_ids"]), 0, asked)
            for name, column in ids.items():
                table = table.set_column(table.column_names.index(name), name, column)
        return super().records(table, numbers)
