"""`remove`, as its submitter sees it: choose the rows, say what stays, and launch the rewriting."""

import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec
import numpy as np

from corpusmill import storage
from corpusmill.dataset import trace
from corpusmill.dataset.commit import writing
from corpusmill.dataset.dataset import Dataset
from corpusmill.dataset.ledger import ByFile, ById, Ledger, Query
from corpusmill.pipelines.addition import check_rewritable, check_whole
from corpusmill.pipelines.choosing import Choice, check_removable, choose
from corpusmill.runners.events import Listener
from corpusmill.runners.launch import Launch
from corpusmill.schemas.counts import BAD_ROW
from corpusmill.schemas.ledger import REMOVED, WRITTEN, Runs
from corpusmill.schemas.manifest import ASSETS, KEYS, REJECTS, STATE
from corpusmill.schemas.wording import counted, some
from corpusmill.transforms.materials import modules_of
from corpusmill.transforms.plan import Plan
from corpusmill.transforms.readers.batch import Reading
from corpusmill.transforms.staging.row_ids import KEPT_OUT
from corpusmill.transforms.staging.rows import Reject

_SOUGHT_IDS = 1000  # in rejects.jsonl


@dataclass(frozen=True)
class Removed:
    choice: Choice  # as the dataset stood before
    notices: list[str]


def preview_removal(folder: str, ids: Sequence[str], files: Sequence[str]) -> Removed:
    choice, _ = _choose(Ledger.open(folder), ids, files)
    return Removed(choice, list(_what_stays(choice, ids)))


def run_removal(
    folder: str,
    ids: Sequence[str],
    files: Sequence[str],
    launch: Launch,
    listener: Listener | None = None,
) -> Removed:
    notices: list[str] = []
    with writing(folder := storage.absolute(folder), notices) as session:
        choice, inputs = _choose(Ledger.open(folder), ids, files)
        dataset = choice.book.dataset
        notices += _what_stays(choice, ids)
        if not choice.rows:
            return Removed(choice, notices)
        session.launch = name = uuid.uuid4().hex[:16]
        plan = Plan(
            dataset.recipe,
            Reading(),
            folder=folder,
            after=dataset.manifest.builds[-1].id,
            run=name,
            launch=name,
            local=launch.local,
        )
        launch.run(
            partial(_graph, choice.staged(plan, REMOVED, inputs)),
            size=choice.size,
            work=plan.work,
            listener=listener,
            modules=modules_of(dataset.recipe, ()),
        )
        if session.outcome() is None:
            raise session.unpublished()
    return Removed(choice, notices)


def _graph(plan: Plan, pipeline: Any) -> None:
    from corpusmill.transforms.remove import Remove  # Beam's import is the launcher's to time

    _ = pipeline | Remove(plan)


def _choose(book: Ledger, ids: Sequence[str], files: Sequence[str]) -> tuple[Choice, list[str]]:
    """With the inputs that go whole. Whatever matches no row is an error."""
    dataset = book.dataset
    check_removable(dataset)
    check_rewritable(dataset)
    check_whole(dataset)
    if book.gaps and not book.files:
        raise book.missing()
    places = [ByFile.parse(each, dataset) for each in files]
    if any(book.lacks_input(place.covers) for place in places):
        raise book.missing()
    queries: list[ById | ByFile] = [*places, *([trace.by_id(book, list(ids))] if ids else [])]
    unseen_ids, unseen = set(ids), list(places)

    def seen(query: Query, found: list[str]) -> None:
        unseen_ids.difference_update(found if isinstance(query, ById) else ())
        unseen[:] = [each for each in unseen if each != query]

    choice = choose(book, queries, seen)
    if unseen or unseen_ids:
        error = trace.no_match(book, unseen[0] if unseen else ById(frozenset(unseen_ids)))
        error.fix = f"Nothing was removed. {error.fix}"
        raise error
    whole = [each for each in places if each.line is None]
    return choice, [x.path for x in dataset.manifest.inputs if any(y.covers(x.path) for y in whole)]


def _what_stays(choice: Choice, ids: Sequence[str]) -> Iterator[str]:
    book, dataset = choice.book, choice.book.dataset
    twins = np.array(choice.twins, np.int64)
    twins = twins[~Runs(choice.runs).holds(twins)]
    stay = [
        each for each in book.look_up(twins, "line", "fate").values() if each["fate"] == WRITTEN
    ]
    if places := [f"{each['file']}:{each['line']}" for each in stay]:
        yield (
            "Some of these rows had been dropped as repeats, and their text stays as the row that "
            f"they repeat: {some(places)}. Remove that too, with --file {places[0]}."
        )
    yield from _unread_rejects(choice, ids)
    if not choice.rows:
        return
    if repeats := choice.repeats():
        rows = counted(repeats.total(), "other rows were")
        yield f"{rows} dropped for repeating these, and none comes back: in {some(list(repeats))}."
    yield f"What stays of the rows: {'; '.join(_traces_left(dataset))}."


def _traces_left(dataset: Dataset) -> Iterator[str]:
    manifest = dataset.manifest
    yield "their files, lines and ids in the ledger"
    names = [file.name for file in manifest.files]
    made = [name for name in dataset.assets if name not in manifest.sources]
    if words := [name for name in made if name.endswith(("vocab.txt", ".labels.txt"))]:
        yield f"their words and labels in {', '.join(f'{ASSETS}/{name}' for name in words)}"
    if any(x.startswith((f"{KEYS}/", f"{STATE}/")) and not x.startswith(KEPT_OUT) for x in names):
        yield "their hashes, by which later repeats are dropped"
    yield "the input files, and any copy or earlier version of the dataset"


def _unread_rejects(choice: Choice, ids: Sequence[str]) -> Iterator[str]:
    """A row that could not be parsed has no id in the ledger."""
    dataset, sought = choice.book.dataset, ids[:_SOUGHT_IDS]
    if not sought or REJECTS not in [file.name for file in dataset.manifest.files]:
        return
    with storage.open_read(storage.join(dataset.folder, REJECTS)) as lines:
        rejects = (msgspec.json.decode(line, type=Reject) for line in lines)
        found = {(x.file, x.line) for x in rejects if any(each in (x.row or "") for each in sought)}
    bad = trace.trace(choice.book, trace.by_fate(choice.book, BAD_ROW)) if found else ()
    if places := [f"{x.file}:{x.line}" for x in bad if x.id is None and (x.file, x.line) in found]:
        yield (
            f"A row whose id could not be read stays in {REJECTS}, and mentions one of these ids: "
            f"{some(places)}. To remove it, add --file {places[0]}."
        )
