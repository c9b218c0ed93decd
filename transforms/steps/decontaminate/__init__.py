"""--decontaminate INPUT[:COLUMN]: drops the training rows that overlap an evaluation set.

The set's n-grams are an asset: a JSON line that lists its files, then an array of NGRAM.
"""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from corpusmill.schemas import limits
from corpusmill.schemas.counts import Counts
from corpusmill.schemas.errors import DataError
from corpusmill.schemas.funnel import CONTAMINATED
from corpusmill.schemas.manifest import TRAIN, is_train
from corpusmill.storage import credentials
from corpusmill.transforms.engine.step import RowStep
from corpusmill.transforms.inputs import list_inputs
from corpusmill.transforms.readers.batch import Batch, Reading
from corpusmill.transforms.readers.opening import open_batches
from corpusmill.transforms.recipes.kit import Kit
from corpusmill.transforms.recipes.recipe import Recipe
from corpusmill.transforms.steps.decontaminate.overlap import (
    NGRAM,
    Overlap,
    evaluation_ngrams,
)
from corpusmill.transforms.steps.helpers.text_step import TextStep, drop_text

# By asset. A set is indexed once in each process, and is never part of a pickle.
_loaded: dict[str, tuple[list[str], np.ndarray, Overlap]] = {}


class Decontaminate(TextStep, RowStep):
    metavar = "INPUT[:COLUMN]"
    effort = 2
    libraries = ("icu4py",)

    def __init__(self, name: str, argument: str, recipe: Recipe) -> None:
        super().__init__(name, argument, recipe)
        named = re.fullmatch(r"(.+):([^/]+)", argument)
        self._input = credentials.hide(named[1] if named else argument)
        self._column: str | None = named[2] if named else None
        self.argument = ":".join(filter(None, [self._input, self._column]))
        self._hits = f"rows that overlap {self.argument}"
        self._asset = self._folder = ""

    @classmethod
    def begins_with_path(cls, argument: str) -> bool:
        return True

    def recorded(self) -> str:
        """A set that has moved is the same set. Its content is held to the asset's digest."""
        return os.path.basename(self.argument.rstrip("/"))

    def fetch(self) -> dict[str, bytes]:
        files: dict[str, int] = {}
        found, count = [], 0
        for label, batch in self._batches():
            texts, lines = self._texts(batch)
            found.append(evaluation_ngrams(texts, lines, files.setdefault(label, len(files))))
            if (count := count + len(found[-1])) > limits.EVALUATION_NGRAMS:
                what = f"the evaluation set has over {limits.EVALUATION_NGRAMS:,} n-grams"
                raise DataError(what, "Name one column of it, as INPUT:COLUMN.", file=self._input)
        if not count:
            what = "this evaluation set has no text, so no row can match it"
            fix = "Name its column of questions, as INPUT:COLUMN."
            raise DataError(what, fix, file=self._input)
        self._folder = min(files).rpartition("/")[0]
        while self._folder and not max(files).startswith(f"{self._folder}/"):
            self._folder = self._folder.rpartition("/")[0]
        names = [name.removeprefix(self._folder) for name in files]
        data = json.dumps(names).encode() + b"\n" + np.concatenate(found).tobytes()
        self._asset = f"evaluation-{hashlib.sha256(data).hexdigest()[:16]}.ngrams"
        return {self._asset: data}

    def apply(self, batch: Batch, kit: Kit) -> Batch:
        if not is_train(batch.split):
            return batch
        if self._asset not in _loaded:
            listed, _, data = kit.assets[self._asset].partition(b"\n")
            ngrams = np.frombuffer(data, NGRAM)
            _loaded[self._asset] = json.loads(listed), ngrams, Overlap(ngrams)
        names, ngrams, overlap = _loaded[self._asset]
        texts = self.recipe.plain_texts(batch)
        found = overlap.find(texts)
        if overlap.has_short_texts and len(sides := self.recipe.sides(batch)) > 1:
            found = overlap.find(sides[0]) | found
        for row, index in sorted(found.items()):
            place = f"{self._folder}{names[ngrams['file'][index]]}:{ngrams['line'][index]}"
            drop_text(batch, row, CONTAMINATED, place, texts[row])
            batch.counts.note(self._hits, 1)
        return batch

    def notices(self, counts: Counts) -> list[str]:
        return [] if self._hits in counts.notes else [f"No row overlaps {self.argument}."]

    def _batches(self) -> Iterator[tuple[str, Batch]]:
        reading = Reading(document="line", columns=(self._column,) if self._column else ())
        for file in list_inputs([(TRAIN, self._input)], "", []):
            with open_batches(file, reading) as (_, batches):
                for batch in batches:
                    if self._column:
                        batch.texts(self._column)  # which rejects the rows that lack it
                    for row, problem in sorted(batch.problems.items()):
                        file_name, line = batch.label(file.path), int(batch.lines[row])
                        raise DataError(problem.what, problem.fix, file=file_name, line=line)
                    yield batch.label(file.path), batch

    def _texts(self, batch: Batch) -> tuple[list[str], np.ndarray]:
        """Each text, and its line. With no column named, every string of a row is a text."""
        if self._column:
            return batch.texts(self._column), batch.lines
        rows = [list(_strings(row)) for row in batch.objects()]
        return [text for row in rows for text in row], np.repeat(batch.lines, list(map(len, rows)))


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _strings(each)
