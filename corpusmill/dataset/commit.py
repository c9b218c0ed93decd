"""Makes staged files and their manifest the dataset.

One conditional write decides a publish: that of the pending manifest. Whoever finds one can finish
it. Each step after it may be done twice, or by a process that has fallen behind, so each is
conditional too.
"""

import contextlib
import hashlib
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from corpusmill import storage
from corpusmill.dataset.dataset import read_manifest
from corpusmill.dataset.folder import clear_old_work, locked, refuse_foreign, work_folder
from corpusmill.dataset.pending import (
    AFRESH,
    Move,
    Pending,
    UnfinishableError,
    last_build,
    last_published,
    published_builds,
)
from corpusmill.schemas.errors import CorpusmillError
from corpusmill.schemas.manifest import CARD, MANIFEST, PENDING, WORK, Manifest, StoredFile
from corpusmill.storage.store import FileInfo, tries

_MANY = 1000  # files, past which a listing takes fewer requests
SETTLING = 5  # seconds for a rival's write to land, on a store that would let it through
_NO_CONDITIONS = (
    "This store has no conditional writes, so it cannot keep two builds apart for certain. "
    "Run one build at a time on this folder."
)


@dataclass
class Session:
    """A command's hold on a dataset's folder."""

    folder: str
    previous: Manifest | None  # the dataset that was there at the start
    launch: str | None = None  # the id of the command's own build, once it has one

    def update(self, manifest: Manifest) -> None:
        """Replaces the manifest by one that has the same builds and files."""
        current, version = last_published(self.folder)
        same = current == last_build(manifest)
        if not (same and _write_if(self.folder, MANIFEST, manifest.to_bytes(), version, current)):
            raise _rival_won(self.folder)

    def outcome(self) -> Manifest | None:
        """The manifest as the command's own build left it; None while nobody has published."""
        pending, current = Pending.read(self.folder)[0], read_manifest(self.folder)
        latest = pending.manifest if pending and pending.is_due(last_build(current)) else current
        if last_build(latest) == last_build(self.previous):
            return None
        for manifest in filter(None, (current, latest)):
            if self.launch in (ids := [build.id for build in manifest.builds]):
                builds = manifest.builds[: ids.index(self.launch) + 1]
                return manifest.model_copy(update={"builds": builds})
        raise _rival_won(self.folder)

    def go_on(self) -> Manifest:
        """Takes the command's own build as the dataset that is there, for another to follow."""
        if (manifest := self.outcome()) is None:
            raise self.unpublished()
        self.previous, self.launch = manifest, None
        return manifest

    def unpublished(self) -> CorpusmillError:
        what = "the runner says that the job is done, but it published nothing here"
        return CorpusmillError(what, "Check that the workers see this folder.", file=self.folder)


@contextlib.contextmanager
def writing(folder: str, notices: list[str], *, overwrite: bool = False) -> Iterator[Session]:
    """Finishes an earlier publish, names a rival's as the cause of a failure, and tidies up."""
    with locked(folder):
        try:
            if finish_publish(folder):
                notices.append("An earlier build had not finished publishing. That is done now.")
        except UnfinishableError:
            if not overwrite:
                raise
            _abandon(folder)
        session = Session(folder, read_manifest(folder))
        try:
            yield session
        except (CorpusmillError, OSError):
            with contextlib.suppress(OSError):
                _name_rival(session)
            raise
        try:
            _tidy(folder)
        except OSError as error:
            left = f"{error.filename}: {error.strerror}"
            notices.append(f"The dataset is whole, but files are left over ({left}).")


def _name_rival(session: Session) -> None:
    """Raises where another build has published, since that is what made this one fail."""
    try:
        session.outcome()
    except CorpusmillError:
        with contextlib.suppress(OSError):
            clear_old_work(session.folder)  # what this job staged after its rival had tidied
        raise


def commit(
    folder: str,
    run: str,
    launch: str,
    after: str | None,
    make: Callable[[Manifest | None], Manifest],
    *,
    adding: bool,
) -> None:
    """Publishes `make(the manifest there)`, whose new files are in `run`, in the `work_folder`.

    `launch` is the id of its last build, and `after` that of the last build there at launch.
    """
    finish_publish(folder)  # our own, where a runner is trying this step again
    decide(folder, run, after, make, adding=adding)
    conclude(folder, launch)


def decide(
    folder: str,
    run: str,
    after: str | None,
    make: Callable[[Manifest | None], Manifest],
    *,
    adding: bool,
) -> None:
    """The first step of `commit`. A build's workers then share `move_in`, and it concludes."""
    spent, version = Pending.read(folder)
    current = read_manifest(folder)
    if last_build(current) == after and not (spent and spent.is_due(after)):
        work = work_folder(folder, after)
        pending = _plan(folder, current, make(current), f"{work}/{run}", adding)
        if not (strict := storage.heeds_conditions(storage.join(work, "probe"))):
            pending.manifest.builds[-1].notices.append(_NO_CONDITIONS)
        if _write_if(folder, PENDING, pending.to_bytes(), version, after) and not strict:
            time.sleep(SETTLING)


