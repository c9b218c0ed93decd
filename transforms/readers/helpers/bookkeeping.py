"""The names of what tools leave beside the data, in a folder or an archive."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from corpusmill import storage
from corpusmill.schemas.errors import DataError

# Of Hadoop, Windows, macOS and Office. These are passed over in silence.
_LITTER = re.compile(r"\.|~\$|(_SUCCESS|Thumbs\.db|desktop\.ini|__MACOSX)$")
_SPARK = re.compile(
    r"_temporary|_(common_|spark_)?metadata|_(started|committed)_(vacuum)?\d+|.*_\$folder\$"
)
LITTER, ABOUT = "litter", "descriptions of the data"
UNFINISHED = re.compile(
    r"(\.(tmp|temp|part|partial|filepart|crdownload|download|incomplete|inprogress|_COPYING_)"
    r"|_?\.gstmp)$",
    re.IGNORECASE,
)
_FILE_KINDS = {
    ABOUT: re.compile(
        r"^((readme|copying|licen[cs]e(-mit|-apache)?|(md5|sha\d+|check)sums)(\.(md|txt|rst))?"
        r"|citation\.cff|dataset_infos\.json)$|\.(md5|sha\d+)(sum)?$",
        re.IGNORECASE,
    ),
    "backups": re.compile(r"~$|\.(bak|orig|rej)$|^#.*#$", re.IGNORECASE),
    "files that are still being written": UNFINISHED,
}
_ROWS = re.compile(
    r"\.(parquet|jsonl?|ndjson|jsonlines|[ct]sv|avro|xls[xb]?|ods|tfrecords?|conllu?|warc|wet)\b",
    re.IGNORECASE,
)
# A table with a log keeps the files of its earlier versions beside the present ones.
_TABLE_LOGS = {
    "a Delta": re.compile(r"(^|/)_delta_log/"),
    "a Hudi": re.compile(r"(^|/)\.hoodie/"),
    "an Iceberg": re.compile(r"(^|/)metadata/(v\d+|\d+-[0-9a-f-]{36})(\.gz)?\.metadata\.json$"),
}


def passed_over(path: str) -> str | None:
    """What kind of file stands at this path in a folder or an archive, if it is not data."""
    steps = path.split("/")
    if any(map(_LITTER.match, steps)):
        return LITTER
    if any(map(_SPARK.fullmatch, steps)):
        return "Spark's working files"
    return next((kind for kind, name in _FILE_KINDS.items() if name.search(steps[-1])), None)


def is_excluded(path: str, root: str, exclude: Sequence[str]) -> bool:
    """Whether a glob matches the end of the file's path, or of a folder's below `root`."""
    globs = [each.removeprefix("./").rstrip("/") for each in exclude]
    while globs and len(path) > len(root):
        if any(
            fnmatchcase(path, glob) or fnmatchcase(path, f"*/{glob}")
            if "/" in glob
            else fnmatchcase(path.rpartition("/")[2], glob)
            for glob in globs
        ):
            return True
        path = path.rpartition("/")[0]
    return False


def has_rows(path: str) -> bool:
    """Whether its suffix is that of a table, as against a plain document."""
    return bool(_ROWS.search(path.rpartition("/")[2]))


def table_of(path: str) -> tuple[str, str] | None:
    """The kind and the folder of the table whose log this file is part of."""
    for kind, log in _TABLE_LOGS.items():
        if found := log.search(path):
            litter = any(_LITTER.match(step) for step in path.split("/") if step != ".hoodie")
            return None if litter else (kind, path[: found.start()])
    return None


def refuse_table_log(path: str, root: str) -> None:
    if table := table_of(path):
        kind, folder = table
        where = storage.join(root, folder).rstrip("/")
        what = f"this is {kind} table, whose files may hold rows that were deleted or replaced"
        fix = "Write the table's present rows to a folder of plain Parquet, and give that."
        raise DataError(what, fix, file=where)
