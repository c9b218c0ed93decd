"""INPUT arguments to an ordered list of files, each with its split."""

import os
from collections.abc import Collection, Hashable, Iterator, Sequence

from corpusmill import storage
from corpusmill.schemas.addresses import unmarked
from corpusmill.schemas.errors import DataError, UsageError
from corpusmill.schemas.manifest import TRAIN, Archive, Input, is_train
from corpusmill.schemas.wording import some
from corpusmill.transforms.inputs.listing import Listed, Lister, refuse_output_files, refuse_tables
from corpusmill.transforms.inputs.named_splits import in_named_splits, is_archive
from corpusmill.transforms.readers.batch import Reading

_COMPRESSED = (".gz", ".tgz", ".zst", ".bz2", ".xz", ".zip", ".xlsx", ".parquet")


def list_inputs(
    sources: Sequence[tuple[str | None, str]],
    output: str,
    notices: list[str],
    exclude: Sequence[str] = (),
    reading: Reading | None = None,
    earlier: Sequence[Input] = (),
) -> list[Input]:
    """The files that each (split, INPUT) names, in order, but for those that `exclude` matches.

    Where the split is None, the files' names decide it. `earlier` are the dataset's inputs.
    """
    reading = reading or Reading()
    lister = Lister(output, exclude, reading)
    listed = [(split, each) for split, name in _pinned(sources) for each in lister.files(name)]
    if not listed and exclude:
        raise DataError("--exclude matches every input file", "Check its globs, and the INPUTs.")
    files = [each.file for _, each in listed]
    if output:
        refuse_output_files(files, lister.output)
    refuse_tables(files)
    plain, given = [], []
    for split, (file, below) in _once_each(listed, {each.path for each in earlier}, notices):
        if exclude and is_archive(file, reading):
            file = file.model_copy(update={"archive": Archive(exclude=list(exclude))})
        if reading.paths:
            file = file.model_copy(update={"below": below})
        if split is None:
            plain.append(Listed(file, below))
        else:
            given.append(file if split == file.split else file.model_copy(update={"split": split}))
    notices += lister.notices()
    here = {each.path for each in files}
    gone = [each for each in earlier if each.split == TRAIN and each.path not in here]
    return in_named_splits(plain, reading, gone) + given


def _pinned(sources: Sequence[tuple[str | None, str]]) -> Iterator[tuple[str | None, str]]:
    for split, name in sources:
        if name.startswith("hf://"):
            from corpusmill.storage.stores.hub import pin
            from corpusmill.transforms.inputs.hub_splits import carded_files

            yield from carded_files(pin(name), split, name)
        else:
            yield split, name


def text_size(inputs: Sequence[Input]) -> int:
    """A guess at the bytes of text in the files, by which the work is sized."""
    packed = (unmarked(each.path).lower().endswith(_COMPRESSED) for each in inputs)
    return sum(each.bytes * (3 if yes else 1) for each, yes in zip(inputs, packed, strict=True))


def _once_each(
    listed: Sequence[tuple[str | None, Listed]], known: Collection[str], notices: list[str]
) -> list[tuple[str | None, Listed]]:
    """A file with several names is read once, and in one split.

    A held-out --split outranks train, and --split outranks a plain INPUT. Then a name that the
    dataset knows is kept, and then the file's own name before a link's.
    """

    def rank(entry: tuple[str | None, Listed]) -> tuple[bool, bool, bool, int]:
        split, path = entry[0], entry[1].file.path
        return is_train(split or TRAIN), split is None, path not in known, _links(path)

    found: dict[Hashable, tuple[str | None, Listed]] = {}
    repeated = []
    for entry in listed:
        file, below = entry[1]
        key = tuple(_identity(each.path) for each in file.files)
        key += (file.split,) * (below is None and "/ledger/" in file.path)  # it holds every split
        if (first := found.setdefault(key, entry)) is entry:
            continue
        found[key], other = sorted([first, entry], key=rank)
        if first[0] == entry[0]:
            repeated.append(other[1].file.path)
        elif rank(first)[:2] == rank(entry)[:2]:
            what = f"--split names this file for both {first[0]} and {entry[0]}"
            raise UsageError(what, "Give it to one split.", file=entry[1].file.path)
    if repeated:
        notices.append(f"Named more than once, and read once: {some(repeated)}.")
    return list(found.values())


def _identity(path: str) -> Hashable:
    """The same for a file and for every link to it, hard or symbolic."""
    if storage.is_remote(path):
        return path
    found = os.stat(path)
    # Some mounted stores give every file one inode number, but none of them has hard links.
    if found.st_nlink > 1:
        return found.st_dev, found.st_ino
    return os.path.realpath(path) if os.path.islink(path) else path


def _links(path: str) -> int:
    """How many links stand between a path and its file."""
    if not os.path.islink(path):
        return 0
    return 1 + _links(os.path.join(os.path.dirname(path), os.readlink(path)))
