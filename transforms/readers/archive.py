"""The files within a zip or tar archive, without unpacking it."""

import lzma
import posixpath
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, Self

from corpusmill.schemas import limits
from corpusmill.schemas.errors import DataError
from corpusmill.schemas.manifest import TRAIN, Archive
from corpusmill.schemas.splits import deciding_name, split_names
from corpusmill.transforms.readers.batch import Batch, Reading, Source
from corpusmill.transforms.readers.helpers import bookkeeping
from corpusmill.transforms.readers.helpers.content import HEAD_BYTES, Content, naming
from corpusmill.transforms.readers.helpers.detect import read_content
from corpusmill.transforms.readers.helpers.encoding import codec_name
from corpusmill.transforms.readers.reader import Reader
from corpusmill.transforms.readers.xlsx import read_workbook

_UTF8_NAME, _ENCRYPTED = 0x800, 0x1  # a zip member's flags
_WORKBOOKS = {"xl/workbook.xml", "xl/workbook.bin"}
_DOCUMENTS = {"[Content_Types].xml", "META-INF/container.xml"}
_UNPACK = "Unpack the archive, and give the folder."
_FAULTS = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, ValueError)


class Zip(Reader):
    suffixes = (".zip",)
    magic = rb"PK(\x03\x04|\x05\x06)"

    def splittable(self, content: Content, reading: Reading) -> bool:
        with content.as_file() as stream, _explaining("zip"), zipfile.ZipFile(stream) as archive:
            return not _is_workbook(archive) and len(_listed(archive, content, reading)) > 1

    def read(self, content: Content, reading: Reading) -> Iterator[Batch]:
        return _zip(content, _within(content, reading))


class Tar(Reader):
    suffixes = (".tar", ".tgz")
    magic = rb"(?s).{257}ustar(\x0000|  \0)"

    def read(self, content: Content, reading: Reading) -> Iterator[Batch]:
        return _tar(content, _within(content, reading))


def _within(content: Content, reading: Reading) -> Reading:
    """--format speaks of the members, unless it names the archive."""
    if content.depth >= limits.ARCHIVE_DEPTH:
        what = f"archives are nested deeper than the limit of {limits.ARCHIVE_DEPTH}"
        raise DataError(what, _UNPACK)
    return replace(reading, format=None) if reading.format in ("zip", "tar") else reading


def _zip(content: Content, reading: Reading) -> Iterator[Batch]:
    with content.as_file() as stream:
        with _explaining("zip"):
            archive = zipfile.ZipFile(stream)
        if _is_workbook(archive):
            with _explaining("zip"):
                yield from read_workbook(stream, reading, archive)
            return
        if _DOCUMENTS & set(archive.namelist()):
            raise DataError("this is an office document or an e-book", "Save it as plain text.")
        members = _listed(archive, content, reading)
        for number in content.share([info.compress_size + 100 for _, info in members]):
            name, info = members[number]
            if info.flag_bits & _ENCRYPTED:
                raise DataError(f"{name} in the archive needs a password", _UNPACK)
            if info.external_attr >> 28 == 0xA:
                raise DataError(f"{name} in the archive is a link", _UNPACK)
            with _explaining("zip"):
                member = archive.open(info)
            yield from _member("zip", content, name, member.read, reading)


def _is_workbook(archive: zipfile.ZipFile) -> bool:
    names = set(archive.namelist())
    return bool(names & _WORKBOOKS) or {"mimetype", "content.xml"} <= names


def _listed(
    archive: zipfile.ZipFile, content: Content, reading: Reading
) -> list[tuple[str, zipfile.ZipInfo]]:
    """Sorted by path, as a folder is."""
    files = (info for info in archive.infolist() if not info.filename.endswith(("/", "\\")))
    named = ((_path(_zip_name(info, reading)), info) for info in files)
    return sorted((each for each in named if _counts(each[0], content)), key=lambda each: each[0])


def _zip_name(info: zipfile.ZipInfo, reading: Reading) -> str:
    """Most tools write names in the system's encoding, and do not say which."""
    for encoding in () if info.flag_bits & _UTF8_NAME else ("utf-8", codec_name(reading.encoding)):
        with suppress(UnicodeError):
            return info.filename.encode("cp437").decode(encoding).replace("\\", "/")
    return info.filename.replace("\\", "/")


