"""--refresh: which inputs are read again, and which of the dataset's rows give way to them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from corpusmill.dataset.dataset import Dataset
from corpusmill.dataset.ledger import ByFile, Ledger, parents
from corpusmill.pipelines.input_changes import Pair
from corpusmill.pipelines.removals.choosing import Choice, check_removable, choose
from corpusmill.schemas import ledger, lists
from corpusmill.schemas.ledger import Runs
from corpusmill.schemas.manifest import Input, LedgerFile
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

    With --near-dedup, a row that goes may also have been the only link between two others. So all
    the dropped rows of its cluster are read again too.

    The dataset has the present paths of the `same` files.
    """
    check_removable(dataset)
    book = Ledger(dataset)
    edited = {before.path for before, _ in changed}
    if book.lacks_input(edited.__contains__):
        raise book.missing()
    at_hand, paths = {now.path for _, now in same if not now.removed}, set(edited)
    near = "near_dedup" in dataset.manifest.steps
    while True:
        choice = choose(book, ByFile(frozenset(paths)))
        repeats = choice.repeats()
        labels = [*repeats, *(_linked(book, choice) if near else ())]
        if not (more := {path for label in labels for path in parents(label)} & at_hand - paths):
            break
        paths |= more
    notices += _notices(choice, sorted(edited), sorted(paths - edited), dict(repeats))
    again = [now.model_copy(update={"read_as": None}) for _, now in same if now.path in paths]
    inputs = [*(now for _, now in changed), *again]
    return Refresh(choice, sorted(paths), inputs)


def _linked(book: Ledger, choice: Choice) -> set[str]:
    """The files of the near-duplicates that have the same twin as one of the rows that go."""

    def twins(file: LedgerFile) -> np.ndarray:
        return ledger.filled(book.read(file, "twin")["twin"], -1)

    going = Runs(choice.runs)
    own = book.each(lambda file: twins(file)[going.holds(np.arange(file.rows) + file.first_row)])
    leaders = np.setdiff1d(np.concatenate([found for _, found in own]), [-1])

    def labels(file: LedgerFile) -> set[str]:
        found = book.read(file, "file")["file"].filter(lists.mask(np.isin(twins(file), leaders)))
        return {book.present_path(file, label) for label in set(found.to_pylist())}

    return {label for _, found in book.each(labels) for label in found}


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
