"""The part of a plan that describes the output folder, and the dataset that is there."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from corpusmill import storage
from corpusmill.dataset.folder import work_folder
from corpusmill.schemas.ledger import Runs
from corpusmill.schemas.manifest import (
    Removal,
    StoredFile,
)


@dataclass(frozen=True)
class Removing:
    """The rows that a job takes out of the dataset that is there."""

    removal: Removal
    chosen: frozenset[int]  # the places of the ledger files that have them
    shards: tuple[int, ...]  # and of the shards


@dataclass(frozen=True, kw_only=True)
class Destination:
    """The output folder at launch. A dry run has no `folder`."""

    folder: str = ""
    after: str | None = None  # the id of its last build
    build: int = 0  # this build's number; 0 unless it adds to the dataset
    first_row: int = 0  # the rows that its builds have read
    earlier_shards: Mapping[str, int] = field(default_factory=dict)  # how many each split has
    earlier_records: Mapping[str, int] = field(default_factory=dict)  # likewise
    earlier_state: tuple[StoredFile, ...] = ()  # the files that its corpus steps keep
    kept_out: StoredFile | None = None  # the folder's `Removals`, staged
    removing: Removing | None = None
    replaced: tuple[tuple[int, int], ...] = ()  # ranges of the rows that --refresh took out

    @property
    def work(self) -> str:
        return work_folder(self.folder, self.after)

    def is_replaced(self, rows: np.ndarray) -> np.ndarray:
        """Says which stored rows this job replaces, so that a corpus step can ignore them."""
        return Runs(self.replaced).holds(rows)

    def state(self, folder: str) -> list[str]:
        """The paths of the files that earlier builds kept in that folder."""
        names = (each.name for each in self.earlier_state)
        return [storage.join(self.folder, name) for name in names if name.startswith(f"{folder}/")]
