"""Decoded text as rows, and decoded pairs as lines."""

import numpy as np
import pyarrow as pa

from corpusmill.schemas import lists
from corpusmill.schemas.strings import as_strings
from corpusmill.transforms.recipes.optional.decoding import MORE, end_lines


def text_rows(texts: pa.Array | list[str], *, more: bool = False) -> pa.Table:
    """With `more`, each text goes on in the next row."""
    column = as_strings(texts) if isinstance(texts, list) else texts
    flags = lists.mask(np.full(len(column), more))
    return pa.Table.from_arrays([column, flags], ["text", MORE])


def pair_lines(first: pa.ChunkedArray, second: pa.ChunkedArray) -> pa.Array:
    """A line for each side, then a blank one. Ids that stand in place of text are spelt out."""
    import pyarrow.compute as pc

    space, newline = as_strings([" ", "\n"])
    if first.type != pa.large_string():
        words = pa.large_list(pa.large_string())
        first, second = (pc.binary_join(side.cast(words), space) for side in (first, second))
    joined = pc.binary_join_element_wise(first, second, newline)
    return end_lines(pa.Table.from_arrays([joined], ["text"]), "\n\n")
