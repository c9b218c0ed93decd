"""INPUT arguments to an ordered list of files."""

import errno
import os
import re
from collections.abc import Iterator, Sequence
from functools import cache

from corpusmill import storage
from corpusmill.dataset.dataset import Dataset
from corpusmill.schemas.errors import DataError, UsageError
from corpusmill.schemas.manifest import MANIFEST, PENDING, TRAIN, Input
from corpusmill.storage import FileInfo

_WILD = re.compile(r"[*?\[]")
# What Hadoop, Windows, macOS and Office leave in a folder.
_LITTER = re.compile(r"\.|~\$|(_SUCCESS|Thumbs\.db|desktop\.ini|__MACOSX)$")
_BESIDE_SHARDS = re.compile(r"(dataset_info|features|metadata)\.json|.*\.(tfindex|labels\.txt)")
_NEW_FOLDER = "Give -o a new folder."
_COMPRESSED = (".gz", ".tgz", ".zst", ".bz2", ".xz", ".zip", ".xlsx", ".parquet")


def list_inputs(sources: Sequence[tuple[str, str]], output: str, notices: list[str]) -> list[Input]:
    """`sources` holds (split, INPUT). A file that is named twice for a split is taken once."""
    _real_folder.cache_clear()
    output = output and _real_folder(output)
    listed = [each for split, name in sources for each in _inputs(split, name, output)]
    # Of latest.jsonl and the day's file that it leads to, the day's is kept.
    found: dict[tuple[str, ...], Input] = {}
    repeated = []
    for each in listed:
        key = (os.path.realpath(each.path) if _links(each.path) else each.path, *each.identity[1:])
        if (earlier := found.setdefault(key, each)) is not each:
            found[key], other = sorted([earlier, each], key=lambda file: _links(file.path))
            repeated.append(other.path)
    if repeated:
        notices.append(f"Named more than once, and read once: {some(repeated)}.")
    splits: dict[str, str] = {}
    if shared := [f.path for f in found.values() if splits.setdefault(f.path, f.split) != f.split]:
        notices.append(f"In more than one split: {some(shared)}.")
    return list(found.values())


def some(paths: Sequence[str]) -> str:
    return paths[0] + (f" and {len(paths) - 1:,} more" if len(paths) > 1 else "")


def text_size(inputs: Sequence[Input]) -> int:
    """A guess at the bytes of text in the files, by which the work is sized."""
    return sum(
        each.bytes * (3 if each.path.lower().endswith(_COMPRESSED) else 1) for each in inputs
    )


def _inputs(split: str, name: str, output: str) -> Iterator[Input]:
    if not name:
        raise UsageError("an INPUT is empty", "Check the variable that should hold its path.")
    path = storage.absolute(name)
    if info := storage.stat(path):
        yield _input(info, split)
    elif _real_folder(path) != output and (dataset := _dataset(path)):
        for shard in dataset.shards():
            file = _file(dataset.path(shard))
            yield _input(file, shard.split if split == TRAIN else split)
    elif twins := _twins(name):
        yield from (_input(a, split, twin=_input(b, split)) for a, b in twins)
    else:
        yield from (_input(info, split, folder) for info, folder in _search(name, output))


def _dataset(folder: str) -> Dataset | None:
    """Other tools write a manifest.json too."""
    path = storage.join(folder, MANIFEST)
    if _WILD.search(folder) and not os.path.isdir(folder):
        return None
    ours = storage.stat(path) and b'"format_version"' in storage.read_bytes(path, 0, 32)
    return Dataset.find(folder) if ours or storage.stat(storage.join(folder, PENDING)) else None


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


def _twins(name: str) -> list[tuple[FileInfo, FileInfo]]:
    """The aligned files of `A,B`, unless the comma belongs to the name of a folder or a glob."""
    if name.count(",") != 1 or os.path.isdir(name) or storage.match(storage.absolute(name)):
        return []
    first, second = ([info for info, _ in _search(side, "")] for side in name.split(","))
    if len(first) != len(second):
        what = f"the two sides name {len(first)} and {len(second)} files, which cannot be paired"
        raise DataError(what, "Give each file its aligned twin.", file=name)
    pairs = list(zip(first, second, strict=True))
    for (a, b), *marks in zip(pairs, _distinctions(first), _distinctions(second), strict=True):
        if marks[0] != marks[1]:
            what = f"by their order {a.path} would be paired with {b.path}, but the names differ"
            raise DataError(what, "Give each pair as an INPUT of its own, A,B.", file=name)
    return pairs


def _search(name: str, output: str) -> list[tuple[FileInfo, str | None]]:
    """The files of a folder or a glob, each with the first folder below it."""
    root = storage.absolute(name)
    if info := storage.stat(root):
        return [(info, None)]
    if _real_folder(root) == output:
        raise UsageError("the input folder is the output too", _NEW_FOLDER, file=name)
    found = storage.list_files(root)
    wild = None if found or os.path.isdir(root) else _WILD.search(name)
    if wild:
        fixed = name[: wild.start()].rpartition("/")
        root = storage.absolute(fixed[0] + fixed[1])
        found = [_absolute(info) for info in storage.match(name)]
    if found and output and not _real_folder(root).startswith(output + "/"):
        found = [info for info in found if not _real(info.path).startswith(output + "/")]
        if not found:
            raise UsageError("these files are in the output folder", _NEW_FOLDER, file=name)
    places = [info.path.rpartition("/") for info in found]
    sharded = {folder for folder, _, last in places if ".tfrecord" in last}
    files = []
    for info, (folder, _, last) in zip(found, places, strict=True):
        below = info.path.removeprefix(root).lstrip("/").split("/")
        beside = folder in sharded and _BESIDE_SHARDS.fullmatch(last)
        if not (beside or any(map(_LITTER.match, below))):
            files.append((info, below[0] if below[1:] else None))
    if files:
        return files
    if wild:
        raise DataError("no file matches this glob", "Check the path.", file=name)
    if found or os.path.isdir(root):
        raise DataError("the folder holds no input files", "Check the path.", file=name)
    if os.path.exists(root) or name == "-":
        raise UsageError("this is a pipe or a device", "Save it as a file first.", file=name)
    raise DataError("there is no such file or folder", "Check the path.", file=name)


def _absolute(info: FileInfo) -> FileInfo:
    return FileInfo(storage.absolute(info.path), info.size, info.modified)


def _real(path: str) -> str:
    """With the links among its folders followed. Its own name stays, for the suffix."""
    folder, _, name = path.rpartition("/")
    return storage.join(_real_folder(folder or "/"), name)


def _links(path: str) -> int:
    """How many stand between a path and its file."""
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
