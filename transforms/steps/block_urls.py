"""--block-urls LIST: drops the rows whose `url` is under a listed domain or address.

The list is an asset: the sorted XXH3-64 of each entry, as little-endian uint64.
"""

import contextlib
import hashlib
import os
import re
from collections.abc import Iterator, Sequence

import numpy as np
import xxhash

from corpusmill.schemas.errors import DataError
from corpusmill.schemas.funnel import BLOCKED_URL
from corpusmill.schemas.manifest import TRAIN
from corpusmill.transforms.engine.step import RowStep
from corpusmill.transforms.inputs import list_inputs
from corpusmill.transforms.readers.batch import Batch, Reading
from corpusmill.transforms.readers.opening import open_batches
from corpusmill.transforms.recipes.kit import Kit

_URL = "url"
_UT1_FILES = "domains", "urls"
_PARTS = re.compile(
    r"(?:[a-z][a-z\d+.-]*:)?(?://)?(?:[^/?#@]*@)?(\[[^]]*]|[^/?#:]*)(?::\d*)?([^#]*)"
)
_SCHEMELESS = re.compile(r"[^/:]+:\d+(/|$)")
_PLAIN = re.compile(r"(?!www\.)[a-z\d_-]+(\.[a-z\d_-]+)+")
_HOST = re.compile(r"[a-z\d_.-]+|\[[\da-f:.]+]")
_MOST_STEPS = 32  # of a host or a path
_loaded: dict[str, np.ndarray] = {}  # by asset, and never part of a pickle


class BlockUrls(RowStep):
    metavar = "LIST"

    @classmethod
    def begins_with_path(cls, argument: str) -> bool:
        return True

    def recorded(self) -> str:
        """A list that has moved is the same list. Its content is held to the asset's digest."""
        return os.path.basename(self.argument.rstrip("/"))

    def columns(self) -> Sequence[str]:
        return (_URL,)

    def fetch(self) -> dict[str, bytes]:
        found = [np.fromiter(map(_hash, some), "<u8") for some in self._entries()]
        if not sum(map(len, found)):
            fix = "Give a file with one on each line, or a folder with files named domains or urls."
            raise DataError("the list has no domain or address", fix, file=self.argument)
        hashes = np.sort(np.concatenate(found))
        data = hashes[np.append(True, np.diff(hashes) != 0)].tobytes()
        self._asset = f"blocked-{hashlib.sha256(data).hexdigest()[:16]}.hashes"
        return {self._asset: data}

    def _entries(self) -> Iterator[list[str]]:
        files = list_inputs([(TRAIN, self.argument)], "", [])
        listed = [x for x in files if os.path.basename(x.path).partition(".")[0] in _UT1_FILES]
        for file in listed or files:
            with open_batches(file, Reading("text", document="line")) as (_, batches):
                for batch in batches:
                    entries = list(map(_entry, batch.texts("text")))
                    if entries.count(None) > len(entries) / 2:
                        raise DataError(
                            "most lines here are neither a domain nor an address",
                            "Give a list with one on each line.",
                            line=int(batch.lines[entries.index(None)]),
                        )
                    yield list(filter(None, entries))

    def apply(self, batch: Batch, kit: Kit) -> Batch:
        if self._asset not in _loaded:
            _loaded[self._asset] = np.frombuffer(kit.assets[self._asset], "<u8")
        blocked = _loaded[self._asset]
        tried = [(row, x) for row, url in enumerate(batch.texts(_URL)) for x in _above(url)]
        hashes = np.fromiter((_hash(name) for _, name in tried), "<u8", len(tried))
        for at in np.flatnonzero(blocked[blocked.searchsorted(hashes) % len(blocked)] == hashes):
            row, name = tried[at]
            batch.dropped[row], batch.details[row] = BLOCKED_URL, name
        return batch


def _hash(name: str) -> int:
    return xxhash.xxh3_64_intdigest(name.encode())


def _entry(line: str) -> str | None:
    """A line of a list, as `_above` would spell it: "" for a comment, and None for nonsense."""
    if _PLAIN.fullmatch(line):
        return line
    words = re.sub(r"(^|\s)[#!].*", "", line).split()
    if len(words) == 2 and words[0] in ("0.0.0.0", "127.0.0.1", "::1"):  # a hosts file
        del words[0]
    if len(words) != 1:
        return None if words else ""
    host, path = _split(words[0].lstrip("|*.").rstrip("^"))
    return host.removeprefix("www.") + path.rstrip("/") if _HOST.fullmatch(host) else None


def _split(url: str) -> tuple[str, str]:
    url = url.strip().lower()
    parts = _PARTS.match(f"//{url}" if _SCHEMELESS.match(url) else url)
    assert parts
    host = parts[1].rstrip(".")
    with contextlib.suppress(UnicodeError):
        host = host if host.isascii() else host.encode("idna").decode()
    return host, parts[2]


def _above(url: str) -> Iterator[str]:
    """The names that a list could block it by: each domain that it is in, with each folder."""
    host, path = _split(url)
    labels = host.split(".")[-_MOST_STEPS:]
    ends = [step.start() for step in re.finditer(r"[/?&]|$", path)][:_MOST_STEPS]
    for first in range(len(labels) if host else 0):
        domain = ".".join(labels[first:])
        yield from (domain + path[:end] for end in dict.fromkeys([0, *ends]))
