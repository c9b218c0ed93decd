"""Whether the options name columns that exist, and the columns make sound features."""

from collections import Counter
from collections.abc import Iterator

import pyarrow as pa

from corpusmill.schemas import limits
from corpusmill.schemas.errors import DataError
from corpusmill.schemas.schema import Schema
from corpusmill.transforms.readers.batch import Batch
from corpusmill.transforms.readers.helpers.columns import missing
from corpusmill.transforms.recipes.helpers.table.choices import Choices, Path, dotted
from corpusmill.transforms.recipes.helpers.table.nodes import Node
from corpusmill.transforms.recipes.helpers.table.staging import LEFT_OUT_NAMES
from corpusmill.transforms.recipes.helpers.table.survey import Seen


def check_header(batch: Batch, staged: pa.StructArray, choices: Choices) -> None:
    """A file of cells must have the columns that are kept by name."""
    if batch.form == "strings":
        _check_names([*choices.keep, *choices.texts], [dotted((n,)) for n in staged.type.names])


def check_columns(root: Node, seen: Seen | None, choices: Choices) -> None:
    """`seen` is None for an addition, whose files need not have every column."""
    if seen is not None:
        # Batches of JSON show only some of the keys that are left out.
        named = [
            name
            for name in choices.named
            if name not in choices.drop or len(seen.fields) < LEFT_OUT_NAMES
        ]
        _check_names(named, [dotted(path) for path in _paths(seen, ())])
    if not root.children:
        raise DataError("the rows have no column to store", "Check the input, --keep and --drop.")
    if (
        count := sum(bool(node.key) and node.kind != "record" for _, node in root.walk())
    ) > limits.COLUMNS:
        raise DataError(
            f"there are {count:,} columns in all, and the limit is {limits.COLUMNS:,}",
            "Choose some with --keep, or keep a record as text with --column NAME:json.",
        )


def check_features(schema: Schema) -> None:
    for key, count in Counter(each.key for each in schema.features).items():
        if count > 1:
            fix = "Rename one of them in the input, or leave it out with --drop."
            raise DataError(f"two columns would both make the feature {key!r}", fix)


def _check_names(wanted: list[str], known: list[str]) -> None:
    for name in wanted:
        if name not in known:
            problem = missing(name, known)
            raise DataError(
                problem.what, problem.fix.replace("as in --text COLUMN", "as it is spelt")
            )


def _paths(seen: Seen, path: Path) -> Iterator[Path]:
    for key, field in seen.fields.items():
        yield (*path, key)
        yield from _paths(field, (*path, key))
    if seen.item is not None:
        yield from _paths(seen.item, path)
