"""INPUT arguments to an ordered list of files."""

import contextlib
import errno
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache

from corpusmill import storage
from corpusmill.dataset.dataset import Dataset, has_manifest, read_manifest
from corpusmill.dataset.record_files import split_in_name
from corpusmill.schemas.errors import DataError, UsageError
from corpusmill.schemas.manifest import MANIFEST, PENDING, TRAIN, WORK, Input
from corpusmill.schemas.wording import plural, some
from corpusmill.storage import FileInfo
from corpusmill.transforms.readers.helpers import bookkeeping
from corpusmill.transforms.readers.helpers.bookkeeping import ABOUT, LITTER, SPARK

_WILD = re.compile(r"[*?\[]")
_BESIDE_SHARDS = re.compile(r"(dataset_info|features|metadata)\.json|.*\.(tfindex|labels\.txt)")
_FOLDERS_PROBED = 50  # each costs a store two or three requests
_ROWS = re.compile(r"\.(parquet|jsonl?|ndjson|[ct]sv|avro|xlsx?|tfrecords?)\b", re.IGNORECASE)
_UNFINISHED = re.compile(
    r"(\.(tmp|temp|part|partial|filepart|crdownload|download|incomplete|inprogress|_COPYING_)"
    r"|_?\.gstmp)$",
    re.IGNORECASE,
)
_HELD_OUT = re.compile(r"(test|validation|valid|val|dev|eval)(_\w+)?")
_COMPRESSED = (".gz", ".tgz", ".zst", ".bz2", ".xz", ".zip", ".xlsx", ".parquet")
_NEW_FOLDER = "Give -o a new folder."


def list_inputs(
    sources: Sequence[tuple[str, str]], output: str, notices: list[str], exclude: Sequence[str] = ()
) -> list[Input]:
    """The files that each (split, INPUT) names, in order, but for those that `exclude` matches."""
    _real_folder.cache_clear()
    lister = _Lister(output and _real_folder(output), exclude)
    listed = [each for split, name in sources for each in lister.inputs(split, name)]
    if not listed and exclude:
        raise DataError("--exclude matches every input file", "Check its globs, and the INPUTs.")
    if output:
        _refuse_output_files(listed, lister.output)
    inputs = _without_repeats(listed, notices)
    if lister.spark_files:
        notices.append(f"Passed over, as Spark's working files: {some(lister.spark_files)}.")
    if lister.descriptions:
        notices.append(
            f"Passed over, as a description of the data: {some(lister.descriptions)}. "
            "To read such a file, give it as an INPUT."
        )
    for split, paths in lister.other_splits.items():
        notices.append(
            f"Read as train, though named as {split}: {some(paths)}. To keep the split, give "
            f"such files as --split {split}=GLOB, and not as an INPUT."
        )
    if unfinished := [each.path for each in inputs if _UNFINISHED.search(each.path)]:
        suffix = unfinished[0].removeprefix(finished_name(unfinished[0]))
        notices.append(
            f"Read, though named as a file that is still being written: {some(unfinished)}. "
            f"--exclude '*{suffix}' passes over such files."
        )
    for kind, folder in _tables_around(inputs):
        notices.append(
            f"Read as plain Parquet, though {folder} is {kind} table, {bookkeeping.STALE}. "
            f"{bookkeeping.EXPORT}"
        )
    return inputs


def _tables_around(inputs: Sequence[Input]) -> Iterator[tuple[str, str]]:
    """The tables whose files were named without the log: one by one, by a glob or by partition."""
    paths = (each.path for each in inputs if each.path.lower().endswith(".parquet"))
    folders = dict.fromkeys(map(_above_partitions, paths))
    for folder in list(folders)[:_FOLDERS_PROBED]:
        places = [(folder, "_delta_log"), (folder, ".hoodie")]
        if folder.endswith("/data"):
            places.append((folder.removesuffix("/data"), "metadata"))
        for root, log in places:
            with contextlib.suppress(OSError):  # access may end at the files themselves
                files = storage.list_files(f"{root}/{log}")
                tables = (bookkeeping.table_of(info.path[len(root) + 1 :]) for info in files)
                if table := next(filter(None, tables), None):
                    yield table[0], root


def _above_partitions(path: str) -> str:
    steps = path.split("/")[:-1]
    while "=" in steps[-1]:
        steps.pop()
    return "/".join(steps)


