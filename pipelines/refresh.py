"""--refresh: which inputs are read again, and which of the dataset's rows give way to them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from corpusmill.dataset.dataset import Dataset
from corpusmill.dataset.ledger import ByFile, Ledger, parents
from corpusmill.pipelines.choosing import Choice, check_removable, choose
from corpusmill.pipelines.input_changes import Pair
from corpusmill.schemas.manifest import Input
from corpusmill.schemas.wording import counted, plural, some


@dataclass(frozen=True)
class Refresh:
    choice: Choice
    paths: list[str]  # of the manifest's inputs that are replaced
    inputs: list[Input]  # the files that replace them


def plan_refresh(
    dataset: Dataset, changed: Sequence[Pair], same: Sequence[Pair], notices: list[str]
) -> Refresh:
    """An unchanged file is read again too if it has a repeat of a row that goes.

    The dataset has the present paths of the `same` files.
    """
    check_removable(dataset)
    book = Ledger(dataset)
    edited = {before.path for before, _ in changed}
    if book.lacks_input(edited.__contains__):
        raise book.missing()
    at_hand, paths = {now.path for _, now in same if not now.removed}, set(edited)
    while True:
        choice = choose(book, [ByFile(frozenset(paths))])
        repeats = choice.repeats()
        if not (more := {path for label in repeats for path in parents(label)} & at_hand - paths):
            break
        paths |= more
    notices += _notices(choice, sorted(edited), sorted(paths - edited), dict(repeats))
    again = [now.model_copy(update={"read_as": None}) for _, now in same if now.path in paths]
    inputs = [*(now for _, now in changed), *again]
    return Refresh(choice, sorted(paths), inputs)


def _notices(
    choice: Choice, edited: list[str], again: list[str], lost: dict[str, int]
) -> Iterator[str]:
    yield f"Changed, and read again in place of {plural(choice.rows, 'row')}: {some(edited)}."
    if again:
        yield f"Read again too, for having repeats of rows that were replaced: {some(again)}."
    if lost:
        yield (
            f"{counted(sum(lost.values()), 'rows were')} dropped for repeating rows that are now "
            f"replaced, and cannot be read again, since the file is not among the inputs: "
            f"{some(list(lost))}. That text is missing, unless the new rows have it."
        )
    if unnamed := +choice.removed:
        yield (
            f"{counted(unnamed.total(), 'rows were')} removed from {some(list(unnamed))}, with no "
            "id to know them by. Any that the file still has may be back: remove them again."
        )
