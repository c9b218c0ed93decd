"""The rows that records decode to. They are in TACRED's form, so they can be built again."""

import numpy as np
import pyarrow as pa

from corpusmill.schemas import lists, wire
from corpusmill.schemas.errors import DataError
from corpusmill.schemas.schema import Records, list_key
from corpusmill.transforms.recipes.contract import SOURCE_ROW
from corpusmill.transforms.recipes.helpers.sequences import truncated
from corpusmill.transforms.recipes.labels.numbering import Labels
from corpusmill.transforms.recipes.relations.facts import Facts
from corpusmill.transforms.recipes.relations.sentence import PER_TOKEN

_ROLES = {"1": "subj", "2": "obj"}


def token_lists(records: Records, name: str) -> pa.LargeListArray:
    """A feature with a value for each token, from either kind of record."""
    if list_key(name) in records:
        return lists.whole(records[list_key(name)])
    raw = lists.whole(records[name]).flatten()
    if (wire.sizes(raw) % 8).any():
        raise DataError(f"{name} does not hold int64 values", "Run corpusmill verify.")
    return lists.from_lengths(np.frombuffer(wire.contents(raw), "<i8"), wire.sizes(raw) // 8)


def entity_columns(records: Records, facts: Facts) -> dict[str, pa.Array]:
    """Spans and types, unless the input came with the ids that they are read from."""
    columns = {}
    for side, role in _ROLES.items():
        if f"et_ids{side}" in facts.ready:
            continue
        marks = token_lists(records, f"et_ids{side}")
        values, bounds = lists.values(marks), lists.offsets(marks)
        marked = np.flatnonzero(values)
        among = np.searchsorted(marked, bounds)
        if not np.diff(among).all():
            raise DataError(f"a record's et_ids{side} marks no token", "Run corpusmill verify.")
        first, last = marked[among[:-1]], marked[among[1:] - 1]
        columns[f"{role}_start"] = lists.from_numpy(first - bounds[:-1])
        columns[f"{role}_end"] = lists.from_numpy(last - bounds[:-1])
        columns[f"{role}_type"] = facts.types.decode(values[first])
    return columns


def staged_columns(
    rows: pa.Table, facts: Facts, length: int | None, *, words: bool
) -> dict[str, pa.Array]:
    """The tokens and the `entity_columns` of pairs that are not records yet."""
    columns = {SOURCE_ROW: rows[SOURCE_ROW]}
    columns |= {"tokens": truncated(lists.whole(rows["tokens"]), length)} if words else {}
    for side, role in _ROLES.items():
        if f"et_ids{side}" not in facts.ready:
            columns[f"{role}_start"] = rows[f"start{side}"].cast(pa.int64())
            columns[f"{role}_end"] = rows[f"end{side}"].cast(pa.int64())
            columns[f"{role}_type"] = rows[f"type{side}"]
    return columns


def class_columns(records: Records, facts: Facts) -> dict[str, pa.Array]:
    labels, tasks = lists.values(records["label"]), lists.values(records["task"])
    each_task = list(facts.tasks.values())
    if not facts.names_tasks:
        task = {"task": lists.from_numpy(tasks.astype(np.int64))} if "task" in facts.ready else {}
        return {"label": each_task[0].decode(labels), **task}
    names = Labels.named(list(facts.tasks)).decode(tasks)
    kind = pa.int64() if all(each.bare for each in each_task) else pa.large_string()
    groups = [each.decode(labels[tasks == n]).cast(kind) for n, each in enumerate(each_task)]
    places = np.argsort(np.argsort(tasks, kind="stable"))
    return {"label": pa.concat_arrays(groups).take(lists.from_numpy(places)), "task": names}


def ready_columns(records: Records, facts: Facts) -> dict[str, pa.Array]:
    """The features that came with the input go back as they are."""
    columns = {name: token_lists(records, name) for name in PER_TOKEN if name in facts.ready}
    if "seq_len" in facts.ready:
        columns["seq_len"] = lists.whole(records["seq_len"]).flatten().cast(pa.int64())
    return columns