def finished_name(path: str) -> str:
    """Without the suffix, such as .tmp, that a file has while it is written or uploaded."""
    return _UNFINISHED.sub("", path)


def _named_split(path: str, subfolder: str | None) -> str | None:
    """The split other than train that a file's name, or else its folder's, stands for."""
    named = split_in_name(path) or subfolder
    return named if named and _HELD_OUT.fullmatch(named) else None


def _without_repeats(listed: Sequence[Input], notices: list[str]) -> list[Input]:
    """Of a file and a link to it in one split, the file's own name is kept."""
    found: dict[tuple[str, ...], Input] = {}
    repeated = []
    for each in listed:
        key = (each.split, *(_target(file.path) for file in each.files))
        if (earlier := found.setdefault(key, each)) is not each:
            found[key], other = sorted([earlier, each], key=lambda file: _links(file.path))
            repeated.append(other.path)
    if repeated:
        notices.append(f"Named more than once, and read once: {some(repeated)}.")
    splits: dict[str, str] = {}
    if shared := [f.path for f in found.values() if splits.setdefault(f.path, f.split) != f.split]:
        notices.append(f"In more than one split: {some(shared)}.")
    return list(found.values())


def text_size(inputs: Sequence[Input]) -> int:
    """A guess at the bytes of text in the files, by which the work is sized."""
    return sum(
        each.bytes * (3 if each.path.lower().endswith(_COMPRESSED) else 1) for each in inputs
    )


@dataclass
class _Lister:
    output: str
    exclude: Sequence[str]
    spark_files: list[str] = field(default_factory=list)
    descriptions: list[str] = field(default_factory=list)
    other_splits: dict[str, list[str]] = field(default_factory=dict)  # read as train

    def inputs(self, split: str, name: str) -> Iterator[Input]:
        if not name:
            raise UsageError("an INPUT is empty", "Check the variable that should hold its path.")
        path = storage.absolute(name)
        if info := storage.stat(path):
            if not self._excluded(path, path.rpartition("/")[0]):
                yield _input(info, split)
        elif _real_folder(path) != self.output and (dataset := _dataset(path)):
            for shard in dataset.shards():
                file = _file(dataset.path(shard))
                if not self._excluded(file.path, path):
                    yield _input(file, shard.split if split == TRAIN else split)
        elif twins := self._twins(name):
            yield from (_input(a, split, twin=_input(b, split)) for a, b in twins)
        else:
            for info, folder in self._search(name):
                if split == TRAIN and (named := _named_split(info.path, folder)):
                    self.other_splits.setdefault(named, []).append(info.path)
                yield _input(info, split, folder)

    def _excluded(self, path: str, root: str) -> bool:
        """Whether a glob matches the end of the file's path, or of a folder's below `root`."""
        globs = [each.removeprefix("./").rstrip("/") for each in self.exclude]
        while globs and len(path) > len(root):
            if any(
                fnmatchcase(path, glob) or fnmatchcase(path, f"*/{glob}")
                if "/" in glob
                else fnmatchcase(path.rpartition("/")[2], glob)
                for glob in globs
            ):
                return True
            path = path.rpartition("/")[0]
        return False

    def _twins(self, name: str) -> list[tuple[FileInfo, FileInfo]]:
        """The aligned files of `A,B`, unless the comma belongs to a folder's or a glob's name."""
        if name.count(",") != 1 or os.path.isdir(name) or storage.match(storage.absolute(name)):
            return []
        first, second = ([info for info, _ in self._search(side)] for side in name.split(","))
        if len(first) != len(second):
            what = f"the two sides name {len(first)} and {plural(len(second), 'file')}"
            raise DataError(what, "Give each file its aligned twin.", file=name)
        pairs = list(zip(first, second, strict=True))
        for (a, b), *marks in zip(pairs, _distinctions(first), _distinctions(second), strict=True):
            if marks[0] != marks[1]:
                what = f"by their order {a.path} would be paired with {b.path}, whose name differs"
                raise DataError(what, "Give each pair as an INPUT of its own, A,B.", file=name)
        return pairs

    def _search(self, name: str) -> list[tuple[FileInfo, str | None]]:
        """The data files of a folder or a glob, each with the first folder below it."""
        if info := storage.stat(storage.absolute(name)):
            return [(info, None)]
        root, found = self._expand(name)
        kept = [info for info in found if not self._excluded(info.path, root)]
        files = self._data_files({info.path[len(root) :].lstrip("/"): info for info in kept}, root)
        if not files and len(kept) == len(found):
            raise DataError("the folder holds no input files", "Check the path.", file=name)
        return [(info, path.split("/")[0] if "/" in path else None) for path, info in files.items()]

    def _expand(self, name: str) -> tuple[str, list[FileInfo]]:
        """The folder, or a glob's fixed start, and all files there but those of the output."""
        root, output = storage.absolute(name), self.output
        if _real_folder(root) == output:
            raise UsageError("the input folder is the output too", _NEW_FOLDER, file=name)
        found = storage.list_files(root)
        if not found and not os.path.isdir(root):
            if not (wild := _WILD.search(name)):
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

    def _data_files(self, files: dict[str, FileInfo], root: str) -> dict[str, FileInfo]:
        """Of the files by their paths below `root`, those that are no tool's bookkeeping."""
        places = {path: path.rpartition("/") for path in files}
        sharded = {folder for folder, _, name in places.values() if ".tfrecord" in name}
        data, about = {}, []
        for path, (folder, _, name) in places.items():
            steps = path.split("/")
            bookkeeping.refuse_table_log(path, root)
            if any(map(LITTER.match, steps)):
                continue
            _refuse_dataset(path, root)
            if any(map(SPARK.fullmatch, steps)):
                self.spark_files.append(files[path].path)
            elif not (folder in sharded and _BESIDE_SHARDS.fullmatch(name)):
                data[path] = files[path]
                about += [path] if ABOUT.fullmatch(name) else []
        if about and _describe(about, data):
            self.descriptions += [data.pop(path).path for path in about]
        return data


