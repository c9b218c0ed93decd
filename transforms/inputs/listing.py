"""The files that one INPUT names: a file, a folder, a glob, a dataset, or aligned files."""

import contextlib
import errno
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

from corpusmill import storage
from corpusmill.dataset.as_input import files_of
from corpusmill.dataset.dataset import Dataset, has_manifest, read_manifest
from corpusmill.schemas.addresses import is_address, unmarked
from corpusmill.schemas.errors import DataError, UsageError
from corpusmill.schemas.manifest import MANIFEST, PENDING, TRAIN, WORK, Input
from corpusmill.schemas.wording import plural, some
from corpusmill.storage import FileInfo, credentials
from corpusmill.transforms.readers.batch import Reading
from corpusmill.transforms.readers.helpers import bookkeeping

_WILD = re.compile(r"[*?\[]")
_BESIDE_SHARDS = re.compile(
    r"(dataset_info|features|metadata)\.json|schema\.pbtxt|.*\.(tfindex|labels\.txt)"
)
_FOLDERS_PROBED = 50  # each costs a store two or three requests
_NEW_FOLDER = "Give -o a new folder."


class Listed(NamedTuple):
    file: Input
    below: str | None  # its path below the INPUT; None for a dataset's shard, which has a split


@dataclass
class Lister:
    output: str
    exclude: Sequence[str]
    reading: Reading
    passed_over: dict[str, list[str]] = field(default_factory=dict)  # paths, by kind

    def __post_init__(self) -> None:
        _real_folder.cache_clear()
        self.output = self.output and _real_folder(self.output)

    def files(self, name: str) -> Iterator[Listed]:
        """They are in train, but for a dataset's shards."""
        if not name:
            raise UsageError("an INPUT is empty", "Check the variable that should hold its path.")
        path = storage.absolute(name)
        if info := storage.stat(path):
            if not self._excluded(path, path.rpartition("/")[0]):
                yield Listed(_input(info), _own_name(info))
        elif _real_folder(path) != self.output and (dataset := _dataset(path)):
            for split, stored in files_of(dataset, self.reading):
                file, marks = _file(dataset.path(stored)), {"split": split, "dataset": True}
                if not self._excluded(file.path, path):
                    yield Listed(_input(file).model_copy(update=marks), None)
        elif twins := self._twins(name):
            yield from (Listed(_input(a, twin=_input(b)), below) for below, a, b in twins)
        else:
            for below, info in self._search(name).items():
                yield Listed(_input(info, below.split("/")[0] if "/" in below else None), below)

    def notices(self) -> Iterator[str]:
        for kind, paths in self.passed_over.items():
            yield f"Passed over, as {kind}: {some(paths)}. To read one, give it as an INPUT."

    def _excluded(self, path: str, root: str) -> bool:
        return bookkeeping.is_excluded(unmarked(path), root, self.exclude)

    def _twins(self, name: str) -> list[tuple[str, FileInfo, FileInfo]]:
        """The aligned files of `A,B`, unless the comma belongs to a folder's or a glob's name."""
        if name.count(",") != 1 or os.path.isdir(name) or storage.match(storage.absolute(name)):
            return []
        sides = [self._search(side) for side in name.split(",")]
        first, second = (list(side.values()) for side in sides)
        if len(first) != len(second):
            what = f"the two sides name {len(first)} and {plural(len(second), 'file')}"
            raise DataError(what, "Give each file its aligned twin.", file=name)
        pairs = list(zip(first, second, strict=True))
        for (a, b), *marks in zip(pairs, _distinctions(first), _distinctions(second), strict=True):
            if marks[0] != marks[1]:
                what = f"by their order {a.path} would be paired with {b.path}, whose name differs"
                raise DataError(what, "Give each pair as an INPUT of its own, A,B.", file=name)
        return list(zip(sides[0], first, second, strict=True))

    def _search(self, name: str) -> dict[str, FileInfo]:
        """The data files of a folder or a glob, by their paths below it."""
        if info := storage.stat(storage.absolute(name)):
            return {_own_name(info): info}
        root, found = self._expand(name)
        kept = [info for info in found if not self._excluded(info.path, root)]
        below = {info.path[len(root) :].lstrip("/"): info for info in kept}
        files = self._data_files(below, root, globbed=root != storage.absolute(name))
        if not files and len(kept) == len(found):
            fix = " ".join(self.notices()) or "Check the path."
            raise DataError("the folder holds no input files", fix, file=name)
        return files

    def _expand(self, name: str) -> tuple[str, list[FileInfo]]:
        """The folder, or a glob's fixed start, and all files there but those of the output."""
        root, output = storage.absolute(name), self.output
        if _real_folder(root) == output:
            raise UsageError("the input folder is the output too", _NEW_FOLDER, file=name)
        found = storage.list_files(root)
        if not found and not os.path.isdir(root):
            if is_address(name) or not (wild := _WILD.search(name)):
                if os.path.exists(root) or name == "-":
                    what = "this is a pipe or a device"
                    raise UsageError(what, "Save it as a file first.", file=name)
                raise DataError("there is no such file or folder", "Check the path.", file=name)
            root = storage.absolute("".join(name[: wild.start()].rpartition("/")[:2]))
            found = [_absolute(info) for info in storage.match(name)]
            if not found:
                raise DataError("no file matches this glob", "Check the path.", file=name)
        if found and output and not _real_folder(root).startswith(output + "/"):
            found = [info for info in found if not _real(info.path).startswith(output + "/")]
            if not found:
                raise UsageError("these files are in the output folder", _NEW_FOLDER, file=name)
        return root, found

    def _data_files(
        self, files: dict[str, FileInfo], root: str, globbed: bool
    ) -> dict[str, FileInfo]:
        """Of the files by their paths below `root`, those that are no tool's bookkeeping."""
        places = {path: path.rpartition("/") for path in files}
        sharded = {folder for folder, _, name in places.values() if ".tfrecord" in name}
        data, about = {}, {}
        for path, (folder, _, name) in places.items():
            bookkeeping.refuse_table_log(path, root)
            if (kind := bookkeeping.passed_over(path)) == bookkeeping.LITTER:
                continue
            _refuse_dataset(path, root)
            if kind == bookkeeping.ABOUT:
                about[path] = files[path]
            elif kind:
                self.passed_over.setdefault(kind, []).append(files[path].path)
            elif not (folder in sharded and _BESIDE_SHARDS.fullmatch(name)):
                data[path] = files[path]
        if about and data:
            self.passed_over.setdefault(bookkeeping.ABOUT, []).extend(
                x.path for x in about.values()
            )
        return data or (about if globbed else {})  # as `**/README.md` asks for


