"""What every recipe must give."""

from abc import abstractmethod
from collections.abc import Iterator

import pyarrow as pa

from corpusmill.schemas.options import Options
from corpusmill.schemas.schema import Records, Schema
from corpusmill.transforms.readers.batch import Batch
from corpusmill.transforms.recipes.block import Block
from corpusmill.transforms.recipes.kit import Kit

SOURCE_ROW = "_row"  # see `Contract.prepare`


class Contract(Options):
    """Turns rows into records, in two passes. Its fields are its options.

    No result may depend on where batches or parts begin, since shards must not.
    """

    def columns(self) -> tuple[str, ...]:
        """The input columns that it takes; none means all."""
        return ()

    @abstractmethod
    def prepare(self, batch: Batch, kit: Kit) -> pa.Table:
        """The rows to stage, in order: one for each of the batch's, rejected or dropped or not.

        Or any number for each, with a column SOURCE_ROW that says whose they are; a row that
        gets none must be rejected or dropped. Other names that begin with `_` are taken.
        """

    def token_columns(self) -> tuple[str, ...]:
        """The staged columns that came from `Tokenizer.encode`.

        The pipeline counts their tokens as read, counts their words for a vocabulary, and turns
        them into ids before `shape` sees them.
        """
        return ()

    @abstractmethod
    def record_schema(self, kit: Kit) -> Schema:
        """The features of a record."""

    @abstractmethod
    def shape(self, block: Block, kit: Kit) -> Iterator[Records]:
        """A block's records, a few MB at a time.

        It accounts for each row and token with `block.write` and `block.drop`.
        """
