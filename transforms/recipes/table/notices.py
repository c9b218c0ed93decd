"""What a person should know of how the columns were stored."""

from collections import Counter

from corpusmill.schemas.counts import Counts
from corpusmill.schemas.schema import Schema
from corpusmill.schemas.wording import some
from corpusmill.transforms.readers.helpers.columns import fold
from corpusmill.transforms.recipes.helpers.numerals import rounding_notices
from corpusmill.transforms.recipes.table.column_types import Node

_NAMED = 5
_SEQUENCE_KEYS = {"context", "feature_lists"}


def notices_for(counts: Counts, root: Node, schema: Schema) -> list[str]:
    nodes = [("/".join(path), node) for path, node in root.walk()]
    notices = rounding_notices(counts, "--column NAME:raw-float64 keeps a column exact.")
    if texts := [f"{name!r} (with {node.text_like!r})" for name, node in nodes if node.text_like]:
        notices.append(
            f"Stored as text, though most cells look like numbers: {some(texts, _NAMED)}. "
            "For numbers, give --column NAME:int64 or NAME:float, --null TEXT, "
            "or --decimal point or comma. "
            "Spaces, and signs such as $ or %, must be taken out of the cells first."
        )
    if commas := [repr(name) for name, node in nodes if node.comma]:
        notices.append(
            f"Commas were read as decimal marks in {some(commas, _NAMED)}. "
            "--column NAME:string keeps a column as text."
        )
    columns = {name for name, _ in nodes}
    marks = [f.name for f in schema.features if f.name.endswith("_nulls") and f.name not in columns]
    if marks:
        notices.append(
            'Within a list, a null is stored as 0 or "". '
            f"These features give the places of such nulls: {some(list(map(repr, marks)), _NAMED)}."
        )
    encoded = any(name.rpartition("/")[2] == "base64" for name in columns)
    if encoded or {name.partition("/")[0] for name in columns} - {""} == _SEQUENCE_KEYS:
        notices.append(
            "These rows look like records that `decode` wrote as JSON. Here base64 stays text, and "
            "feature lists become plain features. For equal records, give the record files "
            "themselves as the INPUT."
        )
    folded = Counter(map(fold, columns))
    if twins := sorted(repr(name) for name in columns if folded[fold(name)] > 1):
        notices.append(
            f"These columns differ only in case or spaces, and stay apart: {some(twins, _NAMED)}."
        )
    return notices
