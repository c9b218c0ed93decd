"""Carries an expected error out of a worker, through any runner, as the same short message."""

import base64
import contextlib
import errno
import json
import re
from collections.abc import Iterator
from typing import Any

from corpusmill import storage
from corpusmill.runners import events
from corpusmill.schemas.errors import CorpusmillError, DataError, UsageError

EXPECTED = (CorpusmillError, OSError, MemoryError)
OUT_OF_MEMORY = "Use fewer --workers or a smaller --part-size, then run it again to carry on."

_FILE = "failure.json"
_MARK = re.compile(r"\[corpusmill:([A-Za-z0-9+/=]+)\]")
_FIXES = {
    errno.ENOSPC: "Free some space, then run it again to carry on.",
    errno.EDQUOT: "Free some space, then run it again to carry on.",
    errno.EFBIG: "Raise the limit on a file's size, or choose a smaller --shard-size.",
    errno.EROFS: "Choose a folder that can be written.",
    errno.EACCES: "Check its permissions, and those of its folder.",
    errno.EPERM: "Check its permissions, and those of its folder.",
    errno.ENOENT: "Check the path.",
    errno.ENOTDIR: "A file stands where a folder is needed: check the path.",
    errno.EEXIST: "A file stands where a folder is needed: check the path.",
    errno.EISDIR: "A folder stands where a file is needed: check the path.",
}


def explained(error: BaseException) -> CorpusmillError:
    """One of the EXPECTED errors, as what, where and the fix."""
    if isinstance(error, CorpusmillError):
        return error
    if isinstance(error, OSError):
        file = str(error.filename) if error.filename else None
        what = error.strerror or str(error)
        return CorpusmillError(what, _FIXES.get(error.errno or 0, ""), file=file)
    return CorpusmillError("there is not enough memory", OUT_OF_MEMORY)


@contextlib.contextmanager
def reported(work: str) -> Iterator[None]:
    """Runners pass on an error's text at most, so it goes in the text, and in a file too."""
    try:
        yield
    except EXPECTED as caught:
        error = explained(caught)
        fields = {"kind": type(error).__name__, **error.as_json()}
        events.emit(work, {"failure": fields})
        data = json.dumps(fields).encode()
        if not events.heard(work):
            with contextlib.suppress(*EXPECTED):
                storage.write_bytes(storage.join(work, _FILE), data)
        raise RuntimeError(f"{error} [corpusmill:{base64.b64encode(data).decode()}]") from None


def rebuilt(fields: dict[str, Any]) -> CorpusmillError:
    kinds = {"DataError": DataError, "UsageError": UsageError}
    kind = kinds.get(fields["kind"], CorpusmillError)
    return kind(fields["what"], fields["fix"], file=fields["file"], line=fields["line"])


def forget(work: str) -> None:
    storage.delete([storage.join(work, _FILE)])


def recovered(raised: BaseException) -> CorpusmillError | None:
    """The worker's own error, in the text of what a runner raised."""
    found = _MARK.search(str(raised))
    return rebuilt(json.loads(base64.b64decode(found[1]))) if found else None


def last_reported(work: str) -> CorpusmillError | None:
    """The last error that any worker met. A retry may have cured it."""
    path = storage.join(work, _FILE)
    return rebuilt(json.loads(storage.read_bytes(path))) if storage.stat(path) else None
