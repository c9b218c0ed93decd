"""An inspection in a terminal."""

import math
from dataclasses import replace

from corpusmill.dataset.inspecting.distributions import Lengths
from corpusmill.dataset.inspecting.inspection import Inspection
from corpusmill.views import tables
from corpusmill.views.screen import ACCENT, BOLD, DIM, GAP, Screen, wrap
from corpusmill.views.tables import Table
from corpusmill.views.wording import one_line

_MOST_SHARDS, _MOST_LABELS, _MOST_FEATURES = 8, 20, 200
_LEAST_CHART, _MOST_CHART = 10, 32  # cells
_HEIGHTS, _EIGHTHS = " ▁▂▃▄▅▆▇█", " ▏▎▍▌▋▊▉"


def show_summary(found: Inspection, title: str) -> None:
    screen = Screen()
    print(screen.paint(one_line(title), BOLD))
    overview = [list(pair) for pair in tables.overview(found).items()]
    for row in overview:
        screen.row(row, screen.fit(overview), [DIM])
    _show(screen, tables.splits(found))
    if len(found.files) > len(found.splits):
        _show(screen, tables.shards(found).first(_MOST_SHARDS, "shard"))
    _show(screen, tables.features(found).first(_MOST_FEATURES, "feature"))
    spreads = [lengths for _, _, lengths in tables.spreads(found)]
    _show(screen, tables.percentiles(found).first(_MOST_FEATURES, "length"), spreads)
    _show(screen, tables.tokens(found))
    for heading, labels in found.labels.items():
        _show(screen, tables.balance(heading, labels).first(_MOST_LABELS, "label"))
    _show(screen, replace(tables.flow(found), bars=[]))
    _show(screen, tables.dropped(found))
    # Flush left and never wrapped, so that it can be copied.
    print("\n" + screen.paint(f"# {found.code_heading}:", BOLD))
    print(found.code, end="")


def _show(screen: Screen, table: Table, spreads: list[Lengths] | None = None) -> None:
    if not table.rows:
        return
    widths = screen.fit([table.headers, *table.rows])
    room = min(screen.width - sum(widths) - len(GAP) * (len(widths) + 1), _MOST_CHART)
    charts = [""] * len(table.rows)
    if room >= _LEAST_CHART and spreads:
        charts = [_sparkline(each, room) for each in spreads[: len(charts)]]
    elif room >= _LEAST_CHART and table.bars:
        charts = [_bar(each, room) for each in table.bars]
    print()
    screen.row(table.headers, widths, [BOLD] * len(widths), table.numeric)
    styles = [*[""] * len(widths), ACCENT]
    for row, chart in zip(table.rows, charts, strict=True):
        screen.row([*row, chart], [*widths, _MOST_CHART], styles, table.numeric)
    for line in wrap(table.more, screen.width - len(GAP)) if table.more else ():
        print(GAP + screen.paint(line, DIM))


def _bar(part: float, cells: int) -> str:
    full, rest = divmod(math.ceil(part * cells * 8), 8)
    return ("█" * full + _EIGHTHS[rest]).rstrip()


def _sparkline(lengths: Lengths, cells: int) -> str:
    sizes = [each.size for each in lengths.bins(cells)]
    return "".join(_HEIGHTS[math.ceil(8 * size / max(sizes))] for size in sizes)
