"""The scores that a dataset stores, with texts along their range, to choose a threshold by."""

import numpy as np
import pyarrow as pa

from corpusmill.dataset.decoding.source import Source
from corpusmill.dataset.inspecting.distributions import Numbers
from corpusmill.schemas.schema import Records
from corpusmill.transforms.recipes.optional.decoding import Span

_SAMPLE, _CHARACTERS = 2000, 240
_ABOVE = 0, 5, 10, 25, 50, 75, 90, 100  # percent of the rows


class Score:
    def __init__(self) -> None:
        self.numbers = Numbers()
        self._sample: list[tuple[float, str]] = []
        self._seen, self._stride = 0, 1

    def add(self, scores: pa.ChunkedArray, texts: pa.ChunkedArray) -> None:
        self.numbers.add(scores.drop_null().to_numpy(), binned=True)
        for row in range(-self._seen % self._stride, len(scores), self._stride):
            if scores[row].is_valid:
                self._sample.append((scores[row].as_py(), str(texts[row].as_py())[:_CHARACTERS]))
        self._seen += len(scores)
        while len(self._sample) > _SAMPLE:
            self._sample, self._stride = self._sample[::2], 2 * self._stride

    def examples(self) -> list[tuple[float, float, str]]:
        """From the highest down: a score, the share of the rows that reach it, and a text."""
        ranked = sorted(self._sample, reverse=True)
        places = np.unique(np.array(_ABOVE) * (len(ranked) - 1) // 100) if ranked else ()
        return [(ranked[n][0], (n + 1) / len(ranked), ranked[n][1]) for n in places]


class Scores(dict[str, Score]):
    """By the name of each --score that is stored."""

    def __init__(self, source: Source) -> None:
        dataset, self._source = source.records.dataset, source
        steps = dataset.manifest.steps if dataset and source.recipe else []
        names = [step.split("=")[1] for step in steps if step.startswith("score=")]
        super().__init__({x: Score() for x in names if source.schema and source.schema.find(x)})

    def add(self, records: Records) -> None:
        if not (self and (recipe := self._source.recipe)):
            return
        for rows in recipe.unshape(Span([records], ordered=False), self._source.kit):
            text = next((x for x in (*recipe.text_columns(), "text") if x in rows.column_names), 0)
            for name, score in self.items():
                score.add(rows[name], rows[text])
