"""The output folder: one job at a time, and no harm to files that are not ours."""

import contextlib
import fcntl
import hashlib
import os
import re
import time
from collections.abc import Iterable, Iterator

from corpusmill import storage
from corpusmill.dataset.pending import last_published
from corpusmill.schemas.errors import CorpusmillError
from corpusmill.schemas.manifest import REJECTS, WORK, Manifest

# Each `work_folder`, hidden files, and what release 0.1.0 staged.
_OURS = re.compile(
    r"(parts/)?\.?[0-9a-f]{24}\b.*|\.[^/]*|corpusmill|(failure|manifest[.\w]*)\.json|exchange/.*"
)


def work_folder(folder: str, after: str | None) -> str:
    """Where jobs stage their files while `after` is the dataset's last build.

    Only one of them can publish, and a job that starts later has another folder. So all that is
    here can be cleared after that publish, with no harm to a job that could still succeed.
    """
    return storage.join(folder, WORK, hashlib.sha256((after or "").encode()).hexdigest()[:24])


@contextlib.contextmanager
def locked(folder: str) -> Iterator[None]:
    """An object store has no locks. There, `commit` decides between rivals."""
    if storage.is_remote(folder):
        yield
        return
    made = not os.path.lexists(folder)
    os.makedirs(folder, exist_ok=True)
    handle = os.open(folder, os.O_RDONLY)
    try:
        if not _lock(handle):
            made = False
            what, fix = "another build is writing this folder", "Wait for it to end."
            raise CorpusmillError(what, fix, file=folder)
        yield
    finally:
        if made:
            with contextlib.suppress(OSError):
                os.rmdir(folder)  # only an empty one goes
        os.close(handle)


def _lock(handle: int) -> bool:
    """Waits two seconds, since the workers of a job that was killed hold it for a moment longer."""
    for _ in range(40):
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(0.05)
            continue
        except OSError:
            pass  # some network file systems have no locks either
        return True
    return False


def claim(
    folder: str, splits: Iterable[str], suffixes: Iterable[str | None], previous: Manifest | None
) -> None:
    """Refuses a folder where a build would clash with other files."""
    start = len(folder.rstrip("/")) + 1
    names = {info.path[start:] for info in storage.list_files(folder)}
    names |= set(os.listdir(folder)) if os.path.isdir(folder) else set()  # pipes too
    endings = "|".join(
        [r"\.tf(index|record(\.gz|\.zlib)?)", *map(re.escape, filter(None, suffixes))]
    )
    shard = rf"({'|'.join(map(re.escape, splits))})-\d{{5,}}({endings})"
    wanted = [name for name in names if name == REJECTS or re.fullmatch(shard, name)]
    staged = (name for name in names if name.startswith(f"{WORK}/"))
    wanted += [name for name in staged if not _OURS.fullmatch(name.partition("/")[2])]
    refuse_foreign(folder, wanted, previous)


def refuse_foreign(folder: str, present: Iterable[str], previous: Manifest | None) -> None:
    written = {file.name for file in previous.stored()} if previous else set()
    for name in sorted(set(present) - written):
        what = "this file is in the way, and no build of this dataset wrote it"
        fix = "Move it away, or give -o another folder."
        raise CorpusmillError(what, fix, file=storage.join(folder, name))


def clear_old_work(folder: str) -> None:
    """Deletes the work of jobs that started before the last publish."""
    root = storage.join(folder, WORK, "")
    # In this order: a work folder that is listed, and is not the live one, never will be.
    paths = [info.path for info in storage.list_files(root)]
    live = work_folder(folder, last_published(folder)[0])
    old = (path for path in paths if not path.startswith(live))
    storage.delete(path for path in old if _OURS.fullmatch(path.removeprefix(root)))
    for path, _, _ in () if storage.is_remote(root) else os.walk(root, topdown=False):
        if not path.startswith(f"{live}/"):
            with contextlib.suppress(OSError):
                os.rmdir(path)  # only an empty one goes
