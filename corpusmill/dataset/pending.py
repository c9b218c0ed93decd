"""The pending manifest: a publish that is decided, and whose files may not all be in place."""

import contextlib
from typing import Annotated, Self

import msgspec
from pydantic import BaseModel, ConfigDict, ValidationError

from corpusmill import storage
from corpusmill.schemas.errors import DataError
from corpusmill.schemas.manifest import (
    FORMAT_VERSION,
    MANIFEST,
    PENDING,
    WORK,
    Inside,
    Manifest,
    StoredFile,
    unknown_keys,
)

Move = tuple[str, StoredFile | None]  # a name, and what the manifest says of it
AFRESH = "Build the dataset again with --overwrite."


class UnfinishableError(DataError):
    """A publish was stopped, and what it needs has been lost since."""


class Pending(BaseModel):
    model_config = ConfigDict(defer_build=True)

    # The last build of the manifest that it replaces. Empty or null for none; absent in format 1.
    after: str | None = None
    run: Inside  # the folder, within the work folder, that holds the files to move
    moves: list[Inside]
    stale: list[Inside]
    manifest: Manifest

    @classmethod
    def read(cls, folder: str) -> tuple[Self | None, str]:
        """The one in a folder, and its file's version."""
        path = storage.join(folder, PENDING)
        data, version = storage.read_versioned(path)
        if data is None:
            return None, version
        try:
            pending = cls.model_validate_json(data)
        except ValidationError:
            raise UnfinishableError("the pending manifest is damaged", AFRESH, file=path) from None
        unknown = data != pending.to_bytes() and unknown_keys(pending, data)
        if pending.manifest.format_version > FORMAT_VERSION or unknown:
            what = "a later corpusmill was stopped while publishing here"
            raise DataError(what, "Upgrade corpusmill, and run the build again.", file=folder)
        return pending, version

    def to_bytes(self) -> bytes:
        return self.model_dump_json(by_alias=True, exclude_none=True).encode()

    def is_placed(self, current: str | None) -> bool:
        """Whether `current`, the folder's last build, is its own, and only tidying is left."""
        return current == last_build(self.manifest)

    def is_due(self, current: str | None) -> bool:
        """Whether it is to follow that build. One that was written too late never is."""
        follows = "after" not in self.model_fields_set or (self.after or None) == current
        return follows and not self.is_placed(current)

    def to_move(self) -> list[Move]:
        files = {file.name: file for file in self.manifest.stored()}
        return [(name, files.get(name)) for name in self.moves]

    def staged(self, folder: str, *names: str) -> str:
        return storage.join(folder, WORK, self.run, *names)


def last_build(manifest: Manifest | None) -> str | None:
    return manifest.builds[-1].id if manifest else None


class _Build(msgspec.Struct):
    id: str


class _Builds(msgspec.Struct):
    format_version: int
    builds: Annotated[list[_Build], msgspec.Meta(min_length=1)]


def published_builds(folder: str) -> tuple[list[str], str]:
    """The ids of the builds in a folder's manifest, and that file's version.

    The rest is not parsed, since it has an entry for every input file.
    """
    data, version = storage.read_versioned(path := storage.join(folder, MANIFEST))
    if data is None:
        return [], version
    with contextlib.suppress(msgspec.DecodeError):
        if (found := msgspec.json.decode(data, type=_Builds)).format_version <= FORMAT_VERSION:
            return [build.id for build in found.builds], version
    whole = Manifest.from_bytes(data, path)  # which names the fault
    return [build.id for build in whole.builds], version


def last_published(folder: str) -> tuple[str | None, str]:
    builds, version = published_builds(folder)
    return builds[-1] if builds else None, version
