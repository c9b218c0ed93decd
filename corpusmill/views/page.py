"""An inspection as one page that needs no other file, no script and no network."""

from collections.abc import Iterator
from dataclasses import dataclass
from importlib.resources import files

import jinja2

from corpusmill import __version__
from corpusmill.dataset.inspecting.distributions import Bin, Numbers
from corpusmill.dataset.inspecting.examine import Field
from corpusmill.dataset.inspecting.inspection import Inspection
from corpusmill.schemas.wording import plural
from corpusmill.views import tables, wording
from corpusmill.views.terminal import size, visible
from corpusmill.views.wording import number, one_line, span

_MOST_ROWS, _MOST_LABELS, _MOST_CHARTS = 500, 50, 24
_TEXT_CHARACTERS, _VALUE_CHARACTERS = 600, 90


@dataclass(frozen=True)
class _Chart:
    name: str
    unit: str
    figures: dict[str, str]
    bars: list[tuple[str, int]]  # what each spans, and how many it holds
    ends: tuple[str, str]


def render_page(found: Inspection, title: str) -> str:
    folder = files(__package__)
    engine = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    engine.filters |= {"number": number, "one_line": one_line}
    page = engine.from_string(folder.joinpath("page.html").read_text("utf-8")).render(
        style=folder.joinpath("page.css").read_text("utf-8"),
        version=__version__,
        title=one_line(title),
        overview=tables.overview(found),
        tiles=dict(_tiles(found)),
        flow=tables.flow(found),
        dropped=tables.dropped(found),
        balances=[
            tables.balance(heading, labels).first(_MOST_LABELS, "label")
            for heading, labels in found.labels.items()
        ],
        lengths=list(_length_charts(found))[:_MOST_CHARTS],
        values=list(_value_charts(found))[:_MOST_CHARTS],
        scores=list(_score_charts(found)),
        features=tables.features(found).first(_MOST_ROWS, "feature"),
        tokens=tables.tokens(found),
        splits=tables.splits(found),
        shards=tables.shards(found).first(_MOST_ROWS, "shard"),
        samples=found.samples,
        wording=wording,
        excerpt=_excerpt,
        listed=_listed,
        most_rows=_MOST_ROWS,
        code=found.code,
        code_heading=found.code_heading,
    )
    return page.strip() + "\n"


def _excerpt(text: str) -> str:
    return visible(wording.clip(text, _TEXT_CHARACTERS))


def _listed(field: Field) -> str:
    return wording.clip(wording.values_of(field, _VALUE_CHARACTERS), _VALUE_CHARACTERS)


def _tiles(found: Inspection) -> Iterator[tuple[str, str]]:
    known = found.records is not None
    yield "records" if known else "records read", number(found.records or found.read)
    yield "stored", size(found.size)
    with_ids = [each for each in found.features if each.ids]
    if not with_ids:
        yield "features", number(len(found.features))
        return
    main = max(with_ids, key=lambda each: each.ids)
    tokens = main.ids - main.padding
    name = f"tokens in {one_line(main.key)}" if with_ids[1:] else "tokens"
    yield name if found.read == found.records else f"{name} read", number(tokens)
    yield "padding", wording.share(main.padding, main.ids)
    if found.source.kit.spec and main.values:
        yield "unknown", wording.share(main.values.unknown, tokens)


def _length_charts(found: Inspection) -> Iterator[_Chart]:
    for name, unit, lengths in tables.spreads(found):
        figures = {rank: number(value) for rank, value in lengths.percentiles().items()}
        ends = lengths.percentile(0), lengths.percentile(100)
        yield _chart(name, f"length in {unit}", figures, lengths.bins(), ends)


def _value_charts(found: Inspection) -> Iterator[_Chart]:
    for each in found.features:
        numbers = each.values.numbers if each.values else None
        shown = each.key in found.labels or each.key in found.scores
        if numbers and not shown and len(numbers.bins()) > 2:
            yield _number_chart(each.key, numbers)


def _score_charts(found: Inspection) -> Iterator[tuple[_Chart, tables.Table]]:
    for name, score in found.scores.items():
        if examples := score.examples():
            rows = [[number(x), f"{share:.0%}", one_line(text)] for x, share, text in examples]
            listed = tables.Table([name, "rows that reach it", "text"], rows, range(2))
            yield _number_chart(name, score.numbers), listed


def _number_chart(name: str, numbers: Numbers) -> _Chart:
    figures = {"min": numbers.least, "mean": numbers.mean, "max": numbers.most}
    spelt = {name: number(value) for name, value in figures.items()}
    unit, ends = plural(numbers.count, "value"), (numbers.least, numbers.most)
    return _chart(one_line(name), unit, spelt, numbers.bins(), ends)


def _chart(
    name: str, unit: str, figures: dict[str, str], bins: list[Bin], ends: tuple[float, float]
) -> _Chart:
    least, most = ends
    step = isinstance(most, int)  # a bin of integers ends one below the next
    bars = [(span(max(b.start, least), min(b.stop - step, most)), b.size) for b in bins]
    tail = step and bins[-1].stop - bins[-1].start > bins[0].stop - bins[0].start
    return _Chart(name, unit, figures, bars, (number(least), bars[-1][0] if tail else number(most)))
