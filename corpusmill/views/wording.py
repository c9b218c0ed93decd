"""Numbers, names and values as a person reads them. What came from a record is made visible."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from rich.cells import cell_len, chop_cells

from corpusmill.dataset.inspecting.examine import Field, Record
from corpusmill.schemas.wording import plural
from corpusmill.views.terminal import size, visible

_SIGNATURES = {
    b"\x89PNG\r\n": "PNG image",
    b"\xff\xd8\xff": "JPEG image",
    b"GIF89a": "GIF image",
    b"RIFF": "RIFF media",
    b"\x1f\x8b\x08": "gzip data",
}
_HEX_BYTES = 16


def one_line(text: str) -> str:
    return visible(text).replace("\n", "\\n").replace("\t", "\\t")


def share(part: float, whole: float) -> str:
    """A percentage that is 0 or 100 only where it is exactly so."""
    if not part or part == whole:
        return "100%" if part else "0%"
    percent = 100 * part / whole
    return "<0.1%" if percent < 0.05 else ">99.9%" if 99.95 <= percent < 100 else f"{percent:.1f}%"


def number(value: float) -> str:
    return (
        f"{value:,.0f}"
        if isinstance(value, float) and 1e3 <= abs(value) < 1e9
        else (f"{value:.4g}" if isinstance(value, float) else f"{value:,}")
    )


def span(least: float, most: float) -> str:
    return number(least) if least == most else f"{number(least)} to {number(most)}"


def _as_text(data: bytes) -> str | None:
    try:
        return None if b"\0" in data else data.decode()
    except UnicodeDecodeError:
        return None


def label(value: Any) -> str:
    if isinstance(value, bytes):
        text = _as_text(value)
        return value.hex() if text is None else text
    return str(np.float32(value)).removesuffix(".0") if isinstance(value, float) else str(value)


def place(record: Record) -> str:
    name = one_line(record.path.rpartition("/")[2])
    offset = "" if record.offset is None else f", offset {record.offset:,}"
    return f"{name}{offset}, {size(len(record.payload))}"


def type_of(field: Field) -> str:
    """Such as int64, float[3] or, for steps of two values each, float[5,2]."""
    if field.tensor is not None:
        return f"raw {field.tensor.dtype.name}[{','.join(map(str, field.tensor.shape))}]"
    shape = [str(len(field.values)) + "+" * field.cut]
    widths = {len(step) for step in field.values} if field.sequence else {1}
    if widths - {1}:
        shape.append(str(min(widths)) if len(widths) == 1 else "?")
    kind = field.kind or ("mixed" if field.sequence and any(field.values) else "empty")
    plain = kind == "empty" or (shape == ["1"] and not field.sequence)
    return kind if plain else f"{kind}[{','.join(shape)}]"


def prose(field: Field) -> str | None:
    """The text that its ids spell, or that its one value is."""
    single = field.kind == "bytes" and len(field.values) == 1 and not field.sequence
    return _as_text(field.values[0]) if single and field.tensor is None else field.text


def abridged(
    runs: list[tuple[str, bool]], count: int, characters: int
) -> tuple[list[tuple[str, bool]], str]:
    """The first runs of a mask, and a word on the rest. Each keeps its ends, where a mask errs."""
    half = characters // 2
    shown = [
        (text if len(text) <= characters else f"{text[:half]} … {text[-half:]}", trained)
        for text, trained in runs[:count]
    ]
    more = sum(trained for _, trained in runs[count:])
    return shown, f"… and {plural(more, 'more trained span')}" if runs[count:] else ""


def values_of(field: Field, limit: int | None) -> str:
    """Its values on one line, cut once there are more than `limit` characters."""
    values = field.values if field.tensor is None else np.atleast_1d(field.tensor)
    if field.sequence and all(len(step) == 1 for step in values):
        values = [step[0] for step in values]
    pieces, length = [], 0
    for piece in _pieces(values, limit):
        pieces.append(piece)
        if limit is not None and (length := length + len(piece)) > limit:
            break
    return "".join(pieces)


def _pieces(values: Sequence[Any] | np.ndarray, limit: int | None) -> Iterator[str]:
    for index, value in enumerate(values):
        yield " " * bool(index)
        if isinstance(value, list | np.ndarray):
            yield "["
            yield from _pieces(value, limit)
            yield "]"
        elif isinstance(value, bytes):
            text = _as_text(value)
            yield _binary(value, limit) if text is None else f'"{one_line(text[:limit])}"'
        else:
            yield str(np.float32(value) if type(value) is float else value)


def _binary(data: bytes, limit: int | None) -> str:
    what = next((name for start, name in _SIGNATURES.items() if data.startswith(start)), "binary")
    shown = data if limit is None else data[:_HEX_BYTES]
    return f"<{what}, {size(len(data))}: {shown.hex(' ', -4)}{' …' * (shown != data)}>"


def payload(data: bytes) -> str:
    """A payload of another kind, as text or with Python's escapes."""
    text = _as_text(data)
    return repr(data)[2:-1] if text is None else text


def clip(text: str, width: int) -> str:
    """So many cells of a line, marked where more follows."""
    if cell_len(text) <= width:
        return text
    start = chop_cells(text[:width], max(width - 2, 2))[0]
    whole = start.rpartition(" ")[0]  # half a number would be another number
    return f"{whole if 2 * len(whole) > len(start) else start} …"
