"""--language CODES: keeps the rows that CLD2 finds to be mostly in one of those languages."""

from typing import Any

import regex

from corpusmill.schemas.errors import UsageError
from corpusmill.schemas.extras import import_extra
from corpusmill.transforms.readers.batch import Batch
from corpusmill.transforms.recipes.recipe import Kit, Recipe
from corpusmill.transforms.steps.helpers.text_step import TextStep, drop_text
from corpusmill.transforms.steps.step import RowStep

_ISO_CODES = {"iw": "he", "jw": "jv", "zh-Hant": "zh", "un": "unknown"}  # by CLD2's own
_REFUSED = regex.compile(r"[\p{Cc}\p{Noncharacter_Code_Point}]")


class Language(TextStep, RowStep):
    metavar = "CODES"
    effort = 2

    def __init__(self, name: str, argument: str, recipe: Recipe) -> None:
        super().__init__(name, argument, recipe)
        self._wanted = {code.strip().lower() for code in argument.split(",")}
        cld2 = _cld2()
        known = {
            language.lower(): _ISO_CODES.get(code, code).lower()
            for language, code in cld2.LANGUAGES
            if language in cld2.DETECTED_LANGUAGES
        }
        for code in sorted(self._wanted - {"unknown", *known.values()}):
            near = known.get(code) or regex.split("[-_]", code)[0]
            fix = f"Did you mean {near}? " * (near in known.values())
            fix += "Give ISO 639-1 codes, with commas between them: en,de."
            raise UsageError(f"--language knows no language {code!r}", fix)

    def recorded(self) -> str:
        return ",".join(sorted(self._wanted))

    def apply(self, batch: Batch, kit: Kit) -> Batch:
        cld2 = _cld2()
        for row, text in enumerate(self.recipe.plain_texts(batch)):
            if (code := _detect(cld2, text)) not in self._wanted:
                drop_text(batch, row, self.name, code, text)
        return batch


def _cld2() -> Any:
    return import_extra("pycld2", "crawl", "--language")


def _detect(cld2: Any, text: str) -> str:
    try:
        found = cld2.detect(text, isPlainText=True, bestEffort=True)
    except cld2.error:
        found = cld2.detect(_REFUSED.sub(" ", text), isPlainText=True, bestEffort=True)
    code = found[2][0][1]
    return _ISO_CODES.get(code, code).lower()
