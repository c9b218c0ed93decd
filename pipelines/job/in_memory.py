"""Rows in memory as an INPUT. They are saved beside the output for as long as the build runs."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa

from corpusmill import storage
from corpusmill.schemas.errors import UsageError
from corpusmill.transforms.readers.derived import to_json

_FOLDER = ".memory"


@contextlib.contextmanager
def rows_as_files(options: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The options, with a file's path for each list of dicts, DataFrame or table.

    A file is named for its place in the job, so other rows there are a changed input.
    """
    saved: list[str] = []

    def as_path(value: Any, name: str) -> Any:
        if isinstance(value, list | tuple) and not (value and isinstance(value[0], Mapping)):
            return [
                as_path(each, f"{name}-{n}" if n > 1 else name) for n, each in enumerate(value, 1)
            ]
        if not _holds_rows(value):
            return value
        if not options.get("output"):
            raise UsageError("rows in memory need an output", "Give output=FOLDER beside them.")
        folder = storage.join(storage.absolute(os.fspath(options["output"])), _FOLDER)
        suffix = ".jsonl" if isinstance(value, list | tuple) else ".parquet"
        saved.append(path := storage.join(folder, name + suffix))
        _save(value, path)
        return path

    def with_paths(table: Mapping[str, Any], prefix: str) -> dict[str, Any]:
        own = dict(table)
        if isinstance(own.get("input"), Mapping):  # a DatasetDict
            own["split"] = {**own.pop("input"), **own.get("split", {})}
        if "input" in own:
            own["input"] = as_path(own["input"], f"{prefix}rows")
        if isinstance(splits := own.get("split"), Mapping):
            own["split"] = {
                x: as_path(rows, f"{prefix}rows-of-{_safe(x)}") for x, rows in splits.items()
            }
        return own

    try:
        made = with_paths(options, "")
        if isinstance(sources := made.get("source"), list | tuple):
            made["source"] = [
                with_paths(x, f"source-{n}-") if isinstance(x, Mapping) else x
                for n, x in enumerate(sources, 1)
            ]
        yield made
    finally:
        storage.delete(saved)
        with contextlib.suppress(OSError):
            for path in saved[:1]:
                os.rmdir(folder := os.path.dirname(path))
                os.rmdir(os.path.dirname(folder))  # only the empty output of a failed build goes


def _safe(name: object) -> str:
    return str(name).replace("/", "_")


def _holds_rows(value: Any) -> bool:
    tabular = any(hasattr(value, name) for name in ("__arrow_c_stream__", "with_format", "iloc"))
    return tabular or isinstance(value, list | tuple)


def _save(rows: Any, path: str) -> None:
    import pyarrow.parquet as pq

    try:
        with storage.create(path) as file:
            if isinstance(rows, list | tuple):
                file.writelines(to_json(row).encode() + b"\n" for row in rows)
            else:
                pq.write_table(_as_table(rows).replace_schema_metadata(), file)
    except (pa.ArrowException, TypeError, ValueError) as error:
        fix = "Give each column one plain type, or save the rows as a file."
        raise UsageError(f"the rows in memory cannot be stored: {error}", fix) from None


def _as_table(rows: Any) -> pa.Table:
    if hasattr(rows, "with_format"):  # a datasets.Dataset, whose rows may be a selection
        return rows.with_format("arrow")[:]
    if hasattr(rows, "iloc"):
        return pa.Table.from_pandas(rows, preserve_index=any(rows.index.names))
    return pa.table(rows)
