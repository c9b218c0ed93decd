"""The pending manifest: a publish that is decided, and whose files may not all be in place."""

from typing import Self

from pydantic import BaseModel, ConfigDict, ValidationError

from corpusmill import storage
from corpusmill.schemas.errors import DataError
from corpusmill.schemas.manifest import (
    FORMAT_VERSION,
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

    after: str | None = None  # the last build of the manifest that it replaces; not in format 1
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
        if pending.manifest.format_version > FORMAT_VERSION or unknown_keys(pending, data):
            what = "a later corpusmill was stopped while publishing here"
            raise DataError(what, "Upgrade corpusmill, and run the build again.", file=folder)
        return pending, version

    def is_placed(self, current: Manifest | None) -> bool:
        """Whether it is the folder's manifest already, and only tidying is left."""
        return last_build(current) == last_build(self.manifest)

    def is_due(self, current: Manifest | None) -> bool:
        """Whether it is to replace that manifest. One that was written too late never is."""
        follows = "after" not in self.model_fields_set or self.after == last_build(current)
        return follows and not self.is_placed(current)

    def to_move(self) -> list[Move]:
        files = {file.name: file for file in self.manifest.stored()}
        return [(name, files.get(name)) for name in self.moves]

    def staged(self, folder: str, *names: str) -> str:
        return storage.join(folder, WORK, self.run, *names)


def last_build(manifest: Manifest | None) -> str | None:
    return manifest.builds[-1].id if manifest else None
