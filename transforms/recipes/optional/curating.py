"""A row's text and prompt, as holdouts, dedup, filters and removals know them."""

from collections.abc import Sequence

from corpusmill.schemas.errors import UsageError
from corpusmill.transforms.readers.batch import Batch
from corpusmill.transforms.recipes.contract import Contract


class Curating(Contract):
    """Says which text of a row the steps judge. By default the first of `columns` is the prompt,
    and the rest are answers.
    """

    def text_columns(self) -> tuple[str, ...]:
        """The input columns that hold its text."""
        return self.columns() if self.token_columns() else ()

    def plain_texts(self, batch: Batch) -> list[str]:
        """Each row's text, as curation judges it and as a removal knows it."""
        first, *others = map(batch.texts, self.text_columns())
        return list(map("\n".join, zip(first, *others, strict=True))) if others else first

    def has_text(self) -> bool:
        """Whether steps that judge text can run."""
        return bool(self.text_columns()) or type(self).plain_texts is not Curating.plain_texts

    def is_known_by_text(self) -> bool:
        """Whether rows of equal text are copies, so that removing one takes the others."""
        return self.has_text()

    def sides(self, batch: Batch) -> list[list[str]]:
        """Where a row has several texts, a list for each: the prompts, and then the answers."""
        if len(self.text_columns()) < 2 or type(self).plain_texts is not Curating.plain_texts:
            return [self.plain_texts(batch)]
        return list(map(batch.texts, self.text_columns()))

    def prompts(self, batch: Batch) -> Sequence[str | bytes]:
        """What the model is given of each row. --holdout keeps rows of one prompt together."""
        prompts = self.sides(batch)[0] if self.has_text() else [""] * len(batch)
        if all(prompts):
            return prompts
        return [x or whole for x, whole in zip(prompts, self.identity(batch), strict=True)]

    def identity(self, batch: Batch) -> Sequence[str | bytes]:
        """Each row's content, for --dedup. It is part of the format."""
        if not self.columns():
            what = "--dedup and --holdout hash a row's columns, and this recipe names none"
            raise UsageError(what, "Give the recipe a `columns` or an `identity` method.")
        first, *others = (batch.texts(column) for column in self.columns())
        if not others:
            return first
        return [
            "".join(f"{len(text)}:{text}" for text in row)
            for row in zip(first, *others, strict=True)
        ]
