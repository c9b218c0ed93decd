"""The texts of a batch's rows, for the steps that rewrite them under any recipe."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from corpusmill.transforms.readers.batch import Batch, Reading
from corpusmill.transforms.readers.derived import with_column
from corpusmill.transforms.readers.helpers.columns import is_number
from corpusmill.transforms.recipes.recipe import Recipe

_STRUCTURE = {"role", "from", "type", "id", "tool_call_id"}  # keys whose strings are no text


class RowTexts:
    """The recipe's text columns; or every string, where its text lies deeper, as in a chat."""

    def __init__(self, batch: Batch, recipe: Recipe) -> None:
        self._batch, self._columns = batch, recipe.text_columns()
        self.nested = not has_plain_columns(recipe)
        if self.nested:
            found = [list(_strings(row)) for row in batch.objects()]
        else:
            found = [list(row) for row in zip(*map(batch.texts, self._columns), strict=True)]
        self.texts = [text for row in found for text in row]
        self.rows = np.repeat(np.arange(len(batch)), [len(row) for row in found])

    def replaced(self, texts: list[str]) -> Batch:
        """The batch with those texts in place of `self.texts`."""
        batch, step = self._batch, len(self._columns)
        if texts == self.texts:
            return batch
        if not self.nested:
            for number, column in enumerate(self._columns):
                batch = with_column(batch, column, texts[number::step])
            return batch
        old, left = batch.objects(), iter(texts)
        new = [_rebuilt(row, left) for row in old]
        for name in batch.names():
            if (values := [row.get(name) for row in new]) != [row.get(name) for row in old]:
                batch = with_column(batch, name, values)
        return batch


def has_plain_columns(recipe: Recipe) -> bool:
    """Whether a column that is added under each text column's name takes its place."""
    reading, columns = recipe.reading(Reading()), recipe.text_columns()
    indirect = any("." in name or is_number(name) for name in columns)
    own = type(recipe).plain_texts is not Recipe.plain_texts
    return bool(columns) and not own and not (indirect and (reading.stored or reading.whole))


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        for key in (key for key in value if key not in _STRUCTURE):
            yield from _strings(value[key])
    elif isinstance(value, list):
        for each in value:
            yield from _strings(each)


def _rebuilt(value: Any, texts: Iterator[str]) -> Any:
    if isinstance(value, str):
        return next(texts)
    if isinstance(value, dict):
        return {k: v if k in _STRUCTURE else _rebuilt(v, texts) for k, v in value.items()}
    return [_rebuilt(each, texts) for each in value] if isinstance(value, list) else value
