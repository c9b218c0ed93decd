"""The running copy of corpusmill. Other code could write other bytes."""

import hashlib
import os
from functools import cache
from pathlib import Path

import corpusmill

PACKAGE = Path(corpusmill.__file__).parent


def sources(package: Path = PACKAGE) -> dict[str, bytes]:
    """The package's files by their installed names. In a checkout, the layers are links."""
    found = {}
    for folder, folders, names in os.walk(package, followlinks=True):
        folders[:] = [name for name in folders if name != "__pycache__" and name[0] != "."]
        for path in (Path(folder, name) for name in names if name[0] != "."):
            found[path.relative_to(package.parent).as_posix()] = path.read_bytes()
    return dict(sorted(found.items()))


def digest_of(files: dict[str, bytes]) -> str:
    """Of the Python source among them, whatever its line ends."""
    digest = hashlib.sha256()
    for name, data in files.items():
        if name.endswith(".py"):
            digest.update(name.encode() + hashlib.sha256(data.replace(b"\r\n", b"\n")).digest())
    return digest.hexdigest()[:12]


@cache
def code_digest(package: Path = PACKAGE) -> str:
    return f"{corpusmill.__version__}+{digest_of(sources(package))}"
