"""TFRecord framing: a length, its checksum, the payload, and the payload's checksum."""

import struct
from functools import cache, lru_cache
from itertools import pairwise

import google_crc32c
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.schemas import lists, wire
from corpusmill.schemas.errors import CorpusmillError

HEADER = 12
FOOTER = 4
OVERHEAD = HEADER + FOOTER
_MASK = 0xA282EAD8
_ONES = 0xFFFFFFFF
_POLYNOMIAL = 0x82F63B78
_LENGTH = struct.Struct("<Q")

if google_crc32c.implementation != "c":
    raise CorpusmillError(
        "google-crc32c is installed without its C extension, and would be very slow",
        "Install its wheel: pip install --force-reinstall --only-binary :all: google-crc32c",
    )


def frame(payloads: pa.LargeBinaryArray) -> pa.LargeBinaryArray:
    """Each payload as it stands in a file. `wire.contents` of the result is the file."""
    footers = wire.from_rows(checksums(payloads)[:, None])
    return wire.join([wire.look_up(wire.sizes(payloads), header), payloads, footers])


def unframe(data: bytes, bounds: np.ndarray) -> pa.LargeBinaryArray:
    """The payloads of the records between these bounds."""
    edges = np.stack([bounds[:-1] + HEADER, bounds[1:] - FOOTER], axis=1).reshape(-1)
    every_other = lists.from_numpy(np.arange(0, len(edges), 2))
    return pc.take(wire.binary(data, edges), every_other, boundscheck=False)


def index_lines(sizes: np.ndarray, start: int) -> bytes:
    """The .tfindex lines of framed records of these sizes, the first at the offset `start`."""
    columns = (lists.bounds_of(sizes)[:-1] + start, np.asarray(sizes, np.int64))
    offset, size = (
        pc.cast(lists.from_numpy(numbers), pa.large_string()).view(pa.large_binary())
        for numbers in columns
    )
    space, newline = wire.from_bytes([b" ", b"\n"])
    return bytes(wire.contents(wire.join([offset, space, size, newline])))


@lru_cache(maxsize=1 << 14)
def header(size: int) -> bytes:
    length = struct.pack("<Q", size)
    return length + struct.pack("<I", checksum(length))


def checksum(data: bytes | memoryview) -> int:
    crc = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + _MASK) & 0xFFFFFFFF


def checksums(payloads: pa.LargeBinaryArray) -> np.ndarray:
    crcs = map(google_crc32c.value, payloads.to_pylist())
    return masked(np.fromiter(crcs, np.uint32, len(payloads)))


def masked(crcs: np.ndarray) -> np.ndarray:
    return (crcs >> 15 | crcs << 17) + np.uint32(_MASK)


def unmasked(stored: np.ndarray) -> np.ndarray:
    turned = stored - np.uint32(_MASK)
    return turned << 15 | turned >> 17


def stated_length(data: bytes, at: int = 0) -> int | None:
    """The length in the header at `at`, or None unless a header is there and its checksum holds."""
    if len(data) < at + HEADER:
        return None
    length, stored = struct.unpack_from("<QI", data, at)
    return length if checksum(data[at : at + 8]) == stored else None


def payload_holds(data: bytes, at: int, length: int) -> bool:
    """Whether a record at `at` with a payload of this length ends in that payload's checksum."""
    end = at + HEADER + length
    stored = data[end : end + FOOTER]
    return stored == struct.pack("<I", checksum(memoryview(data)[at + HEADER : end]))


def length_from_checksum(data: bytes, at: int) -> int:
    """The one length below 2^32 that the checksum in the header at `at` belongs to."""
    crc = int(unmasked(np.frombuffer(data, "<u4", 1, at + 8))[0])
    return _rewind(crc ^ _ONES, 64) ^ _ONES


def walk(data: bytes, stop: int) -> np.ndarray:
    """The bounds of the whole records that begin before `stop`, by their unchecked lengths."""
    bounds, at, size = [0], 0, len(data)
    stop = min(stop, size - OVERHEAD + 1)
    length_at, add = _LENGTH.unpack_from, bounds.append
    while at < stop:
        at += length_at(data, at)[0] + OVERHEAD
        add(at)
    return np.array(bounds[:-1] if at > size else bounds, np.int64)


def headers_hold(data: bytes, starts: np.ndarray) -> np.ndarray:
    """Whether each of these places holds a length below 2^32 and that length's checksum."""
    words = _words(data)
    lengths = words[starts]
    low, high = _length_tables()
    crcs = low[lengths & 0xFFFF] ^ high[lengths >> 16]
    return (words[starts + 4] == 0) & (masked(crcs) == words[starts + 8])


def find_headers(data: bytes) -> np.ndarray:
    """Every place at which a header's checksum holds."""
    if len(data) < HEADER:
        return np.zeros(0, np.int64)
    words = _words(data)
    places = np.flatnonzero((words[4:-4] == 0) & (words[8:] != 0))
    return places[headers_hold(data, places)]


def count_good(data: bytes, bounds: np.ndarray, *, payloads: bool = True) -> int:
    """How many of the records between these bounds come before the first with a bad checksum."""
    if len(bounds) < 2:
        return 0
    holds = headers_hold(data, bounds[:-1])
    good = len(holds) if holds.all() else int(holds.argmin())
    bounds = bounds[: good + 1]
    if not good or not payloads or (good > 16 and _all_payloads_hold(data, bounds)):
        return good
    for number, (start, end) in enumerate(pairwise(bounds.tolist())):
        if not payload_holds(data, start, end - start - OVERHEAD):
            return number
    return good


def _all_payloads_hold(data: bytes, bounds: np.ndarray) -> bool:
    """Checks every payload in one call, where a call a record would cost more than the sums.

    A payload followed by its CRC register leaves the register at 0. Each header is replaced by
    bytes that take it from 0 to its starting value. So it ends at 0 where all is well, and what
    a bad payload leaves in it is never shifted out.
    """
    copy = bytearray(memoryview(data)[: bounds[-1]])
    words, starts, footers = _words(copy), bounds[:-1], bounds[1:] - FOOTER
    words[footers] = ~unmasked(words[footers])
    words[starts] = 0
    words[starts + 8] = _rewind(_ONES, 32)
    return google_crc32c.extend(_ONES, copy) == _ONES


def _words(data: bytes | bytearray) -> np.ndarray:
    """The 32-bit number that starts at each byte."""
    return np.ndarray((len(data) - 3,), "<u4", data, strides=(1,))


def _rewind(register: int, bits: int) -> int:
    """The CRC register as it was before this many zero bits went in."""
    for _ in range(bits):
        register = (register ^ _POLYNOMIAL) << 1 | 1 if register >> 31 else register << 1
    return register


@cache
def _length_tables() -> tuple[np.ndarray, np.ndarray]:
    """A CRC is affine, so that of a length is the XOR of a value for each of its halves."""
    zero = google_crc32c.value(bytes(8))
    tables = []
    for bits in (range(16), range(16, 32)):
        table = np.zeros(1, np.uint32)
        for bit in bits:
            change = google_crc32c.value(_LENGTH.pack(1 << bit)) ^ zero
            table = np.concatenate([table, table ^ np.uint32(change)])
        tables.append(table)
    return tables[0] ^ np.uint32(zero), tables[1]
