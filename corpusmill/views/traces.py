"""Input rows and their fates, in a terminal."""

from collections.abc import Iterable, Sequence
from itertools import islice

from corpusmill.dataset.dataset import Dataset
from corpusmill.dataset.trace import Traced
from corpusmill.schemas.ledger import WRITTEN
from corpusmill.schemas.wording import plural, some
from corpusmill.views import wording
from corpusmill.views.screen import BOLD, DIM, GAP, Screen

_QUOTED = 20  # rows that are shown with their source lines
_RECORDS, _ORIGINS = 8, 3


def show_rows(rows: Iterable[Traced], dataset: Dataset) -> int:
    """Gives their number."""
    from corpusmill.dataset.lineage import Lineage
    from corpusmill.dataset.source_lines import source_lines

    screen, rest = Screen(), iter(rows)
    first = list(islice(rest, _QUOTED))
    lines, lineage = source_lines(dataset, first), Lineage(dataset)

    def show(row: Traced) -> None:
        print(_line(screen, row))
        for _, origin in lineage.of(row):
            print(f"{GAP}from {place(origin)}")

    for row in first:
        show(row)
        if text := lines.get((row.file, row.line)):
            start = wording.clip(
                wording.one_line(text[: screen.width]), screen.width - len(GAP) - 2
            )
            print(f"{GAP}{screen.paint('│', DIM)} {start}")
    shown = len(first)
    for row in rest:
        show(row)
        shown += 1
    return shown


def origin_lines(rows: Sequence[Traced], full: bool) -> list[str]:
    shown = rows if full or len(rows) <= _ORIGINS + 1 else rows[:_ORIGINS]
    more = [f"and {plural(len(rows) - len(shown), 'more row')}"] * (len(shown) < len(rows))
    return [f"from {place(row)}" for row in shown] + more


def place(row: Traced) -> str:
    return wording.one_line(f"{row.file}:{row.line}" + (f"{GAP}id {row.id}" if row.id else ""))


def fate(row: Traced) -> str:
    if row.fate != WRITTEN:
        return wording.one_line(f"dropped: {row.fate}" + (f" ({row.detail})" if row.detail else ""))
    numbers = some(list(map(str, row.records)), _RECORDS)
    records = f", record{'s' * (len(row.records) > 1)} {numbers}" * bool(row.records)
    return f"written to {row.split}{records}"


def _line(screen: Screen, row: Traced) -> str:
    return screen.paint(place(row), BOLD) + GAP + fate(row)
