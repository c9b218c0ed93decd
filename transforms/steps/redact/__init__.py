"""--redact KINDS: replaces personal data and secret keys by marks such as <EMAIL>."""

import re
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.schemas.errors import UsageError, suggest
from corpusmill.transforms.engine.step import RowStep
from corpusmill.transforms.readers.batch import Batch
from corpusmill.transforms.recipes.kit import Kit
from corpusmill.transforms.recipes.recipe import Recipe
from corpusmill.transforms.steps.helpers.editing import RowTexts
from corpusmill.transforms.steps.helpers.text_step import TextStep
from corpusmill.transforms.steps.redact.kinds import KINDS

_ESCAPE = re.compile(r"(\\[nrt])")


class Redact(TextStep, RowStep):
    metavar = "KINDS"
    effort = 2

    def __init__(self, name: str, argument: str, recipe: Recipe) -> None:
        super().__init__(name, argument, recipe)
        named = {each.strip().lower() for each in argument.split(",")}
        for each in sorted(named - {"all", *KINDS}):
            fix = f"{suggest(each, KINDS)}Give all, or some of {','.join(KINDS)}."
            raise UsageError(f"--redact knows no kind {each!r}", fix)
        self._kinds = [kind for kind in KINDS if named & {kind, "all"}]

    def recorded(self) -> str:
        return ",".join(self._kinds)

    def rewrites(self) -> bool:
        return True

    def apply(self, batch: Batch, kit: Kit) -> Batch:
        found, counts = RowTexts(batch, self.recipe), Counter[str]()
        texts = list(found.texts)
        data = pa.array([each.encode(errors="replace") for each in texts], pa.large_binary())
        suspects = _hinted(data, "|".join(KINDS[kind].hint for kind in self._kinds))
        data = data.take(suspects)
        for kind in self._kinds:
            for at in suspects[_hinted(data, KINDS[kind].hint)].tolist():
                texts[at] = _redacted(texts[at], kind, counts)
        for kind in self._kinds:
            batch.counts.note(f"{KINDS[kind].noun} redacted", counts[kind])
        return found.replaced(texts)

    def conceal(self, text: str) -> str:
        """In a line of JSON, a number may follow the `n` of an escaped line end."""
        for kind in self._kinds:
            whole = _redacted(text, kind, Counter()) if kind == "secret" else text
            text = "".join(_redacted(each, kind, Counter()) for each in _ESCAPE.split(whole))
        return text


def _hinted(texts: pa.Array, hint: str) -> np.ndarray:
    return np.flatnonzero(pc.match_substring_regex(texts, hint).to_numpy(zero_copy_only=False))


def _redacted(text: str, kind: str, counts: Counter[str]) -> str:
    def mark(found: re.Match[str]) -> str:
        if not KINDS[kind].confirms(found):
            return found[0]
        counts[kind] += 1
        return f"<{kind.upper()}>"

    return KINDS[kind].pattern.sub(mark, text)
