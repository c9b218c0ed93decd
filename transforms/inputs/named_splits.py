"""Gives plain INPUTs the splits that their names say, or refuses where the names are mixed.

A split's word counts in the path of a file of rows. Documents often have such a word by chance, so
there it counts only where another name differs from it in that word alone: `train/` and `test/`,
or `wiki.train.txt` and `wiki.test.txt`. The same holds for the folders above an INPUT.
"""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from corpusmill.schemas.addresses import unmarked
from corpusmill.schemas.errors import UsageError
from corpusmill.schemas.manifest import TRAIN, Archive, Input
from corpusmill.schemas.splits import SPLITS, SplitName, deciding_name, split_names
from corpusmill.transforms.inputs.listing import Listed
from corpusmill.transforms.readers.archive import member_names
from corpusmill.transforms.readers.batch import Reading
from corpusmill.transforms.readers.helpers.bookkeeping import has_rows
from corpusmill.transforms.readers.helpers.content import Content
from corpusmill.transforms.readers.opening import opened

_ARCHIVE = re.compile(r"\.(zip|tgz|tar(\.\w+)?)$", re.IGNORECASE)
_TEXT_OR_FOLDER = re.compile(r"[^.]*|.*\.(txt|text|tokens|raw)(\.\w+)?")
_MOST_ARCHIVES = 32  # more than these are not opened before launch
_LISTED_BYTES = 64 << 20  # of tar archives in which no name suggests splits


class MixedNamesError(UsageError):
    """Some files are named for a held-out split, and others for none."""


@dataclass
class _Entry:
    """A file, or a member of an archive."""

    file: Input
    below: str  # its path below the INPUT
    member: str | None
    rows: bool  # False for a plain document

    @cached_property
    def path(self) -> str:
        own = unmarked(self.file.path)
        return f"{own}/{self.member}" if self.member else own

    @cached_property
    def top(self) -> int:
        """The depth in `path` of the first step below the INPUT."""
        return unmarked(self.file.path).count("/") - self.below.count("/")

    @cached_property
    def names(self) -> list[SplitName]:
        return split_names(self.path)

    def siblings(self, name: SplitName) -> Hashable:
        return tuple(self.path.split("/")[: name.depth]), name.pattern

    def kin(self, name: SplitName) -> Hashable:
        return name.pattern if name.depth >= self.top else self.siblings(name)


def in_named_splits(
    listed: Sequence[Listed], reading: Reading, gone: Sequence[Input]
) -> list[Input]:
    """`gone` are the dataset's other inputs of train, whose names count too."""
    shards = [each.file for each in listed if each.below is None]
    entries = list(_entries([each for each in listed if each.below is not None], reading))
    names = _deciding_names(entries)
    found = {name and name.split for name in names}
    if len(found) == 1 and found.isdisjoint((None, TRAIN)):
        # Tonight's test file is not trained on merely because it comes alone.
        found |= {_earlier_name(each) for each in gone}
    if None in found:
        _refuse_mixed(entries, names)
    if None in found or len(found) < 2:
        checked = {each.file.identity: each.file for each in entries}
        return [checked.get(each.file.identity, each.file) for each in listed]
    by_file: dict[int, list[tuple[_Entry, SplitName]]] = defaultdict(list)
    for entry, name in zip(entries, filter(None, names), strict=True):
        by_file[id(entry.file)].append((entry, name))
    inputs = [file for named in by_file.values() for file in _divided(named)]
    return shards + sorted(inputs, key=lambda each: SPLITS.index(each.split))


def is_archive(file: Input, reading: Reading) -> bool:
    named = reading.format in ("zip", "tar") or _ARCHIVE.search(unmarked(file.path))
    return bool(named) and not file.twin