def refuse_tables(inputs: Sequence[Input]) -> None:
    """Refuses a table's files that were named without its log: by name, glob or partition."""
    paths = (each.path for each in inputs if each.path.lower().endswith(".parquet"))
    folders = dict.fromkeys(map(_above_partitions, paths))
    for folder in list(folders)[:_FOLDERS_PROBED]:
        places = [(folder, "_delta_log"), (folder, ".hoodie")]
        if folder.endswith("/data"):
            places.append((folder.removesuffix("/data"), "metadata"))
        for root, log in places:
            with contextlib.suppress(OSError):  # access may end at the files themselves
                for info in storage.list_files(f"{root}/{log}"):
                    bookkeeping.refuse_table_log(info.path[len(root) + 1 :], root)


def _above_partitions(path: str) -> str:
    steps = path.split("/")[:-1]
    while "=" in steps[-1]:
        steps.pop()
    return "/".join(steps)


def _refuse_dataset(path: str, root: str) -> None:
    if path.endswith(".json"):
        folder, _, name = storage.join(root, path).rpartition("/")
        if name == PENDING or (name == MANIFEST and has_manifest(folder)):
            what = "this is a corpusmill dataset, among the files of an INPUT"
            fix = "To read it, give its folder as an INPUT of its own."
            if "/" in path:
                fix += f" To pass over it here, add --exclude '{path.rpartition('/')[0]}'."
            raise UsageError(what, fix, file=folder)


def refuse_output_files(inputs: Sequence[Input], output: str) -> None:
    """A build replaces or removes the files that an earlier one wrote, so none is an input."""
    paths = {_target(file.path): file.path for each in inputs for file in each.files}
    within = {
        path[len(output) + 1 :]: paths[path] for path in paths if path.startswith(output + "/")
    }
    manifest = read_manifest(output) if within else None
    written = {MANIFEST, *(file.name for file in manifest.stored())} if manifest else set()
    for name, path in within.items():
        if name in written or name.startswith(f"{WORK}/"):
            raise UsageError("this input is a file of the output dataset", _NEW_FOLDER, file=path)


def _dataset(folder: str) -> Dataset | None:
    if _WILD.search(folder) and not os.path.isdir(folder):
        return None
    ours = has_manifest(folder) or storage.stat(storage.join(folder, PENDING))
    return Dataset.find(folder) if ours else None


def _input(info: FileInfo, subfolder: str | None = None, twin: Input | None = None) -> Input:
    if not storage.is_remote(info.path) and not os.access(info.path, os.R_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), info.path)
    if re.search("[\ud800-\udfff]", info.path):
        shown = os.fsencode(info.path).decode(errors="backslashreplace")
        raise DataError("the file's name is not UTF-8", "Rename it.", file=shown)
    return Input(
        path=_real(info.path),
        split=TRAIN,
        bytes=info.size,
        modified=info.modified,
        etag=(info.version or None) if storage.is_remote(info.path) and not info.modified else None,
        commit=credentials.commit_of(info.path),
        subfolder=subfolder,
        twin=twin,
    )


def _own_name(info: FileInfo) -> str:
    return unmarked(info.path).rpartition("/")[2]


def _file(path: str) -> FileInfo:
    if info := storage.stat(path):
        return info
    raise DataError("there is no such file", "Check the path.", file=path)


def _absolute(info: FileInfo) -> FileInfo:
    return replace(info, path=storage.absolute(info.path))


def _real(path: str) -> str:
    """With the links among its folders followed. Its own name stays, for the suffix."""
    folder, _, name = path.rpartition("/")
    return storage.join(_real_folder(folder or "/"), name)


def _target(path: str) -> str:
    return os.path.realpath(path) if os.path.islink(path) else path


@cache
def _real_folder(folder: str) -> str:
    return folder if storage.is_remote(folder) else os.path.realpath(folder)


def _distinctions(files: list[FileInfo]) -> list[str]:
    """What each path has that the others do not."""
    paths = [each.path for each in files]
    start = _shared(paths)
    end = _shared([path[start:][::-1] for path in paths])
    return [path[start : len(path) - end] for path in paths]


def _shared(texts: list[str]) -> int:
    return len(os.path.commonprefix(texts))  # noqa: RUF071 (by character is meant)
