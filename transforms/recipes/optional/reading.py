"""How input rows are read for a recipe."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from corpusmill.transforms.readers.batch import Reading
from corpusmill.transforms.recipes.contract import Contract
from corpusmill.transforms.recipes.kit import Kit


class ReadingRows(Contract):
    """Says how input is read. By default a row is read whole, and needs all of `columns`."""

    def reading(self, reading: Reading) -> Reading:
        return replace(reading, columns=self.columns())

    def takes_fragments(self) -> bool:
        """Whether `prepare` heeds `Batch.begins` and `Batch.ends`."""
        return False

    def stores(self, annotation: str) -> bool:
        """Whether it takes a column that the input lacks and the job can add, such as `path`."""
        return False

    def label_columns(self) -> tuple[str, ...]:
        """Those of `columns` that rows may lack under --like."""
        return ()

    def stand_ins(self, row: Mapping[str, Any], kit: Kit) -> tuple[dict[str, Any], tuple[str, ...]]:
        """For `encode`: values for the answer that a new row lacks, and the features they make."""
        return {}, ()