def _refuse_dataset(path: str, root: str) -> None:
    if path.endswith(".json"):
        folder, _, name = storage.join(root, path).rpartition("/")
        if name == PENDING or (name == MANIFEST and has_manifest(folder)):
            what = "this is a corpusmill dataset, among the files of an INPUT"
            fix = "To read it, give its folder as an INPUT of its own."
            if "/" in path:
                fix += f" To pass over it here, add --exclude '{path.rpartition('/')[0]}'."
            raise UsageError(what, fix, file=folder)


def _describe(about: list[str], files: dict[str, FileInfo]) -> bool:
    """Whether READMEs and licences describe the other files, and are no documents like them."""
    others = files.keys() - about
    if all(_ROWS.search(path.rpartition("/")[2]) for path in others):
        return bool(others)
    # A Hugging Face dataset's card opens with YAML.
    card = None if any(path.endswith(".md") for path in others) else files.get("README.md")
    start = storage.read_bytes(card.path, 0, 8) if card else b""
    return re.match(rb"(\xef\xbb\xbf)?---\r?\n", start) is not None


def _refuse_output_files(inputs: Sequence[Input], output: str) -> None:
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


def _input(
    info: FileInfo, split: str, subfolder: str | None = None, twin: Input | None = None
) -> Input:
    if not storage.is_remote(info.path) and not os.access(info.path, os.R_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), info.path)
    if re.search("[\ud800-\udfff]", info.path):
        shown = os.fsencode(info.path).decode(errors="backslashreplace")
        raise DataError("the file's name is not UTF-8", "Rename it.", file=shown)
    facts = {"bytes": info.size, "modified": info.modified, "subfolder": subfolder}
    return Input(path=_real(info.path), split=split, twin=twin, **facts)  # type: ignore[arg-type]


def _file(path: str) -> FileInfo:
    if info := storage.stat(path):
        return info
    raise DataError("there is no such file", "Check the path.", file=path)


def _absolute(info: FileInfo) -> FileInfo:
    return FileInfo(storage.absolute(info.path), info.size, info.modified)


def _real(path: str) -> str:
    """With the links among its folders followed. Its own name stays, for the suffix."""
    folder, _, name = path.rpartition("/")
    return storage.join(_real_folder(folder or "/"), name)


def _target(path: str) -> str:
    return os.path.realpath(path) if os.path.islink(path) else path


def _links(path: str) -> int:
    """How many links stand between a path and its file."""
    if not os.path.islink(path):
        return 0
    return 1 + _links(os.path.join(os.path.dirname(path), os.readlink(path)))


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
