"""--map FILE.py:NAME or MODULE:NAME: calls a user's function with each row."""

import os
import pickle
import traceback
from collections.abc import Callable, Iterator
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np

from corpusmill.runners.user_code import Script, pickled
from corpusmill.schemas.errors import UsageError, suggest
from corpusmill.transforms.engine.step import RowStep
from corpusmill.transforms.readers.batch import Batch
from corpusmill.transforms.readers.derived import with_rows
from corpusmill.transforms.recipes.kit import Kit
from corpusmill.transforms.recipes.recipe import Recipe


class MapRows(RowStep):
    metavar = "FILE.py:NAME"
    effort = 1

    def __init__(self, name: str, argument: str, recipe: Recipe) -> None:
        super().__init__(name, argument, recipe)
        self._home, _, self._name = argument.rpartition(":")
        self._script: Script | None = None
        self._pickled = pickled(self._home)
        if not (self._home and self._name.isidentifier()):
            fix = "Name a function, as clean.py:fix or mypackage.clean:fix."
            raise UsageError(f"--map cannot be {argument!r}", fix)

    @classmethod
    def begins_with_path(cls, argument: str) -> bool:
        return argument.rpartition(":")[0].endswith(".py")

    def recorded(self) -> str:
        return os.path.basename(self.argument)

    def fetch(self) -> dict[str, bytes]:
        if self.begins_with_path(self.argument):
            self._script = Script.read(self._home)
        self._function  # noqa: B018 (a missing function fails before launch)
        return {}

    def code(self) -> dict[str, str]:
        return {os.path.basename(self._home): self._script.digest} if self._script else {}

    def modules(self) -> tuple[str, ...]:
        return () if self._script or self._pickled else (self._home,)

    def columns(self) -> None:
        return None

    def makes(self) -> None:
        return None

    def apply(self, batch: Batch, kit: Kit) -> Batch:
        made = [self._call(batch, *each) for each in enumerate(batch.objects())]
        batch.drop(np.array([not dicts for dicts in made]), self._name)
        return with_rows(batch, made)

    def _call(self, batch: Batch, row: int, fields: dict[str, Any]) -> list[dict[str, Any]]:
        if row in batch.problems:
            return []
        function = self._function
        try:
            result = function(fields)
            dicts = [] if result is None else [result] if isinstance(result, dict) else result
            dicts = list(dicts) if isinstance(dicts, list | tuple | Iterator) else [dicts]
        except MemoryError:
            raise
        except Exception as error:
            what = f"{self._name} raised {self._described(error)}"
            batch.reject(row, what, "Mend the function or the row.")
            return []
        for wrong in (each for each in dicts if not isinstance(each, dict)):
            what = f"{self._name} returned a {type(wrong).__name__}"
            batch.reject(row, what, "Return a dict, a list of dicts, or None.")
            return []
        return dicts

    @cached_property
    def _function(self) -> Callable[[dict[str, Any]], Any]:
        if self._pickled:
            return pickle.loads(self._pickled)
        try:
            module = self._script.run() if self._script else import_module(self._home)
        except Exception as error:
            fix = "Mend it, or install what it imports. A file is named as FILE.py:NAME."
            what = f"--map cannot load {self._home}: {self._described(error)}"
            raise UsageError(what, fix) from None
        if not callable(function := getattr(module, self._name, None)):
            known = [name for name, value in vars(module).items() if callable(value)]
            fix = f"{suggest(self._name, known)}Name a function that it defines."
            raise UsageError(f"{self._home} has no function {self._name!r}", fix)
        return function

    def _described(self, error: Exception) -> str:
        """Formats the error with the innermost line of the user's code."""
        top = self._home.partition(".")[0]
        frames = traceback.extract_tb(error.__traceback__)
        folder = os.path.dirname(self._script.path) if self._script else f"/{top}"
        own = [each for each in frames if each.filename != __file__ and folder in each.filename]
        place = f" at {os.path.basename(own[-1].filename)}, line {own[-1].lineno}" if own else ""
        return f"{type(error).__name__}{place}: {error}"[:500]
