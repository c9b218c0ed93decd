"""What a reader is told, and what it gives."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, BinaryIO, Literal

import numpy as np
import pyarrow as pa

from corpusmill.schemas.counts import Counts
from corpusmill.schemas.hashing import hash_bytes
from corpusmill.schemas.manifest import Archive

BATCH_BYTES = 1 << 20


@dataclass(frozen=True)
class Reading:
    """How a job reads its files."""

    format: str | None = None  # None: by content, then by suffix
    encoding: str | None = None
    document: Literal["file", "paragraph", "line"] = "file"
    # The columns that the recipe takes, as the user wrote them; none means all. They help to
    # find a header, or to tell that there is none.
    columns: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()  # more that it takes where a file has them
    keys: tuple[str, ...] = ()  # more that are taken, for --holdout-key and --id
    stored: bool = False  # a dataset gives its features as stored, and not its decoded rows
    sheet: str | None = None
    exact: bool = False  # plain text keeps its BOM and its line ends
    skip: bool = False  # bad rows are skipped, so no fragment of one may have been given out
    # Set where a long plain document may be given in fragments: `Tokenizer.find_cut`.
    find_cut: Callable[[str, int], int | None] | None = None
    options: Mapping[str, Any] = field(default_factory=dict)  # those that are a reader's own
    default_format: str | None = None  # of text that neither its content nor its suffix names
    whole: bool = False  # every column is taken, and `columns` are those that must be there
    paths: bool = False  # plain files get the column "path"
    integer_partitions: tuple[str, ...] = ()  # the NAME=VALUE folders that hold only integers


@dataclass
class Source:
    """One file, or the rows of it that start in a byte range."""

    path: str
    stream: BinaryIO  # the whole file as stored, seekable
    size: int
    start: int = 0
    stop: int | None = None
    twin: "Source | None" = None  # the second of two aligned files
    # Set by the reader when it ends: the lines that it passed. `Batch.lines` count from 1 in
    # each range, so a row's line in the file is its own plus these of the ranges before.
    lines: int = 0
    head: bytes = b""  # the file's first bytes, decompressed
    unpacked: str | None = None  # as `Input.unpacked`, once a compressed file was read to its end
    libraries: set[str] = field(default_factory=set)  # those that decide its text
    split: str = "train"
    archive: Archive | None = None
    of_dataset: bool | None = None  # a dataset's folder was given, and this file stands for it
    share_read: float | None = None  # set by a reader that does not read `stream` from the front


@dataclass(frozen=True)
class Problem:
    """Why a row is bad, and how to mend it."""

    what: str
    fix: str


class Batch(ABC):
    """About BATCH_BYTES of one file's rows.

    A bad row keeps its place, with empty values, and is marked with `reject`. The pipeline then
    fails on it or skips it, so no reader or recipe needs to know which.
    """

    # How the values are best taken: `table` of strings that still need types (CSV), `table`
    # with the file's own types (Avro, Parquet), or `objects` (JSON).
    form: Literal["strings", "typed", "objects"] = "strings"
    listed = False  # each value stands in a list, as in a TFRecord

    def __init__(self, lines: np.ndarray) -> None:
        self.lines = lines  # each row's first line, or its number in a file without lines
        self.member: str | None = None  # the file within an archive, or the sheet
        self.subfolder: str | None = None  # the first folder below the INPUT; a member's own
        # For fragments of plain documents: which rows begin their document, and which end it.
        self.begins = np.ones(len(lines), bool)
        self.ends = np.ones(len(lines), bool)
        self.continued = 0  # the text hash of the document that the first row goes on with
        self.plain = False  # the rows are plain text, in the one column "text"
        self.annotations: Sequence[str] = ()  # columns that the input lacks, such as "language"
        self.problems: dict[int, Problem] = {}
        self.dropped: dict[int, str] = {}
        self.details: dict[int, str] = {}  # more about a dropped row, for the ledger
        self.excerpts: dict[tuple[str, int], str] = {}  # by reason and line, for --dry-run
        self.counts = Counts()  # for notes
        self.parsed: Any = None  # where a recipe keeps the rows once it has parsed them
        self.split = "train"  # of its file, before any holdout
        self.parents = np.arange(len(lines))  # the row behind each, in the batch that a step got

    def __len__(self) -> int:
        return len(self.lines)

    def label(self, path: str) -> str:
        """Its file in messages and the ledger: the input's path, and the member within it."""
        return f"{path}/{self.member}" if self.member else path

    def reject(self, row: int, what: str, fix: str) -> None:
        self.problems.setdefault(int(row), Problem(what, fix))

    def drop(self, rows: np.ndarray, reason: str) -> None:
        """Leaves out sound rows, given by a mask, and counts them under the reason."""
        for row in np.flatnonzero(rows).tolist():
            self.dropped.setdefault(row, reason)

    def marked(self) -> list[int]:
        """The rows that were rejected or dropped, in order."""
        return sorted({*self.problems, *self.dropped})

    @abstractmethod
    def names(self) -> list[str]:
        """The top-level columns. With no header they are "1", "2" and so on."""

    @abstractmethod
    def texts(self, column: str) -> list[str]:
        """A column by name, dotted path or 1-based number, as text.

        Numbers and booleans are spelt out, and null is "". A row that lacks the column, or
        holds a list or a record in it, is rejected with the columns that it has. Where the
        file has fixed columns and this is not one, raises DataError.
        """

    def strings(self, column: str) -> pa.LargeStringArray:
        """`texts`, in Arrow."""
        return pa.array(self.texts(column), pa.large_string())

    def holds_lists(self, column: str) -> bool:
        """Whether some row has a list in the column, which `texts` would reject."""
        return False

    @abstractmethod
    def objects(self) -> list[Any]:
        """Each row as a dict of Python values; {} for a row that could not be read."""

    def table(self) -> pa.Table:
        """Every column, unless the form is "objects". An empty cell is null."""
        raise NotImplementedError

    def add_constant(self, name: str, value: str | int | None) -> None:  # noqa: B027
        """Gives the rows that lack it a column of one value. Plain text takes none."""

    def hashes(self) -> np.ndarray:
        """A uint64 for each row as it was read, by which a removed row is known again."""
        return hash_bytes(self.show(row).encode(errors="replace") for row in range(len(self)))

    @abstractmethod
    def show(self, row: int) -> str:
        """The row as it stood in the file, for rejects.jsonl."""
