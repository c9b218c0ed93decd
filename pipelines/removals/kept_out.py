"""What a build keeps out: the removals of its folder, and those of the datasets of --without."""

import hashlib
from collections.abc import Sequence

from corpusmill import storage
from corpusmill.dataset.dataset import RESTORE, Dataset
from corpusmill.schemas.errors import DataError, UsageError
from corpusmill.schemas.manifest import Input
from corpusmill.schemas.removals import FOLDER, Name, Removals
from corpusmill.schemas.wording import some
from corpusmill.transforms.inputs.digests import digest_inputs


def removals_of(dataset: Dataset) -> Removals:
    manifest = dataset.manifest
    if manifest.format_version < 3 and any(build.removal for build in manifest.builds):
        from corpusmill.pipelines.removals.format_2 import earlier_removals

        return earlier_removals(dataset)
    for file in (each for each in manifest.files if each.name.startswith(f"{FOLDER}/")):
        data = storage.read_bytes(path) if storage.stat(path := dataset.path(file)) else b""
        if hashlib.sha256(data).hexdigest() != file.sha256:
            what = "this file, which says what was removed, is missing or damaged"
            raise DataError(
                what, f"{RESTORE} In a new folder the removed rows come back.", file=path
            )
        return Removals.from_bytes(data)
    return Removals()


def removals_in(folders: Sequence[str]) -> Removals:
    found = Removals()
    for folder in folders:
        if (dataset := Dataset.find(storage.absolute(folder))) is None:
            fix = "Give --without a folder that has a manifest."
            raise UsageError("this is not a dataset", fix, file=folder)
        found |= removals_of(dataset)
    return found


def wholly_removed(inputs: Sequence[Input], removals: Removals) -> list[Input]:
    """Those that have the path or the content of an input that was removed whole."""
    if not len(removals):
        return []
    named = removals.names(Name.PATH, [each.path for each in inputs])
    sized = removals.names(Name.SIZE, [str(each.bytes) for each in inputs]) & ~named
    unread = [each for each, yes in zip(inputs, sized, strict=True) if yes and not each.digest]
    digests = {each.identity: each.digest for each in digest_inputs(unread)}
    equal = removals.names(Name.DIGEST, [x.digest or digests.get(x.identity) for x in inputs])
    return [each for each, yes in zip(inputs, named | equal, strict=True) if yes]


def without_removed(inputs: Sequence[Input], removals: Removals, notices: list[str]) -> list[Input]:
    """The inputs to read. Raises where one holds removed rows that could not be known again."""
    gone = {each.identity: each.path for each in wholly_removed(inputs, removals)}
    if gone:
        notices.append(f"Passed over, since the whole file was removed: {some([*gone.values()])}.")
    left = [each for each in inputs if each.identity not in gone]
    doubts = removals.names(Name.UNKNOWN_ROWS, [each.path for each in left] * bool(len(removals)))
    if doubts.any():
        path = left[int(doubts.argmax())].path
        raise DataError(
            "rows of this file were removed in format 2, which kept no hash of them, and the file "
            "has changed since, so they would come back",
            "`corpusmill trace DATA --dropped removed` lists their old lines. Take them out of the "
            f"file, and then run `corpusmill remove DATA --forget --file {path}`.",
            file=path,
        )
    return left
