"""What the steps that judge the recipe's text share."""

from corpusmill.schemas.errors import UsageError
from corpusmill.schemas.options import flag
from corpusmill.transforms.engine.step import Step
from corpusmill.transforms.readers.batch import Batch
from corpusmill.transforms.recipes.recipe import Recipe

_EXCERPT = 60


class TextStep(Step):
    def __init__(self, name: str, argument: str, recipe: Recipe) -> None:
        super().__init__(name, argument, recipe)
        if not recipe.has_text():
            what = f"{flag(name)} works on text, and this recipe's rows have none"
            raise UsageError(what, "To curate text and keep its columns, use the recipe documents.")


def drop_text(batch: Batch, row: int, reason: str, why: str, text: str) -> None:
    """The ledger holds no text, so only a dry run shows how the row starts."""
    batch.dropped[row], batch.details[row] = reason, why
    start = " ".join(text[: 4 * _EXCERPT].split())
    excerpt = start[:_EXCERPT] + "…" * (len(start) > _EXCERPT)
    batch.excerpts.setdefault((reason, int(batch.lines[row])), excerpt)
