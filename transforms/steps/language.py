"""--language CODES: keeps the rows that CLD2 finds to be mostly in one of those languages."""

from collections.abc import Sequence

import pyarrow as pa
import regex

from corpusmill.schemas.errors import UsageError
from corpusmill.transforms.engine.step import RowStep
from corpusmill.transforms.readers.batch import Batch
from corpusmill.transforms.readers.derived import with_annotation
from corpusmill.transforms.recipes.kit import Kit
from corpusmill.transforms.recipes.recipe import Recipe
from corpusmill.transforms.steps.helpers.languages import UNKNOWN, detect, iso_code, known_languages
from corpusmill.transforms.steps.helpers.text_step import TextStep, drop_text

_ANY = "any"


class Language(TextStep, RowStep):
    metavar = "CODES"
    effort = 2
    libraries = ("pycld2",)

    def __init__(self, name: str, argument: str, recipe: Recipe) -> None:
        super().__init__(name, argument, recipe)
        self._wanted = {iso_code(code.strip()) for code in argument.split(",")}
        known = known_languages()
        for code in sorted(self._wanted - {UNKNOWN, _ANY, *known.values()}):
            near = known.get(code) or regex.split("[-_]", code)[0]
            fix = f"Did you mean {near}? " * (near in known.values())
            fix += "Give ISO 639-1 codes, with commas between them: en,de."
            raise UsageError(f"--language knows no language {code!r}", fix)

    def recorded(self) -> str:
        return ",".join(sorted(self._wanted))

    def offers(self) -> Sequence[str]:
        return "language", "language_score"

    def apply(self, batch: Batch, kit: Kit) -> Batch:
        texts = self.recipe.plain_texts(batch)
        found = list(map(detect, texts))
        for row, each in enumerate(() if _ANY in self._wanted else found):
            if each.code not in self._wanted:
                drop_text(batch, row, self.name, each.code, texts[row])
        codes, shares = [each.code for each in found], [each.share for each in found]
        for name, values in zip(self.offers(), (codes, shares), strict=True):
            if name in self.asked:
                batch = with_annotation(batch, name, pa.array(values))
        return batch
