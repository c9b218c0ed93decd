"""Finds the rows that `remove` or --refresh takes out, and what that touches."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from corpusmill import storage
from corpusmill.dataset.dataset import Dataset
from corpusmill.dataset.ledger import ByFile, ByRows, Ledger, having
from corpusmill.dataset.trace import Traced, traced
from corpusmill.schemas import ledger, lists
from corpusmill.schemas.errors import UsageError
from corpusmill.schemas.ledger import REMOVED, REPLACED, Runs
from corpusmill.schemas.manifest import Gone, LedgerFile, Removal
from corpusmill.transforms.engine.destination import Removing
from corpusmill.transforms.engine.plan import Plan
from corpusmill.transforms.engine.removing.rewriting import chosen_path, located

_EXAMPLES = 20


@dataclass
class Choice:
    book: Ledger
    runs: list[tuple[int, int]] = field(default_factory=list)  # of the rows that go
    shards: set[int] = field(default_factory=set)  # places in the manifest
    tokens: int = 0
    examples: list[Traced] = field(default_factory=list)
    twins: list[int] = field(default_factory=list)  # some of those of the rows that go

    @property
    def rows(self) -> int:
        return sum(stop - start for start, stop in self.runs)

    @property
    def size(self) -> int:
        """The bytes of the shards to rewrite."""
        return sum(self.book.dataset.manifest.shards[place].bytes for place in self.shards)

    def repeats(self) -> Counter[str]:
        """By file: the other rows that were dropped as repeats of these."""
        book, going = self.book, Runs(self.runs)

        def labels(file: LedgerFile) -> list[str]:
            twins = ledger.filled(book.read(file, "twin")["twin"], -1)
            found = going.holds(twins) & ~going.holds(np.arange(file.rows) + file.first_row)
            if not found.any():
                return []
            return book.read(file, "file")["file"].filter(lists.mask(found)).to_pylist()

        found: Counter[str] = Counter()
        for file, names in book.each(labels):
            found.update({book.present_path(file, x): n for x, n in Counter(names).items()})
        return found

    def staged(self, plan: Plan, fate: Gone, inputs: Sequence[str]) -> Plan:
        """The plan, with the rows in its work folder. `inputs` are those that go whole."""
        going, chosen = Runs(self.runs), set()
        for number, file in enumerate(self.book.files):
            if going.meets(file.first_row, file.first_row + file.rows):
                places = np.flatnonzero(going.holds(np.arange(file.rows) + file.first_row))
                storage.write_bytes(chosen_path(plan, number), places.astype(np.int64).tobytes())
                chosen.add(number)
        ranges = self.runs if fate == REPLACED else None
        removal = Removal(fate=fate, rows=self.rows, inputs=sorted(inputs), ranges=ranges)
        return replace(
            plan,
            removing=Removing(removal, frozenset(chosen), tuple(sorted(self.shards))),
            replaced=(*plan.replaced, *(ranges or ())),
        )


def check_removable(dataset: Dataset) -> None:
    if reason := dataset.recipe.cannot_remove:
        what = f"{dataset.manifest.recipe} cannot give up a row: {reason}"
        fix = "Take the row out of the input, and build again with --overwrite."
        raise UsageError(what, fix, file=dataset.folder)


def choose(book: Ledger, query: ByFile | ByRows) -> Choice:
    """The rows that match and have not gone yet."""
    choice = Choice(book)
    for file, found in book.each(lambda file: query.match(book, file)):
        if not len(found):
            continue
        entries, goes = book.read(file), np.zeros(file.rows, bool)
        goes[found] = True
        goes &= ~having(entries["fate"], REMOVED.__eq__)
        if isinstance(query, ByFile):
            goes &= ~having(entries["fate"], REPLACED.__eq__)
        gone = entries.filter(lists.mask(goes))
        pieces, homes = located(gone, book.dataset.manifest.shards)
        choice.runs += _runs(goes, file.first_row)
        choice.shards.update(np.unique(homes).tolist())
        choice.tokens += int(pieces["tokens"].sum())
        choice.examples += traced(book, file, gone.slice(0, _EXAMPLES - len(choice.examples)))
        choice.twins += gone["twin"].drop_null().slice(0, 100).to_pylist()
    return choice


def _runs(flags: np.ndarray, first: int) -> Iterator[tuple[int, int]]:
    edges = (np.flatnonzero(np.diff(flags, prepend=False, append=False)) + first).tolist()
    return zip(edges[::2], edges[1::2], strict=True)
