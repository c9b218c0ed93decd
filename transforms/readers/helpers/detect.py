"""A file's reader: by its content, then by its suffix, then by the columns that are asked for."""

import re
from collections.abc import Iterator

from corpusmill.schemas.errors import DataError, UsageError
from corpusmill.transforms.readers.batch import Batch, Reading
from corpusmill.transforms.readers.helpers.content import Content
from corpusmill.transforms.readers.helpers.dialect import looks_like_table
from corpusmill.transforms.readers.helpers.encoding import as_text
from corpusmill.transforms.readers.reader import Reader, reader_classes

_FOREIGN = {
    b"%PDF-": "a PDF file",
    b"ARROW1\0": "an Arrow file",
    b"\xff\xff\xff\xff": "an Arrow stream",
    b"SQLite format 3\0": "an SQLite database",
    b"7z\xbc\xaf": "a 7z archive",
    b"Rar!\x1a": "a RAR archive",
    b"\x04\x22\x4d\x18": "an LZ4 file",
    b"{\\rtf1": "an RTF file",
}
_LFS = b"version https://git-lfs.github.com/spec/"
_XML = rb"\s*(?:<[?!][^>]*>\s*)*<"
# XML among a corpus's documents is one of them. These hold a whole corpus.
_XML_DUMP = re.compile(_XML + rb"(?:mediawiki|tmx|PubmedArticleSet|dblp|\w+>\s*<row Id=)")


def read_content(content: Content, reading: Reading) -> Iterator[Batch]:
    """The batches of a file, or of a member of an archive."""
    reader, content = identify(content, reading)
    source = content.source
    if content.direct and (source.start or source.stop is not None):
        content.ranged = reader.splittable(content, reading)
    if source.start and not content.ranged:
        return
    for number, made in enumerate(reader.read(content, reading)):
        if content.note and not number and not source.start:
            made.counts.note(content.note, 1)
        yield made


def identify(content: Content, reading: Reading) -> tuple[Reader, Content]:
    """The file's reader, and the content as that reader takes it."""
    kinds = reader_classes()
    if reading.format is not None and reading.format not in kinds:
        raise UsageError(f"there is no format {reading.format!r}", f"Use {', '.join(kinds)}.")
    suffix = content.suffix
    claimed = reading.format or next((x for x in kinds if suffix in kinds[x].suffixes), None)
    # A dataset's manifest says more of its shards than their suffix does.
    for name in ("dataset", claimed, *kinds) if claimed else kinds:
        kind = kinds[name]
        by_name = name == claimed and kind.magic is None
        if not kind.text and (by_name or kind.recognise(content, reading)):
            return kind.given(reading.options), content
    _refuse_foreign(content, reading)
    if claimed and not kinds[claimed].text:
        raise DataError(
            f"this is not a {claimed} file" if content.head else f"the {claimed} file is empty",
            "Copy it again, or name its real format with --format.",
        )
    packed_xml = suffix == ".xml" and not content.name.lower().endswith(".xml")
    content = as_text(content, reading.encoding, exact=reading.exact and claimed in (None, "text"))
    shown = (name for name, kind in kinds.items() if kind.text and kind.recognise(content, reading))
    name = reading.format or next(shown, claimed) or _by_columns(content, reading)
    if name == "text" and not reading.format and (packed_xml or _XML_DUMP.match(content.head)):
        raise DataError(
            "this is a dump in XML, and its markup would be read as text",
            "Extract its text to JSONL first. To keep the markup, add --format text.",
        )
    if name != "text" and content.head.startswith(b"\xef\xbb\xbf"):
        content.drop(3)
    return kinds[name].given(reading.options), content


def _refuse_foreign(content: Content, reading: Reading) -> None:
    if content.fault:
        raise content.fault
    if content.head.startswith(_LFS) and reading.format != "text":
        raise DataError("this is a Git LFS pointer, not the data", "Fetch it with git lfs pull.")
    for magic, kind in _FOREIGN.items():
        if content.head.startswith(magic) and reading.format != "text":
            raise DataError(f"this is {kind}, which cannot be read", "Save it as text or a table.")


def _by_columns(content: Content, reading: Reading) -> str:
    if reading.default_format:
        return reading.default_format
    if reading.columns not in ((), ("text",)):
        return "csv"
    if not reading.columns and reading.document != "file":
        return "text"
    return "csv" if looks_like_table(content.head, reading.columns) else "text"
