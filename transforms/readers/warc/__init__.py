"""WARC and WET files, as crawlers and Common Crawl write them. Every record is a row."""

import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from pydantic import Field

from corpusmill.schemas import limits
from corpusmill.schemas.errors import DataError
from corpusmill.schemas.funnel import NO_TEXT, NOT_A_PAGE
from corpusmill.schemas.hashing import hash_bytes
from corpusmill.transforms.readers import batch
from corpusmill.transforms.readers.batch import Batch, Reading
from corpusmill.transforms.readers.helpers.content import HEAD_BYTES, Content
from corpusmill.transforms.readers.helpers.table_batch import TableBatch
from corpusmill.transforms.readers.reader import Reader
from corpusmill.transforms.readers.warc import pages
from corpusmill.transforms.readers.warc.warc_records import Record, gzip_members, records

_HEADERS = {"url": "WARC-Target-URI", "date": "WARC-Date", "id": "WARC-Record-ID"}
_SCHEMA = pa.schema([(name, pa.large_string()) for name in ("text", *_HEADERS)])
_HTML = re.compile(r"(?i)text/html|application/xhtml\+xml")
_AGAIN = "Copy or download the file again."


class Warc(Reader):
    suffixes = (".warc", ".wet")
    magic = rb"WARC/[01]\.\d\d?\r?\n"

    extract: Literal["precise", "fast"] = Field(
        "precise", description="how the pages of a WARC file become text"
    )

    @classmethod
    def recognise(cls, content: Content, reading: Reading) -> bool:
        damaged = content.fault is not None and content.suffix in cls.suffixes
        return damaged or super().recognise(content, reading)

    def read(self, content: Content, reading: Reading) -> Iterator[Batch]:
        pages.library("resiliparse")
        content.source.libraries |= {"resiliparse", *["trafilatura"] * (self.extract == "precise")}
        first, size = 1, 0
        held: list[Record] = []
        for record in records(_pieces(content)):
            held.append(record)
            size += len(record.data)
            if size >= batch.BATCH_BYTES:
                yield _Deferred(np.arange(len(held)) + first, held, self._batch)
                first, size, held = first + len(held), 0, []
        if held:
            yield _Deferred(np.arange(len(held)) + first, held, self._batch)

    def _batch(self, held: list[Record], lines: np.ndarray) -> TableBatch:
        rows: list[dict[str, str]] = [{} for _ in held]
        made = TableBatch(lines, _SCHEMA.empty_table(), show=lambda n: _shown(held[n], rows[n]))
        for number, (record, row) in enumerate(zip(held, rows, strict=True)):
            try:
                text = self._text(record, row, made)
            except DataError as error:
                made.reject(number, error.what, error.fix)
                continue
            if text and not text.isspace():
                row["text"] = text
            else:
                made.dropped[number] = NOT_A_PAGE if text is None else NO_TEXT
        made._rows = pa.Table.from_pylist(rows, _SCHEMA)
        return made

    def _text(self, record: Record, row: dict[str, str], made: Batch) -> str | None:
        """None unless the record is a page. Fills in the row's other columns."""
        if record.damage:
            raise DataError(f"the WARC record is damaged: {record.damage}", _AGAIN)
        try:
            parsed = pages.library("fastwarc.warc").WarcRecord.from_bytes(record.data)
            for column, header in _HEADERS.items():
                row[column] = parsed.headers.get(header, "").strip("<>")
            body = _body(parsed, record)
        except (OSError, ValueError) as error:
            raise DataError(f"the WARC record cannot be read: {error}", _AGAIN) from None
        if body is None:
            return None
        text, whole = pages.decode_page(body, parsed.http_charset)
        made.counts.note("pages with undecodable bytes", not whole)
        if parsed.headers.get("WARC-Type") == "conversion":
            return text.replace("\r\n", "\n")
        return pages.EXTRACTORS[self.extract](text)


def _body(parsed: Any, record: Record) -> bytes | None:
    """Of an HTML page that was fetched with success, or of a WET file's text."""
    headers, kind = parsed.headers, parsed.headers.get("WARC-Type")
    media = headers.get("Content-Type", "")
    if kind == "response" and parsed.is_http:
        parsed.parse_http(auto_decode="none", quirks_mode=True)
        if parsed.http_headers.status_code != 200:
            return None
        media = parsed.http_content_type or headers.get("WARC-Identified-Payload-Type", "")
    plain = kind == "conversion" and media.startswith("text/plain")
    if not plain and not (kind in ("response", "resource") and _HTML.match(media)):
        return None
    if not record.cut:
        if not record.matches(headers.get("WARC-Block-Digest", "")):
            raise DataError("the WARC record is damaged: it does not match its digest", _AGAIN)
        body = parsed.reader.read()
        if kind == "response" and parsed.is_http:
            body = pages.sent_body(body, parsed.http_headers)
        if len(body) <= limits.PAGE_BYTES:
            return body
    what = f"the page is larger than the limit of {limits.PAGE_BYTES >> 20} MiB"
    raise DataError(what, "Have the crawler truncate its pages.")


def _shown(record: Record, row: dict[str, str]) -> str:
    if "text" in row:
        return f"{row['url']} {row['text']}"
    return record.data[:4096].partition(b"\r\n\r\n")[0].decode(errors="replace")


def _pieces(content: Content) -> Iterator[bytes | Record]:
    stream = content.source.stream
    if not content.direct and not content.depth:
        place = stream.tell()
        stream.seek(0)
        start = stream.read(HEAD_BYTES)
        with suppress(zlib.error):
            if zlib.decompressobj(31).decompress(start, 5) == b"WARC/":
                return gzip_members(stream)
        if content.fault and start.startswith(b"\x1f\x8b"):
            return gzip_members(stream)
        stream.seek(place)
    return iter(partial(content.read, HEAD_BYTES), b"")


class _Deferred(TableBatch):
    """Extracts its pages when first used, since the workers that share a file all read it."""

    _LATE = ("_rows", "_show", "problems", "dropped", "counts")

    def __init__(self, lines: np.ndarray, held: list[Record], make: Callable[..., Batch]) -> None:
        super().__init__(lines, _SCHEMA.empty_table())
        self._held, self._make = held, make
        for name in self._LATE:
            delattr(self, name)

    def hashes(self) -> np.ndarray:
        return hash_bytes(record.data for record in self._held)

    def __getattr__(self, name: str) -> Any:
        if name not in self._LATE:
            raise AttributeError(name)
        made = self._make(self._held, self.lines)
        for each in self._LATE:
            vars(self).setdefault(each, getattr(made, each))
        return vars(self)[name]
