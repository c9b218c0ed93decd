"""What every exporter does: workers encode rows apart, and the results are joined in order."""

import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import BinaryIO, ClassVar

import pyarrow as pa

from corpusmill.transforms.exporters.fragments import Fragment, regroup

Encoded = bytes | memoryview


@dataclass(frozen=True)
class Style:
    """The options of a decoding job that an exporter heeds."""

    as_lines: Callable[[pa.Table], pa.Array] | None = None  # only encoding lines needs it
    exact: bool = False  # no cell is guarded


class Exporter(ABC):
    """An output format of `decode`. A subclass gives `rows`, which encodes one table."""

    binary: ClassVar[bool] = False
    fixed_columns: ClassVar[bool] = True  # every table must have the same Arrow schema
    takes_fragments: ClassVar[bool] = False

    def __init__(self, style: Style) -> None:
        self.style = style
        self.schema: pa.Schema | None = None  # that of the first row
        self.count = 0

    def encode(self, tables: Iterable[pa.Table]) -> Iterator[Encoded]:
        """Yields one part's bytes, for `join`. A text format never cuts a character in two."""
        for item in regroup(tables, fragments=self.takes_fragments):
            self.schema = self.schema or item.schema
            if isinstance(item, Fragment):
                self.count += item.ends
                yield self.fragment(item)
            else:
                self.count += len(item)
                yield self.rows(item) if len(item) else b""

    @abstractmethod
    def rows(self, table: pa.Table) -> Encoded: ...

    def fragment(self, fragment: Fragment) -> Encoded:
        raise NotImplementedError

    def opening(self, schema: pa.Schema) -> Encoded:
        return b""

    def join(self, schema: pa.Schema, encoded: Iterable[BinaryIO], out: BinaryIO) -> None:
        """Writes one whole file. Each of `encoded` holds some of what `encode` gave."""
        out.write(self.opening(schema))
        for stream in encoded:
            shutil.copyfileobj(stream, out, 1 << 22)
