"""--score NAME=MODEL[:LABEL]: adds a column with a classifier's opinion of each row's text."""

import os
import re
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from corpusmill.schemas.errors import UsageError
from corpusmill.transforms.engine.step import RowStep
from corpusmill.transforms.readers.batch import Batch
from corpusmill.transforms.readers.derived import with_annotation
from corpusmill.transforms.recipes.kit import Kit
from corpusmill.transforms.recipes.recipe import Recipe
from corpusmill.transforms.steps.helpers.text_step import TextStep
from corpusmill.transforms.steps.score import classifiers
from corpusmill.transforms.steps.score.model_files import ModelFiles

_ARGUMENT = re.compile(r"(\w+)=(.+?)(?::([^/:]+))?")
# By digest. A model is loaded before launch, so local workers, which are forked, share that copy.
_loaded: dict[str, Any] = {}


class Score(TextStep, RowStep):
    metavar = "NAME=MODEL[:LABEL]"
    effort = 4

    def __init__(self, name: str, argument: str, recipe: Recipe) -> None:
        super().__init__(name, argument, recipe)
        if not (named := _ARGUMENT.fullmatch(argument)):
            fix = "Write it as NAME=MODEL:LABEL, such as quality=model.bin:hq."
            raise UsageError(f"--score cannot be {argument!r}", fix)
        self._column, self._path, self._label = named.groups()
        self._checking = False

    @classmethod
    def anchored(cls, argument: str, folder: str) -> str:
        """A name that is no file beside the job file is a model on Hugging Face."""
        named = _ARGUMENT.fullmatch(argument)
        if named and os.path.exists(path := os.path.join(folder, named[2])):
            return argument[: named.start(2)] + path + argument[named.end(2) :]
        return argument

    def recorded(self) -> str:
        """A model that has moved is the same model. `code` holds it to its content."""
        label = f":{self._label}" if self._label else ""
        return f"{self._column}={os.path.basename(self._path.rstrip('/'))}{label}"

    def makes(self) -> Sequence[str]:
        return (self._column,)

    def rewrites(self) -> bool:
        return False

    def fetch(self) -> dict[str, bytes]:
        self._files = ModelFiles.find(self._path)
        model = self._model()
        self._wanted = classifiers.chosen_label(model, self._label, self.argument)
        if isinstance(model, classifiers.Neural):
            self.effort, self.sample_rows, self.libraries = 10_000, 16, ("torch", "transformers")
        return {}

    def code(self) -> dict[str, str]:
        return {f"--score {self._column}": self._files.digest}

    def send(self, folder: str) -> None:
        self._files = self._files.copied(folder)

    def _model(self) -> Any:
        if self._files.digest not in _loaded:
            _loaded[self._files.digest] = classifiers.load(self._files.on_disk(), self._files.names)
        return _loaded[self._files.digest]

    def check(self, batch: Batch) -> None:
        self._checking = True  # a process that has used the GPU cannot fork its workers

    def apply(self, batch: Batch, kit: Kit) -> Batch:
        gpu, self._checking = not self._checking, False
        scores = self._model().scores(self.recipe.plain_texts(batch), self._wanted, gpu=gpu)
        return with_annotation(batch, self._column, pa.array(scores), yielding=False)
