"""Makes staged files and their manifest the dataset.

The pending manifest is the point of no return. Whoever finds one can finish the commit, and
every step after it may be done twice.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from pydantic import BaseModel, ConfigDict, ValidationError

from corpusmill import storage
from corpusmill.dataset.dataset import read_manifest
from corpusmill.dataset.folder import clear_work, refuse_foreign
from corpusmill.schemas.errors import CorpusmillError, DataError
from corpusmill.schemas.manifest import (
    FORMAT_VERSION,
    MANIFEST,
    PENDING,
    WORK,
    Inside,
    Manifest,
    unknown_keys,
)


class _Pending(BaseModel):
    model_config = ConfigDict(defer_build=True)

    run: Inside  # the folder, within the work folder, that holds the files to move
    moves: list[Inside]
    stale: list[Inside]
    manifest: Manifest


def commit(
    folder: str,
    run: str,
    launch: str,
    after: str | None,
    make: Callable[[Manifest | None], Manifest],
    *,
    adding: bool,
) -> None:
    """Publishes `make(the manifest there)`, whose new files are staged in WORK/`run`.

    `launch` is the id of its last build, and `after` that of the last build there at launch.
    """
    finish_publish(folder)
    current = read_manifest(folder)
    last = current.builds[-1].id if current else None
    if last == launch:  # a runner is trying this step again
        return
    if last != after:
        what = "another build published to this folder while this one ran"
        raise CorpusmillError(what, "Nothing was changed. Run it again.", file=folder)
    manifest = make(current)
    before = current.stored() if current else []
    kept = set(before) if adding else set()
    moves = [file.name for file in manifest.stored() if file not in kept]
    with ThreadPoolExecutor(16) as pool:
        there = pool.map(lambda name: storage.stat(storage.join(folder, name)), moves)
        present = [name for name, info in zip(moves, there, strict=True) if info]
    refuse_foreign(folder, present, current)
    stale = sorted({file.name for file in before} - {file.name for file in manifest.stored()})
    pending = _Pending(run=run, moves=moves, stale=stale, manifest=manifest)
    _place(folder, PENDING, pending.model_dump_json(by_alias=True).encode())
    _finish(folder, pending)


def finish_publish(folder: str) -> bool:
    """Returns whether one was pending."""
    path = storage.join(folder, PENDING)
    if not storage.stat(path):
        return False
    data = storage.read_bytes(path)
    try:
        pending = _Pending.model_validate_json(data)
    except ValidationError:
        fix = "Build the dataset again into a new folder."
        raise DataError("the pending manifest is damaged", fix, file=path) from None
    if pending.manifest.format_version > FORMAT_VERSION or unknown_keys(pending, data):
        what = "a later corpusmill was stopped while publishing here"
        raise DataError(what, "Upgrade corpusmill, and run the build again.", file=folder)
    _finish(folder, pending)
    return True


def _finish(folder: str, pending: _Pending) -> None:
    sizes = {file.name: file.bytes for file in pending.manifest.stored()}

    def move(name: str) -> None:
        source, target = storage.join(folder, WORK, pending.run, name), storage.join(folder, name)
        if storage.stat(source):
            storage.rename(source, target)
        elif not (there := storage.stat(target)) or there.size != sizes.get(name):
            what = "a publish was stopped, and this staged file has gone since"
            raise DataError(what, "Build the dataset again into a new folder.", file=source)

    with ThreadPoolExecutor(16 if storage.is_remote(folder) else 1) as pool:
        list(pool.map(move, pending.moves))
    _place(folder, MANIFEST, pending.manifest.to_bytes())
    storage.delete(storage.join(folder, name) for name in pending.stale if name not in sizes)
    clear_work(folder)
    storage.delete([storage.join(folder, PENDING)])


def _place(folder: str, name: str, data: bytes) -> None:
    """By way of the work folder, so that a kill leaves no temporary file in the dataset."""
    storage.write_bytes(storage.join(folder, WORK, name), data, durable=True)
    storage.rename(storage.join(folder, WORK, name), storage.join(folder, name))