class _CheckedHeader(tarfile.TarInfo):
    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        """tarfile takes a cut or damaged header for the end of the archive."""
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":
                raise
            raise tarfile.ReadError(str(error)) from None


def member_names(content: Content, reading: Reading) -> Iterator[tuple[str, int]]:
    """The path of each member that is data, with the bytes that were unpacked to reach it."""
    if Tar.recognise(content, reading):
        members = _tar_members(_open_tar(content, reading), content)
        yield from ((name, info.offset) for name, info in members)
    elif Zip.recognise(content, reading):
        with content.as_file() as stream, _explaining("zip"), zipfile.ZipFile(stream) as archive:
            yield from ((name, 0) for name, _ in _listed(archive, content, reading))


def _open_tar(content: Content, reading: Reading) -> Any:
    with _explaining("tar"):
        return tarfile.open(
            fileobj=content,
            mode="r|",
            tarinfo=_CheckedHeader,
            encoding=codec_name(reading.encoding).replace("utf-16-le", "utf-8"),
            errors="backslashreplace",
        )


def _tar_members(archive: Any, content: Content) -> Iterator[tuple[str, tarfile.TarInfo]]:
    while True:
        with _explaining("tar"):
            info = archive.next()
        if info is None:
            return
        archive.members.clear()
        name = _path(info.name)
        if info.isdir() or not _counts(name, content):
            continue
        if info.issym() or info.islnk():
            raise DataError(f"{name} in the archive is a link", _UNPACK)
        if info.isfile():
            yield name, info


def _tar(content: Content, reading: Reading) -> Iterator[Batch]:
    archive = _open_tar(content, reading)
    for name, info in _tar_members(archive, content):
        yield from _member("tar", content, name, archive.extractfile(info).read, reading)
    # Reading on also brings a compressed archive to its checksum.
    while rest := archive.fileobj.read(HEAD_BYTES):
        if rest.strip(b"\0"):
            raise DataError("more follows the end of the tar archive", _UNPACK)


def _path(name: str) -> str:
    return "/".join(part for part in name.split("/") if part not in ("", ".", ".."))


def _counts(path: str, content: Content) -> bool:
    """Whether the member is data, by the rules of a folder, and belongs to the input's split."""
    source = content.source
    bookkeeping.refuse_table_log(path, source.path)
    archive = source.archive or Archive()
    if bookkeeping.passed_over(path):
        return False
    if bookkeeping.is_excluded(f"{source.path}/{path}", source.path, archive.exclude or ()):
        return False
    if archive.splits:
        return (
            archive.splits[next(x for x in _prefixes(path) if x in archive.splits)] == source.split
        )
    name = deciding_name(split_names(path)) if archive.unlisted else None
    if name and name.split not in (TRAIN, source.split) and bookkeeping.has_rows(path):
        raise DataError(
            f"{path} in the archive is named for {name.split}, and would go to {source.split}",
            f"Unpack the archive, so that each file goes to its split. To train on all of it, "
            f"give it as --split {TRAIN}=INPUT.",
        )
    return True


def _prefixes(path: str) -> Iterator[str]:
    while path:
        yield path
        path = path.rpartition("/")[0]
    yield ""


def _member(
    kind: str, archive: Content, name: str, read: Callable[[int], bytes], reading: Reading
) -> Iterator[Batch]:
    def checked(size: int) -> bytes:
        with _explaining(kind):
            return read(size)

    outer = archive.source
    source = Source(f"{outer.path}/{name}", outer.stream, 0, libraries=outer.libraries)
    with naming(source.path):
        content = Content(source, name, checked)
        content.depth = archive.depth + 1
        if content.fault:
            raise content.fault
        for made in read_content(content.unpacked(), reading):
            made.member = f"{name}/{made.member}" if made.member else name
            made.subfolder = made.subfolder or posixpath.basename(posixpath.dirname(name)) or None
            yield made


@contextmanager
def _explaining(kind: str) -> Iterator[None]:
    try:
        yield
    except NotImplementedError as error:
        raise DataError(f"the {kind} archive cannot be read: {error}", _UNPACK) from None
    except (*_FAULTS, OSError) as error:
        if getattr(error, "errno", None) not in (None, 22):  # 22: a seek to before its start
            raise
        what = f"the {kind} archive is cut short or damaged: {error}"
        raise DataError(what.removesuffix(": "), "Copy or download it again.") from None
