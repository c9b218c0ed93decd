"""The output folder: one job at a time, and no harm to files that are not ours."""

import contextlib
import fcntl
import os
import re
import time
from collections.abc import Iterable, Iterator

from corpusmill import storage
from corpusmill.schemas.errors import CorpusmillError
from corpusmill.schemas.manifest import REJECTS, WORK, Manifest

_MARK = "corpusmill"  # in the work folder, to say whose it is
# A kill can leave the mark half written, and a cluster's straggler can write after it has gone.
_LEFT_OVER = re.compile(
    rf"{WORK}/(\.{_MARK}\.\w+\.tmp|failure\.json|(parts/)?\.?[0-9a-f]{{24}}\b.*)"
)


@contextlib.contextmanager
def locked(folder: str) -> Iterator[None]:
    """An object store has no locks. There, Publish checks that the manifest is unchanged."""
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


def claim(folder: str, splits: Iterable[str], previous: Manifest | None) -> None:
    """Refuses a folder where a build would clash with other files, and marks the work folder."""
    start = len(folder.rstrip("/")) + 1
    names = {info.path[start:] for info in storage.list_files(folder)}
    mark = f"{WORK}/{_MARK}"
    shard = rf"({'|'.join(map(re.escape, splits))})-\d{{5,}}\.tf(index|record(\.gz|\.zlib)?)"
    wanted = [name for name in names if name == REJECTS or re.fullmatch(shard, name)]
    if mark not in names:
        within = (name for name in names if name.startswith(f"{WORK}/"))
        wanted += [name for name in within if not _LEFT_OVER.fullmatch(name)]
    refuse_foreign(folder, wanted, previous)
    storage.write_bytes(storage.join(folder, mark), b"Staged work. A finished build removes it.\n")


def refuse_foreign(folder: str, present: Iterable[str], previous: Manifest | None) -> None:
    written = {file.name for file in previous.stored()} if previous else set()
    for name in sorted(set(present) - written):
        what = "this file is in the way, and no build of this dataset wrote it"
        fix = "Move it away, or give -o another folder."
        raise CorpusmillError(what, fix, file=storage.join(folder, name))


def clear_work(folder: str) -> None:
    """The mark goes last, so that a work folder that is half removed is still known as ours."""
    work = storage.join(folder, WORK)
    mark = storage.join(work, _MARK)
    storage.delete(info.path for info in storage.list_files(work) if info.path != mark)
    storage.delete_tree(work)
