"""Decodes records back to rows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa

from corpusmill.schemas import lists
from corpusmill.schemas.errors import DataError, UsageError
from corpusmill.schemas.schema import Records, Schema
from corpusmill.schemas.strings import as_strings
from corpusmill.transforms.readers.batch import Batch
from corpusmill.transforms.recipes.kit import Kit

MORE = "_more"  # see `Decoding.unshape`


@dataclass(frozen=True)
class Span:
    """A run of records to decode. A text belongs to the span in which it starts.

    A stream is one build's records of one split, or all of someone else's files.
    """

    records: Iterable[Records]
    first: int = 0  # the first record's place in its stream
    before: "Records | None" = None  # the record before it, unless it opens the stream
    after: Iterable[Records] = ()  # the rest of the stream, read only as far as it is asked for
    ordered: bool = True  # False where the records were shuffled
    starts: Sequence[int] | None = None  # the stream's `Block.starts`, where a manifest has them


class Decoding:
    """For `decode`, `head` and `verify --round-trip`. By default a record gives its features."""

    default_output: ClassVar[str] = "jsonl"
    # `--to` formats, beside "text", whose lines come from `as_lines`.
    line_formats: ClassVar[tuple[str, ...]] = ()

    def unshape(self, span: Span, kit: Kit) -> Iterator[pa.Table]:
        """The span's rows, in tables of one Arrow schema. By default, its features.

        Where a boolean column MORE is true, the row's "text" goes on in the next row. With no
        `kit.spec`, as for other people's files, ids stand in place of text.
        """
        return (pa.table(dict(records)) for records in span.records)

    def as_lines(self, rows: pa.Table, to: str, kit: Kit) -> pa.Array:
        """Decoded rows as strings, with their line ends, for `--to text` and `line_formats`."""
        if "text" not in rows.column_names:
            raise UsageError("these rows are not plain text", "Use --to jsonl or --to csv.")
        return end_lines(rows, "\n")

    def originals(self, batch: Batch, kit: Kit) -> pa.Table:
        """For `verify --round-trip`: the rows that `unshape` gives back if nothing is lost.

        They line up with the batch as those of `prepare` do.
        """
        raise UsageError("this recipe has no round trip", "Verify without --round-trip.")

    def follows(self, column: str) -> str | None:
        """The token column from whose text this one carries on, as in `encode_after`."""
        return None

    def plain_features(self, kit: Kit) -> dict[str, tuple[bool, bool]]:
        """For typed containers: of some features, whether each is one value, and is UTF-8 text."""
        return {}

    def spelt_floats(self, kit: Kit) -> set[str]:
        """For `head` and `inspect`: the features that hold floats as digits, to keep them exact."""
        return set()

    def describe(self, records: Records, kit: Kit) -> dict[str, list[str]]:
        """For `head` and `inspect`: a name for each record under some heading, such as a label."""
        return {}

    @classmethod
    def recognise(cls, schema: Schema) -> Self | None:
        """The recipe that can `unshape` someone else's records of this schema, with no facts."""
        return None


def misfit(expected: str, why: str) -> DataError:
    """For records that a recipe is asked to decode, and that do not have its layout."""
    fix = "Add --recipe none to see the features as they are."
    return DataError(f"these are not {expected}: {why}", fix)


def end_lines(rows: pa.Table, ending: str, *, unless_there: bool = False) -> pa.Array:
    """The "text" column, with an ending after each row that does not go on in the next."""
    import pyarrow.compute as pc

    texts = lists.whole(rows["text"]).cast(pa.large_string())
    bare = pc.ends_with(texts, ending) if unless_there else lists.mask(np.zeros(len(texts), bool))
    if MORE in rows.column_names:
        bare = pc.or_(bare, lists.whole(rows[MORE]))
    nothing, end = as_strings(["", ending])
    return pc.binary_join_element_wise(texts, pc.if_else(bare, nothing, end), nothing)