def conclude(folder: str, launch: str, *, moved: bool = False) -> None:
    finish_publish(folder, moved=launch if moved else None)
    if launch not in published_builds(folder)[0]:
        raise _rival_won(folder)


def _rival_won(folder: str) -> CorpusmillError:
    what = "another build published to this folder while this one ran"
    return CorpusmillError(what, "Its dataset stands. Run this one again.", file=folder)


def own_files(folder: str, manifest: Manifest | None) -> list[StoredFile]:
    """Those that a publish may replace or delete: all that it lists, but a card that was edited."""
    files = manifest.stored() if manifest else []
    return [file for file in files if file.name != CARD or _holds(folder, file)]


def _plan(folder: str, old: Manifest | None, new: Manifest, staged: str, adding: bool) -> Pending:
    kept = set(old.stored()) if old and adding else set()
    moves = [file.name for file in new.stored() if file not in kept]
    refuse_foreign(folder, _present(folder, moves), old)
    before = own_files(folder, old)
    stale = sorted({file.name for file in before} - {file.name for file in new.stored()})
    run = staged.removeprefix(storage.join(folder, WORK, ""))
    return Pending(after=last_build(old) or "", run=run, moves=moves, stale=stale, manifest=new)


def _present(folder: str, names: list[str]) -> list[str]:
    if len(names) > _MANY and storage.is_remote(folder):
        there = {info.path for info in storage.list_files(folder)}
        return [name for name in names if storage.join(folder, name) in there]
    found = _stats(folder, names)
    return [name for name, info in zip(names, found, strict=True) if info]


def finish_publish(folder: str, *, moved: str | None = None) -> bool:
    """Returns whether one was due. `moved` is the id of a build whose files are all in place."""
    pending, _ = Pending.read(folder)
    if pending is None:
        return False
    current, version = last_published(folder)
    if due := pending.is_due(current):
        if last_build(pending.manifest) != moved:
            move_in(folder, pending.staged(folder), pending.to_move(), current)
        data = pending.manifest.to_bytes()
        refused = "The store refuses to replace this file, though no other build has"
        for _ in tries(storage.join(folder, MANIFEST), refused):
            if not pending.is_due(current) or _write_if(folder, MANIFEST, data, version, current):
                break
            current, version = last_published(folder)
    del pending  # `_tidy` reads it again, and it may be large
    with contextlib.suppress(OSError):  # `writing` tries again, and tells the user
        _tidy(folder)
    return due


def move_in(folder: str, staged: str, moves: Iterable[Move], after: str | None) -> None:
    """Moves files of the pending publish, which follows the build `after`, into their places."""

    def move(each: Move) -> None:
        name, file = each
        source = storage.join(staged, name)
        try:
            storage.rename(source, storage.join(folder, name))
        except OSError as error:
            if file and _holds(folder, file):
                return
            if not isinstance(error, FileNotFoundError):
                raise
            what = "a publish was stopped, and this staged file has gone since"
            raise UnfinishableError(what, AFRESH, file=source) from None

    try:
        storage.each(move, moves, folder)
    except (UnfinishableError, OSError):
        if last_published(folder)[0] == after:  # or else another process has finished it
            raise


def _tidy(folder: str) -> None:
    """Removes what the last publish replaced, the work behind it, and then its pending manifest."""
    path = storage.join(folder, PENDING)
    (pending, version), current = Pending.read(folder), last_published(folder)[0]
    if pending and pending.is_due(current):
        return
    if pending and pending.is_placed(current):
        stale = set(pending.stale) - {file.name for file in pending.manifest.stored()}
        found = filter(None, _stats(folder, sorted(stale)))
        # While this pending manifest stands, no later build has put a file under these names.
        if (still := storage.stat(path)) and still.version == version:
            storage.each(lambda file: storage.delete_if(file.path, file.version), found, folder)
    try:
        clear_old_work(folder)
    finally:
        storage.delete_if(path, version)


def _abandon(folder: str) -> None:
    """Takes out the files that a publish had moved in, so that none passes for the old one."""
    path, current = storage.join(folder, PENDING), read_manifest(folder)
    version = storage.read_versioned(path)[1]
    with contextlib.suppress(UnfinishableError):
        pending, version = Pending.read(folder)
        old = {file.name: file for file in current.stored()} if current else {}
        moves = pending.moves if pending and pending.is_due(last_build(current)) else []
        moved = [name for name in moves if not (name in old and _holds(folder, old[name]))]
        storage.delete(storage.join(folder, name) for name in moved)
    storage.delete_if(path, version)


def _holds(folder: str, file: StoredFile) -> bool:
    try:
        with storage.open_read(storage.join(folder, file.name)) as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest() == file.sha256  # type: ignore[call-overload]
    except FileNotFoundError:
        return False


def _write_if(folder: str, name: str, data: bytes, version: str, after: str | None) -> bool:
    scratch = work_folder(folder, after)  # a kill leaves no temporary file in the dataset
    return storage.write_if(storage.join(folder, name), data, version, scratch=scratch)


def _stats(folder: str, names: list[str]) -> list[FileInfo | None]:
    return storage.each(lambda name: storage.stat(storage.join(folder, name)), names, folder)
