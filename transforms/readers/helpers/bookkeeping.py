"""The names of what tools leave beside the data, in a folder or an archive."""

import re

from corpusmill import storage
from corpusmill.schemas.errors import DataError

# Of Hadoop, Windows, macOS and Office.
LITTER = re.compile(r"\.|~\$|(_SUCCESS|Thumbs\.db|desktop\.ini|__MACOSX)$")
SPARK = re.compile(
    r"_temporary|_(common_|spark_)?metadata|_(started|committed)_(vacuum)?\d+|.*_\$folder\$"
)
ABOUT = re.compile(r"(readme|licen[cs]e)(\.(md|txt|rst))?|dataset_infos\.json", re.IGNORECASE)
# A table with a log keeps the files of its earlier versions beside the present ones.
_TABLE_LOGS = {
    "a Delta": re.compile(r"(^|/)_delta_log/"),
    "a Hudi": re.compile(r"(^|/)\.hoodie/"),
    "an Iceberg": re.compile(r"(^|/)metadata/(v\d+|\d+-[0-9a-f-]{36})(\.gz)?\.metadata\.json$"),
}
STALE = "whose files may hold rows that were deleted or replaced"
EXPORT = "Write the table's present rows to a folder of plain Parquet, and give that."


def table_of(path: str) -> tuple[str, str] | None:
    """The kind and the folder of the table whose log this file is part of."""
    for kind, log in _TABLE_LOGS.items():
        if found := log.search(path):
            litter = any(LITTER.match(step) for step in path.split("/") if step != ".hoodie")
            return None if litter else (kind, path[: found.start()])
    return None


def refuse_table_log(path: str, root: str) -> None:
    if table := table_of(path):
        kind, folder = table
        where = storage.join(root, folder).rstrip("/")
        raise DataError(f"this is {kind} table, {STALE}", EXPORT, file=where)
