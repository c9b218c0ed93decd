"""What becomes of a batch: the rows to stage, those that were dropped, and the bad ones."""

from dataclasses import dataclass, field

import msgspec
import pyarrow as pa

from corpusmill.schemas.counts import Counts
from corpusmill.schemas.errors import DataError

_SKIP = "Or add --on-error skip, to set bad rows aside in rejects.jsonl."


class Reject(msgspec.Struct):
    """A line of rejects.jsonl."""

    file: str
    line: int
    reason: str
    fix: str
    row: str | None = None
    ledger_row: int | None = None  # its ROW; format 2 lacks it

    def error(self, *, skippable: bool = True) -> DataError:
        fix = f"{self.fix} {_SKIP}" if skippable and "--on-error" not in self.fix else self.fix
        return DataError(self.reason, fix.strip(), file=self.file, line=self.line)


@dataclass
class Prepared:
    """What a `ChunkWriter` stages of one batch."""

    tables: dict[str, pa.Table] = field(default_factory=dict)  # by split
    dropped: pa.Table | None = None  # see `dropped_table`
    rejects: list[Reject] = field(default_factory=list)
    counts: Counts = field(default_factory=Counts)
