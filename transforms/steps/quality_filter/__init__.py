"""--filter NAME[:KEY=VALUE,...]: drops the rows that break a published set of quality rules."""

import math
from contextlib import suppress

from corpusmill.schemas.errors import UsageError, suggest
from corpusmill.transforms.engine.step import RowStep
from corpusmill.transforms.readers.batch import Batch
from corpusmill.transforms.readers.derived import with_column
from corpusmill.transforms.recipes.kit import Kit
from corpusmill.transforms.recipes.recipe import Recipe
from corpusmill.transforms.steps.helpers.editing import has_plain_columns
from corpusmill.transforms.steps.helpers.text_step import TextStep, drop_text
from corpusmill.transforms.steps.quality_filter import rules

_CLEANED = "rows that c4 took lines or citation marks from"


class QualityFilter(TextStep, RowStep):
    metavar = "NAME[:KEY=VALUE,...]"
    effort = 4
    libraries = ("icu4py", "pycld2", "stopwordsiso")

    def __init__(self, name: str, argument: str, recipe: Recipe) -> None:
        super().__init__(name, argument, recipe)
        self._filter, _, pairs = (each.strip() for each in argument.partition(":"))
        if self._filter not in (names := [*rules.RULES, "web"]):
            fix = f"{suggest(self._filter, names)}Give one of {', '.join(names)} to each --filter."
            raise UsageError(f"there is no filter {self._filter!r}", fix)
        self._settings: dict[str, float | None] = {}
        keys = rules.defaults(self._filter)
        for pair in filter(str.strip, pairs.split(",")):
            key, _, value = (each.strip() for each in pair.partition("="))
            if (key := key.replace("-", "_")) not in keys:
                fix = f"{suggest(key, keys)}Its keys are {', '.join(keys)}."
                raise UsageError(f"the filter {self._filter} has no key {key!r}", fix)
            self._settings[key] = _threshold(key, value)
        # c4 rewrites the text where that is one column, and is not stored as part of another.
        column, *others = recipe.text_columns() or (None,)
        self._column = column if has_plain_columns(recipe) and not others else None

    def rewrites(self) -> bool:
        return self._column is not None and self._filter in ("c4", "web")

    def apply(self, batch: Batch, kit: Kit) -> Batch:
        texts = self.recipe.plain_texts(batch)
        verdicts = rules.judge(texts, self._filter, self._settings)
        for row, (reason, figure) in verdicts.dropped.items():
            drop_text(batch, row, reason, figure, texts[row])
        if self._column is None or verdicts.texts == texts:
            return batch
        changed = {row for row, text in enumerate(texts) if text != verdicts.texts[row]}
        batch.counts.note(_CLEANED, len(changed - verdicts.dropped.keys()))
        return with_column(batch, self._column, verdicts.texts)


def _threshold(key: str, value: str) -> float | None:
    if value.lower() in ("off", "false"):
        return None
    if key == "end_marks" and value.lower() in ("on", "true"):
        return 1
    with suppress(ValueError):
        if 0 <= float(value) < math.inf:
            return float(value)
    wanted = "on" if key == "end_marks" else "a number of 0 or more"
    raise UsageError(f"--filter's {key} cannot be {value!r}", f"Give {wanted}, or off.")