def _entries(listed: Sequence[Listed], reading: Reading) -> Iterator[_Entry]:
    plain = reading.columns in ((), ("text",)) and reading.document != "line"
    plain = plain and not reading.default_format and reading.format in (None, "text", "zip", "tar")

    def rows(path: str) -> bool:
        return not plain or (reading.format != "text" and has_rows(path))

    archives = sum(is_archive(each.file, reading) for each in listed)
    for file, below in listed:
        assert below is not None
        if not is_archive(file, reading):
            yield _Entry(file, below, None, bool(file.twin) or rows(below))
            continue
        members = _members(file, reading, archives)
        if members is None:
            archive = (file.archive or Archive()).model_copy(update={"unlisted": True})
            file = file.model_copy(update={"archive": archive})
        yield from (_Entry(file, below, name, rows(name)) for name in members or ())
        if not members:
            yield _Entry(file, below, None, True)


def _members(file: Input, reading: Reading, archives: int) -> list[str] | None:
    """None where listing would take too long. The names are then checked as they are read."""
    if archives > _MOST_ARCHIVES:
        return None
    names, suggestive = [], False
    with opened(file) as source:
        for name, passed in member_names(Content.of(source), reading):
            suggestive = suggestive or any(
                has_rows(name) or (each.exact and each.depth < 2) for each in split_names(name)
            )
            if passed > _LISTED_BYTES // archives and not suggestive:
                return None
            names.append(name)
    return names


def _deciding_names(entries: Sequence[_Entry]) -> list[SplitName | None]:
    splits = defaultdict(set)
    for entry in entries:
        for name in entry.names:
            splits[entry.kin(name)].add(name.split)
    return [
        deciding_name(
            (x for x in e.names if (e.rows and x.depth >= e.top) or len(splits[e.kin(x)]) > 1),
            document=not e.rows,
        )
        for e in entries
    ]


def _earlier_name(file: Input) -> str | None:
    if file.archive and file.archive.splits:
        return file.split
    name = deciding_name(split_names(f"{file.subfolder or ''}/{file.path.rpartition('/')[2]}"))
    return name and name.split


def _refuse_mixed(entries: Sequence[_Entry], names: Sequence[SplitName | None]) -> None:
    """Among documents, only a pair such as `train/` and `test/` at the top means splits."""
    named = [(entry, name) for entry, name in zip(entries, names, strict=True) if name]
    trained = {entry.siblings(name) for entry, name in named if name.split == TRAIN}
    for entry, name in named:
        top = entry.top + (entry.below.count("/") + 2 if entry.member else 0)
        paired = name.depth <= top and entry.siblings(name) in trained
        if name.split != TRAIN and (
            entry.rows or (paired and _TEXT_OR_FOLDER.fullmatch(name.pattern))
        ):
            others = (x.path for x, its in zip(entries, names, strict=True) if not its)
            other = next(others, "the dataset's earlier input")
            apart = f"give it as --split {name.split}=INPUT"
            if entry.member:
                apart = f"unpack the archive and {apart}"
            raise MixedNamesError(
                f"this is named for the split {name.split}, and {other} is named for none",
                f"To hold it out, {apart}. To train on all, use --split {TRAIN}=INPUT.",
                file="/".join(entry.path.split("/")[: name.depth + 1]),
            )


def _divided(named: Sequence[tuple[_Entry, SplitName]]) -> Iterator[Input]:
    """A file in its split; or an archive once for each split that it holds."""
    entry, name = named[0]
    file, inside = entry.file, unmarked(entry.file.path).count("/") + 1
    splits = {"/".join(e.path.split("/")[inside : x.depth + 1]): x.split for e, x in named}
    if name.depth == entry.top and file.subfolder and "=" not in file.subfolder:
        folders = entry.below.split("/")[1:-1]  # so that imdb/train/pos has the label pos
        file = file.model_copy(update={"subfolder": next(iter(folders), None)})
    if len(distinct := dict.fromkeys(splits.values())) > 1:
        archive = (file.archive or Archive()).model_copy(update={"splits": splits})
        file = file.model_copy(update={"archive": archive})
    return (file.model_copy(update={"split": split}) for split in distinct)
