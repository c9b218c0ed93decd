"""Records in a terminal."""

from collections.abc import Iterable
from itertools import islice

from rich.cells import cell_len

from corpusmill.dataset.inspecting.examine import Field, Record
from corpusmill.schemas.wording import plural
from corpusmill.views import wording
from corpusmill.views.screen import ACCENT, BOLD, DIM, GAP, Screen, wrap
from corpusmill.views.terminal import visible
from corpusmill.views.traces import origin_lines

_TEXT_LINES, _RUNS = 4, 9
_VALUE_CELLS = 24  # the least that long names leave for the values


def show_records(records: Iterable[Record], *, full: bool) -> int:
    """Gives their number."""
    screen, shown = Screen(), 0
    for record in records:
        title = screen.paint(f"record {record.number}", BOLD)
        print("\n" * bool(shown) + title + GAP + screen.paint(wording.place(record), DIM))
        for line in origin_lines(record.origins, full):
            print(GAP + screen.paint(line, DIM))
        if record.fields is None:
            _show_text(screen, wording.payload(record.payload), full)
        elif record.fields:
            _show_fields(screen, record.fields, record.labels, full)
        else:
            print(GAP + screen.paint("no features", DIM))
        shown += 1
    return shown


def _show_fields(screen: Screen, fields: list[Field], labels: dict[str, str], full: bool) -> None:
    heads = [[wording.one_line(each.key), wording.type_of(each)] for each in fields]
    keys = {each.key for each in fields}
    named = {
        wording.one_line(heading): name for heading, name in labels.items() if heading not in keys
    }
    widths = screen.fit([*heads, *([heading, ""] for heading in named)], _VALUE_CELLS)
    widths.append(room := screen.width - sum(widths) - 3 * len(GAP))
    for heading, name in named.items():
        screen.row([heading, "", wording.one_line(name)], widths, [BOLD])
    for head, field in zip(heads, fields, strict=True):
        values, text = wording.values_of(field, None if full else room), wording.prose(field)
        if text is not None and field.text is None:
            # A string is shown once: in its row where it fits, and else below it.
            values, text = (values, None) if cell_len(values) <= room else ("", text)
        elif not full:
            values = wording.clip(values, room)
        if field.key in labels:
            values += f"{GAP}→ {wording.one_line(labels[field.key])}"
        screen.row([*head, values], widths, [ACCENT, DIM, DIM if field.text else ""])
        if field.runs:
            _show_runs(screen, field.runs, full)
        elif text:
            _show_text(screen, text, full)
        if field.padding:
            print(2 * GAP + screen.paint(f"│ then {plural(field.padding, 'id')} of padding", DIM))


def _show_runs(screen: Screen, runs: list[tuple[str, bool]], full: bool) -> None:
    """The mark stands in the margin, where no text can imitate it and no colour is needed."""
    width = screen.width - len(GAP) - len("trained │ ")
    shown, rest = (runs, "") if full else wording.abridged(runs, _RUNS, 3 * width // 2)
    for text, trained in shown:
        margin = screen.paint("trained ┃", ACCENT) if trained else screen.paint("        │", DIM)
        for line in wrap(wording.one_line(text.replace("\n", "↵")), width):
            print(f"{GAP}{margin} {screen.paint(line, '' if trained else DIM)}".rstrip(" "))
    if rest:
        print(GAP + screen.paint(f"        │ {rest}", DIM))


def _show_text(screen: Screen, text: str, full: bool) -> None:
    width = screen.width - 2 * len(GAP) - 2
    if full:
        lines = visible(text).replace("\t", "\\t").split("\n")
        shown = [piece for line in lines for piece in wrap(line, width)]
    else:
        start = text[: (_TEXT_LINES + 1) * width]
        flat = wording.one_line(start.replace("\n", "↵"))
        shown = list(islice(wrap(flat, width), _TEXT_LINES + 1))
        if shown[_TEXT_LINES:] or start != text:
            shown = shown[:_TEXT_LINES]
            shown[-1] = wording.clip(shown[-1] + " …", width)
    for line in shown:
        print(f"{2 * GAP}{screen.paint('│', DIM)} {line}".rstrip(" "))
