"""The columns that the pipeline stages beside a recipe's, to say where each row came from."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from corpusmill.schemas import lists
from corpusmill.schemas.strings import as_strings
from corpusmill.transforms.engine.plan import Plan
from corpusmill.transforms.engine.row_keys import Keys, id_column
from corpusmill.transforms.engine.step import ANNOTATION, ROW

# With ROW, the pipeline adds these to staged rows, and takes them off before `Recipe.shape`.
FILE, LINE, ID = "_file", "_line", "_ledger:id"  # ID only with --id
HASHES = "_ledger:row_hash", "_ledger:text_hash"  # only with a ledger
SPLIT = "split"  # see `Chunk.origins`
# A table of dropped rows has those, and these. TWIN is the ROW that stayed in its place.
FATE, DETAIL, TWIN = "fate", "detail", "twin"
_ORIGINS = FILE, LINE, ROW, ID, *HASHES
# A mixture's rows have the number of their source, and of the epoch that this copy is in.
SOURCE, COPY = f"{ANNOTATION}source", f"{ANNOTATION}copy"


def origin_columns(
    file: str, lines: np.ndarray, numbers: np.ndarray, keys: Keys, plan: Plan
) -> dict[str, pa.Array]:
    """Returns the origin columns for some rows of one file. `numbers` are their ROWs."""
    zeros = lists.from_numpy(np.zeros(len(lines), np.int32))
    found = {
        FILE: pa.DictionaryArray.from_arrays(zeros, as_strings([file]).cast(pa.string())),
        LINE: lists.from_numpy(lines.astype(np.int64)),
        ROW: lists.from_numpy(numbers.astype(np.int64)),
    }
    if plan.id:
        found[ID] = id_column(keys.ids)
    if plan.ledger:
        found |= zip(HASHES, map(lists.from_numpy, keys[1:]), strict=True)
    return found


def own_columns(table: pa.Table) -> pa.Table:
    """The columns that the recipe staged."""
    added = (n for n in table.schema.names if n in _ORIGINS or n.startswith(ANNOTATION))
    return table.drop_columns(list(added))


def origins_of(table: pa.Table) -> dict[str, pa.Array]:
    return {name: lists.whole(table[name]) for name in _ORIGINS if name in table.schema.names}


def dropped_table(
    origins: dict[str, pa.Array],
    fates: Sequence[str],
    details: Sequence[str | None],
    twins: np.ndarray,
) -> pa.Table:
    """Returns a table of dropped rows. `twins` has the row that each duplicates, or -1."""
    texts = (pa.array(each, pa.string()) for each in (fates, details))
    columns = [*origins.values(), *texts, lists.from_numpy(twins)]
    return pa.Table.from_arrays(columns, [*origins, FATE, DETAIL, TWIN])
