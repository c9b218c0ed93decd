"""`remove`, as its submitter sees it: choose the rows, say what stays, and launch the rewriting."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec
import numpy as np

from corpusmill import storage
from corpusmill.dataset import trace
from corpusmill.dataset.commit import Session, writing
from corpusmill.dataset.dataset import Dataset
from corpusmill.dataset.ledger import ByRows, Ledger
from corpusmill.pipelines.addition import check_rewritable, check_whole
from corpusmill.pipelines.amend import amend, plan_change
from corpusmill.pipelines.removals.choosing import Choice, check_removable, choose
from corpusmill.pipelines.removals.kept_out import removals_of
from corpusmill.pipelines.removals.matching import (
    Copies,
    Matches,
    file_requests,
    match,
    match_removals,
)
from corpusmill.runners.events import Listener
from corpusmill.runners.launch import Launch
from corpusmill.schemas.counts import BAD_ROW
from corpusmill.schemas.errors import CorpusmillError, UsageError
from corpusmill.schemas.ledger import REMOVED, WRITTEN, Runs
from corpusmill.schemas.manifest import ASSETS, REJECTS, Manifest
from corpusmill.schemas.removals import Name, Removals, hash_names
from corpusmill.schemas.wording import counted, plural, some
from corpusmill.transforms.engine.materials import modules_of
from corpusmill.transforms.engine.plan import Plan
from corpusmill.transforms.engine.prepared import Reject

_SOUGHT_IDS = 1000  # in rejects.jsonl
_LISTED_COPIES = 20


@dataclass(frozen=True)
class Request:
    ids: Sequence[str] = ()
    files: Sequence[str] = ()
    copies: Copies = None

    def __post_init__(self) -> None:
        if not self.ids and not self.files:
            raise UsageError("no row is named", "Give --id, --ids or --file.")
        if self.copies not in (None, "remove", "keep"):
            raise UsageError(f"--copies cannot be {self.copies!r}", "Give remove or keep.")


@dataclass(frozen=True)
class Removed:
    choice: Choice  # as the dataset stood before
    notices: list[str]


def preview_removal(folder: str, request: Request) -> Removed:
    return _decide(Ledger.open(folder), request)[0]


def run_removal(
    folder: str, request: Request, launch: Launch, listener: Listener | None = None
) -> Removed:
    notices: list[str] = []
    with writing(folder := storage.absolute(folder), notices) as session:
        removed, matches = _decide(Ledger.open(folder), request)
        _take_out(session, removed.choice, matches, launch, listener)
    return Removed(removed.choice, notices + removed.notices)


def forget_removal(folder: str, request: Request, *, dry_run: bool = False) -> None:
    """Lifts the removals that were made with those ids and files."""
    with writing(folder := storage.absolute(folder), []) as session:
        dataset = Ledger.open(folder).dataset
        check_rewritable(dataset)
        removals = removals_of(dataset)
        requests = np.append(hash_names(Name.ID, request.ids), file_requests(request.files))
        if not (known := np.isin(requests, removals.entries["request"])).all():
            what = f"nothing is kept out by {[*request.ids, *request.files][known.argmin()]!r}"
            fix = "Nothing was changed. Give the ids or files that `remove` was given."
            raise CorpusmillError(what, fix, file=folder)
        left, files = removals.without(requests), list(map(storage.absolute, request.files))

        def change(manifest: Manifest, _: Plan) -> Manifest:
            inputs = [
                each.model_copy(update={"removed": None})
                if each.removed and not left.names(Name.PATH, [each.path, each.read_as]).any()
                else each
                for each in manifest.inputs
            ]
            return manifest.model_copy(update={"inputs": inputs})

        if not dry_run:
            amend(session, dataset, left, change if files else lambda manifest, _: manifest)


def take_over_removals(
    session: Session,
    dataset: Dataset,
    others: Removals,
    launch: Launch,
    listener: Listener | None,
    notices: list[str],
) -> Dataset:
    """--without, on an addition: removes what another dataset has lost since the last run."""
    own = removals_of(dataset)
    if len(own | others) == len(own):
        return dataset
    if (book := Ledger(dataset)).gaps:
        raise book.missing()
    matches = match_removals(book, others)
    if (choice := choose(book, ByRows(matches.rows))).rows:
        check_removable(dataset)
        notices.append(f"Removed {plural(choice.rows, 'row')} that --without keeps out.")
    return _take_out(session, choice, matches, launch, listener)


def _decide(book: Ledger, request: Request) -> tuple[Removed, Matches]:
    dataset = book.dataset
    check_removable(dataset)
    check_rewritable(dataset)
    check_whole(dataset)
    if book.gaps and not book.files:
        raise book.missing()
    matches = match(book, request.ids, request.files, request.copies)
    choice = choose(book, ByRows(matches.rows))
    return Removed(choice, list(_notices(choice, matches, request.ids))), matches


def _take_out(
    session: Session, choice: Choice, matches: Matches, launch: Launch, listener: Listener | None
) -> Dataset:
    dataset = choice.book.dataset
    own = removals_of(dataset)
    removals = own | matches.removals
    if not choice.rows:
        return dataset if len(removals) == len(own) else amend(session, dataset, removals)
    plan = plan_change(session, dataset, removals, launch.local)
    launch.run(
        partial(_graph, choice.staged(plan, REMOVED, matches.inputs)),
        size=choice.size,
        work=plan.work,
        listener=listener,
        modules=modules_of(dataset.recipe, ()),
    )
    return Dataset(dataset.folder, session.go_on())


def _graph(plan: Plan, pipeline: Any) -> None:
    from corpusmill.transforms.remove import Remove  # Beam's import is the launcher's to time

    _ = pipeline | Remove(plan)


def _notices(choice: Choice, matches: Matches, ids: Sequence[str]) -> Iterator[str]:
    book = choice.book
    if matches.unknown_ids:
        unknown = counted(matches.unknown_ids, "ids were")
        yield f"{unknown} never read. Later builds keep out any row that has one."
    if len(matches.copies):
        listed = book.look_up(matches.copies[:_LISTED_COPIES], "line").values()
        places = ", ".join(f"{each['file']}:{each['line']}" for each in listed)
        more = f" and {n:,} more" if (n := len(matches.copies) - len(listed)) else ""
        yield f"With {counted(len(matches.copies), 'exact copies')}: {places}{more}."
    twins = np.array(choice.twins, np.int64)
    found = book.look_up(twins[~Runs(choice.runs).holds(twins)], "line", "fate").values()
    if stay := [f"{each['file']}:{each['line']}" for each in found if each["fate"] == WRITTEN]:
        yield (
            "Some of these rows had been dropped for being like another, which stays: "
            f"{some(stay)}. To remove that too, add --file {stay[0]}."
        )
    yield from _unread_rejects(choice, ids)
    if not choice.rows:
        return
    if repeats := choice.repeats():
        rows = counted(repeats.total(), "other rows were")
        yield (
            f"{rows} dropped for being like these, in {some(list(repeats))}. "
            "Only a rebuild would read them again."
        )
    names = [f"{ASSETS}/{x}" for x in book.dataset.assets if x.endswith(".labels.txt")]
    labels = f"; their labels in {', '.join(names)}" if names else ""
    yield (
        f"What stays of the rows: their files, lines, ids and hashes in the ledger{labels}; "
        "the input files, and any copy or earlier version of the dataset."
    )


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
