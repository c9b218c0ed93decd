"""`corpusmill.open`: what the commands tell of a dataset, as values."""

import html
import json
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from corpusmill import storage
from corpusmill.dataset import trace
from corpusmill.dataset.dataset import Dataset
from corpusmill.dataset.decoding import parts
from corpusmill.dataset.decoding.options import SourceOptions
from corpusmill.dataset.decoding.rows import Decoding, open_rows
from corpusmill.dataset.decoding.source import Source
from corpusmill.dataset.ledger import Ledger
from corpusmill.dataset.lineage import Lineage
from corpusmill.pipelines.serving import Encoder
from corpusmill.schemas.errors import CorpusmillError, UsageError
from corpusmill.schemas.manifest import Manifest
from corpusmill.schemas.options import listed

if TYPE_CHECKING:
    from corpusmill.dataset.inspecting.inspection import Inspection

_PAGE_SAMPLE, _PAGE_RECORDS = 100_000, 5


def open(path: str | os.PathLike[str]) -> "Opened":
    """A dataset's folder, to decode, encode for, trace, inspect and check."""
    return Opened(storage.absolute(os.fspath(path)))


class Opened:
    """`encode` keeps to the dataset as it was opened. All else reads the folder as it is now."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._opened = self._dataset()

    @property
    def manifest(self) -> Manifest:
        return self._dataset().manifest

    def rows(self, split: str | None = "train") -> Iterator[dict[str, Any]]:
        """The decoded rows, as `decode` gives them. A split of None is each in turn."""
        return (row for table in self._tables(split) for row in table.to_pylist())

    def table(self, split: str | None = "train") -> pa.Table:
        """`rows`, in one Arrow table."""
        tables = list(self._tables(split))
        return pa.concat_tables(tables, promote_options="default") if tables else pa.table({})

    def encode(self, row: Mapping[str, Any] | str) -> dict[str, Any]:
        """The features that a build would store for a new row. It needs no label."""
        return self._encoder.encode(row)

    def trace(
        self,
        record: int | None = None,
        split: str | None = None,
        *,
        id: str | int | None = None,
        file: str | None = None,
        dropped: str | bool | None = None,
    ) -> list[dict[str, Any]]:
        """The input rows of a record, an id, a file or a reason, as `trace --json` gives them."""
        book = Ledger.open(self.folder)
        reason = "" if dropped is True else dropped or None
        name = None if id is None else str(id)
        rows = trace.ask(book, record=record, split=split, id=name, file=file, dropped=reason)
        if book.gaps:
            warnings.warn(f"Not every row can be traced: {book.gaps}.", stacklevel=2)
        return list(map(Lineage(book.dataset).as_json, rows))

    def statistics(self, sample: int | None = None) -> dict[str, Any]:
        """What `inspect --json` prints."""
        from corpusmill.views.document import as_json

        return json.loads(as_json(self._inspection(sample, 0)))

    def verify(self) -> list[CorpusmillError]:
        """The faults that `verify` finds. A sound dataset has none."""
        from corpusmill.dataset.record_files import RecordSource
        from corpusmill.dataset.verify import check_source

        return [x.fault for x in check_source(RecordSource.open([self.folder])) if x.fault]

    def remove(
        self,
        id: str | int | Sequence[str | int] = (),
        file: str | Sequence[str] = (),
        *,
        copies: Any = None,
        dry_run: bool = False,
    ) -> int:
        """Takes rows out, as `remove` does, and gives their number. Notices are warnings."""
        from corpusmill.pipelines.removals.remove import Request, preview_removal, run_removal
        from corpusmill.runners.launch import Launch

        ids = [id] if isinstance(id, str) or not hasattr(id, "__iter__") else id
        request = Request(list(map(str, ids)), list(map(os.fspath, listed(file))), copies)
        if dry_run:
            done = preview_removal(self.folder, request)
        else:
            done = run_removal(self.folder, request, Launch((), None))
        for notice in done.notices:
            warnings.warn(notice, stacklevel=2)
        return done.choice.rows

    def __repr__(self) -> str:
        manifest = self.manifest
        return f"<corpusmill dataset of {manifest.recipe}, {manifest.splits}, at {self.folder}>"

    def _repr_html_(self) -> str:
        """`inspect`'s page, in a frame that keeps its styles from the notebook's."""
        from corpusmill.views.page import render_page

        large = self.manifest.counts.records > _PAGE_SAMPLE
        found = self._inspection(_PAGE_SAMPLE if large else None, _PAGE_RECORDS)
        page = html.escape(render_page(found, os.path.basename(self.folder)))
        return f'<iframe sandbox srcdoc="{page}" style="width:100%;height:40em;border:0"></iframe>'

    @cached_property
    def _encoder(self) -> Encoder:
        return Encoder(self._opened)

    def _dataset(self) -> Dataset:
        if not (dataset := Dataset.find(self.folder)):
            fix = "Give a folder that has a manifest. `records` reads anyone's TFRecord files."
            raise UsageError("this is not a dataset", fix, file=self.folder)
        return dataset

    def _tables(self, split: str | None) -> Iterator[pa.Table]:
        decoding: Decoding = open_rows(self.folder, split)
        streams = parts.streams(decoding.source.records.files)
        return (table for each in streams for table in decoding.whole_rows(each))

    def _inspection(self, sample: int | None, shown: int) -> "Inspection":
        from corpusmill.dataset.inspecting.inspection import inspect

        return inspect(
            Source.open([self.folder], SourceOptions.checked({})), sample=sample, shown=shown
        )
