"""An inspection as tables of strings, which the terminal and the page both show."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from corpusmill.dataset.dropped_rows import first_dropped
from corpusmill.dataset.inspecting.distributions import PERCENTILES, Lengths
from corpusmill.dataset.inspecting.inspection import Balance, FeatureFacts, Inspection
from corpusmill.schemas.counts import REPEATED_ROWS, REPEATED_TOKENS, Counts
from corpusmill.schemas.wording import counted, plural
from corpusmill.transforms.containers import TFRECORD
from corpusmill.views.funnel import example_line, funnel, unit_of
from corpusmill.views.terminal import size
from corpusmill.views.wording import clip, label, number, one_line, share, span

_PROTOS = {"example": "Example", "sequence": "SequenceExample"}
_LONGEST_LABEL = 60


@dataclass
class Table:
    headers: list[str]
    rows: list[list[str]]
    numeric: range = range(0)  # the columns that are set flush right
    bars: list[float] = field(default_factory=list)  # for each row, from 0 to 1
    more: str = ""  # a remark below it
    losses: range = range(0)  # the rows whose bars stand for drops

    def first(self, count: int, noun: str) -> "Table":
        if (rest := len(self.rows) - count) <= 1:
            return self
        more = f"and {plural(rest, 'more ' + noun)}; --json lists them all"
        return Table(self.headers, self.rows[:count], self.numeric, self.bars[:count], more)


def overview(found: Inspection) -> dict[str, str]:
    source, dataset = found.source, found.source.records.dataset
    records = f"{found.read:,} or more" if found.records is None else f"{found.records:,}"
    compressions: list[str] = sorted({file.compression for file in found.files} - {"none"})
    compressions += [dataset.manifest.container] if dataset and dataset.manifest.container else []
    files = plural(len(found.files), "shard" if dataset else "file")
    framed = found.read and (not dataset or dataset.container in (TFRECORD, "arrayrecord"))
    facts = {
        "records": f"{records}, {payloads(found)}" if framed else records,
        "stored": ", ".join([files, size(found.size), *compressions]),
    }
    if name := dataset.manifest.recipe if dataset else source.recipe_name:
        facts["recipe"] = name if dataset else f"{name}, to judge by the features"
    if source.kit.spec:
        facts["tokenizer"] = f"{tokenizer(found)}, {plural(source.kit.tokenizer.size, 'id')}"
    if found.read != found.records:
        facts["sample"] = f"{plural(found.read, 'record')}, on which the figures rest"
    return {name: one_line(text) for name, text in facts.items()}


def payloads(found: Inspection) -> str:
    if not found.source.schema:
        return "neither Example nor SequenceExample"
    others = f" but for {found.others:,} of another kind" if found.others else ""
    return _PROTOS[found.source.schema.proto] + others


def tokenizer(found: Inspection) -> str:
    source, dataset = found.source, found.source.records.dataset
    name = str(source.options.tokenizer or (dataset and dataset.manifest.job.get("tokenizer")))
    return name if name.count("/") == 1 else name.rstrip("/").rpartition("/")[2]


def splits(found: Inspection) -> Table:
    rows = [
        [
            one_line(each.name or "(none)"),
            _count(each.records),
            f"{len(each.files):,}",
            size(each.size),
        ]
        for each in found.splits
        if len(found.splits) > 1 or each.name
    ]
    return Table(["split", "records", "shards", "size"], rows, range(1, 4))


def shards(found: Inspection) -> Table:
    names = [file.path.rpartition("/")[2] for file in found.files]
    names = names if len(set(names)) == len(names) else [file.path for file in found.files]
    rows = [
        [one_line(name), _count(file.records), size(file.size)]
        for name, file in zip(names, found.files, strict=True)
    ]
    return Table(["shard", "records", "size"], rows, range(1, 3))


def features(found: Inspection) -> Table:
    examples = found.read - found.others
    rows = [
        [one_line(f.key), _type(f), share(f.survey.present, examples), _length(f), _values(f)]
        for f in found.features
    ]
    return Table(["feature", "type", "present", "length", "values"], rows, range(2, 3))


def spreads(found: Inspection) -> list[tuple[str, str, Lengths]]:
    """Each length that varies: whose it is, its unit, and its figures. Equal ones come once."""
    alike: dict[Lengths, list[tuple[str, str]]] = {}
    for each in found.features:
        for unit, lengths in _spreads(each):
            alike.setdefault(lengths, []).append((one_line(each.key), unit))
    listed = [
        (f"{name} and {len(others)} more" if others else name, unit, lengths)
        for lengths, ((name, unit), *others) in alike.items()
    ]
    return [each for each in (*listed, ("(record)", "bytes", found.record_bytes)) if each[2].varies]


def percentiles(found: Inspection) -> Table:
    rows = [
        [name, unit, *map(number, lengths.percentiles().values())]
        for name, unit, lengths in spreads(found)
    ]
    return Table(["length of", "in", *PERCENTILES], rows, range(2, 7))


def tokens(found: Inspection) -> Table:
    rows = []
    for each in (each for each in found.features if each.ids):
        assert each.values
        unknown = share(each.values.unknown, each.ids - each.padding)
        rates = [share(each.padding, each.ids), unknown if found.source.kit.spec else "?"]
        rows.append([one_line(each.key), f"{each.ids:,}", *rates])
    return Table(["ids of", "count", "padding", "unknown"], rows, range(1, 4))


def balance(heading: str, labels: Balance) -> Table:
    """Commonest first; with several splits, each label's share of each."""
    overall = sum(labels.values(), Counter())
    order = ranked(overall)
    parts = {name or "(none)": counts for name, counts in labels.items() if len(labels) > 1}
    totals, total = {name: counts.total() for name, counts in parts.items()}, overall.total()
    rows = [
        [clip(one_line(label(value)), _LONGEST_LABEL), f"{overall[value]:,}"]
        + (
            [share(parts[name][value], totals[name]) for name in parts]
            or [share(overall[value], total)]
        )
        for value in order
    ]
    headers = [one_line(heading), "count", *map(one_line, parts or ["share"])]
    bars = [overall[value] / overall[order[0]] for value in order]
    return Table(headers, rows, range(1, len(headers)), bars)


