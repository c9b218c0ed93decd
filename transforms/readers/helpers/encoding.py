"""The one way in for text: any encoding and any line ends become UTF-8 with LF."""

import codecs
import io

from corpusmill.schemas.errors import DataError, UsageError
from corpusmill.transforms.readers.batch import Problem, Source
from corpusmill.transforms.readers.helpers.content import HEAD_BYTES, Content, naming

READ_AS_UTF8 = "files that are plainly UTF-8, and were read so in spite of --encoding"

_DOUBTFUL, _CERTAIN = 4, 32  # characters beyond ASCII
_WITH_BOM = ("utf-8", "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
# What Windows writes under these names holds more characters than Python's codecs of the names.
_SUPERSETS = {"gb2312": "gb18030", "gbk": "gb18030", "big5": "cp950", "euc_kr": "cp949"}
_SUPERSETS |= {"shift_jis": "cp932", "utf-8-sig": "utf-8"}
_SUPERSETS |= {"utf-16": "utf-16-le", "utf-32": "utf-32-le"}
_USUAL_NAMES = {"gb18030": "gbk", "cp932": "shift-jis"}
_LIKELY = ["cp1252", "gb18030", "big5", "cp932", "euc_jp", "cp949", "cp1251", "cp1250", "koi8_r"]

# Bytes that do not decode become 0xFF, which is never UTF-8. So the reader finds their row.
_SPOIL = "corpusmill.spoil"
codecs.register_error(_SPOIL, lambda error: ("\udcff", error.end))


def codec_name(encoding: str | None) -> str:
    """Python's codec for the value of --encoding."""
    try:
        name = codecs.lookup(encoding or "utf-8").name
        b"text".decode(name, "ignore")
    except (LookupError, UnicodeError):
        raise UsageError(
            f"there is no encoding {encoding!r}",
            "Give --encoding a name such as gbk, big5, shift-jis, cp1252 or utf-16.",
        ) from None
    return _SUPERSETS.get(name, name)


def as_text(content: Content, encoding: str | None, *, exact: bool = False) -> Content:
    """UTF-8 with no BOM, whose lines end in LF or CRLF. `exact` keeps a UTF-8 BOM, and CRs."""
    if content.fault:
        raise content.fault
    marked = next((x for x in _WITH_BOM if content.head.startswith("\ufeff".encode(x))), None)
    name = marked or codec_name(encoding)
    if marked and not (exact and name == "utf-8"):
        content.drop(len("\ufeff".encode(name)))
    elif not marked and not name.startswith(("utf-16", "utf-32")):
        _check_nuls(content.head)
        if name != "utf-8" and _plainly_utf8(content.head, encoding):
            name, content.note = "utf-8", READ_AS_UTF8
    content.encoding = name
    # Among LFs, a stray CR is a character: taking it for a line end would misalign two files.
    head = content.head.decode(name, "ignore") if b"\r" in content.head and not exact else ""
    cr_ends = head.count("\r") - head.count("\r\n") > head.count("\n")
    if name == "utf-8" and not cr_ends:
        return content
    errors = "surrogateescape" if name == "utf-8" else _SPOIL
    text = io.TextIOWrapper(content, name, errors, newline=None if cr_ends else "")
    return content.through(
        iter(lambda: text.read(HEAD_BYTES).encode(errors="surrogateescape"), b"")
    )


def decode_text(data: bytes, path: str, encoding: str | None = None) -> str:
    """A small file as clean text: LF line ends, and no BOM."""
    with naming(path):
        content = as_text(Content.of(Source(path, io.BytesIO(data), len(data))), encoding)
        try:
            return content.read().decode().replace("\r\n", "\n")
        except UnicodeDecodeError as error:
            raise undecodable_file(error, content.encoding) from None


def decode_side_file(data: bytes, path: str, encoding: str | None) -> str:
    """A word list or the like. The job's encoding applies only where it is not Unicode."""
    try:
        return decode_text(data, path)
    except DataError:
        if encoding is None:
            raise
        return decode_text(data, path, encoding)


def undecodable(error: UnicodeDecodeError, encoding: str, *, guess: bool = True) -> Problem:
    """Explains a failure to decode what `as_text` gave. A guess takes some milliseconds."""
    if encoding != "utf-8":
        return Problem(f"some bytes are not {encoding}", "Check --encoding, or mend the file.")
    fix = "Name the file's encoding with --encoding, or save it as UTF-8."
    if guess:
        from charset_normalizer import from_bytes

        start = max(error.object.rfind(b"\n", 0, error.start) + 1, error.start - 2048)
        sample = error.object[start : start + 16384]
        sample = sample.rpartition(b"\n")[0] or sample
        fits = from_bytes(sample, threshold=1.0, cp_isolation=_LIKELY)
        if best := fits.best():
            # A few accents fit several code pages, of which cp1252 is by far the commonest.
            tied = {n for x in fits if x.chaos <= best.chaos for n in x.could_be_from_charset}
            western = "cp1252" in tied and not best.multi_byte_usage
            name = "cp1252" if western else _USUAL_NAMES.get(best.encoding, best.encoding)
            fix = f"It may be {name}: if so, add --encoding {name}."
    return Problem(f"byte 0x{error.object[error.start]:02x} is not UTF-8", fix)


def undecodable_file(error: UnicodeDecodeError, encoding: str) -> DataError:
    """The same as a failure, where the bytes began at the start of the file."""
    problem, line = undecodable(error, encoding), error.object.count(b"\n", 0, error.start) + 1
    return DataError(problem.what, problem.fix, line=line)


def _check_nuls(head: bytes) -> None:
    """UTF-16 and binary files can decode with no error, and wrongly."""
    if b"\0" in head and head.count(b"\0") > max(1, len(head) // 5):
        even, odd = head[::2].count(b"\0"), head[1::2].count(b"\0")
        if min(even, odd) * 10 > max(even, odd):
            raise DataError("this is not text, nor a format that can be read", "Leave it out.")
        wide = "utf-16-le" if odd > even else "utf-16-be"
        raise DataError("the text looks like UTF-16 with no BOM", f"If so, add --encoding {wide}.")


def _plainly_utf8(head: bytes, encoding: str | None) -> bool:
    """A few characters of another encoding can be valid UTF-8 by chance. Dozens cannot."""
    try:
        text = codecs.getincrementaldecoder("utf-8")().decode(head)
    except UnicodeDecodeError:
        return False
    evidence = len(text) - len(text.encode("ascii", "ignore"))
    if _DOUBTFUL <= evidence < _CERTAIN:
        raise DataError(
            f"the text is valid UTF-8, which --encoding {encoding} would garble",
            "Save all the files in one encoding, or save this one with a BOM.",
        )
    return evidence >= _CERTAIN
