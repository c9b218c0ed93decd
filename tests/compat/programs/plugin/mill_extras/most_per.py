"""A corpus step: --most-per COLUMN=N keeps a build's first N rows for each value of a column."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from corpusmill.extend import Batch, CorpusStep, Drops, Kit


class MostPer(CorpusStep):
    metavar = "COLUMN=N"
    reason = "over the limit"

    def columns(self) -> tuple[str]:
        return (self.argument.partition("=")[0],)

    def annotate(self, batch: Batch, kit: Kit) -> pa.Array:
        return batch.strings(*self.columns())

    def drops(self, chunks: Any, plan: Any) -> Any:
        import apache_beam as beam

        return chunks | beam.FlatMap(self._keyed) | beam.GroupByKey() | beam.MapTuple(self._later)

    def _keyed(self, chunk: Any) -> Iterator[tuple[str, int]]:
        for _, rows, values in self.annotations(chunk):
            yield from zip(values.to_pylist(), rows.tolist(), strict=True)

    def _later(self, _: str, rows: Iterable[int]) -> Drops:
        return Drops(np.array(sorted(rows))[int(self.argument.partition("=")[2]) :])