def ranked(counts: Counter[Any]) -> list[Any]:
    return sorted(counts, key=lambda value: (-counts[value], value))


def flow(found: Inspection) -> Table:
    """From what a dataset's builds read to what they wrote."""
    if not (dataset := found.source.records.dataset):
        return Table([], [])
    counts = dataset.manifest.counts
    steps = [("read", counts.rows_read, counts.tokens_read)]
    if REPEATED_ROWS in counts.notes:
        steps.append(("repeated", counts.notes[REPEATED_ROWS], counts.notes[REPEATED_TOKENS]))
    first, all_rows = len(steps), sum(step[1] for step in steps) or 1
    for reason, _ in funnel(counts, dataset.manifest.steps):
        dropped = counts.rows_dropped.get(reason, 0), counts.tokens_dropped.get(reason, 0)
        steps.append((f"dropped: {one_line(reason)}", *dropped))
    steps.append(("written", counts.rows_written, counts.tokens_written))
    width = 3 if counts.tokens_read else 2
    rows = [[name, f"{rows:,}", f"{tokens:,}"][:width] for name, rows, tokens in steps]
    # Rows that a row step drops are never tokenized. So bars show rows, and those have no tokens.
    for row in rows[first : len(steps) - 1]:
        row[2:] = ["" if cell == "0" else cell for cell in row[2:]]
    bars = [rows / all_rows for _, rows, _ in steps]
    for name, part in counts.shares().items():
        own = (counts.sources or {})[name]
        label = f"of {one_line(name)}: {part:.1%} of train, {own.epochs:,.2f} epochs"
        rows.append([label, f"{own.rows_written:,}", f"{own.tokens_written:,}"])
        bars.append(own.rows_written / all_rows)
    losses = range(first, len(steps) - 1)
    unit = unit_of(found.source.recipe_name or "")
    headers = ["all splits" if found.source.options.split else "build", "rows", f"{unit}s"]
    return Table(headers[:width], rows, range(1, width), bars, _outcome(counts), losses)


def dropped(found: Inspection) -> Table:
    """The first rows that each reason took, in a dataset that was built with steps."""
    dataset = found.source.records.dataset
    if not dataset or not dataset.manifest.steps:
        return Table([], [])
    manifest = dataset.manifest
    examples = first_dropped(dataset, manifest.builds)
    rows = [
        [one_line(reason), example_line(each)]
        for reason, _ in funnel(manifest.counts, manifest.steps)
        for each in examples.get(reason, ())
    ]
    return Table(
        ["dropped as", "for example"], rows, more="corpusmill trace --dropped lists them all."
    )


def _outcome(counts: Counts) -> str:
    notes = "; ".join(counted(count, one_line(what)) for what, count in counts.notes.items())
    return f"They make {plural(counts.records, 'record')}." + (notes and f" Noted: {notes}.")


def _count(records: int | None) -> str:
    return "?" if records is None else f"{records:,}"


def _type(facts: FeatureFacts) -> str:
    if facts.feature and facts.feature.raw:
        return f"raw {one_line(facts.feature.raw.dtype)}"
    return facts.feature.kind if facts.feature else "mixed" if facts.survey.kinds else "empty"


def _length(facts: FeatureFacts) -> str:
    raw = facts.feature and facts.feature.raw and facts.values
    lengths = Lengths(facts.values.sizes) if raw and facts.values else facts.lengths
    text = _range(lengths)
    steps = Lengths(facts.survey.step_lengths)
    return f"{text} × {_range(steps)}" if steps and _range(steps) != "1" else text


def _range(lengths: Lengths) -> str:
    return span(lengths.percentile(0), lengths.percentile(100)) if lengths else ""


def _values(facts: FeatureFacts) -> str:
    if not (values := facts.values):
        return ", ".join(f"{kind} in {n:,}" for kind, n in sorted(facts.survey.kinds.items()))
    numbers, sizes = values.numbers, Lengths(values.sizes)
    distinct = sorted(set().union(*values.choices.values())) if values.choices else []
    if values.feature.kind == "bytes" and not values.feature.raw:
        quoted = ", ".join(f'"{one_line(label(each))}"' for each in distinct)
        if values.text and 0 < len(quoted) <= _LONGEST_LABEL:
            return quoted
        extent = f"{_range(sizes)} {'byte' if _range(sizes) == '1' else 'bytes'}"
        return f"{'text' if values.text else 'binary'}, {extent}" if sizes else ""
    said = [span(numbers.least, numbers.most)] if numbers.count else []
    if facts.ids:
        return f"ids {said[0]}"
    if numbers.least < numbers.most:
        said.append(f"{len(distinct):,} distinct" if distinct else f"mean {number(numbers.mean)}")
    if numbers.not_finite:
        said.append(f"{numbers.not_finite:,} NaN or infinite")
    return ", ".join(said)


def _spreads(facts: FeatureFacts) -> Iterator[tuple[str, Lengths]]:
    if facts.ids:
        yield "tokens", facts.unpadded
        return
    yield "steps" if facts.survey.sequence else "values", facts.lengths
    if facts.values and not facts.values.choices:
        yield "values" if facts.values.feature.raw else "bytes", Lengths(facts.values.sizes)
