"""Adds up the passes' summaries, and stops a build whose counts are not fit to publish."""

from collections.abc import Iterable, Iterator
from itertools import chain

import msgspec

from corpusmill.schemas.counts import BAD_ROW, Counts
from corpusmill.schemas.errors import DataError
from corpusmill.transforms.staging.pieces import Piece, Reject, read_rejects
from corpusmill.transforms.staging.runs import Run
from corpusmill.transforms.staging.work import Work, load


class RowTally(msgspec.Struct):
    counts: Counts
    rejecting: list[Piece]

    def rejects(self) -> Iterator[Reject]:
        return chain.from_iterable(map(read_rejects, self.rejecting))


class Encoded(msgspec.Struct):
    """A block's summary."""

    run: Run
    counts: Counts
    longest: dict[str, int] = {}
    starts: list[int] = []
    rejects: str | None = None


class Tally(msgspec.Struct):
    """The whole build's summary."""

    rows: RowTally
    counts: Counts
    longest: dict[str, int] = {}
    starts: dict[str, list[int]] = {}
    rejecting: list[str] = []

    def rejects(self) -> Iterator[Reject]:
        late = (load(path, list[Reject]) for path in self.rejecting)
        return chain(self.rows.rejects(), chain.from_iterable(late))


def tally_records(blocks: Iterable[Encoded], work: Work) -> Iterator[list[Run]]:
    rows = work.load("rows.json", RowTally)
    tally = Tally(rows, Counts())
    tally.counts += rows.counts
    runs, marked = [], {}
    for block in blocks:
        runs.append(block.run)
        tally.counts += block.counts
        for key, most in block.longest.items():
            tally.longest[key] = max(tally.longest.get(key, 0), most)
        if block.starts or block.rejects:
            marked[block.run.path] = block
    runs.sort(key=lambda run: (run.split, run.number))
    before: dict[str, int] = {}
    for run in runs:
        first = before.get(run.split, 0)
        before[run.split] = first + run.records
        if found := marked.get(run.path):
            tally.rejecting += [found.rejects] if found.rejects else []
            if found.starts and not work.rules.shuffle:
                tally.starts.setdefault(run.split, []).extend(first + n for n in found.starts)
    check_rejects(tally.counts, tally.rejects(), work)
    tally.counts.check_balance()
    if not tally.counts.records and not work.adding:
        raise nothing_to_write(tally.counts, tally.rejects(), work)
    work.save("records.json", tally)
    yield runs


def check_rejects(counts: Counts, rejects: Iterator[Reject], work: Work) -> None:
    most, bad = work.rules.max_rejects, counts.rows_dropped.get(BAD_ROW, 0)
    if most is None:
        return
    if bad > (counts.rows_read * float(most[:-1]) / 100 if most.endswith("%") else int(most)):
        what = f"{bad:,} of {counts.rows_read:,} rows are bad, which is over --max-rejects {most}"
        raise DataError(what, f"{_first(rejects)}Nothing was published.")


def nothing_to_write(counts: Counts, rejects: Iterator[Reject], work: Work) -> DataError:
    inputs = work.inputs()
    more = f" and {len(inputs) - 1:,} more" if len(inputs) > 1 else ""
    tokens = f" and {counts.tokens_read:,} tokens" if work.spec else ""
    dropped = counts.rows_dropped | counts.tokens_dropped
    why = f"; dropped as {', '.join(dropped)}" if dropped else ""
    return DataError(
        f"the input is too short for one record: it has {counts.rows_read:,} rows{tokens}{why}",
        _first(rejects) or work.rules.recipe.too_short,
        file=inputs[0].path + more,
    )


def _first(rejects: Iterator[Reject]) -> str:
    for each in rejects:
        return f"The first bad row is {each.file}, line {each.line}: {each.reason}. {each.fix}\n"
    return ""
