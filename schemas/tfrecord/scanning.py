"""An open TFRecord file to batches of checked payloads."""

from collections.abc import Callable, Iterator
from typing import BinaryIO

from corpusmill.schemas import limits
from corpusmill.schemas.errors import DataError
from corpusmill.schemas.payloads import Payloads
from corpusmill.schemas.tfrecord import framing, salvage
from corpusmill.schemas.tfrecord.framing import HEADER, OVERHEAD
from corpusmill.schemas.tfrecord.salvage import Lost
from corpusmill.schemas.tfrecord.window import Window

BATCH_BYTES = 1 << 20
_SALVAGE = "Restore the file, or keep what is whole with `corpusmill decode --on-error skip`."


def read_payloads(
    stream: BinaryIO,
    path: str,
    compression: str = "none",
    *,
    start: int = 0,
    end: int | None = None,
    first: int = 0,
    on_lost: Callable[[Lost], None] | None = None,
    check_payloads: bool = True,
    batch_bytes: int | None = None,
) -> Iterator[Payloads]:
    """The records that begin in [start, end), in batches of about 1 MB, both checksums checked.

    A record must begin at `start`; `first` is its number. Damage raises a DataError, once the
    records before it are given. With `on_lost`, each damaged stretch is reported to it instead,
    and only the records given are numbered.
    """
    window = Window(stream, compression, start, thorough=on_lost is not None)
    most = batch_bytes or BATCH_BYTES
    while end is None or window.offset < end:
        wanted = most if end is None else min(most, end - window.offset)
        window.fill(max(wanted, HEADER))
        length = framing.stated_length(window.data)
        if length is not None and length <= limits.RECORD_BYTES:
            window.fill(length + OVERHEAD)
        bounds = framing.walk(window.data, wanted)
        if good := framing.count_good(window.data, bounds, payloads=check_payloads):
            bounds = bounds[: good + 1]
            payloads, offsets = framing.unframe(window.data, bounds), bounds + window.offset
            window.skip(int(bounds[-1]))
            yield Payloads(path, first, payloads, offsets)
            first += good
            continue
        if not window.data and not window.fault:
            return
        offset, what = window.offset, _fault(window, length)
        if on_lost is None:
            raise DataError(f"record {first} at offset {offset}: {what}", _SALVAGE, file=path)
        if salvage.skip_damage(window):
            on_lost(Lost(path, offset, window.offset, what))
        else:
            # What a broken compressed stream still held is not known.
            on_lost(Lost(path, offset, None if window.fault else window.offset, what))
            return


def _fault(window: Window, length: int | None) -> str:
    size = len(window.data)
    if length is not None and length > limits.RECORD_BYTES:
        return f"its length is given as {length:,} bytes, and the limit is {limits.RECORD_BYTES:,}"
    doubt = "this is not a TFRecord file, or " if length is None and not window.offset else ""
    if length is None and size >= HEADER:
        return f"{doubt}the checksum of the record's length is wrong"
    if length is not None and size >= length + OVERHEAD:
        return "the checksum of the record's data is wrong"
    if window.fault:
        return doubt + window.fault
    if length is None:
        return f"{doubt}the file is cut short inside the record's header"
    return f"the file is cut short: it has {size:,} of the record's {length + OVERHEAD:,} bytes"


def find_record(stream: BinaryIO, offset: int) -> int:
    """Where the first record at or after an offset of a plain file begins, or the file's end.

    This is a guess: a header from which good headers run on for a batch, or to the end. A long
    payload that holds framed records can mislead it, and so can damage. So check it against the
    `end` of the last batch of the range before.
    """
    if not offset:
        return 0
    window = Window(stream, "none", offset)
    while salvage.skip_to_header(window):
        window.fill(BATCH_BYTES)
        data = window.data
        bounds = framing.walk(data, len(data))
        good = framing.count_good(data, bounds, payloads=False)
        rest = int(bounds[good])
        if len(data) - rest < HEADER:
            if rest == len(data) or len(data) >= BATCH_BYTES:
                return window.offset
        elif framing.stated_length(data, rest) is not None:
            return window.offset
        window.skip(max(rest, 1))
    return stream.seek(0, 2)
