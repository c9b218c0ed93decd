"""A recipe gives a long text in several rows. Exporters get it whole, or in long fragments."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pyarrow as pa

from corpusmill.schemas import lists
from corpusmill.schemas.strings import as_strings, mask_of
from corpusmill.transforms.recipes.optional.decoding import MORE

_SHORTEST = 1 << 16


@dataclass(frozen=True)
class Fragment:
    """Never empty, so the first shows how its text begins and the last how it ends."""

    text: str
    begins: bool
    ends: bool
    schema: ClassVar[pa.Schema] = pa.schema([("text", pa.large_string())])


def regroup(tables: Iterable[pa.Table], *, fragments: bool) -> Iterator[pa.Table | Fragment]:
    """Tables of whole rows, with no MORE column, and fragments between them if those are wanted."""
    held: list[str] = []
    begins = True
    for table in tables:
        if MORE not in table.column_names:
            yield table
            continue
        more, table = mask_of(lists.whole(table[MORE])), table.drop_columns([MORE])
        partial = more | np.concatenate([[bool(held)], more])[:-1]
        start = 0
        for row in np.flatnonzero(partial).tolist():
            if row > start:
                yield table.slice(start, row - start)
            start = row + 1
            held.append(table["text"][row].as_py())
            if not more[row]:
                text = "".join(held)
                yield _whole(text) if begins else Fragment(text, False, True)
                held, begins = [], True
            elif fragments and sum(map(len, held)) > _SHORTEST:
                text = "".join(held)
                yield Fragment(text[:-1], begins, False)
                held, begins = [text[-1]], False
        yield table.slice(start)


def _whole(text: str) -> pa.Table:
    return pa.Table.from_arrays([as_strings([text])], schema=Fragment.schema)
